/* What one short MPI-IO call costs on a cached file.
 *
 *   small_calls FILE CALLS
 *
 * It prints the slowest rank's microseconds for each kind of call as one line of JSON, and removes FILE. Every byte is
 * read back, and a wrong one ends the job. Without arguments it prints the MPI's version.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RECORD_BYTES = 96, WORD_BYTES = 8, BOX_ROWS = 12, BOX_ROW_BYTES = 48, CALLS_PER_OPEN = 100 };

static int rank, ranks;
static const char *path;
static MPI_File file;

/* The file's content is a function of the offset, so any read can be checked. */
static char *content;

static void require_content(const char *bytes, MPI_Offset offset, int len) {
    if (memcmp(bytes, content + offset, len) == 0) return;
    fprintf(stderr, "small_calls: wrong bytes at offset %lld\n", (long long)offset);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* The ranks' records lie in turn. */
static MPI_Offset offset_of(int call, int record_bytes) { return ((MPI_Offset)call * ranks + rank) * record_bytes; }

static void write_word_together(int call) {
    MPI_Offset offset = offset_of(call, WORD_BYTES);
    MPI_File_write_at_all(file, offset, content + offset, WORD_BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void read_word_together(int call) {
    char word[WORD_BYTES] = {0};
    MPI_Offset offset = offset_of(call, WORD_BYTES);
    MPI_File_read_at_all(file, offset, word, WORD_BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    require_content(word, offset, WORD_BYTES);
}

static void write_record(int call) {
    MPI_Offset offset = offset_of(call, RECORD_BYTES);
    MPI_File_write_at(file, offset, content + offset, RECORD_BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
}

static void read_record(int call) {
    char record[RECORD_BYTES] = {0};
    MPI_Offset offset = offset_of(call, RECORD_BYTES);
    MPI_File_read_at(file, offset, record, RECORD_BYTES, MPI_BYTE, MPI_STATUS_IGNORE);
    require_content(record, offset, RECORD_BYTES);
}

/* This is what HDF5 does for each collective read of a hyperslab. */
static void read_box_through_new_view(int call) {
    int shape[] = {BOX_ROWS, ranks * BOX_ROW_BYTES};
    int box_shape[] = {BOX_ROWS, BOX_ROW_BYTES};
    int corner[] = {0, rank * BOX_ROW_BYTES};
    MPI_Datatype box_type;
    MPI_Type_create_subarray(2, shape, box_shape, corner, MPI_ORDER_C, MPI_BYTE, &box_type);
    MPI_Type_commit(&box_type);

    char box[BOX_ROWS][BOX_ROW_BYTES] = {{0}};
    MPI_Offset displacement = (MPI_Offset)call * WORD_BYTES;
    MPI_File_set_view(file, displacement, MPI_BYTE, box_type, "native", MPI_INFO_NULL);
    MPI_File_read_at_all(file, 0, box, sizeof box, MPI_BYTE, MPI_STATUS_IGNORE);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_Type_free(&box_type);
    for (int row = 0; row < BOX_ROWS; row++)
        require_content(box[row], displacement + row * shape[1] + corner[1], BOX_ROW_BYTES);
}

static void open_and_close(int call) {
    (void)call;
    MPI_File again;
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_RDWR, MPI_INFO_NULL, &again);
    MPI_File_close(&again);
}

static void report(const char *name, void (*make_call)(int), int calls) {
    /* MPI shows one rank's writes to another after a sync, a barrier and a sync. */
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    double started = MPI_Wtime();
    for (int call = 0; call < calls; call++) make_call(call);
    double microseconds = (MPI_Wtime() - started) * 1e6 / calls;
    MPI_Allreduce(MPI_IN_PLACE, &microseconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);

    static bool is_first = true;
    if (rank == 0) printf("%s\"%s\": %g", is_first ? "{" : ", ", name, microseconds);
    is_first = false;
}

int main(int argc, char **argv) {
    if (argc < 3) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        MPI_Get_library_version(version, &(int){0});
        puts(version);
        return 0;
    }
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    path = argv[1];
    int calls = atoi(argv[2]);
    size_t file_bytes = (size_t)calls * ranks * RECORD_BYTES;
    content = malloc(file_bytes);
    if (!content || calls < CALLS_PER_OPEN) {
        fprintf(stderr, "small_calls: CALLS must be at least %d, and fit in memory\n", CALLS_PER_OPEN);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    for (size_t offset = 0; offset < file_bytes; offset++) content[offset] = (char)(1 + offset % 251);

    int mode = MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_open(MPI_COMM_WORLD, path, mode, MPI_INFO_NULL, &file);
    report("collective write of 8 bytes", write_word_together, calls);
    report("collective read of 8 bytes", read_word_together, calls);
    report("independent write of 96 bytes", write_record, calls);
    report("independent read of 96 bytes", read_record, calls);
    report("new type, view, collective read of 576 bytes, plain view", read_box_through_new_view, calls);
    report("open and close", open_and_close, calls / CALLS_PER_OPEN);
    if (rank == 0) puts("}");
    MPI_File_close(&file);
    MPI_Finalize();
    return 0;
}
