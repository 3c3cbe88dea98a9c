#!/usr/bin/env bash
# Links the named programs into _output/tools, and prints that folder.
source "$(dirname "${BASH_SOURCE[0]}")/../lib/init.sh"

use_tools "$@"
mkdir -p "$OLM_OUTPUT/tools"
for name; do
  ln -sfn "$(realpath "$(type -P "$name")")" "$OLM_OUTPUT/tools/$name"
done
echo "$OLM_OUTPUT/tools"
