#!/bin/bash
# fcoll as a stranger gets it, outside the checkout: installed from the packages and from git, and as a dependency.
set -euo pipefail
source .ci/lib.sh
checkout=$PWD
make_scratch

# The installation below compiles the very files that were packaged.
cargo package --quiet --allow-dirty --no-verify --package fcoll-strategies --package fcoll --package fcoll-cli
cd "$scratch"
for crate in fcoll-strategies fcoll fcoll-cli; do
    mkdir $crate
    tar -xf "$CARGO_TARGET_DIR"/package/$crate-[0-9]*.crate --strip-components 1 -C $crate
done
mkdir .cargo
printf '[patch.crates-io]\nfcoll.path = "fcoll"\nfcoll-strategies.path = "fcoll-strategies"\n' >.cargo/config.toml

works() {
    "$1/bin/fcoll" bench --size 8M --no-settle --json | grep -q '"correct":true'
}

cargo install --quiet --debug --root from-package --path fcoll-cli
works from-package

cargo new --quiet --vcs none user
cargo add --quiet --manifest-path user/Cargo.toml --path fcoll
sed -n '/^```rust/,/^```$/{/^```/!p}' fcoll/README.md >user/src/main.rs
cargo run --quiet --manifest-path user/Cargo.toml
[[ $(stat -c %s field.dat) == $((128 * 128 * 128 * 8)) ]]

rm -r .cargo
cargo install --quiet --debug --locked --root from-git --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" fcoll-cli
works from-git
