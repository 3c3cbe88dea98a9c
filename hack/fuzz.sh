#!/usr/bin/env bash
# Fuzzes the catalog and CEL readers under a memory cap: fuzz.sh [TARGET...]
# FUZZ_SECONDS is the time for each target. A run prints its FUZZ_SEED, with which it can be repeated.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

export FUZZ_SEED=${FUZZ_SEED:-$RANDOM}
cargo test --locked --workspace --test fuzz -- --ignored --test-threads=1 --nocapture "$@"
