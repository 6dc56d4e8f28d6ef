#!/usr/bin/env bash
# The npy, HDF5 and Zarr writers and readers against real numpy, h5py and zarr.
set -euo pipefail
source .ci/lib.sh

need_debian libhdf5-dev pkg-config
need_python numpy h5py 'zarr>=3'
# pkg-config's `hdf5` is the parallel build wherever that is installed too.
HDF5_DIR=/usr/lib/$(cc -dumpmachine)/hdf5/serial
export HDF5_DIR

fcoll=(--package fcoll --features hdf5,ndarray)
cargo test "${fcoll[@]}" --test formats
cargo test "${fcoll[@]}" --doc -- formats
# One at a time: a Python child would inherit the HDF5 library's lock on another test's file.
cargo test "${fcoll[@]}" --test formats -- --ignored --test-threads 1

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for ranks in 1 3 8; do
    for format in npy hdf5 zarr; do
        cargo run --quiet "${fcoll[@]}" --example "$format" -- "$scratch/$ranks.$format" "$ranks"
    done
done
python tests/formats/python/check_examples.py "$scratch"/*

cargo clippy "${fcoll[@]}" --all-targets -- --deny warnings
