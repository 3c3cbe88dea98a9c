# shellcheck shell=bash
# What can be built. A target is FOLDER/BINARY; a server's or client's package has its binary's name.

SERVER_TARGETS=(cmd/olm-controller-manager)
CLIENT_TARGETS=(cmd/kubectl-olm)
TEST_TARGETS=(test/olm-local-cluster)
ALL_TARGETS=("${SERVER_TARGETS[@]}" "${CLIENT_TARGETS[@]}" "${TEST_TARGETS[@]}")

# The target that a word of WHAT names: cmd/foo, ./cmd/foo/ or foo.
canonical_target() {
  local word=${1#./} target
  word=${word%/}
  for target in "${ALL_TARGETS[@]}"; do
    if [[ $word == "$target" || $word == "${target##*/}" ]]; then
      echo "$target"
      return
    fi
  done
  die "unknown target \"$1\"." "WHAT takes: ${ALL_TARGETS[*]}"
}

# How a target is built: static, nonstatic or test.
build_kind() {
  local target=$1
  if [[ ${PROFILE:-} == quick || " ${TEST_TARGETS[*]} " == *" $target "* ]]; then
    echo test
  elif [[ " ${KUBE_NONSTATIC_OVERRIDES:-} " == *" ${target##*/} "* ]]; then
    echo nonstatic
  else
    echo static
  fi
}
