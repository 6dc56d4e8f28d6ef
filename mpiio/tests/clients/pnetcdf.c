/* pnetcdf FILE: writes fixed and record variables with PnetCDF's blocking, batched and independent calls, and reads them back. */
#include <mpi.h>
#include <pnetcdf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 300, COLUMNS = 400, STEPS = 3, FIELDS = 4 };

#define MUST(call) must(call, #call)
static void must(int code, const char *call) {
    if (code != NC_NOERR) fprintf(stderr, "%s: %s\n", call, ncmpi_strerror(code)), MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int argc, char **argv) {
    int rank, ranks, file, dimensions[3], strided, independent, fields[FIELDS];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Offset width = COLUMNS / ranks, cells = ROWS * width, count[] = {1, ROWS, width};
    MPI_Offset turn[] = {0, rank}, stride[] = {1, ranks}, band[] = {0, 0, rank * width};
    float *values = malloc(FIELDS * cells * sizeof *values), *got = malloc(cells * sizeof *got);
    for (int i = 0; i < FIELDS * cells; i++) values[i] = i * ranks + rank;

    MUST(ncmpi_create(MPI_COMM_WORLD, argv[1], NC_CLOBBER | NC_64BIT_DATA, MPI_INFO_NULL, &file));
    MUST(ncmpi_set_fill(file, NC_FILL, NULL));
    MUST(ncmpi_def_dim(file, "time", NC_UNLIMITED, &dimensions[0]));
    MUST(ncmpi_def_dim(file, "y", ROWS, &dimensions[1]));
    MUST(ncmpi_def_dim(file, "x", COLUMNS, &dimensions[2]));
    MUST(ncmpi_def_var(file, "strided", NC_DOUBLE, 2, dimensions + 1, &strided));
    MUST(ncmpi_def_var(file, "independent", NC_FLOAT, 2, dimensions + 1, &independent));
    for (int i = 0; i < FIELDS; i++) MUST(ncmpi_def_var(file, (char[]){'a' + i, 0}, NC_FLOAT, 3, dimensions, &fields[i]));
    MUST(ncmpi_enddef(file));
    MUST(ncmpi_put_vars_float_all(file, strided, turn, count + 1, stride, values));
    for (band[0] = 0; band[0] < STEPS; band[0]++) {
        for (int i = 0; i < FIELDS; i++) MUST(ncmpi_iput_vara_float(file, fields[i], band, count, values + i * cells, NULL));
        MUST(ncmpi_wait_all(file, NC_REQ_ALL, NULL, NULL));
    }
    MUST(ncmpi_begin_indep_data(file));
    MUST(ncmpi_put_vara_float(file, independent, band + 1, count + 1, values));
    MUST(ncmpi_end_indep_data(file));

    /* A header that outgrows its space makes PnetCDF move every variable. */
    MUST(ncmpi_redef(file));
    MUST(ncmpi_put_att_float(file, NC_GLOBAL, "padding", NC_FLOAT, 5000, calloc(5000, sizeof(float))));
    MUST(ncmpi_enddef(file));
    MUST(ncmpi_close(file));

    MUST(ncmpi_open(MPI_COMM_WORLD, argv[1], NC_NOWRITE, MPI_INFO_NULL, &file));
    MUST(ncmpi_get_vars_float_all(file, strided, turn, count + 1, stride, got));
    must(memcmp(got, values, cells * sizeof *got) ? NC_EINVAL : NC_NOERR, "strided");
    band[0] = STEPS - 1;
    MUST(ncmpi_get_vara_float_all(file, fields[1], band, count, got));
    must(memcmp(got, values + cells, cells * sizeof *got) ? NC_EINVAL : NC_NOERR, "records");
    MUST(ncmpi_close(file));
    return MPI_Finalize();
}
