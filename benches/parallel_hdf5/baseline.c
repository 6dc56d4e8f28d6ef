/* Parallel HDF5's own collective write of the array in benches/formats/cube.rs.
 * Usage: baseline FILE MIB REPEATS first|last, the axis that is cut the most.
 * Prints the median MiB/s from creating the file to closing it, with the sync. */
#include <hdf5.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GHOSTS = 2 };

typedef struct {
    hsize_t whole[3], start[3], shape[3], padded[3];
    double *cells;
} Cube;

static hid_t must(hid_t result) {
    if (result < 0) MPI_Abort(MPI_COMM_WORLD, 1);
    return result;
}

static Cube make_cube(int rank, int ranks, double mib, int splits_last) {
    Cube cube;
    hsize_t side = cbrt(mib * (1 << 20) / sizeof(double));
    int ways[3] = {0, 0, 0};
    MPI_Dims_create(ranks, 3, ways);
    if (splits_last) {
        int most = ways[0];
        ways[0] = ways[2], ways[2] = most;
    }
    for (int axis = 2; axis >= 0; rank /= ways[axis--]) {
        int place = rank % ways[axis];
        cube.whole[axis] = side;
        cube.start[axis] = side * place / ways[axis];
        cube.shape[axis] = side * (place + 1) / ways[axis] - cube.start[axis];
        cube.padded[axis] = cube.shape[axis] + 2 * GHOSTS;
    }
    cube.cells = calloc(cube.padded[0] * cube.padded[1] * cube.padded[2], sizeof(double));
    must(cube.cells ? 0 : -1);
    for (hsize_t z = 0; z < cube.shape[0]; z++)
        for (hsize_t y = 0; y < cube.shape[1]; y++) {
            double *row = cube.cells + ((z + GHOSTS) * cube.padded[1] + y + GHOSTS) * cube.padded[2] + GHOSTS;
            hsize_t first = ((cube.start[0] + z) * side + cube.start[1] + y) * side + cube.start[2];
            for (hsize_t x = 0; x < cube.shape[2]; x++) row[x] = first + x;
        }
    return cube;
}

static void write_cube(const Cube *cube, const char *path) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_DATASET_CREATE);
    hid_t transfer = H5Pcreate(H5P_DATASET_XFER);
    must(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    must(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER));
    must(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));
    hid_t file = must(H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    hid_t stored = H5Screate_simple(3, cube->whole, NULL), memory = H5Screate_simple(3, cube->padded, NULL);
    hid_t field = must(H5Dcreate2(file, "field", H5T_NATIVE_DOUBLE, stored, H5P_DEFAULT, creation, H5P_DEFAULT));
    must(H5Sselect_hyperslab(stored, H5S_SELECT_SET, cube->start, NULL, cube->shape, NULL));
    must(H5Sselect_hyperslab(memory, H5S_SELECT_SET, (hsize_t[]){GHOSTS, GHOSTS, GHOSTS}, NULL, cube->shape, NULL));
    must(H5Dwrite(field, H5T_NATIVE_DOUBLE, memory, stored, transfer, cube->cells));
    must(H5Fflush(file, H5F_SCOPE_GLOBAL)); /* calls MPI_File_sync */
    must(H5Dclose(field));
    must(H5Fclose(file));
    H5Sclose(stored), H5Sclose(memory), H5Pclose(access), H5Pclose(creation), H5Pclose(transfer);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    must(argc == 5 && atoi(argv[3]) > 0 ? 0 : -1);
    int repeats = atoi(argv[3]);
    Cube cube = make_cube(rank, ranks, atof(argv[2]), strcmp(argv[4], "last") == 0);
    double seconds[repeats];
    for (int run = 0; run < repeats; run++) {
        if (rank == 0) unlink(argv[1]);
        MPI_Barrier(MPI_COMM_WORLD);
        double began = MPI_Wtime();
        write_cube(&cube, argv[1]);
        MPI_Barrier(MPI_COMM_WORLD);
        seconds[run] = MPI_Wtime() - began;
    }
    qsort(seconds, repeats, sizeof(double), ascending);
    if (rank == 0) {
        printf("%.0f\n", pow(cube.whole[0], 3) * sizeof(double) / (1 << 20) / seconds[repeats / 2]);
        unlink(argv[1]);
    }
    return MPI_Finalize();
}
