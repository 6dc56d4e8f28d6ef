"""The measured figures, as a Markdown table and as a chart."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from cases import TENFOLD

DEVICE = "device"


def is_ours(contender: str) -> bool:
    """Whether fcoll does the work."""
    return contender.startswith("fcoll")


@dataclass(frozen=True)
class Run:
    """One contender's figures, or why there are none."""

    mib_per_s: float = 0.0
    extra_mib_per_rank: float = 0.0
    failure: str = ""
    detail: str = ""

    @staticmethod
    def summary(runs: list["Run"]) -> "Run":
        """The median speed and the most memory, unless a run failed."""
        median = Run(statistics.median(run.mib_per_s for run in runs), max(run.extra_mib_per_rank for run in runs))
        return next((run for run in runs if run.failure), median)

    def __str__(self) -> str:
        return self.failure or f"{self.mib_per_s:,.{0 if self.mib_per_s >= 100 else 1}f}"


@dataclass(frozen=True)
class Row:
    """One case."""

    suite: str
    case: str
    operation: str
    command: str
    runs: dict[str, Run]

    def best_peer(self) -> Run | None:
        """The fastest MPI-IO that got the bytes right."""
        peers = [run for name, run in self.runs.items() if name != DEVICE and not is_ours(name) and not run.failure]
        return max(peers, key=lambda run: run.mib_per_s, default=None)

    def ratio(self, contender: str) -> float | None:
        """How many times as fast as the best peer, if both have figures."""
        best, run = self.best_peer(), self.runs.get(contender)
        return run.mib_per_s / best.mib_per_s if best and run and not run.failure else None

    def append_to(self, path: Path) -> None:
        """Adds a line of JSON."""
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)


def load(path: Path) -> list[Row]:
    """The latest row that the file has for each case and operation."""
    lines = [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    rows = [Row(**line | {"runs": {name: Run(**run) for name, run in line["runs"].items()}}) for line in lines]
    return list({(row.case, row.operation): row for row in rows}.values())


def tables(rows: list[Row]) -> str:
    """A table for each suite and operation, and the geometric means over all of them."""
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        groups.setdefault((row.suite, row.operation), []).append(row)
    parts = [f"{suite}, {operation} (MiB/s)\n\n{table(group)}" for (suite, operation), group in groups.items()]
    for name in filter(is_ours, contenders(rows)):
        if ranked := sorted((ratio, row.case, row.operation) for row in rows if (ratio := row.ratio(name))):
            slower = ", ".join(f"{case} {operation} {ratio:.2f}x" for ratio, case, operation in ranked if ratio < 1)
            mean = f"geometric mean {mean_ratio(rows, name)} over {len(ranked)} cases"
            parts.append(f"{name}: {mean}; slower than the best peer: {slower or 'none'}")
        if growths := sorted(tenfold_times(rows, name), reverse=True):
            worst = ", ".join(f"{case} {operation} {growth:.1f}x" for growth, case, operation in growths[:5])
            parts.append(f"{name}: the most time for ten times the input, of {len(growths)} cases: {worst}")
    return "\n\n".join(parts)


def tenfold_times(rows: list[Row], contender: str) -> list[tuple[float, str, str]]:
    """How many times as long the tenfold input took, with the case and the operation."""
    runs = ((row, row.runs.get(contender)) for row in rows)
    speeds = {(row.case, row.operation): run.mib_per_s for row, run in runs if run and not run.failure}
    return [
        (10 * speed / tenfold_speed, case, operation)
        for (case, operation), speed in speeds.items()
        if (tenfold_speed := speeds.get((case + TENFOLD, operation)))
    ]


def contenders(rows: list[Row]) -> list[str]:
    """Their names: the device, the peers, then ours."""
    return sorted(dict.fromkeys(name for row in rows for name in row.runs), key=is_ours)


def mean_ratio(rows: list[Row], contender: str) -> str:
    """The geometric mean over the rows that have a ratio."""
    ratios = [ratio for row in rows if (ratio := row.ratio(contender))]
    return f"{statistics.geometric_mean(ratios):.2f}x" if ratios else "-"


def table(rows: list[Row]) -> str:
    """Speeds, then our ratios to the best peer, then the extra memory of that peer and the most of ours."""
    names = contenders(rows)
    ours = [name for name in names if is_ours(name)]
    lines = [["case", *names, *(f"{name} / best peer" for name in ours), "extra MiB: peer", "fcoll"]]
    for row in rows:
        speeds = [str(row.runs.get(name, "-")) for name in names]
        ratios = [mean_ratio([row], name) for name in ours]
        best = row.best_peer()
        our_mib = max((run.extra_mib_per_rank for name, run in row.runs.items() if is_ours(name)), default=0)
        lines.append([row.case, *speeds, *ratios, f"{best.extra_mib_per_rank:.0f}" if best else "-", f"{our_mib:.0f}"])
    lines.append(["geometric mean", *[""] * len(names), *(mean_ratio(rows, name) for name in ours), "", ""])
    return markdown(lines)


def markdown(lines: list[list[str]]) -> str:
    """A table whose first line is its heading. All columns but the first are aligned as numbers."""
    widths = [max(map(len, column)) for column in zip(*lines)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    ruled = [lines[0], rule, *lines[1:]]
    cells = [[line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in ruled]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def draw(rows: list[Row], path: Path) -> None:
    """Bars for each case: the device, the better setting of each MPI, and fcoll. One panel per operation."""
    import pandas  # only the chart needs more than the standard library
    from matplotlib import pyplot

    speeds = pandas.DataFrame(
        {"operation": row.operation, "case": row.case, "name": name.removesuffix(" tuned"), "speed": run.mib_per_s}
        for row in rows
        for name, run in row.runs.items()
    )
    names = list(dict.fromkeys(name.removesuffix(" tuned") for name in contenders(rows)))
    warm = iter(pyplot.get_cmap("Oranges")([0.4, 0.7, 0.9] * len(names)))
    cool = iter(pyplot.get_cmap("Blues")([0.9, 0.6, 0.35, 0.75, 0.5, 0.25] * len(names)))
    colours = {name: "0.8" if name == DEVICE else next(cool if is_ours(name) else warm) for name in names}
    operations = list(speeds.groupby("operation", sort=False))
    size_inches = (9, len(operations) * 3.2 + 0.6)
    figure, panels = pyplot.subplots(len(operations), figsize=size_inches, squeeze=False, layout="constrained")
    for panel, (operation, group) in zip(panels.flat, operations):
        best = group.pivot_table("speed", "case", "name", "max", sort=False).reindex(columns=names)
        slant = 0 if len(best) * max(map(len, best.index)) <= 100 else 90
        label = f"{operation}, MiB/s"
        best.plot.bar(ax=panel, color=colours, width=0.85, rot=slant, xlabel="", ylabel=label, legend=False)
    figure.legend(*panels.flat[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    figure.savefig(path)
