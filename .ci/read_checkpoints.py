"""Reads the fixture and a checkpoint of the heat example with no code of fcoll's, as docs/checkpoints.md says."""

import json
import sys
from pathlib import Path

import numpy
from crc32c import crc32c
from safetensors import safe_open


def check_checksums(path: Path) -> None:
    data = path.read_bytes()
    with safe_open(path, "numpy") as checkpoint:
        metadata, table = checkpoint.metadata(), checkpoint.get_tensor("fcoll.crc32c")
    header_bytes = 8 + int.from_bytes(data[:8], "little")
    assert header_bytes % 4096 == 0
    assert metadata["fcoll.header_crc32c"] == f"{crc32c(data[:48] + data[56:header_bytes]):08x}"
    checked, block_bytes = data[: -table.nbytes], int(metadata["fcoll.block_bytes"])
    sums = [crc32c(checked[start : start + block_bytes]) for start in range(0, len(checked), block_bytes)]
    assert table.view("<u4")[:, 0].tolist() == sums


def check_fixture(path: Path) -> None:
    with safe_open(path, "numpy") as checkpoint:
        assert numpy.array_equal(checkpoint.get_tensor("field"), numpy.arange(24).reshape(4, 6) / 4)
        assert checkpoint.get_tensor("seed").item() == -42
        assert checkpoint.get_tensor("waves").view(numpy.complex64)[..., 0].tolist() == [1 - 1j, 0.5j]
        particles = checkpoint.get_tensor("particles").view(checkpoint.metadata()["fcoll.record.particles"])[..., 0]
        assert particles["f0"].tolist() == [0, 1, 2]
        assert particles["f1"][2].tolist() == [2, 0.5, -2]
        assert checkpoint.get_tensor("fcoll.bounds.particles").tolist() == [0, 2, 3]
        assert json.loads(checkpoint.metadata()["run"]) == ["héat", 0.1]


def check_heat(path: Path) -> None:
    with safe_open(path, "numpy") as checkpoint:
        temperature = checkpoint.get_tensor("temperature")
        assert (temperature.dtype, temperature.shape) == (numpy.float64, (101, 101))
        assert temperature.min() >= 0 and temperature.max() == 1
        assert json.loads(checkpoint.metadata()["time"]) == 40


fixture, heat = map(Path, sys.argv[1:])
check_fixture(fixture)
check_heat(heat)
check_checksums(fixture)
check_checksums(heat)
print("Python's safetensors read both checkpoints, and their checksums match")
