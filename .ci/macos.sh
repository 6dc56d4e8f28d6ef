#!/bin/bash
# The compiler's and Clippy's checks for macOS on Apple silicon. Nothing is linked or run. Needs micromamba.
set -euo pipefail
source .ci/lib.sh

# A standard library fits only the compiler that built it, so both come from conda-forge.
toolchain=$PWD/target/macos-toolchain
[[ -x $toolchain/bin/cargo ]] ||
    micromamba create -yq -p "$toolchain" -c conda-forge rust=1.96.0 rust-std-aarch64-apple-darwin=1.96.0 >/dev/null
PATH=$toolchain/bin:$PATH cargo clippy --locked --target aarch64-apple-darwin --target-dir target/macos \
    -- --deny warnings
