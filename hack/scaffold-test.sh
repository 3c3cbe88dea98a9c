#!/usr/bin/env bash
# Tests scaffolding and local debugging against control planes on loopback.
#
#   hack/scaffold-test.sh [UNITTEST ARGUMENT...]
#
# test_commands and test_dev compile no project. test_project and test_tutorial compile one each, with crates from
# the registry, into _output/scaffold-target. test_tutorial needs gdb.
#
# OLM_DAEMON, OLM_CLIENT and OLM_LOCAL_CLUSTER name binaries to use in the place of debug builds.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

use_control_plane_tools
use_tools kustomize
OLM_DAEMON=$(daemon_binary)
OLM_CLIENT=$(client_binary)
OLM_LOCAL_CLUSTER=$(local_cluster_binary)

export OLM_DAEMON OLM_CLIENT OLM_LOCAL_CLUSTER CARGO_TARGET_DIR=$OLM_OUTPUT/scaffold-target
# The projects have Makefiles of their own, which must not inherit this one's variables.
unset MAKEFLAGS MAKELEVEL ARGS IMG VERSION ADDRESS CERT_MANAGER ENABLE_WEBHOOKS
exec env --chdir=test/scaffold PYTHONPATH="$OLM_ROOT/test" python3 -m unittest --verbose "$@"
