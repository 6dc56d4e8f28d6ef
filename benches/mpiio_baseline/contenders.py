"""Builds and runs those who take part: each MPI's own I/O, fcoll, and the bare device."""

import json
import os
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from cases import Case
from results import DEVICE, Run

SOURCES = Path(__file__).resolve().parent
# Open MPI refuses root and more ranks than cores unless told, and takes long to probe networks that one machine
# does not need. The user's own settings win.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,ofi,uct,openib",
    "OMPI_CC": "cc",
    "MPICH_CC": "cc",
} | dict(os.environ)


@dataclass(frozen=True)
class Mpi:
    """An MPI library with a benchmark program built for it, and whatever of fcoll's was built for it too."""

    name: str
    mpiexec: str
    program: Path
    environment: dict[str, str]
    fcoll: str | None
    preload: str | None

    @staticmethod
    def build(description: str, source: str, program: Path) -> "Mpi":
        """Compiles `source` into `program`, for `MPICC[,fcoll=PROGRAM][,preload=LIBRARY]`."""
        mpicc, *extras = description.split(",")
        paths = {key: os.path.abspath(path) for key, _, path in (extra.partition("=") for extra in extras)}
        if unknown := paths.keys() - {"fcoll", "preload"}:
            raise ValueError(f"--mpi {description}: `{unknown.pop()}` is neither fcoll= nor preload=")
        subprocess.run([mpicc, "-O2", SOURCES / source, "-o", program], env=ENVIRONMENT, check=True)
        # Not every compiler wrapper records where its library is.
        flags = shlex.split(subprocess.check_output([mpicc, "-show"], env=ENVIRONMENT, text=True))
        libraries = [flag[2:] for flag in flags if flag.startswith("-L")] + [os.environ.get("LD_LIBRARY_PATH", "")]
        environment = {"LD_LIBRARY_PATH": ":".join(filter(None, libraries))}
        version = subprocess.check_output([program], env=ENVIRONMENT | environment, text=True)
        name = re.sub(r"\W*Version:\s*| v(?=\d)", " ", re.split(r"[,\n]", version)[0]).strip()
        mpiexec = "mpiexec".join(mpicc.rsplit("mpicc", 1))
        return Mpi(name, mpiexec, program, environment, paths.get("fcoll"), paths.get("preload"))


@dataclass(frozen=True)
class Contender:
    """A command that prints its figures as a line of JSON."""

    name: str
    command: list[str | Path]
    environment: dict[str, str] = field(default_factory=dict)
    check: list[str | Path] | None = None  # verifies the file, if the command does not
    checkpoint_step: str | None = None  # which figures of `fcoll bench --checkpoint` count

    def run(self, timeout_seconds: float) -> Run:
        """The figures, or what went wrong."""
        pipe, environment = subprocess.PIPE, ENVIRONMENT | self.environment
        with subprocess.Popen(
            self.command, env=environment, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, text=True,
            errors="replace", start_new_session=True,
        ) as process:
            try:
                output, errors = process.communicate(timeout=timeout_seconds)
            except subprocess.TimeoutExpired:
                return Run(failure="timeout")
            finally:
                stop(process)
        lines = [line for line in output.splitlines() if line.startswith("{")]
        if not lines:
            return Run(failure="failed", detail=errors.strip()[:400])
        figures = json.loads(lines[-1])
        if self.name != DEVICE and not figures["correct"]:
            return Run(failure="wrong", detail=errors.strip()[:400])
        if self.check and (checked := subprocess.run(self.check, capture_output=True, text=True)).returncode:
            return Run(failure="wrong", detail=checked.stderr.strip())
        if self.checkpoint_step:
            figures = figures["cases"][self.checkpoint_step]
        return Run(figures["mib_per_s"], figures.get("extra_mib_per_rank", 0.0))


def stop(process: "subprocess.Popen[str]") -> None:
    """Ends a launcher and its ranks, if they still run."""
    for signal_number in (signal.SIGTERM, signal.SIGKILL):
        if process.poll() is None:
            os.killpg(process.pid, signal_number)
            try:
                process.wait(timeout=5)
            except subprocess.TimeoutExpired:
                continue


@dataclass(frozen=True)
class Field:
    """Everything that is needed to run a case."""

    fcoll: Path
    transports: list[str]
    mpis: list[Mpi]
    settings: list[str]
    device: Path

    @staticmethod
    def build(fcoll: Path, transports: list[str], mpis: list[str], settings: list[str], directory: Path) -> "Field":
        """Compiles the C programs into `directory`."""
        subprocess.run(["cc", "-O2", "-pthread", SOURCES / "device.c", "-o", directory / "device"], check=True)
        built = [Mpi.build(mpi, "replay.c", directory / f"replay-{index}") for index, mpi in enumerate(mpis)]
        return Field(fcoll.resolve(), transports, built, settings, directory / "device")

    def contenders(self, case: Case, read: bool, export: Path, file: Path) -> list[Contender]:
        """Exports the case into `export`, and gives the commands that run it on `file`."""
        workload = ["bench", *case.workload_flags()]
        exported = subprocess.run([self.fcoll, *workload, "--export", export], stdout=subprocess.PIPE, check=True)
        size = json.loads(exported.stdout)
        bench: list[str | Path] = [*workload, *case.method_flags(read), "--json", "--file", file]
        check: list[str | Path] = [self.fcoll, *workload, "--check", file]
        # MPI leaves the holes of a new file undefined. The drop-in library promises zeros, and is held to it.
        our_check = [*check, *["--overwrite"] * case.overwrite]
        check = our_check if case.overwrite else [*check, "--any-holes"]
        every_rank_aggregates = [f"cb_nodes={size['ranks']}", "cb_config_list=*:*", "cb_buffer_size=4194304"]

        step = ("restore" if read else "save") if case.interface == "checkpoint" else None
        operation = "read" if read else "write" if case.sync else "no-sync"
        found = [Contender(DEVICE, [self.device, file, str(size["bytes"]), operation])]
        for mpi in self.mpis:
            launch = [mpi.mpiexec, "-n", str(size["ranks"])]
            replay: list[str | Path] = [mpi.program, export, file, *case.replay_words(read)]
            if "default" in self.settings:
                found.append(Contender(mpi.name, [*launch, *replay], mpi.environment, check))
            if "tuned" in self.settings:
                vulcan = mpi.environment | {"OMPI_MCA_fcoll": "vulcan"}
                found.append(Contender(f"{mpi.name} tuned", [*launch, *replay, *every_rank_aggregates], vulcan, check))
            if mpi.fcoll:
                over_mpi: list[str | Path] = [*launch, mpi.fcoll, *bench]
                found.append(Contender(f"fcoll on {mpi.name}", over_mpi, mpi.environment, checkpoint_step=step))
            if mpi.preload:
                preloaded: list[str | Path] = [*launch, "env", f"LD_PRELOAD={mpi.preload}", *replay]
                backend = {"FCOLL_BACKEND": case.backend} if case.backend else {}
                found.append(Contender(f"fcoll in {mpi.name}", preloaded, mpi.environment | backend, our_check))
        for transport in self.transports:
            command: list[str | Path] = [self.fcoll, *bench, "--transport", transport]
            found.append(Contender(f"fcoll {transport}", command, checkpoint_step=step))
        return found
