#!/bin/bash
# Twelve MPI ranks on three nodes that TCP joins. Needs root.
set -euo pipefail
source .ci/lib.sh
need_debian iproute2 jq
use_mpi openmpi
cargo build --features mpi --bin fcoll
make_scratch

# expect_remote_messages COUNT FLAG...: runs a verified benchmark with one aggregator on each node.
expect_remote_messages() {
    scripts/rigs/nodes.sh 3 4 timeout 120 "$MPIEXEC" -n 12 "$PWD/target/debug/fcoll" bench --kernel cells --size 6M \
        --aggregators 3 --dir "$scratch" --json "${@:2}" |
        jq --exit-status --argjson count "$1" '.correct and .runs[0].most_remote_messages == $count' >/dev/null
}
# An aggregator hears from the eight ranks of the other nodes, or from their two relays.
expect_remote_messages 8 --hint relays=false
expect_remote_messages 2 --hint relays=true
expect_remote_messages 2 --hint relays=true --read
