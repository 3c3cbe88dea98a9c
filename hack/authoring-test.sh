#!/usr/bin/env bash
# Tests the client's authoring commands as a user runs them. It reaches only loopback, where it starts its own cluster.
#
#   hack/authoring-test.sh [UNITTEST ARGUMENT...]     such as -k template
#
# OLM_CLIENT and OLM_LOCAL_CLUSTER name binaries to use in the place of debug builds, and OLM_SHARED the folder
# that holds corpus/ and recordings/.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

OLM_SHARED=$(realpath -m "${OLM_SHARED:-../shared}")
for folder in corpus recordings/sqlite; do
  [[ -d $OLM_SHARED/$folder ]] ||
    die "$OLM_SHARED/$folder is missing." "Set OLM_SHARED to the folder that holds corpus/ and recordings/."
done
use_control_plane_tools
use_tools grpcurl
OLM_CLIENT=$(client_binary)
OLM_LOCAL_CLUSTER=$(local_cluster_binary)

export OLM_CLIENT OLM_LOCAL_CLUSTER OLM_SHARED
exec env --chdir=test/authoring PYTHONPATH="$OLM_ROOT/test" python3 -m unittest --verbose "$@"
