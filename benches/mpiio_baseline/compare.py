#!/usr/bin/env python3
"""Compares fcoll with the MPI-IO of the MPI libraries that it is given, and with the bare device.

    cargo build --release
    benches/mpiio_baseline/compare.py --mpi mpicc.openmpi --mpi mpicc.mpich

All contenders get the same layouts and data, take turns within each repeat, and have every byte checked. Each MPI
runs with its defaults, and "tuned": every rank aggregating. The exit status is 1 if a run of fcoll fails or is wrong.
"""

import argparse
import fnmatch
import importlib.util
import shlex
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import results
from cases import MIB, Case, all_cases
from contenders import SOURCES, Field
from results import Row, Run


def arguments() -> argparse.Namespace:
    """The command line."""

    def words(text: str) -> list[str]:
        return text.split(",")

    def named_directory(text: str) -> tuple[str, Path]:
        name, directory = text.split("=", 1)
        return name, Path(directory)

    def positive(text: str) -> int:
        if int(text) < 1:
            raise ValueError(text)
        return int(text)

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--mpi", action="append", default=[], metavar="MPICC[,fcoll=PROGRAM][,preload=LIBRARY]",
        help="an MPI's compiler, with mpiexec beside it; optionally fcoll and libfcoll_mpiio.so as built for that MPI")
    add("--settings", type=words, default=["default", "tuned"], help="of each MPI (default: default,tuned)")
    add("--fcoll", type=Path, default=SOURCES.parents[1] / "target/release/fcoll", help="default: the release build")
    add("--transports", type=words, default=["threads"], help="threads (the default), processes, or both")
    add("--cases", type=words, default=["kernels"],
        help="suites (kernels, corners, interfaces, conditions, sizes, huge) or case names; * matches anything")
    add("--operations", type=words, default=["write"], help="write (the default), read, or both")
    add("--mib", type=positive, default=256, help="the size of a case (default: %(default)s)")
    add("--tenfold", action="store_true", help="also run each case with ten times the input, and compare the times")
    add("--ranks", type=positive, default=2, help="unless the case has its own (default: %(default)s)")
    add("--repeats", type=positive, default=3, help="the median is shown (default: %(default)s)")
    add("--timeout", type=float, default=60, help="seconds until a contender is dropped from a case (default: 60)")
    add("--dir", type=Path, default=Path("."), help="on the file system to measure (default: the current one)")
    add("--other-dir", type=named_directory, action="append", default=[], metavar="NAME=DIR",
        help="add conditions on another file system, such as tmpfs=/dev/shm")
    add("--pio-map", type=Path, action="append", default=[], help="add a corner case with 400 variables on this map")
    add("--results", type=Path, help="append the figures to this file of JSON lines")
    add("--load", type=Path, metavar="RESULTS", help="run nothing: show the chosen cases from such a file")
    add("--chart", type=Path, metavar="SVG", help="draw a chart (needs pandas and matplotlib)")
    add("--list", action="store_true", help="run nothing: print each chosen case's fcoll command")
    chosen = parser.parse_args()
    if not set(chosen.operations) <= {"write", "read"}:
        parser.error("--operations takes write, read or write,read")
    if not set(chosen.settings) <= {"default", "tuned"}:
        parser.error("--settings takes default, tuned or default,tuned")
    if chosen.chart and not all(map(importlib.util.find_spec, ("pandas", "matplotlib"))):
        parser.error("--chart needs `pip install pandas matplotlib`")
    if not (chosen.load or chosen.list or chosen.fcoll.is_file()):
        parser.error(f"{chosen.fcoll} does not exist: run `cargo build --release`, or give --fcoll")
    return chosen


def matches(patterns: list[str], *names: str) -> bool:
    """Whether any pattern fits any name."""
    return any(fnmatch.filter(names, pattern) for pattern in patterns)


def command(case: Case, operation: str) -> str:
    """What to type to run fcoll's side of a case."""
    flags = [*case.workload_flags(), *case.method_flags(operation == "read"), "--dir", str(case.directory)]
    return shlex.join(["fcoll", "bench", *flags])


def measure(field: Field, case: Case, operation: str, repeats: int, timeout_seconds: float) -> Row:
    """Runs one case. A contender that fails once is not run again."""
    with tempfile.TemporaryDirectory(prefix="fcoll-compare-", dir=case.directory) as directory:
        file = Path(directory).resolve() / "file.dat"
        contenders = field.contenders(case, operation == "read", file.with_name("export"), file)
        runs: dict[str, list[Run]] = {contender.name: [] for contender in contenders}
        for contender in contenders * repeats:
            if not any(run.failure for run in runs[contender.name]):
                runs[contender.name].append(contender.run(timeout_seconds))
                file.unlink(missing_ok=True)
    summaries = {name: Run.summary(repeated) for name, repeated in runs.items()}
    return Row(case.suite, case.name, operation, command(case, operation), summaries)


def measure_all(chosen: argparse.Namespace, work: list[tuple[Case, str]]) -> list[Row]:
    """Runs the cases, reporting each on standard error as it ends."""
    rows = []
    with tempfile.TemporaryDirectory(prefix="fcoll-compare-") as programs:
        field = Field.build(chosen.fcoll, chosen.transports, chosen.mpi, chosen.settings, Path(programs))
        for case, operation in work:
            row = measure(field, case, operation, chosen.repeats, chosen.timeout)
            figures = ", ".join(f"{name} {run}" for name, run in row.runs.items())
            details = "".join(f"\n  {name}: {run.detail}" for name, run in row.runs.items() if run.detail)
            print(f"{case.name} {operation}: {figures}{details}", file=sys.stderr)
            if chosen.results:
                row.append_to(chosen.results)
            rows.append(row)
    return rows


def main() -> int:
    """Returns the exit status."""
    chosen = arguments()
    if chosen.load:
        saved = [row for row in results.load(chosen.load) if row.operation in chosen.operations]
        rows = [row for row in saved if matches(chosen.cases, row.suite, row.case)]
    else:
        cases = all_cases(chosen.mib * MIB, chosen.ranks, chosen.dir, dict(chosen.other_dir), chosen.pio_map)
        for pattern in chosen.cases:
            if not any(matches([pattern], case.suite, case.name) for case in cases):
                raise ValueError(f"no case matches `{pattern}`: see --list --cases '*'")
        work = [
            (sized, operation)
            for operation in chosen.operations
            for case in cases
            if matches(chosen.cases, case.suite, case.name)
            and (operation == "write" or (case.sync and not case.overwrite))
            for sized in (case.and_tenfold() if chosen.tenfold else [case])
        ]
        if chosen.list:
            print("\n".join(f"{case.suite:11}{case.name:24} {command(case, operation)}" for case, operation in work))
            return 0
        rows = measure_all(chosen, work)
    if not rows:
        raise ValueError("there is nothing to show for these --cases and --operations")
    print(results.tables(rows))
    if chosen.chart:
        results.draw(rows, chosen.chart)
    return int(any(run.failure for row in rows for name, run in row.runs.items() if results.is_ours(name)))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as after Ctrl-C
    try:
        sys.exit(main())
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"compare.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
