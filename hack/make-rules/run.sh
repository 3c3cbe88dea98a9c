#!/usr/bin/env bash
# Runs a debug daemon against the current kubeconfig. Arguments go to the daemon.
source "$(dirname "${BASH_SOURCE[0]}")/../lib/init.sh"

kubeconfig=${KUBECONFIG:-$HOME/.kube/config}
build_workspace
exec "$OLM_TARGET_DIR/debug/olm-controller-manager" --kubeconfig="${kubeconfig%%:*}" "$@"
