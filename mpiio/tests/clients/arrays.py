"""arrays.py FILE: writes and reads a distributed array and a log with mpi4py."""

import sys
from array import array

from mpi4py import MPI

SIDE = 256


def main(path: str) -> None:
    comm = MPI.COMM_WORLD
    try:
        MPI.File.Open(comm, path + ".absent")
    except MPI.Exception as error:
        assert error.Get_error_class() == MPI.ERR_NO_SUCH_FILE, error
    else:
        raise AssertionError("an absent file opened")

    cyclic = [MPI.DISTRIBUTE_NONE, MPI.DISTRIBUTE_CYCLIC], [MPI.DISTRIBUTE_DFLT_DARG, 4]
    tiles = MPI.DOUBLE.Create_darray(comm.size, comm.rank, [SIDE, SIDE], *cyclic, [1, comm.size]).Commit()
    values = array("d", range(comm.rank, SIDE * SIDE, comm.size))
    file = MPI.File.Open(comm, path, MPI.MODE_CREATE | MPI.MODE_RDWR)
    file.Set_view(0, MPI.DOUBLE, tiles)
    file.Write_all(values)
    file.Iwrite_all(values).Wait()
    file.Sync()

    got, status = array("d", bytes(8 * len(values))), MPI.Status()
    file.Read_at_all(len(values), got, status)
    assert got == values and status.Get_count(MPI.DOUBLE) == len(values)

    file.Set_view(2 * 8 * SIDE * SIDE)
    file.Write_ordered(f"rank {comm.rank}{'!' * comm.rank}\n".encode())
    file.Close()


main(sys.argv[1])
