#!/usr/bin/env bash
# Runs a tier of the Rust tests: test.sh default|corpus|whole-corpus|faults|upgrade|signatures|cross [TEST_BINARY_ARGUMENT...]
source "$(dirname "${BASH_SOURCE[0]}")/../lib/init.sh"

declare -A QEMU_ARCH=([linux/amd64]=x86_64 [linux/arm64]=aarch64 [linux/ppc64le]=ppc64le [linux/s390x]=s390x)

# The tests start the daemon, which `cargo test` alone does not build for them.
prepare() {
  use_control_plane_tools
  build_workspace
}

# run_ignored FILTER [ARGUMENT...]. Cargo would call a filter that matches nothing a success.
run_ignored() {
  local command=(cargo test --locked --workspace --lib --test integration -- --ignored) listed
  listed=$("${command[@]}" --list "$1")
  [[ $listed == *": test"* ]] || die "no ignored integration test matches \"$1\"."
  "${command[@]}" "$@"
}

test_corpus() {
  OLM_SHARED=$(realpath -m "${OLM_SHARED:-../shared}")
  [[ -d $OLM_SHARED/corpus ]] ||
    die "the corpus of published operators is not at $OLM_SHARED/corpus." \
      "Set OLM_SHARED to the folder that holds corpus/. \`make test\` does not need it."
  export OLM_SHARED
  prepare
  run_ignored "$@"
}

test_upgrade() {
  use_tools helm
  OLM_RELEASED_SOURCE=$(released_source)
  OLM_RELEASED_BIN=$(released_binaries)
  export OLM_RELEASED_SOURCE OLM_RELEASED_BIN
  test_corpus release:: "$@"
}

test_signatures() {
  use_tools cosign-2 cosign-3 skopeo-1.22 docker-registry openssl
  build_workspace
  run_ignored signature_tools:: "$@"
}

test_cross() {
  local platform
  KUBE_BUILD_PLATFORMS=${KUBE_BUILD_PLATFORMS:-${SUPPORTED_PLATFORMS[*]/$(host_platform)/}}
  load_platforms
  for platform in "${PLATFORMS[@]}"; do
    require "qemu-${QEMU_ARCH[$platform]}-static" "apt-get install qemu-user-static"
  done
  build_binaries "${SERVER_TARGETS[@]}"
  prepare
  for platform in "${PLATFORMS[@]}"; do
    log "Testing $platform"
    OLM_DAEMON=$(bin_dir "$platform")/olm-controller-manager \
    OLM_DAEMON_RUNNER=$(type -P "qemu-${QEMU_ARCH[$platform]}-static") \
      run_ignored cross:: "$@"
  done
}

case ${1:-} in
  default)
    use_tools helm
    prepare
    cargo test --locked --workspace --no-fail-fast -- "${@:2}"
    ;;
  corpus) test_corpus corpus:: "${@:2}" ;;
  whole-corpus) test_corpus whole:: "${@:2}" ;;
  faults) test_corpus faults:: "${@:2}" ;;
  upgrade) test_upgrade "${@:2}" ;;
  signatures) test_signatures "${@:2}" ;;
  cross) test_cross "${@:2}" ;;
  *) die "unknown tier \"${1:-}\"." "The tiers are: default corpus whole-corpus faults upgrade signatures cross" ;;
esac
