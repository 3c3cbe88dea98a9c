#!/usr/bin/env bash
# Checks the alert rules and runs their tests.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

use_tools promtool

promtool check rules deploy/chart/monitoring/alerts.yaml
promtool test rules deploy/chart/monitoring/alerts-test.yaml
