#!/bin/bash
# Datasets from outside, in each format: kill -9, the weather example resumed on other rank counts, and fcoll convert.
# xarray must find all of them identical to an unbroken run, and ncdump and h5dump must accept the files.
set -euo pipefail
source .ci/lib.sh
need_debian netcdf-bin hdf5-tools
need_python xarray netCDF4 'zarr>=3' mypy
mypy --strict --cache-dir target/mypy .ci/same_datasets.py

make_scratch
# With this feature, .nc is netCDF-4. Classic files end in .cdf.
features=(--features fcoll-cli/hdf5)
suffixes=(zarr cdf nc h5)

DATASET_KILLS=25 cargo test -q "${features[@]}" --test dataset kill::
cargo test -q "${features[@]}" --test convert

cargo build -q "${features[@]}" --example weather --bin fcoll
fcoll=target/debug/fcoll
weather=(target/debug/examples/weather --size 37)

for suffix in "${suffixes[@]}"; do
    "${weather[@]}" "$scratch/unbroken.$suffix" --ranks 1 --steps 12
    "${weather[@]}" "$scratch/resumed.$suffix" --ranks 4 --steps 5
    "$fcoll" run -n 3 "${weather[@]}" "$scratch/resumed.$suffix" --steps 9 | grep -F "resuming after 5 steps"
    "${weather[@]}" "$scratch/resumed.$suffix" --ranks 7 --steps 12 | grep -F "resuming after 9 steps"
    for other in "${suffixes[@]}"; do
        "$fcoll" convert "$scratch/resumed.$suffix" "$scratch/from-$suffix.$other"
    done
done
python .ci/same_datasets.py "$scratch"/*

for file in "$scratch"/*; do
    [[ $file == *.zarr ]] || ncdump "$file" >/dev/null
    [[ $file == *.zarr || $file == *.cdf ]] || h5dump "$file" >/dev/null
done
