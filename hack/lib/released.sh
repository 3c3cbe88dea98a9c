# shellcheck shell=bash
# The last release, from which `make test-upgrade` upgrades. Its source and programs are kept under _output.

RELEASED_COMMIT=a7dd4e9
RELEASED_DIR=$OLM_OUTPUT/released/$RELEASED_COMMIT
RELEASED_PROGRAMS=(olm-controller-manager kubectl-olm)

# Prints the folder that holds the release's source.
released_source() {
  local folder=$RELEASED_DIR/source
  if [[ ! -d $folder ]]; then
    git cat-file -e "$RELEASED_COMMIT^{commit}" 2>/dev/null ||
      die "the released commit $RELEASED_COMMIT is not in this checkout." "Use a clone with the whole history."
    rm -rf "$folder.partial"
    mkdir -p "$folder.partial"
    git archive "$RELEASED_COMMIT" | tar --extract --directory "$folder.partial"
    mv "$folder.partial" "$folder"
  fi
  echo "$folder"
}

# build_released FOLDER: builds the release's programs, in the debug profile, and puts them in FOLDER.
build_released() {
  local folder=$1 target=$RELEASED_DIR/target source program
  source=$(released_source)
  build_workspace
  log "Building release $RELEASED_COMMIT"

  # A copy of this checkout's artefacts saves compiling the dependencies again. Building among the
  # originals would overwrite this checkout's programs.
  rm -rf "$target" "$folder.partial"
  mkdir -p "$target/debug" "$folder.partial"
  cp --archive --reflink=auto "$OLM_TARGET_DIR"/debug/{.fingerprint,build,deps} "$target/debug"
  # Cargo compares times, and would take this checkout's crates in the copy for the release's own.
  find "$source" -type f -exec touch {} +
  (cd "$source" && CARGO_INCREMENTAL=0 cargo build --locked --workspace --target-dir "$target")

  for program in "${RELEASED_PROGRAMS[@]}"; do
    cp "$target/debug/$program" "$folder.partial"
  done
  mv "$folder.partial" "$folder"
  rm -rf "$target"
}

# Prints the folder that holds the release's programs: OLM_RELEASED_BIN, or else one that is built once.
released_binaries() {
  local folder=${OLM_RELEASED_BIN:-$RELEASED_DIR/bin} program
  if [[ -z ${OLM_RELEASED_BIN:-} && ! -d $folder ]]; then
    build_released "$folder" >&2
  fi
  for program in "${RELEASED_PROGRAMS[@]}"; do
    [[ -x $folder/$program ]] ||
      die "$folder/$program is not a program." "OLM_RELEASED_BIN names a folder with the programs of $RELEASED_COMMIT."
  done
  realpath "$folder"
}
