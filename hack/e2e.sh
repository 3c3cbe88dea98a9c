#!/usr/bin/env bash
# Runs test/e2e against the image of `make image` on a fresh hack/node-cluster. Needs root.
#
#   hack/e2e.sh [UNITTEST ARGUMENT...]     such as test_static_pod, or -k metrics
#
# OLM_DAEMON and OLM_CLIENT name the binaries for the commands that an admin runs on the host.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

archive=$OLM_OUTPUT/images/olm-controller-manager.tar
[[ -f $archive ]] || die "$archive is missing. Build it with:" "make image"
OLM_DAEMON=$(realpath -m "${OLM_DAEMON:-$OLM_OUTPUT/bin/olm-controller-manager}")
[[ -x $OLM_DAEMON ]] || die "$OLM_DAEMON is missing. Build it with:" "make"
OLM_CLIENT=$(realpath -m "${OLM_CLIENT:-$OLM_OUTPUT/bin/kubectl-olm}")
use_tools helm kubectl kustomize

export OLM_DAEMON OLM_CLIENT CLUSTER_NAME=${CLUSTER_NAME:-olm-e2e-$$}
exec hack/node-cluster run --load localhost/olm-controller-manager:latest "$archive" \
  env --chdir=test/e2e PYTHONPATH="$OLM_ROOT/test" python3 -m unittest --verbose "$@"
