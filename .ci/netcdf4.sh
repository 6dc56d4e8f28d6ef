#!/bin/bash
# Datasets in netCDF-4 and HDF5 files, also against h5py, netCDF4, xarray, h5dump and ncdump.
set -euo pipefail
source .ci/lib.sh

need_debian hdf5-tools netcdf-bin
need_python numpy h5py hdf5plugin netCDF4 h5netcdf xarray mypy
mypy --strict --ignore-missing-imports --cache-dir target/mypy tests/netcdf4/peer.py

# weather.sh and clients.sh use the same build.
cargo test --features fcoll-cli/hdf5 --test netcdf4 -- --include-ignored
DATASET_SEEDS=0..6 cargo test --features fcoll-cli/hdf5 --test dataset -- calls:: crashes:: model::small
