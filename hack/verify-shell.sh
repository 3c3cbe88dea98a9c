#!/usr/bin/env bash
# Runs shellcheck on every shell script.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

use_tools shellcheck
scripts sh 'bash|sh' | xargs -d '\n' shellcheck --external-sources --source-path=SCRIPTDIR
