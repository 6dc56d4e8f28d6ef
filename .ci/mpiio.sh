#!/bin/bash
# The MPI-IO library: its own tests on Debian's MPICH and Open MPI, and real clients on the one Debian builds them for.
set -euo pipefail
source .ci/lib.sh

need_debian libclang-dev gfortran mpich libmpich-dev openmpi-bin libopenmpi-dev \
    libhdf5-openmpi-dev hdf5-tools libpnetcdf-dev pnetcdf-bin python3-mpi4py

# test_on MPI PART...
test_on() {
    export MPICC=mpicc.$1 MPIFORT=mpifort.$1 MPIEXEC=mpiexec.$1
    cargo build --locked --target-dir "target/$1" -p fcoll-mpiio
    mpiio/tests/run "target/$1/debug/libfcoll_mpiio.so" "${@:2}"
}

test_on mpich symbols suite large fortran
PYTHON=/usr/bin/python3 HDF5_FLAGS=$(pkg-config --cflags --libs hdf5-openmpi) \
    test_on openmpi symbols suite large fortran hdf5 pnetcdf mpi4py
