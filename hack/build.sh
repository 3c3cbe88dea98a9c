#!/usr/bin/env bash
# Builds without make: hack/build.sh [TARGET...]. It takes make's variables from the environment.
exec "$(dirname "${BASH_SOURCE[0]}")/make-rules/build.sh" "$@"
