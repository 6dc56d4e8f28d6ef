"""The other side of peers.rs: h5py, netCDF4 and xarray write files for fcoll, and check the files that fcoll writes.

    peer.py write DIRECTORY       a file of each kind that those libraries make
    peer.py compare OLD NEW       fcoll has cut and appended to the files in NEW; all else is as in OLD
    peer.py accept FILE           fcoll has made FILE; every library reads it, and then libhdf5 changes it

Every element is a function of its position, except in the rows that a variable's attribute `blank_rows` spans.
"""

import subprocess
import sys
import warnings
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import xarray as xr

STEPS = 7
NUMBERS = ["u1", "i1", "<u2", ">i2", "<i4", ">u4", "<i8", ">u8", "<f4", ">f4", "<f8", ">f8"]


def values(shape: tuple[int, ...], dtype: Any = "f4") -> Any:
    numbers = ((np.arange(np.prod(shape, dtype=int)) * 7 + 3) % 101).reshape(shape)
    kind = np.dtype(dtype).kind
    return np.asarray(numbers % 2 if kind == "b" else numbers - 1j * numbers if kind == "c" else numbers).astype(dtype)


def add(group: Any, name: str, shape: tuple[int, ...], dtype: Any = "f4", **settings: Any) -> Any:
    return group.create_dataset(name, data=values(shape, dtype), **settings)


def add_with_blank_rows(group: Any, name: str, shape: tuple[int, ...], blank: range, **settings: Any) -> None:
    dataset = group.create_dataset(name, shape, "i2", fillvalue=-9, **settings)
    dataset.attrs["blank_rows"] = [blank.start, blank.stop]
    for rows in (slice(0, blank.start), slice(blank.stop, shape[0])):
        if rows.start < rows.stop:
            dataset[rows] = values(shape, "i2")[rows]


def add_with_settings(group: Any, name: str, shape: tuple[int, ...], change: Any) -> None:
    """For what only h5py's low level can do."""
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    change(settings)
    dataset = h5py.h5d.create(group.id, name.encode(), h5py.h5t.IEEE_F32LE, h5py.h5s.create_simple(shape), settings)
    h5py.Dataset(dataset)[...] = values(shape)


def write_h5py(path: Path, **options: Any) -> None:
    """With the newest format, these datasets have each of HDF5's chunk indexes."""
    with h5py.File(path, "w", **options) as file:
        file.attrs.update(title="Köln, 3 °C", fixed=np.bytes_("abc"), names=["a", "", "ccc"], pi=3.25, flag=True)
        file.attrs["big_endian"] = np.array([[1, 2], [3, 4]], ">i2")
        for dtype in [*NUMBERS, "f2", "?", "c8", ">c16"]:
            add(file, f"types/{np.dtype(dtype).str}", (3, 5), dtype)
        add(file, "scalar", ())
        add(file, "empty", (0, 3))
        add(file, "single", (4, 5), chunks=(4, 5))
        add(file, "single_deflated", (4, 5), chunks=(4, 5), compression="gzip")
        add(file, "deflated", (30, 41), ">f8", chunks=(7, 9), compression="gzip", shuffle=True, fletcher32=True)
        add(file, "zstd", (30, 41), chunks=(7, 9), shuffle=True, **hdf5plugin.Zstd())
        add(file, "blosc", (30, 410), chunks=(17, 90), **hdf5plugin.Blosc())
        add(file, "with_room", (9, 10), chunks=(2, 3), maxshape=(20, 30))
        add(file, "grows_last", (5, 11, 13), chunks=(2, 3, 2), maxshape=(5, None, 13), compression="gzip")
        add(file, "steps", (STEPS, 6, 5), chunks=(3, 4, 2), maxshape=(None, 6, 5), compression="gzip")
        add(file, "grows_both", (STEPS, 90), chunks=(1, 1), maxshape=(None, None), fletcher32=True)
        add_with_blank_rows(file, "paged", (90, 40), range(20, 80), chunks=(1, 1))
        add_with_blank_rows(file, "never_written", (4, 3), range(4))
        add_with_settings(file, "compact", (3, 4), lambda it: it.set_layout(h5py.h5d.COMPACT))
        early = h5py.h5d.ALLOC_TIME_EARLY
        add_with_settings(file, "implicit", (5, 7), lambda it: (it.set_chunk((2, 3)), it.set_alloc_time(early)))
        file["named_type"] = np.dtype("i4")
        file.create_dataset("of_named_type", data=values((3,), "i4"), dtype=file["named_type"])
        file["of_named_type"].attrs.create("same", 5, dtype=file["named_type"])
        crowd = file.create_group("deep/crowd")
        for number in range(40):
            add(crowd, f"member {number}", (2,))
            crowd.attrs[f"attribute {number}"] = np.arange(number * 20)


def write_large_indexes(path: Path, libver: str) -> None:
    """Deep trees, pages of an extensible array, and a heap of links with tables inside tables."""
    with h5py.File(path, "w", libver=libver) as file:
        add_with_blank_rows(file, "steps", (1400, 100), range(50, 1350), chunks=(1, 1), maxshape=(None, 100))
        add(file, "grows_both", (1400, 9), "u1", chunks=(1, 1), maxshape=(None, None))
        for number in range(2500):
            file[f"{number:0250}"] = h5py.SoftLink("/steps")


def write_unreadable(path: Path) -> None:
    with h5py.File(path, "w") as file:
        add(file, "steps", (STEPS, 3), maxshape=(None, 3))
        add(file, "lzf", (40, 3), compression="lzf")
        add(file, "scaled", (40, 3), "i4", scaleoffset=0)
        file["strings"] = ["a", "bc"]
        file["records"] = np.ones(3, [("a", "i4"), ("b", "f8", (2,))])
        file["soft"] = h5py.SoftLink("/steps")
        file["twin"] = file["steps"]
        file.attrs["record"] = np.ones(1, [("a", "i4"), ("b", "f8")])
        layout = h5py.VirtualLayout((40, 3), "f4")
        layout[:] = h5py.VirtualSource(file["lzf"])
        file.create_virtual_dataset("virtual", layout)


def write_netcdf(path: Path) -> None:
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"title": "Köln, 3 °C", "plain": "text", "empty": "", "names": ["a", "", "ccc"], "pi": 3.25})
        file.history = "long " * 2000
        for name, length in [("x", 5), ("time", None), ("y", 4), ("n", 2)]:
            file.createDimension(name, length)
        inner = file.createGroup("inner")
        inner.createDimension("x", 3)
        variables: list[tuple[Any, str, tuple[str, ...], dict[str, Any]]] = [
            (file, "time", ("time",), {}),
            (file, "plain", ("time", "y", "x"), {"fill_value": -1}),
            (file, "deflated", ("time", "y", "x"), {"compression": "zlib", "fletcher32": True}),
            (file, "zstd", ("time", "x"), {"compression": "zstd", "chunksizes": (4, 5)}),
            (file, "y", ("y", "x"), {}),
            (file, "n", ("x",), {}),
            (file, "scalar", (), {}),
            (inner, "nested", ("time", "x"), {}),
        ]
        for group, name, dimensions, settings in variables:
            variable = group.createVariable(name, "f8", dimensions, **settings)
            variable[...] = values(tuple(STEPS if it.isunlimited() else len(it) for it in variable.get_dims()))
        short = file.createVariable("short", "i4", ("time",), fill_value=-9, chunksizes=(2,))
        short.blank_rows = [3, STEPS]
        short[:3] = values((3,))


def write_xarray(path: Path, engine: Any, **options: Any) -> None:
    variables = {"field": (("time", "station"), values((STEPS, 3))), "mask": ("time", values((STEPS,), "?"))}
    coordinates = {"time": values((STEPS,), "i8"), "station": ["Oslo", "Köln", "Rome"]}
    xr.Dataset(variables, coordinates, {"title": "Köln, 3 °C"}).to_netcdf(path, engine=engine, **options)


def write(directory: Path) -> None:
    write_h5py(directory / "earliest.h5")
    write_h5py(directory / "user_block.h5", userblock_size=1024, track_order=True)
    for libver in ("v110", "latest"):
        write_h5py(directory / f"{libver}.h5", libver=libver)
    for libver in ("earliest", "v110"):
        write_large_indexes(directory / f"large_{libver}.h5", libver)
    write_unreadable(directory / "unreadable.h5")
    write_netcdf(directory / "netcdf.nc")
    write_xarray(directory / "xarray_fixed.nc", "netcdf4")
    for engine in ("netcdf4", "h5netcdf"):
        write_xarray(directory / f"xarray_{engine}.nc", engine, unlimited_dims=["time"])
    with h5py.File(directory / "references.h5", "w") as file:
        file.attrs["favourite"] = add(file, "steps", (STEPS,), maxshape=(None,)).ref


def check_values(dataset: Any) -> None:
    if dataset.dtype.kind not in "biufc" or dataset.attrs.get("NAME", b"").startswith(b"This is a netCDF dim"):
        return
    expected = values(dataset.shape, "?" if dataset.attrs.get("dtype") in ("bool", b"bool") else dataset.dtype)
    if "blank_rows" in dataset.attrs:
        expected[slice(*dataset.attrs["blank_rows"])] = dataset.fillvalue
    np.testing.assert_array_equal(dataset[...], expected, dataset.name)


def compare_objects(old: Any, new: Any) -> None:
    ties = {"DIMENSION_LIST", "REFERENCE_LIST"}
    assert set(old.attrs) == set(new.attrs), new.name
    for name in set(old.attrs) - ties:
        assert repr(old.attrs[name]) == repr(new.attrs[name]), (new.name, name)
    if isinstance(old, h5py.Group):
        assert set(old) == set(new), new.name
        for name in old:
            old_link, new_link = old.get(name, getlink=True), new.get(name, getlink=True)
            if isinstance(old_link, h5py.HardLink):
                compare_objects(old[name], new[name])
            else:
                assert old_link.path == new_link.path, name
    elif isinstance(old, h5py.Dataset):
        for setting in ("dtype", "maxshape", "chunks", "filter_ids", "fillvalue"):
            assert repr(getattr(old, setting)) == repr(getattr(new, setting)), (new.name, setting)
        scales = [[[scale.name for scale in axis.values()] for axis in it.dims] for it in (old, new)]
        assert scales[0] == scales[1], new.name
        check_values(new)
        if new.dtype.kind in "OV":
            np.testing.assert_array_equal(old[...], new[...])


def run_tools(path: Path) -> None:
    subprocess.run(["h5stat", path], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["h5dump", "-H", path], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["ncdump", "-h", path], check=True, stdout=subprocess.DEVNULL)


def compare(old_directory: Path, new_directory: Path) -> None:
    for path in sorted(new_directory.iterdir()):
        with h5py.File(old_directory / path.name) as old, h5py.File(path) as new:
            compare_objects(old, new)
            name = "time" if path.suffix == ".nc" else "steps"
            assert len(new[name]) == len(old[name]) + 3, path
        if path.suffix == ".nc":
            run_tools(path)
            with xr.open_dataset(path, drop_variables=["y", "n"]) as dataset:
                assert dataset.sizes["time"] == STEPS + 3 and dataset.attrs["title"] == "Köln, 3 °C"


def accept(path: Path) -> None:
    """peers.rs has the schema."""
    run_tools(path)
    subprocess.run(["h5dump", "-d", "/deflated", "-d", "/sparse", path], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["ncdump", "-v", "time,deflated,nested", path], check=True, stdout=subprocess.DEVNULL)
    with h5py.File(path) as file:
        file.visititems(lambda _, item: check_values(item) if isinstance(item, h5py.Dataset) else None)
        deflated = file["deflated"]
        assert (deflated.compression, deflated.shuffle, deflated.fletcher32) == ("gzip", True, True)
        assert [axis[0].name for axis in deflated.dims] == ["/time", "/y", "/x"]
        assert h5py.h5ds.is_attached(deflated.id, file["time"].id, 0)
        assert file["contiguous"].chunks is None and file["sparse"].id.get_num_chunks() == 2 * 30 * 40 + 40
        assert file["complex"].dtype == "c16" and file["mask"].dtype == ("i1" if path.suffix == ".nc" else "?")
    for engine in ("netcdf4", "h5netcdf") if path.suffix == ".nc" else ("h5netcdf",):
        options: dict[str, Any] = {"auto_complex": True} if engine == "netcdf4" else {}
        with xr.open_dataset(path, engine=engine, decode_times=False, **options) as dataset:
            assert dataset.encoding["unlimited_dims"] == {"time"} and dataset.attrs["title"] == "Köln, 3 °C"
            assert list(dataset.attrs["names"]) == ["a", "", "ccc"] and dataset.attrs["long"] == "long " * 20000
            assert dataset.deflated.dims == ("time", "y", "x") and dataset.deflated.attrs == {"units": "K"}
            assert dataset.mask.dtype == "?" and dataset.sparse[50].isnull().all()
            for name in ("time", "deflated", "zstd", "blosc", "contiguous", "complex", "mask", "scalar"):
                np.testing.assert_array_equal(dataset[name], values(dataset[name].shape, dataset[name].dtype))

    with netCDF4.Dataset(path, "a") as file:
        assert list(file.dimensions) == ["time", "y", "x"] and file["inner/nested"].dimensions == ("time", "x")
        file.createVariable("added", "f4", ("y", "x"))[...] = values((30, 40))
        file.edited = "yes"
    # libhdf5 inserts into the middle of fcoll's tree, removes from its end, and appends.
    with h5py.File(path, "r+") as file:
        sparse = file["sparse"]
        sparse[40:60] = values(sparse.shape)[40:60]
        sparse[30:40] = values(sparse.shape)[30:40]
        del sparse.attrs["blank_rows"]
        sparse[60:] = values(sparse.shape)[60:]
        steps = len(sparse)
        sparse.resize(45, axis=0)
        sparse.resize(steps, axis=0)
        sparse[45:] = values(sparse.shape)[45:]
        check_values(sparse)
    run_tools(path)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    commands: dict[str, Any] = {"write": write, "compare": compare, "accept": accept}
    commands[sys.argv[1]](*map(Path, sys.argv[2:]))
