#!/usr/bin/env bash
# Builds the targets given as arguments or in WHAT, or all of them. See docs/building.md.
source "$(dirname "${BASH_SOURCE[0]}")/../lib/init.sh"

read -ra what <<<"${*:-${WHAT:-}}"
build_binaries "${what[@]}"
