#!/bin/bash
# The MPI-IO library: its own tests on Debian's MPICH and Open MPI, and real clients on the one Debian builds them for.
set -euo pipefail
source .ci/lib.sh

need_debian gfortran libhdf5-openmpi-dev hdf5-tools libpnetcdf-dev pnetcdf-bin python3-mpi4py

# test_on MPI PART...
test_on() {
    use_mpi "$1"
    cargo build -p fcoll-mpiio
    MPIFORT=mpifort.$1 mpiio/tests/run target/debug/libfcoll_mpiio.so "${@:2}"
}

test_on mpich symbols suite large fortran
PYTHON=/usr/bin/python3 HDF5_FLAGS=$(pkg-config --cflags --libs hdf5-openmpi) \
    test_on openmpi symbols suite large fortran hdf5 pnetcdf mpi4py nfs
