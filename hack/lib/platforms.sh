# shellcheck shell=bash
# The supported platforms, and the toolchain that each one needs.

SUPPORTED_PLATFORMS=(linux/amd64 linux/arm64 linux/ppc64le linux/s390x)
declare -A GNU_ARCH=([linux/amd64]=x86_64 [linux/arm64]=aarch64 [linux/ppc64le]=powerpc64le [linux/s390x]=s390x)
declare -A DEBIAN_ARCH=([linux/amd64]=amd64 [linux/arm64]=arm64 [linux/ppc64le]=ppc64el [linux/s390x]=s390x)

host_platform() {
  local os arch
  os=$(uname -s) arch=$(uname -m)
  case $arch in
    x86_64) arch=amd64 ;;
    aarch64) arch=arm64 ;;
  esac
  echo "${os,,}/$arch"
}

# Sets PLATFORMS from KUBE_BUILD_PLATFORMS; the default is the host.
load_platforms() {
  local platform
  read -ra PLATFORMS <<<"${KUBE_BUILD_PLATFORMS:-}"
  ((${#PLATFORMS[@]})) || PLATFORMS=("$(host_platform)")
  for platform in "${PLATFORMS[@]}"; do
    [[ -n ${GNU_ARCH[$platform]:-} ]] ||
      die "unsupported platform \"$platform\"." "KUBE_BUILD_PLATFORMS takes: ${SUPPORTED_PLATFORMS[*]}"
  done
}

rust_target() { echo "${GNU_ARCH[$1]}-unknown-linux-gnu"; }

cross_compiler() { echo "${GNU_ARCH[$1]}-linux-gnu-gcc"; }

has_prebuilt_std() { [[ -d $(rustc --print sysroot)/lib/rustlib/$(rust_target "$1")/lib ]]; }

rust_source_dir() { echo "$(rustc --print sysroot)/lib/rustlib/src/rust"; }

# Fails, with the command that installs it, when a part of the platform's toolchain is missing.
require_toolchain() {
  local platform=$1 compiler install release
  require cargo "rustup default stable (see https://rustup.rs)"
  if [[ $platform == "$(host_platform)" ]]; then
    require "${CC:-cc}" "apt-get install gcc libc6-dev"
    return
  fi

  compiler=$(cross_compiler "$platform")
  install="apt-get install gcc-${GNU_ARCH[$platform]/_/-}-linux-gnu libc6-dev-${DEBIAN_ARCH[$platform]}-cross"
  require "$compiler" "$install"
  [[ -f $("$compiler" -print-file-name=libc.a) ]] ||
    die "$compiler has no C library to link. Install it with:" "$install"

  has_prebuilt_std "$platform" || [[ -d $(rust_source_dir)/library/std ]] || {
    read -r _ release _ < <(rustc --version)
    die "Rust has no standard library for $platform. Install it with:" \
      "rustup target add $(rust_target "$platform")" \
      "or, without rustup, install its source, which the build then compiles:" \
      "micromamba create -y -p $OLM_CACHE/rust-src -c conda-forge --no-deps rust-src=$release &&" \
      "  ln -s $OLM_CACHE/rust-src/lib/rustlib/src $(rustc --print sysroot)/lib/rustlib/src"
  }
}
