"""Datasets, as other libraries see them."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pytest
import xarray

import fcoll

SUFFIXES = ["zarr", "nc", "cdf", "h5"]
FIELD = np.arange(20 * 30.0).reshape(20, 30)
SCHEMA: dict[str, Any] = {
    "dims": {"time": None, "y": 20, "x": 30},
    "variables": {
        "time": ("time", "f8"),
        "x": ("x", "i4"),
        "temperature": fcoll.Variable(("time", "y", "x"), "f4", {"units": "K", "range": [0, 700.5]}, compression=True),
    },
    "attrs": {"title": "größer", "version": np.int16(3)},
}


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kind", ["NETCDF3_64BIT", "NETCDF4_CLASSIC"])
def test_characters_are_copied_as_text(tmp_path: Path, kind: Any, suffix: str) -> None:
    times = np.array([b"2027-01-01_00:00:00", b"later"])
    xarray.Dataset({"Times": ("Time", times)}).to_netcdf(tmp_path / "in.nc", format=kind, unlimited_dims=["Time"])
    path = tmp_path / f"out.{suffix}"
    with fcoll.Dataset(tmp_path / "in.nc") as given:
        letters = given["Times"][...]
        assert letters.dtype == "S1" and letters.view("S19").ravel().tolist() == times.tolist()
        variables = {**given.variables, "flag": fcoll.Variable("Time", "S1", fill=b"?")}
        with fcoll.Dataset(path, "w", dims=given.dims, variables=variables) as out:
            out.append({"Times": letters})
            out.append({"Times": b"last".ljust(19, b"\0"), "flag": np.bytes_(b"y")})
            out["Times"][1, 0] = np.bytes_(b"w")
            assert out["flag"][...].tolist() == [b"?", b"?", b"y"]
    with xarray.open_dataset(path, engine="zarr" if suffix == "zarr" else "netcdf4") as found:
        assert found["Times"].values.tolist() == [times[0], b"water", b"last"]
    if suffix == "h5":
        with h5py.File(path) as file:
            assert file["flag"][...].tolist() == [b"?", b"?", b"y"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_resumed_run_opens_in_xarray(tmp_path: Path, suffix: str) -> None:
    path = tmp_path / f"run.{suffix}"

    def body(comm: fcoll.Communicator, last: int) -> None:
        part = fcoll.Part.balanced(comm, FIELD.shape, ghosts=1)
        with fcoll.Dataset(path, "a", comm=comm, **SCHEMA) as out:
            out.write({"x": np.arange(30)})
            for step in range(out.steps, last):
                field = np.pad(FIELD[part.slices] + step, 1)
                out.append({"time": 60 * step, "temperature": (part, field)}, background=step % 2 == 1)

    fcoll.run(body, 4, 2)
    fcoll.run(body, 3, 5)
    with xarray.open_dataset(path, engine="zarr" if suffix == "zarr" else "netcdf4") as found:
        np.testing.assert_array_equal(found["temperature"], FIELD + np.arange(5)[:, None, None])
        assert found["time"].values.tolist() == [0, 60, 120, 180, 240]
        assert (found.attrs["title"], found.attrs["version"], found["temperature"].units) == ("größer", 3, "K")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_it_reads_like_h5py(tmp_path: Path, suffix: str) -> None:
    with fcoll.Dataset(tmp_path / f"run.{suffix}", "w", threads=3, **SCHEMA) as out:
        out.append({"temperature": np.stack([FIELD, -FIELD, FIELD])})
        out.truncate(2)
        out["time"][:] = 5
        out.write({"time": 7}, step=-1)
    with fcoll.Dataset(out.path) as run:
        temperature = run["temperature"]
        assert (sorted(run), run.dims, run.unlimited) == (["temperature", "time", "x"], SCHEMA["dims"], "time")
        assert (temperature.shape, temperature.dtype.char, temperature.dims) == ((2, 20, 30), "f", ("time", "y", "x"))
        assert temperature.attrs["range"].tolist() == [0, 700.5] and run.attrs["version"] == 3
        assert np.isnan(temperature.fill_value) and list(run["time"]) == [5, 7]
        np.testing.assert_array_equal(temperature[-1, ::4, 3], -FIELD[::4, 3])
        step = run.read({"time": ..., "temperature": np.zeros((20, 30), "i2")}, step=-1)
        assert step["time"] == 7 and (step["temperature"] == -FIELD).all()

        with fcoll.Dataset(tmp_path / "copy.zarr", "w", dims=run.dims, variables=run.variables) as copy:
            copy.append(run.read())
            np.testing.assert_array_equal(copy["temperature"], temperature)


def test_groups_fills_and_attributes(tmp_path: Path) -> None:
    attrs = {"names": ["a", "b"], "grid": {"cells": [1, 2]}, "seed": 2**100, "mixed": [2**53 + 1, 0.5], "flag": True}
    variables = {
        "surface/wind": fcoll.Variable("x", "i2", fill=-9, compression="zstd", level=3, chunks=[2], shards=[4])
    }
    groups = {"surface": {"height": 2.0}}
    with fcoll.Dataset(tmp_path / "a.zarr", "w", dims={"x": 4}, variables=variables, attrs=attrs, groups=groups) as out:
        out["surface/wind"][1] = 5
    with fcoll.Dataset(tmp_path / "a.zarr") as run:
        wind = run.variables["surface/wind"]
        assert run["surface/wind"][:].tolist() == [-9, 5, -9, -9]
        assert (wind.fill, wind.compression, wind.level, wind.chunks, wind.shards) == (-9, "zstd", 3, (2,), (4,))
        assert run.groups["surface"]["height"] == 2
        assert {name: run.attrs[name] for name in ["names", "grid", "flag"]}.items() <= attrs.items()


def test_real_numbers_go_into_a_complex_variable(tmp_path: Path) -> None:
    variables = {"a": fcoll.Variable("x", "c8", fill=-1)}
    with fcoll.Dataset(tmp_path / "a.zarr", "w", dims={"x": 3}, variables=variables) as out:
        out["a"][0], out["a"][1] = 2, 1j
        assert out["a"][:].tolist() == [2, 1j, -1]


def test_particles_and_ranks_without_blocks(tmp_path: Path) -> None:
    dims, variables = {"n": 6, "axis": 3}, {"position": (("n", "axis"), "f8"), "id": ("n", "u4")}

    def body(comm: fcoll.Communicator) -> Any:
        own = np.full((2 * comm.rank, 3), comm.rank)
        blocks = fcoll.Part.blocks(6, [np.s_[:3], np.s_[3:]] if comm.rank == 1 else [])
        with fcoll.Dataset(tmp_path / "a.h5", "w", comm=comm, dims=dims, variables=variables) as out:
            with pytest.raises(ValueError, match="the rows have shape"):
                out.write({"position": fcoll.PerRank(own.T)})
            out.write({"position": fcoll.PerRank(own), "id": (blocks, [[1, 2, 3]] * len(blocks.boxes))})
            np.testing.assert_array_equal(out["position"][fcoll.Part.in_rank_order(comm, own.shape)], own)
            return out.read({"position": fcoll.PerRank()})["position"].tolist()

    assert fcoll.run(body, 3) == [[[1] * 3] * 2, [[2] * 3] * 2, [[2] * 3] * 2]
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["id"][:].tolist() == [1, 2, 3, 1, 2, 3]


def test_h5pys_file_is_read(tmp_path: Path) -> None:
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("group/a", data=FIELD.astype(">f4"), chunks=(7, 7), compression="gzip")
        file["names"] = ["one", "two"]
    with fcoll.Dataset(tmp_path / "a.h5") as run:
        np.testing.assert_array_equal(run["group/a"][3:, 5], FIELD[3:, 5])
        with pytest.raises(NotImplementedError, match="names"):
            run["names"]


def test_mistakes_change_nothing(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError):
        fcoll.Dataset(tmp_path / "absent.zarr")
    with fcoll.Dataset(tmp_path / "a.zarr", "w", **SCHEMA) as out:
        with pytest.raises(KeyError, match="no variable 'pressure'"):
            out.append({"time": 1, "pressure": FIELD})
        with pytest.raises(ValueError, match="0.5"):
            out["x"][:] = 0.5
        with pytest.raises(IndexError, match="out of bounds"):
            out["x"][30]
        with pytest.raises(IndexError, match="no step 0"):
            out.read(step=0)
        with pytest.raises(TypeError):
            out.attrs["title"] = "other"  # type: ignore[index]
        assert out.steps == 0 and not out["x"][:].any()
    with pytest.raises(ValueError, match="only modes"):
        fcoll.Dataset(tmp_path / "a.zarr", **SCHEMA)
    with pytest.raises(ValueError, match="opened to read"):
        fcoll.Dataset(tmp_path / "a.zarr").append({"time": 1})


def test_steps_survive_an_exception_on_one_rank(tmp_path: Path) -> None:
    def body(comm: fcoll.Communicator) -> None:
        with fcoll.Dataset(tmp_path / "a.zarr", "w", comm=comm, **SCHEMA) as out:
            for step in range(5):
                if (step, comm.rank) == (3, 1):
                    raise FloatingPointError("the solver diverged")
                out.append({"time": step})

    with pytest.raises(FloatingPointError):
        fcoll.run(body, 3)
    assert fcoll.Dataset(tmp_path / "a.zarr")["time"][:].tolist() == [0, 1, 2]
