"""Writes files with Python's safetensors for tests/checkpoint/foreign.rs. Usage: CHECKPOINT DIRECTORY"""

import sys
from pathlib import Path

import ml_dtypes
import numpy
from safetensors.numpy import load_file, save_file

checkpoint, directory = map(Path, sys.argv[1:])
tensors = {
    "weights": numpy.arange(300 * 70, dtype=numpy.float32).reshape(300, 70),
    "mask": numpy.array([True, False, True]),
    "half": numpy.array([1.5], numpy.float16),
    "brain": numpy.array(-3, ml_dtypes.bfloat16),
    "waves": numpy.array([1 - 2j], numpy.complex64),
    "tiny": numpy.array([1], ml_dtypes.float8_e4m3fn),
    "nothing": numpy.zeros((0, 2), numpy.int64),
}
save_file(tensors, directory / "model.safetensors", metadata={"format": "pt", "rate": "0.5"})
save_file(load_file(checkpoint), directory / "resaved.safetensors")
