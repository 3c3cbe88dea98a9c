#!/usr/bin/env bash
# Installs and upgrades each published operator that has webhooks or APIServices, with stand-in pods,
# under the image of `make image` on a fresh hack/node-cluster. Needs root and PyYAML.
#
#   hack/corpus-node.sh [MODULE]     runs another module of test/e2e that needs the corpus
#
# OLM_SHARED names the folder that holds corpus/, and OLM_PACKAGES=a,b narrows the run.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

OLM_SHARED=$(realpath -m "${OLM_SHARED:-../shared}")
[[ -d $OLM_SHARED/corpus ]] ||
  die "the corpus of published operators is not at $OLM_SHARED/corpus." "Set OLM_SHARED to the folder that holds corpus/."
python3 -c 'import yaml' 2>/dev/null || die "PyYAML is missing. Install it with:" "apt-get install python3-yaml"

export OLM_SHARED
exec hack/e2e.sh "${1:-corpus_node}"
