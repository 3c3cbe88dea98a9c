#!/usr/bin/env bash
# Packs one reproducible tarball for each platform, and their checksums, into _output/release.
source "$(dirname "${BASH_SOURCE[0]}")/../lib/init.sh"

[[ ${PROFILE:-release} == release && ${DBG:-} != 1 && -z ${KUBE_NONSTATIC_OVERRIDES:-} ]] ||
  die "a release is static and stripped." "Unset PROFILE, DBG and KUBE_NONSTATIC_OVERRIDES."

targets=("${SERVER_TARGETS[@]}" "${CLIENT_TARGETS[@]}")
build_binaries "${targets[@]}"

release=$OLM_OUTPUT/release
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -rf "$release"
mkdir -p "$release"

for platform in "${PLATFORMS[@]}"; do
  name=olm-controller-manager-$OLM_GIT_VERSION-${platform/\//-}
  mkdir -p "$stage/$name/bin"
  for target in "${targets[@]}"; do
    cp "$(bin_dir "$platform")/${target##*/}" "$stage/$name/bin/"
  done
  source_files | grep -E '^(LICENSE$|README\.md$|deploy/|docs/)' | xargs -d '\n' cp --parents -t "$stage/$name"
  tar --create --directory "$stage" --format=gnu --sort=name --mtime="@$BUILD_EPOCH" \
    --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX,a-s "$name" | gzip -9 --no-name >"$release/$name.tar.gz"
  log "Packed _output/release/$name.tar.gz"
done
(cd "$release" && sha256sum -- *.tar.gz >SHA256SUMS)
