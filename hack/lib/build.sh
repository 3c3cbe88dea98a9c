# shellcheck shell=bash
# Compiles targets and places the binaries under _output.

bin_dir() { echo "$OLM_OUTPUT/local/bin/$1"; }

# Every debug build selects the whole workspace. Features then unify one way, so that builds, tests
# and the demo share their artefacts.
build_workspace() {
  require cargo "rustup default stable (see https://rustup.rs)"
  cargo build --locked --workspace
}

# debug_binary NAME [OVERRIDE]: the path of OVERRIDE, or else of a debug build that is up to date.
debug_binary() {
  if [[ -n ${2:-} ]]; then
    [[ -f $2 && -x $2 ]] || die "$2 is not a program." "Name a build of $1, or unset the variable to have one compiled."
    realpath -s "$2"
  else
    build_workspace >&2
    echo "$OLM_TARGET_DIR/debug/$1"
  fi
}

daemon_binary() { debug_binary olm-controller-manager "${OLM_DAEMON:-}"; }

client_binary() { debug_binary kubectl-olm "${OLM_CLIENT:-}"; }

local_cluster_binary() { debug_binary olm-local-cluster "${OLM_LOCAL_CLUSTER:-}"; }

# Prints FROM=TO for each folder whose name would otherwise reach the binary. The last match wins.
path_remappings() {
  local rustc_commit from to
  rustc_commit=$(rustc -vV | sed -n 's/^commit-hash: //p')
  # The standard library's source gets the name it has on a machine where it is not installed.
  set -- "$OLM_ROOT" /src "${CARGO_HOME:-$HOME/.cargo}" /cargo "$OLM_TARGET_DIR" /target \
    "$(rust_source_dir)" "/rustc/$rustc_commit"
  while (($#)); do
    from=$(realpath -ms "$1") to=$2
    printf '%s\n' "$from=$to" "$(realpath -m "$from")=$to" | uniq
    shift 2
  done
}

# place_binary FILE PLATFORM. The rename leaves a running copy undisturbed.
place_binary() {
  local destination
  destination=$(bin_dir "$2")/${1##*/}
  install -D -m 0755 "$1" "$destination.$$"
  mv -f "$destination.$$" "$destination"
  log "Placed ${destination#"$OLM_ROOT"/}"
}

# build_release_binary PLATFORM static|nonstatic BINARY
build_release_binary() {
  local platform=$1 kind=$2 binary=$3 target_dir=$OLM_TARGET_DIR
  local triple suffix compiler mapping stamp rustflags=() cflags='' environment=() arguments=()
  triple=$(rust_target "$platform")
  suffix=${triple//-/_}

  [[ $kind != static ]] || rustflags+=(-Ctarget-feature=+crt-static)
  if [[ ${DBG:-} == 1 ]]; then
    environment+=(CARGO_PROFILE_RELEASE_STRIP=false CARGO_PROFILE_RELEASE_DEBUG=true)
  else
    while read -r mapping; do
      # The daemon's allocator, jemalloc, gives these flags to its configure script with no quotes.
      if [[ $binary == olm-controller-manager && $mapping == *[[:space:]]* ]]; then
        die "the daemon cannot be built with a space in the path \"${mapping%=*}\"." \
          "The checkout, CARGO_HOME, CARGO_TARGET_DIR and the Rust toolchain need paths with no space."
      fi
      rustflags+=("--remap-path-prefix=$mapping")
      cflags+="${cflags:+ }-ffile-prefix-map=${mapping@Q}"
    done < <(path_remappings)
  fi
  environment+=(
    "CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${rustflags[*]}")"
    "CFLAGS_$suffix=$cflags" CC_SHELL_ESCAPED_FLAGS=1 CARGO_INCREMENTAL=0
  )
  for stamp in "${VERSION_STAMPS[@]}"; do
    environment+=("$stamp=${!stamp}")
  done

  if [[ $platform != "$(host_platform)" ]]; then
    compiler=$(cross_compiler "$platform")
    environment+=("CC_$suffix=$compiler" "CARGO_TARGET_${suffix^^}_LINKER=$compiler")
    if ! has_prebuilt_std "$platform"; then
      environment+=(RUSTC_BOOTSTRAP=1)
      arguments+=(-Zbuild-std)
      # Build scripts of macro crates watch RUSTC_BOOTSTRAP. If they were shared with the host's
      # build, each change of platform would recompile everything.
      target_dir+=/build-std
    fi
  fi

  # An explicit --target keeps the flags away from build scripts and macros, which cannot be static.
  env "${environment[@]}" cargo build --locked --release --target "$triple" \
    --target-dir "$target_dir" --package "$binary" --bin "$binary" "${arguments[@]}"

  local built=$target_dir/$triple/release/$binary headers
  headers=$(readelf --program-headers "$built")
  [[ $kind != static || $headers != *INTERP* ]] || die "$built is not statically linked."
  place_binary "$built" "$platform"
}

# build_binaries_for_platform PLATFORM TARGET...
build_binaries_for_platform() {
  local platform=$1 target kind
  shift
  for target; do
    kind=$(build_kind "$target")
    if [[ $kind != test ]]; then
      log "Building $target $OLM_GIT_VERSION for $platform ($kind)"
      build_release_binary "$platform" "$kind" "${target##*/}"
    elif [[ $platform == "$(host_platform)" ]]; then
      log "Building $target for $platform (test)"
      build_workspace
      place_binary "$OLM_TARGET_DIR/debug/${target##*/}" "$platform"
    else
      log "Skipping $target for $platform: test targets are built only for the host"
    fi
  done
  [[ $platform != "$(host_platform)" ]] || ln -sfn "local/bin/$platform" "$OLM_OUTPUT/bin"
}

# build_binaries [TARGET...]: builds the targets, or all of them, for KUBE_BUILD_PLATFORMS.
build_binaries() {
  local word platform targets=()
  for word; do
    targets+=("$(canonical_target "$word")")
  done
  (($#)) || targets=("${ALL_TARGETS[@]}")

  load_platforms
  case ${PROFILE:-release} in
    release) ;;
    quick) [[ ${PLATFORMS[*]} == "$(host_platform)" ]] || die "PROFILE=quick builds only for the host." ;;
    *) die "unknown profile \"$PROFILE\"." "PROFILE takes: release quick" ;;
  esac
  for platform in "${PLATFORMS[@]}"; do
    require_toolchain "$platform"
  done

  load_version
  for platform in "${PLATFORMS[@]}"; do
    build_binaries_for_platform "$platform" "${targets[@]}"
  done
}
