"""mpi4py, on the MPI whose launcher is $MPIEXEC. Each test is a job, so this process never loads MPI."""

import sys
from pathlib import Path

import numpy as np
import pytest
from support import finish, mpiexec, output_of, write_script

import fcoll

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize("thread_level", ["multiple", "single"])
def test_communicators_are_taken_as_they_are(tmp_path: Path, thread_level: str) -> None:
    source = """
        from mpi4py import MPI
        world = MPI.COMM_WORLD
        assert (fcoll.world().transport, fcoll.world().allgather(world.rank)) == ("mpi", [0, 1, 2])
        whole = np.arange(300 * 400.0).reshape(300, 400)
        group = world.Split(world.rank % 2)
        part = fcoll.Part.balanced(group, whole.shape)
        with fcoll.Series(f"series{world.rank % 2}", comm=group) as series:
            series.save(1, {"a": (part, whole[part.slices])}, background=True)
        group.Free()

        # This one is never closed.
        variables = {"a": (("time", "rank"), "i4")}
        out = fcoll.Dataset("a.nc", "w", comm=world, dims={"time": None, "rank": 3}, variables=variables)
        out.append({"a": fcoll.PerRank(world.rank)})
        for wrong, error in [(group, ValueError), (MPI.COMM_NULL, ValueError), (world.Get_group(), TypeError)]:
            try:
                fcoll.File("never", "w", comm=wrong)
                sys.exit(f"{wrong} was accepted")
            except error:
                pass
    """
    output_of(mpiexec(3) + write_script(tmp_path, source), tmp_path, MPI4PY_RC_THREAD_LEVEL=thread_level)
    for name in ["series0", "series1"]:
        np.testing.assert_array_equal(fcoll.Series(tmp_path / name).checkpoint(1)["a"][...].ravel(), np.arange(120_000))
    assert fcoll.Dataset(tmp_path / "a.nc")["a"][...].tolist() == [[0, 1, 2]]


def test_a_program_may_finalise_mpi_itself(tmp_path: Path) -> None:
    source = """
        from mpi4py import MPI
        file = fcoll.File("a", "w", comm=MPI.COMM_WORLD)
        file.write_ordered(b"%d" % MPI.COMM_WORLD.rank)
        series = fcoll.Series("series", comm=MPI.COMM_WORLD)
        series.save(1, {"a": fcoll.PerRank(np.ones(1 << 20))}, background=True)
        MPI.Finalize()
    """
    output_of(mpiexec(2) + write_script(tmp_path, source), tmp_path)
    assert (tmp_path / "a").read_text() == "01"
    assert fcoll.Series(tmp_path / "series").checkpoint(1)["a"][...].sum() == 1 << 21


def test_an_exception_on_one_rank_ends_the_job(tmp_path: Path) -> None:
    source = """
        with fcoll.Series("series", comm=fcoll.world()) as series:
            assert fcoll.world().rank == 0, "the solver diverged"
            series.save(1, {})
    """
    finished = finish(mpiexec(2) + write_script(tmp_path, source), tmp_path)
    assert finished.returncode != 0 and "the solver diverged" in finished.stderr


def test_mpi4py_can_still_abort_ranks_that_wait_in_mpi(tmp_path: Path) -> None:
    source = """
        from mpi4py import MPI
        series = fcoll.Series("series", comm=MPI.COMM_WORLD)
        assert MPI.COMM_WORLD.rank == 0
        MPI.COMM_WORLD.Barrier()
    """
    script = write_script(tmp_path, source)[1]
    finished = finish([*mpiexec(2), sys.executable, "-m", "mpi4py", script], tmp_path)
    assert finished.returncode != 0 and (tmp_path / "series").exists()


@pytest.mark.parametrize("opening", ["with create() as out:", "if (out := create()) is not None:"])
def test_a_failed_rank_with_new_steps_does_not_wait_for_ever(tmp_path: Path, opening: str) -> None:
    source = f"""
        from mpi4py import MPI
        fcoll._resource.LONGEST_WAIT_SECONDS = 1
        def create():
            return fcoll.Dataset("a.zarr", "w", comm=MPI.COMM_WORLD, dims=dict(t=None), variables=dict(t=("t", "f8")))
        {opening}
            out.append(dict(t=1.0))
            out.sync()
            out.append(dict(t=2.0))
            assert MPI.COMM_WORLD.rank == 0, "the solver diverged"
            MPI.COMM_WORLD.Barrier()
    """
    script = write_script(tmp_path, source)[1]
    finished = finish([*mpiexec(2), sys.executable, "-m", "mpi4py", script], tmp_path)
    assert finished.returncode != 0 and "the solver diverged" in finished.stderr
    assert fcoll.Dataset(tmp_path / "a.zarr")["t"][...].tolist() == [1.0]
