#!/usr/bin/env bash
# Fails on any warning of clippy or the compiler.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

cargo clippy --locked --workspace --all-targets -- -D warnings
