#!/usr/bin/env bash
# Tests the web console in Chromium, against a real control plane: console-test.sh [NODE_TEST_OPTION... | --bench]
# OLM_BIN names a folder of built binaries, OLM_SHARED the folder that holds corpus/, and CHROMIUM the browser.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"
source "$OLM_ROOT/test/console/npm.sh"

OLM_SHARED=$(realpath -m "${OLM_SHARED:-../shared}")
[[ -d $OLM_SHARED/corpus ]] ||
  die "the corpus of published operators is not at $OLM_SHARED/corpus." "Set OLM_SHARED to the folder that holds corpus/."
require "${CHROMIUM:=chromium}" "apt-get install chromium"
CHROMIUM=$(command -v "$CHROMIUM")
use_control_plane_tools
use_tools helm
use_npm_packages
[[ -n ${OLM_BIN:-} ]] || build_workspace
OLM_BIN=$(realpath "${OLM_BIN:-$OLM_TARGET_DIR/debug}")
export CHROMIUM OLM_BIN OLM_SHARED

[[ ${1:-} != --bench ]] || exec node test/console/bench.js
exec node --test-reporter=spec "$@" test/console/all.js
