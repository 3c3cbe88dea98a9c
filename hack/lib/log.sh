# shellcheck shell=bash
# Messages go to stderr, so that a script's stdout is only its result.

log() { printf '+++ %s\n' "$*" >&2; }

# die MESSAGE [HINT...]
die() {
  printf 'Error: %s\n' "$1" >&2
  shift
  (($# == 0)) || printf '  %s\n' "$@" >&2
  exit 1
}

# require PROGRAM INSTALL_COMMAND
require() {
  command -v "$1" >/dev/null || die "$1 is not on PATH. Install it with:" "$2"
}
