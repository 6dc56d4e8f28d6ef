/* hdf5 FILE: writes contiguous, chunked, compressed and scattered datasets with parallel HDF5, and reads them back. */
#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 600, COLUMNS = 500 };

static int rank, ranks;

#define MUST(call) must(call, #call)
static hid_t must(hid_t result, const char *call) {
    if (result < 0) fprintf(stderr, "rank %d: %s failed\n", rank, call), MPI_Abort(MPI_COMM_WORLD, 1);
    return result;
}

/* This rank's columns: a band, or every `ranks`th. */
static void select_columns(hid_t space, int interleaved) {
    hsize_t width = COLUMNS / ranks, start[] = {0, interleaved ? (hsize_t)rank : rank * width};
    MUST(H5Sselect_hyperslab(space, H5S_SELECT_SET, start, (hsize_t[]){1, interleaved ? ranks : 1}, (hsize_t[]){ROWS, width}, NULL));
}

/* Writes or checks one dataset. Memory has a ghost cell on every side. */
static void visit(hid_t file, int writing, const char *name, int chunked, int compressed, int interleaved, H5FD_mpio_xfer_t how) {
    hsize_t width = COLUMNS / ranks, cells = (ROWS + 2) * (width + 2);
    double *values = calloc(cells, sizeof *values), *got = calloc(cells, sizeof *got);
    for (hsize_t row = 0; row < ROWS; row++)
        for (hsize_t i = 0; i < width; i++)
            values[(row + 1) * (width + 2) + i + 1] = row * COLUMNS + (interleaved ? i * ranks + rank : rank * width + i);
    hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, COLUMNS}, NULL);
    hid_t memory = H5Screate_simple(2, (hsize_t[]){ROWS + 2, width + 2}, NULL);
    hid_t creation = H5Pcreate(H5P_DATASET_CREATE), transfer = H5Pcreate(H5P_DATASET_XFER), dataset;
    MUST(H5Sselect_hyperslab(memory, H5S_SELECT_SET, (hsize_t[]){1, 1}, NULL, (hsize_t[]){ROWS, width}, NULL));
    MUST(H5Pset_dxpl_mpio(transfer, how));
    if (chunked) MUST(H5Pset_chunk(creation, 2, (hsize_t[]){64, 96}));
    if (compressed) MUST(H5Pset_deflate(creation, 1));
    if (writing) dataset = MUST(H5Dcreate2(file, name, H5T_NATIVE_DOUBLE, space, H5P_DEFAULT, creation, H5P_DEFAULT));
    else dataset = MUST(H5Dopen2(file, name, H5P_DEFAULT));
    select_columns(space, interleaved);
    if (writing) {
        MUST(H5Dwrite(dataset, H5T_NATIVE_DOUBLE, memory, space, transfer, values));
    } else {
        MUST(H5Dread(dataset, H5T_NATIVE_DOUBLE, memory, space, transfer, got));
        must(-!!memcmp(got, values, cells * sizeof *got), name);
    }
    MUST(H5Dclose(dataset));
    H5Sclose(space), H5Sclose(memory), H5Pclose(creation), H5Pclose(transfer);
    free(values), free(got);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    MUST(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    MUST(H5Pset_coll_metadata_write(access, 1));
    for (int writing = 1; writing >= 0; writing--) {
        hid_t file = MUST(writing ? H5Fcreate(argv[1], H5F_ACC_TRUNC, H5P_DEFAULT, access) : H5Fopen(argv[1], H5F_ACC_RDONLY, access));
        visit(file, writing, "contiguous", 0, 0, 0, H5FD_MPIO_COLLECTIVE);
        visit(file, writing, "interleaved", 0, 0, 1, H5FD_MPIO_COLLECTIVE);
        visit(file, writing, "independent", 0, 0, 0, H5FD_MPIO_INDEPENDENT);
        visit(file, writing, "chunked", 1, 0, 0, H5FD_MPIO_COLLECTIVE);
        visit(file, writing, "compressed", 1, 1, 0, H5FD_MPIO_COLLECTIVE);
        if (writing) MUST(H5Fflush(file, H5F_SCOPE_GLOBAL));
        MUST(H5Fclose(file));
    }
    H5Pclose(access);
    return MPI_Finalize();
}
