#!/usr/bin/env bash
# Fails if Rust code is not formatted.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

cargo fmt --all --check || die "the Rust code is not formatted." "Run: make fmt"
