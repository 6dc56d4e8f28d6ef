"""The other side of tests/formats/netcdf_peers.rs: `netcdf_peer.py FUNCTION DIRECTORY`."""

import subprocess
import sys
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from scipy.io import netcdf_file

VERSIONS: dict[int, Any] = {1: "NETCDF3_CLASSIC", 2: "NETCDF3_64BIT_OFFSET", 5: "NETCDF3_64BIT_DATA"}
LENGTHS = {"t": 2, "y": 5, "x": 3}


def indices(*shape: int) -> np.ndarray:
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)


def populate(file: Any, alone: bool) -> None:
    """Through the calls that netCDF4 and scipy share. An only record variable is stored without padding."""
    file.title = "odd length"
    for name, length in LENGTHS.items():
        file.createDimension(name, None if name == "t" else length)
    variables = [("height", "f8", "yx"), ("count", "i2", "tx"), ("flag", "i1", "y")]
    for name, code, dimensions in variables + ([] if alone else [("wind", "f4", "tyx"), ("t", "i4", "t")]):
        file.createVariable(name, code, tuple(dimensions))[:] = indices(*(LENGTHS[axis] for axis in dimensions))
    if not alone:
        file.createVariable("label", "S1", ("t", "x"))[:] = np.full((2, 3), b"a")
    file.variables["count"].range = np.array([0.5, 8.0])


def write(directory: Path) -> None:
    for alone in (False, True):
        for version, name in VERSIONS.items():
            with netCDF4.Dataset(directory / f"netcdf4-{version}-{alone}.nc", "w", format=name) as file:
                populate(file, alone)
            if version < 5:
                with netcdf_file(directory / f"scipy-{version}-{alone}.nc", "w", version=version) as plain:
                    populate(plain, alone)
    variables = {"count": (("t", "x"), indices(2, 3), {"range": [0.5, 8.0]}), "wind": (("t", "y"), indices(2, 5) / 1)}
    dataset = xr.Dataset(variables, coords={"x": indices(3)}, attrs={"title": "odd length"})
    dataset.to_netcdf(directory / "xarray-scipy.nc", engine="scipy", unlimited_dims=["t"])
    dataset.to_netcdf(directory / "xarray-netcdf4.nc", engine="netcdf4", format="NETCDF3_64BIT", unlimited_dims=["t"])


def check_appended(directory: Path) -> None:
    for path in directory.iterdir():
        subprocess.run(["ncdump", path], check=True, stdout=subprocess.DEVNULL)
        with netCDF4.Dataset(path) as file:
            np.testing.assert_array_equal(file["count"][:], indices(3, 3))
            for name in {"wind", "t"} & set(file.variables):
                values = file[name][:]
                np.testing.assert_array_equal(values[:2].filled(-1), indices(*values[:2].shape))
                assert np.ma.getmaskarray(values)[2].all(), (path, name)
            if "label" in file.variables:
                assert np.ma.getdata(file["label"][:]).tobytes() == b"aaaaaa\0\0\0", path
        if "-5-" not in path.name:
            with netcdf_file(path, mmap=False) as plain:
                np.testing.assert_array_equal(plain.variables["count"][:], indices(3, 3))


def check_types(directory: Path) -> None:
    for name in ("types", "unpadded", "empty"):
        path = directory / f"{name}.nc"
        assert subprocess.check_output(["ncdump", "-k", path], text=True).strip() == "cdf5"
        subprocess.run(["ncdump", path], check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["nccopy", "-k", "netCDF-4", path, directory / "copy.nc"], check=True)
    with xr.open_dataset(directory / "types.nc", auto_complex=True) as found:
        for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8"):
            np.testing.assert_array_equal(found[code].values, indices(2, 3, 5).astype(code), strict=True)
        assert found["f8"].dims == ("t", "y", "x") and found["f8"].attrs == {"units": "°C"}
        assert found.encoding["unlimited_dims"] == {"t"}
        assert (found.attrs["title"], found.attrs["empty"]) == ("Föhn", "")
        np.testing.assert_array_equal(found.attrs["levels"], np.array([1, 2, 3], "u2"), strict=True)
        np.testing.assert_array_equal(found["wet"].values, np.array([1, 0, 0, 1, 1], bool), strict=True)
        np.testing.assert_array_equal(found["wave"].values, np.array([1 + 2j, 3 + 4j], "c8"), strict=True)
        assert found["missing"].isnull().all() and found["scalar"] == 0.5
    with xr.open_dataset(directory / "unpadded.nc") as found:
        np.testing.assert_array_equal(found["only"].values, indices(3, 3))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
