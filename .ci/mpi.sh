#!/bin/bash
# Runs the MPI transport's tests under Debian's Open MPI and MPICH, and those of the transports' tests that are too slow
# or too large for `cargo test`.
set -euo pipefail
source .ci/lib.sh

run_tests() { timeout 600 cargo test -p fcoll --features mpi --test comm -- "$@"; }

use_mpi mpich
run_tests --test-threads 1 mpi::

use_mpi openmpi
run_tests --list >/dev/null
# This one only sleeps, so it runs beside the rest.
run_tests --ignored a_minute_late &
sleeper=$!
run_tests --test-threads 1 mpi::
run_tests --test-threads 1 --ignored --skip a_minute_late
wait $sleeper
