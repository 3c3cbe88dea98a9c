#!/usr/bin/env bash
# Builds the binaries, tarballs and image from clean in two copies of the source, at different
# paths and with different umasks, and fails if any byte differs.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

load_version
mapfile -t overrides < <(version_overrides)
mkdir -p "$OLM_OUTPUT"
work=$(mktemp -d "$OLM_OUTPUT/reproducible.XXXXXX")
trap 'rm -rf "$work"' EXIT
source_files | tar --create --file "$work/source.tar" --verbatim-files-from --files-from -

# build_copy NAME UMASK: writes the checksums of everything built to NAME.sums.
build_copy() (
  log "Building the $1 copy"
  umask "$2"
  mkdir "$work/$1"
  cd "$work/$1"
  tar --extract --no-same-permissions --touch --file "$work/source.tar"
  unset CARGO_TARGET_DIR CARGO_BUILD_BUILD_DIR PUSH
  export RUSTC_WRAPPER='' "${overrides[@]}"
  hack/make-rules/release.sh
  hack/make-rules/image.sh
  rm -rf target
  find _output -type f | LC_ALL=C sort | xargs -d '\n' sha256sum >"$work/$1.sums"
)

build_copy first 022
build_copy second 077
if ! diff "$work/first.sums" "$work/second.sums"; then
  trap - EXIT
  die "the two builds differ." "Both are kept in $work."
fi
cat "$work/first.sums"
log "Both builds gave the same bytes"
