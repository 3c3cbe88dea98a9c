# shellcheck shell=bash
# Puts the programs that hack/tools.sh finds on PATH.

use_tools() {
  PATH=$("$OLM_ROOT/hack/tools.sh" "$@"):$PATH
}

use_control_plane_tools() {
  use_tools etcd kube-apiserver kube-controller-manager kubectl
}
