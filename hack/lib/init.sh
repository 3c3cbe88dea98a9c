# shellcheck shell=bash
# Sourced first by every build script: strict mode, the repository's folders and the libraries.
# shellcheck disable=SC2034 # The variables are for the scripts that source this file.
set -euo pipefail
shopt -s inherit_errexit
unset CDPATH

OLM_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
cd "$OLM_ROOT"

OLM_OUTPUT=$OLM_ROOT/_output
OLM_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
OLM_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/olm-controller-manager
OLM_IMAGE_NAME=localhost/olm-controller-manager
OLM_IMAGE=${IMG:-$OLM_IMAGE_NAME:latest}

source "$OLM_ROOT/hack/lib/log.sh"
source "$OLM_ROOT/hack/lib/version.sh"
source "$OLM_ROOT/hack/lib/platforms.sh"
source "$OLM_ROOT/hack/lib/targets.sh"
source "$OLM_ROOT/hack/lib/build.sh"
source "$OLM_ROOT/hack/lib/released.sh"
source "$OLM_ROOT/hack/lib/sources.sh"
source "$OLM_ROOT/hack/lib/tools.sh"
source "$OLM_ROOT/hack/lib/manifests.sh"
