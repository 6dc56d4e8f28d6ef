"""What is compared: the ten kernels, the corner cases, and other conditions and sizes."""

from dataclasses import dataclass, replace
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
KERNELS = ("contiguous", "records", "cube", "tiles", "cells", "cyclic", "amr", "irregular", "fields", "small")
PIO_VARIABLES = 400
NPY_HEADER_BYTES = 128
TENFOLD = "-tenfold"


@dataclass(frozen=True)
class Case:
    """One row of the table."""

    suite: str
    name: str
    directory: Path
    kernel: str = "cube"
    size_bytes: int = 0
    ranks: int = 0
    layout_flags: tuple[str, ...] = ()
    pio_map: Path | None = None  # it fixes the size and the ranks
    interface: str | None = None
    sync: bool = True
    overwrite: bool = False
    backend: str | None = None

    def and_tenfold(self) -> list["Case"]:
        """This case and, unless a map fixes its size, the same with ten times the input."""
        tenfold = replace(self, name=self.name + TENFOLD, size_bytes=10 * self.size_bytes)
        return [self] if self.pio_map else [self, tenfold]

    def workload_flags(self) -> list[str]:
        """The flags of `fcoll bench` that decide the bytes."""
        if self.pio_map:
            return ["--pio-map", str(self.pio_map), "--variables", str(PIO_VARIABLES)]
        size = f"{self.size_bytes // MIB}MiB" if self.size_bytes % MIB == 0 else str(self.size_bytes)
        return ["--kernel", self.kernel, *self.layout_flags, "--size", size, "--ranks", str(self.ranks)]

    def method_flags(self, read: bool) -> list[str]:
        """The flags of `fcoll bench` that decide how they move."""
        if self.interface == "checkpoint":
            return ["--checkpoint"]  # times a save and a restore in one go
        switches = {"--read": read, "--no-sync": not self.sync, "--overwrite": self.overwrite}
        options = {"--interface": self.interface, "--backend": self.backend}
        return [flag for flag, on in switches.items() if on] + [f"{k}={v}" for k, v in options.items() if v]

    def replay_words(self, read: bool) -> list[str]:
        """The same for replay.c. Where MPI has no such interface, it makes its ordinary collective calls."""
        switches = {"read": read, "no-sync": not self.sync, "overwrite": self.overwrite}
        switches |= {name: self.interface == name for name in ("independent", "nonblocking", "ordered")}
        return [word for word, on in switches.items() if on]


def all_cases(
    size_bytes: int, ranks: int, directory: Path, other_directories: dict[str, Path], pio_maps: list[Path]
) -> list[Case]:
    """Every case, in the order of the table."""

    def case(suite: str, name: str, kernel: str) -> Case:
        # Many small calls take long for every contender, and prove no more on a larger file.
        return Case(suite, name, directory, kernel, size_bytes // 8 if kernel == "small" else size_bytes, ranks)

    def pieces(piece_bytes: int) -> Case:
        # MPI-IO keeps lists with an entry per piece, so there are never more pieces than in `cyclic`.
        shrunk_bytes = min(size_bytes, size_bytes * piece_bytes // 8)
        plain = case("corners", f"pieces-{piece_bytes}", "pieces")
        return replace(plain, layout_flags=("--piece", str(piece_bytes)), size_bytes=shrunk_bytes)

    def varied(variant: str, *kernels: str, suite: str = "conditions") -> list[Case]:
        return [case(suite, f"{kernel}-{variant}", kernel) for kernel in kernels]

    cases = [case("kernels", kernel, kernel) for kernel in KERNELS]

    cases += [pieces(piece_bytes) for piece_bytes in (1, 3, 12, 24, 100, 5000)]
    odd = varied("odd", "contiguous", "cube", suite="corners")
    cases += [replace(each, layout_flags=("--displacement", "4099")) for each in odd]
    awkward = ("structs", "transposed", "skewed", "sparse", "append", "shuffled")
    cases += [case("corners", kernel, kernel) for kernel in awkward]
    cases += [replace(case("corners", f"btio-{count}", "btio"), ranks=count) for count in (4, 9)]
    cases += [replace(case("corners", "idle-16", "idle"), ranks=16)]
    cases += [Case("corners", f"pio-{path.stem}", directory, pio_map=path) for path in pio_maps]

    for interface, kernels in {
        "batch": ("cube",),
        "hyperslab": ("cube",),
        "ndarray": ("cube",),
        "checkpoint": ("cube",),
        "independent": ("contiguous", "records", "cube", "small"),
        "nonblocking": ("cube", "small"),
        "ordered": ("contiguous", "append"),
    }.items():
        cases += [replace(each, interface=interface) for each in varied(interface, *kernels, suite="interfaces")]
    after_header = ("--displacement", str(NPY_HEADER_BYTES))
    cases += [replace(case("interfaces", "cube-npy", "cube"), interface="npy", layout_flags=after_header)]

    cases += [replace(each, overwrite=True) for each in varied("overwrite", "contiguous", "cube", "fields")]
    cases += [replace(each, sync=False) for each in varied("no-sync", "contiguous", "cube", "cells")]
    cases += [replace(each, backend="pwritev") for each in varied("pwritev", "contiguous", "cube")]
    for name, other in other_directories.items():
        cases += [replace(each, directory=other) for each in varied(name, "contiguous", "cube", "fields")]
    cases += [replace(case("conditions", f"cube-{count}-ranks", "cube"), ranks=count) for count in (1, 3, 16, 64)]

    sizes = {"4K": 4 * KIB, "64K": 64 * KIB, "1M": MIB, "10M": 10 * MIB, "100M": 100 * MIB, "1000M": 1000 * MIB}
    cases += [replace(case("sizes", f"cube-{name}", "cube"), size_bytes=size) for name, size in sizes.items()]
    return [*cases, replace(case("huge", "cube-8G", "cube"), size_bytes=8 * GIB)]
