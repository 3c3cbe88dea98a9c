#!/usr/bin/env bash
# Builds the daemon and writes its image, which also has helm, as an OCI archive; PUSH=1 also pushes it as IMG.
source "$(dirname "${BASH_SOURCE[0]}")/../lib/init.sh"

target=cmd/olm-controller-manager
archive=$OLM_OUTPUT/images/olm-controller-manager.tar

# run_tool PROGRAM ARGUMENT...: runs a program of build/image-tools, built for this machine.
run_tool() {
  local features=()
  [[ ${PUSH:-} == 1 ]] || features=(--no-default-features)
  cargo run --locked --package olm-image-tools "${features[@]}" --bin "$1" -- "${@:2}"
}

load_platforms
arguments=()
if [[ $(build_kind "$target") != static ]]; then
  [[ ${PLATFORMS[*]} == "$(host_platform)" ]] || die "an image of a dynamically linked daemon can be made only for the host."
  arguments+=(--with-host-libraries)
fi
for platform in "${PLATFORMS[@]}"; do
  helm=$(hack/tools.sh --helm-for "$platform")
  arguments+=(--helm "$platform=$helm")
done
build_binaries "$target"
for platform in "${PLATFORMS[@]}"; do
  arguments+=("$platform=$(bin_dir "$platform")/${target##*/}")
done

digest=$(run_tool pack-image --name "$OLM_IMAGE" --output "$archive" --epoch "$BUILD_EPOCH" \
  --version "$OLM_GIT_VERSION" --revision "$OLM_GIT_COMMIT" "${arguments[@]}")
log "Wrote ${archive#"$OLM_ROOT"/}: $OLM_IMAGE@$digest"

if [[ ${PUSH:-} == 1 ]]; then
  options=()
  [[ ${INSECURE:-} != 1 ]] || options+=(--insecure)
  run_tool push-image "${options[@]}" "$archive" "$OLM_IMAGE"
  log "Pushed $OLM_IMAGE@$digest"
fi
