#!/usr/bin/env bash
# Runs the demo on a local control plane. It stays up afterwards, unless --exit is given.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

use_control_plane_tools
build_workspace
exec "$OLM_TARGET_DIR/debug/olm-demo" "$@"
