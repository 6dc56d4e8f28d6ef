"""The other side of tests/dataset/zarr_peers.rs: `zarr_peer.py FUNCTION DIRECTORY`."""

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore as ts
import xarray as xr
import zarr
from zarr import codecs

SHAPE = (3, 90, 200)
DIMENSIONS = ["time", "y", "x"]
INDEX = np.arange(np.prod(SHAPE)).reshape(SHAPE)
VALUES = INDEX // 64 + INDEX * INDEX * 40_503 % 65_521 / 65_536


def tensorstore_spec(path: Path) -> dict[str, Any]:
    return {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}


def check_fields(store: Path, expected: Any, count: int) -> None:
    fields = sorted(store.glob("field*"))
    assert len(fields) == count
    for path in fields:
        np.testing.assert_array_equal(zarr.open_array(path, mode="r")[...], expected, path.name)
        np.testing.assert_array_equal(ts.open(tensorstore_spec(path)).result().read().result(), expected, path.name)


def check_ours(directory: Path) -> None:
    store = directory / "ours.zarr"
    check_fields(store, VALUES, 12)
    warnings.simplefilter("error")
    for consolidated in (True, False):
        data = xr.open_zarr(store, consolidated=consolidated, chunks=None)
        assert data.attrs["title"] == "Föhn"
        assert data["field_1_default"].dims == tuple(DIMENSIONS)
        np.testing.assert_array_equal(data["field_1_default"], VALUES)
        assert data["time"][2] == np.datetime64("2027-01-03")
        assert data["missing"].isnull().all()
        assert (data["wave"].item(), data["mask"].item(), data["half"].item()) == (1 - 2j, True, 0.5)
    assert xr.open_datatree(store, engine="zarr", chunks=None)["inner"]["count"].item() == 7


def write(directory: Path) -> None:
    warnings.simplefilter("ignore")
    variables = {"field": (DIMENSIONS, VALUES, {"units": "K"}), "label": ("name", ["a", "bc"])}
    data = xr.Dataset(variables, coords={"time": [0.0, 1.0, 2.0]}, attrs={"odd": np.nan})
    data.to_zarr(directory / "xarray.zarr")
    data.to_zarr(directory / "old.zarr", zarr_format=2)

    blosc = codecs.BloscCodec
    settings: list[dict[str, Any]] = [
        {},
        {"compressors": None, "chunks": (2, 50, 64)},
        {"compressors": codecs.GzipCodec()},
        {"compressors": [codecs.ZstdCodec(level=9, checksum=True), codecs.Crc32cCodec()]},
        {"compressors": blosc()},
        {"compressors": blosc(cname="lz4", shuffle="bitshuffle"), "chunks": (1, 33, 50)},
        {"compressors": blosc(cname="lz4hc", shuffle="bitshuffle", blocksize=5000)},
        {"compressors": blosc(cname="zlib", shuffle="noshuffle")},
        {"serializer": codecs.BytesCodec(endian="big")},
        {"chunks": (1, 10, 50), "shards": (2, 30, 100)},
        {"chunks": (2, 10, 50), "shards": {"shape": (4, 30, 100), "index_location": "start"}},
        {"chunks": (1, 45, 200), "chunk_key_encoding": {"name": "v2", "separator": "."}},
    ]
    group = zarr.create_group(directory / "zarr.zarr")
    for number, setting in enumerate(settings):
        group.create_array(f"field_{number}", data=VALUES, dimension_names=DIMENSIONS, **setting)

    sharded = ts.ChunkLayout(read_chunk_shape=[1, 30, 50], write_chunk_shape=[2, 60, 100])
    compressed = ts.CodecSpec({"driver": "zarr3", "codecs": ["blosc"]})
    layouts: list[dict[str, Any]] = [{}, {"chunk_layout": sharded}, {"codec": compressed}]
    for number, layout in enumerate(layouts):
        spec = tensorstore_spec(directory / f"tensorstore.zarr/field_{number}")
        domain = ts.IndexDomain(shape=SHAPE, labels=DIMENSIONS)
        ts.open(spec, create=True, dtype=ts.float64, domain=domain, **layout).result().write(VALUES).result()

    group = zarr.create_group(directory / "odd.zarr")
    group.create_array("transposed", data=VALUES, filters=codecs.TransposeCodec(order=(2, 1, 0)))
    group.create_array("blosclz", data=VALUES, compressors=blosc(cname="blosclz"))
    group.create_array("sparse", shape=(4,), chunks=(1,), dtype="i4", fill_value=5)[2] = 1
    zarr.create_array(directory / "lone.zarr", data=np.arange(3))


def check_appended(directory: Path) -> None:
    expected = np.concatenate([VALUES, VALUES[:1]])
    for store, count in (("xarray.zarr", 1), ("zarr.zarr", 12), ("tensorstore.zarr", 3)):
        check_fields(directory / store, expected, count)
    data = xr.open_zarr(directory / "xarray.zarr", chunks=None)
    np.testing.assert_array_equal(data["field"], expected)
    assert list(data["label"].values) == ["a", "bc"] and np.isnan(data.attrs["odd"])


if __name__ == "__main__":
    {"check_ours": check_ours, "write": write, "check_appended": check_appended}[sys.argv[1]](Path(sys.argv[2]))
