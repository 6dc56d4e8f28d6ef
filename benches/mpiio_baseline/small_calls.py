#!/usr/bin/env python3
"""Times short MPI-IO calls on each MPI that it is given, with and without fcoll's drop-in library.

    benches/mpiio_baseline/small_calls.py --mpi mpicc.openmpi,preload=LIBRARY --mpi mpicc.mpich

The contenders take turns, and the table gives the median microseconds of a call.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from contenders import ENVIRONMENT, Contender, Mpi
from results import markdown


def arguments() -> argparse.Namespace:
    """The command line."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--mpi", action="append", required=True, metavar="MPICC[,preload=LIBRARY]",
        help="an MPI's compiler, with mpiexec beside it; optionally libfcoll_mpiio.so as built for that MPI")
    add("--ranks", type=int, default=2, help="default: %(default)s")
    add("--calls", type=int, default=20_000, help="of each kind on each rank, in one run (default: %(default)s)")
    add("--repeats", type=int, default=9, help="default: %(default)s")
    add("--dir", type=Path, default=Path("."), help="on the file system to measure (default: the current one)")
    return parser.parse_args()


def contenders(mpi: Mpi, ranks: int, file: Path, calls: int) -> list[Contender]:
    """The MPI's own I/O, and fcoll's if a library was built for it."""
    launch = [mpi.mpiexec, "-n", str(ranks)]
    program: list[str | Path] = [mpi.program, file, str(calls)]
    found = [Contender(mpi.name, [*launch, *program], mpi.environment)]
    if mpi.preload:
        preloaded: list[str | Path] = [*launch, "env", f"LD_PRELOAD={mpi.preload}", *program]
        found.append(Contender(f"fcoll in {mpi.name}", preloaded, mpi.environment))
    return found


def measure(field: list[Contender], repeats: int) -> str:
    """Runs the contenders in turns, and gives their table."""
    runs: dict[str, list[dict[str, float]]] = {contender.name: [] for contender in field}
    for contender in field * repeats:
        output = subprocess.check_output(contender.command, env=ENVIRONMENT | contender.environment, text=True)
        runs[contender.name].append(json.loads(output.splitlines()[-1]))

    lines = [["microseconds for", *runs]]
    for call in runs[field[0].name][0]:
        medians = [statistics.median(run[call] for run in repeated) for repeated in runs.values()]
        lines.append([call, *(f"{median:.2f}" for median in medians)])
    return markdown(lines)


def main() -> None:
    """Prints the table."""
    chosen = arguments()
    with (
        tempfile.TemporaryDirectory(prefix="fcoll-compare-") as programs,
        tempfile.TemporaryDirectory(prefix="fcoll-compare-", dir=chosen.dir) as directory,
    ):
        file = Path(directory).resolve() / "file.dat"
        field = []
        for index, description in enumerate(chosen.mpi):
            mpi = Mpi.build(description, "small_calls.c", Path(programs, f"small-calls-{index}"))
            field += contenders(mpi, chosen.ranks, file, chosen.calls)
        print(measure(field, max(chosen.repeats, 1)))


if __name__ == "__main__":
    try:
        main()
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"small_calls.py: {error}")
