"""numpy and h5py as the other side of the tests in peers.rs. Usage: peer.py FUNCTION DIRECTORY"""

import sys
from itertools import product
from pathlib import Path

import h5py
import numpy as np

SHAPE = (5, 6, 7)
CUBE = np.arange(np.prod(SHAPE)).reshape(SHAPE)
ORDERS = {"little": "<", "big": ">"}


def particles(order: str, aligned: bool, name: str = "id") -> np.ndarray:
    array = np.zeros(6, np.dtype([(name, f"{order}u4"), ("position", f"{order}f8", (3,))], align=aligned))
    array[name] = np.arange(6)
    array["position"] = np.arange(6)[:, None] + [0.25, 0.5, 0.75]
    return array


def write_npy(directory: Path) -> None:
    for code, (endian, mark), order, version in product(["f8", "f4", "i2", "u1"], ORDERS.items(), "CF", [1, 2, 3]):
        with open(directory / f"{code}-{endian}-{order}-{version}.npy", "wb") as file:
            np.lib.format.write_array(file, CUBE.astype(mark + code, order=order), version=(version, 0))
    np.save(directory / "packed.npy", particles("<", False))
    np.save(directory / "aligned.npy", particles(">", True))
    np.save(directory / "latin1.npy", particles("<", True, "numéro"))
    with open(directory / "utf8.npy", "wb") as file:
        np.lib.format.write_array(file, particles("<", False, "номер's (["), version=(3, 0))
    np.save(directory / "complex.npy", (CUBE - 1j * CUBE).astype(">c16", order="F"))
    np.save(directory / "scalar.npy", np.datetime64(42, "ns"))
    np.save(directory / "empty.npy", np.zeros((0, 3)))
    np.save(directory / "objects.npy", np.array([{}, None]))
    np.savez(directory / "archive.npz", CUBE)


def check_npy(directory: Path) -> None:
    for (endian, mark), order, code in product(ORDERS.items(), "CF", ["f8", "f4"]):
        array = np.load(directory / f"{code}-{endian}-{order}.npy")
        np.testing.assert_array_equal(array, CUBE.astype(mark + code), strict=True)
        assert array.flags[order]
    np.testing.assert_array_equal(np.load(directory / "particles.npy"), particles(">", False, "номер"), strict=True)
    assert len(np.load(directory / "wide.npy", max_header_size=1 << 20).dtype.names) == 5000


def write_hdf5(directory: Path) -> None:
    with h5py.File(directory / "other.h5", "w") as file:
        file["cube"] = CUBE
    for name, options in {"old": {}, "latest": {"libver": "v110"}, "user-block": {"userblock_size": 1024}}.items():
        with h5py.File(directory / f"{name}.h5", "w", **options) as file:
            file.attrs["step"] = 12
            for (endian, mark), code in product(ORDERS.items(), ["f8", "f4", "i2", "u1"]):
                file[f"cubes/{code}-{endian}"] = CUBE.astype(mark + code)
            file["packed"] = particles("<", False)
            file["aligned"] = particles(">", True)
            file["complex"] = CUBE - 1j * CUBE
            file["flags"] = np.array([True, False, True])
            file["names"] = np.array([b"ab", b"c"])
            file["scalar"] = 2.5
            file["soft"] = h5py.SoftLink("/cubes/f8-big")
            file["linked"] = h5py.ExternalLink("other.h5", "/cube")
            file.create_dataset("chunked", data=CUBE, chunks=(2, 2, 2))
            file.create_dataset("compressed", data=CUBE, compression="gzip")
            file.create_dataset("external", data=CUBE, external=str(directory / "raw"))
            file.create_dataset("unwritten", SHAPE, "f8")
            file["text"] = np.array(["any", "length"], h5py.string_dtype())
            file["mixed"] = np.zeros(2, [("a", "<i4"), ("b", ">i4")])
            twelve_bits = h5py.h5t.STD_I16LE.copy()
            twelve_bits.set_precision(12)
            file.create_dataset("twelve-bits", data=CUBE, dtype=h5py.Datatype(twelve_bits))
            layout = h5py.VirtualLayout(SHAPE, "i8")
            layout[...] = h5py.VirtualSource(file["chunked"])
            file.create_virtual_dataset("virtual", layout)


def check_hdf5(directory: Path) -> None:
    with h5py.File(directory / "user-block.h5") as file:
        np.testing.assert_array_equal(file["cubes/f4-big"], -CUBE.astype(">f4"))
        np.testing.assert_array_equal(file["cubes/f4-little"], CUBE)
        np.testing.assert_array_equal(file["added"], CUBE.astype("f8"), strict=True)
        assert file.attrs["step"] == 12


globals()[sys.argv[1]](Path(sys.argv[2]))
