#!/bin/bash
# Zarr stores exchanged with real zarr, xarray and TensorStore.
set -euo pipefail
source .ci/lib.sh

need_python 'zarr>=3' xarray tensorstore mypy
mypy --strict --follow-untyped-imports --cache-dir target/mypy tests/dataset/python/zarr_peer.py
cargo test --test dataset -- --ignored zarr_peers::
