#!/usr/bin/env bash
# Writes the files that the daemon generates, deploy/crds and docs/flags.md, under the given folder
# or the repository.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

destination=${1:-$OLM_ROOT}
daemon=$OLM_TARGET_DIR/debug/olm-controller-manager
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Staged, so that a failing daemon leaves the old files as they are.
build_workspace
mkdir "$stage/crds"
"$daemon" generate crds "$stage/crds"
"$daemon" generate flags >"$stage/flags.md"
[[ -n $(ls "$stage/crds") && -s $stage/flags.md ]] || die "the daemon generated no CRDs or no flags."

mkdir -p "$destination/deploy/crds" "$destination/docs"
rm -f "$destination"/deploy/crds/*.*.yaml
cp "$stage"/crds/* "$destination/deploy/crds/"
cp "$stage/flags.md" "$destination/docs/"
