#!/bin/bash
# Runs the tests of the unsafe code under AddressSanitizer, which also finds leaks. With `all`, runs every test.
set -euo pipefail
source .ci/lib.sh
# Suppressions match function names, which llvm-symbolizer supplies.
need_debian llvm

# A wrapper instruments only this workspace, so the dependencies need no second build. The stable toolchain ships
# the sanitizer's runtime but calls its flag unstable.
mkdir -p target
export RUSTC_WORKSPACE_WRAPPER=$PWD/target/rustc-with-sanitizer
printf '#!/bin/sh\nRUSTC_BOOTSTRAP=1 exec "$@" -Zsanitizer=address\n' >"$RUSTC_WORKSPACE_WRAPPER"
chmod +x "$RUSTC_WORKSPACE_WRAPPER"

# This test leaks on purpose.
echo leak:dropped_and_forgotten_requests_still_complete >target/expected-leaks
export LSAN_OPTIONS=suppressions=$PWD/target/expected-leaks:print_suppressions=0

tests=(--lib --test datatype --test formats --test comm --test storage)
[[ ${1:-} != all ]] || tests=(--tests)
cargo test --package fcoll --features ndarray,tokio-uring --no-fail-fast "${tests[@]}" -- --quiet
cargo test --package fcoll --features ndarray,tokio-uring --test storage -- --quiet --ignored uring_conforms
