#!/bin/bash
# Runs the MPI transport's tests under Debian's Open MPI and MPICH.
set -euo pipefail
source .ci/lib.sh

for mpi in openmpi mpich; do
    use_mpi $mpi
    timeout 600 cargo test -p fcoll --features mpi --test comm mpi:: -- --test-threads 1
done
