"""Reads what the npy and hdf5 examples wrote, and checks that each element is its own linear index."""

import sys
from pathlib import Path

import h5py
import numpy as np


def read(path: Path) -> np.ndarray:
    if path.suffix == ".npy":
        return np.load(path)
    with h5py.File(path) as file:
        return file["field"][...]


for argument in sys.argv[1:]:
    expected = np.arange(40 * 48 * 56, dtype="f8").reshape(40, 48, 56)
    np.testing.assert_array_equal(read(Path(argument)), expected, strict=True)
    print(f"{Path(argument).name}: all {expected.size} values are right")
