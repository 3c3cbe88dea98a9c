#!/usr/bin/env bash
# Checks the alert rules and runs their tests.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

PATH=$(hack/tools.sh promtool):$PATH

promtool check rules deploy/chart/monitoring/alerts.yaml
promtool test rules deploy/chart/monitoring/alerts-test.yaml
