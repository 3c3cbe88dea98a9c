#!/usr/bin/env bash
# Fails if aws-lc or OpenSSL is compiled for any platform. ring is the one cryptography provider:
# it builds with nothing but a C compiler, and rustls cannot choose between two.
source "$(dirname "${BASH_SOURCE[0]}")/lib/init.sh"

targets=()
for platform in "${SUPPORTED_PLATFORMS[@]}"; do
  targets+=(--target "$(rust_target "$platform")")
done

crates=$(cargo tree --locked --workspace --prefix none --color never "${targets[@]}")
if found=$(grep -Eo '^(aws-lc[a-z-]*|openssl-sys) ' <<<"$crates" | sort -u | tr -d '\n'); then
  die "the build includes ${found% }." "To see why, run: cargo tree --workspace --invert ${found%% *}"
fi
