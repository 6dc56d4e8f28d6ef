#!/bin/bash
# The npy, netCDF and HDF5 writers and readers against real numpy, netCDF4, xarray, scipy and h5py.
set -euo pipefail
source .ci/lib.sh

use_hdf5
need_debian netcdf-bin
need_python numpy h5py netCDF4 xarray scipy mypy
mypy --strict --ignore-missing-imports --cache-dir target/mypy tests/formats/python/netcdf_peer.py

fcoll=(--package fcoll --features hdf5,ndarray)
cargo test "${fcoll[@]}" --test formats
cargo test "${fcoll[@]}" --doc -- formats
# One at a time: a Python child would inherit the HDF5 library's lock on another test's file.
cargo test "${fcoll[@]}" --test formats -- --ignored --test-threads 1

make_scratch
for ranks in 1 3 8; do
    for format in npy hdf5; do
        cargo run --quiet "${fcoll[@]}" --example "$format" -- "$scratch/$ranks.$format" "$ranks"
    done
done
python tests/formats/python/check_examples.py "$scratch"/*

cargo clippy "${fcoll[@]}" --all-targets -- --deny warnings
