#!/bin/bash
# Ranks on two clients of real NFS and CephFS. The MPI-IO library's turn comes in mpiio.sh. Needs root.
set -euo pipefail
source .ci/lib.sh
need_debian jq

# The path of a test program of the library, which `cargo test` has usually built already. Flags may follow.
built() {
    cargo test --no-run --test "$@" --message-format json-render-diagnostics |
        jq -r 'select(.executable and .target.kind == ["test"] and (.package_id | test("#fcoll@"))) | .executable'
}
clients=$(built clients)
engine=$(built engine)
checkpoint=$(built checkpoint)
dataset=$(built dataset --features fcoll-cli/hdf5)

scripts/rigs/nfs.sh "$clients" --quiet
scripts/rigs/nfs.sh "$engine" --quiet against_model:: --skip relays_change
# Left out: the tests on the simulated disk, and those that open thousands of damaged files.
scripts/rigs/nfs.sh env TMPDIR=/mnt/client0 "$checkpoint" --quiet \
    --skip power:: --skip faults:: --skip header:: --skip damage::every_flipped --skip damage::a_flip
scripts/rigs/nfs.sh env DATASET_SEEDS=0..3 DATASET_KILLS=3 "$dataset" --quiet model::small calls:: kill::
# Here names are cached by time stamps, and locks hold only within a client.
NFS_VERSION=3 CLIENT_PROGRAMS=10 scripts/rigs/nfs.sh "$clients" --quiet
CLIENT_PROGRAMS=20 scripts/rigs/cephfs.sh "$clients" --quiet --include-ignored
