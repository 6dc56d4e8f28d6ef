/* Classes, messages and handlers. */
#include "harness.h"

#define OPEN(name, amode) MPI_File_open(comm, name, amode, MPI_INFO_NULL, &file)

TEST(errors, opening, 2) {
    MPI_File file;
    FAILS(OPEN(path, MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE, "test.dat");
    CHECK(file == MPI_FILE_NULL);
    FAILS(OPEN(".", MPI_MODE_RDWR), MPI_ERR_BAD_FILE, "directory");
    FAILS(OPEN(rank ? "" : path, MPI_MODE_RDWR), MPI_ERR_BAD_FILE, "rank 1");
    FAILS(OPEN(repeat("\xc3\xa9", 1000), MPI_MODE_RDWR), MPI_ERR_BAD_FILE, "too long");
    FAILS(OPEN(path, MPI_MODE_CREATE), MPI_ERR_AMODE, "exactly one");
    FAILS(OPEN(path, MPI_MODE_CREATE | (rank ? MPI_MODE_RDONLY : MPI_MODE_RDWR)), MPI_ERR_AMODE, "rank 1");
    FAILS(OPEN(path, MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL), MPI_ERR_AMODE, "SEQUENTIAL");
    FAILS(OPEN(path, MPI_MODE_CREATE | (rank ? MPI_MODE_WRONLY : MPI_MODE_RDWR)), MPI_ERR_NOT_SAME, "mode");
    FAILS(MPI_File_open(MPI_COMM_NULL, path, MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_ERR_COMM, "MPI_COMM_NULL");
    MPI_Comm between;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, comm, !rank, 0, &between);
    FAILS(MPI_File_open(between, path, MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_ERR_COMM, "inter");
    MPI_Comm_free(&between);
    EQUAL(file_size(), -1);
    lay_down("kept", 4);
    FAILS(OPEN(path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR), MPI_ERR_FILE_EXISTS, "exists");
    HOLDS("kept");
}

TEST(errors, one_ranks_mistake_is_everybodys_verdict, 2) {
    lay_down("kept", 4);
    MPI_File file = open_file();
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    FAILS(MPI_File_write_all(file, "xx", rank ? -1 : 2, MPI_BYTE, ignore), MPI_ERR_COUNT, "rank 1");
    FAILS(MPI_File_write_all(file, "xx", 2, rank ? MPI_DATATYPE_NULL : MPI_BYTE, ignore), MPI_ERR_TYPE, "rank 1");
    FAILS(MPI_File_write_all(file, rank ? "xx" : NULL, 2, MPI_BYTE, ignore), MPI_ERR_BUFFER, "rank 0");
    FAILS(MPI_File_write_at_all(file, -rank, "xx", 2, MPI_BYTE, ignore), MPI_ERR_ARG, "negative");
    FAILS(MPI_File_write_at_all(file, rank ? INT64_MAX : 0, "xx", 2, MPI_BYTE, ignore), MPI_ERR_ARG, "rank 1");
    FAILS(MPI_File_write_ordered(file, "xx", rank ? -1 : 2, MPI_BYTE, ignore), MPI_ERR_COUNT, "rank 1");
    FAILS(MPI_File_write_all_begin(file, "xx", rank ? -1 : 2, MPI_BYTE), MPI_ERR_COUNT, "rank 1");
    FAILS(MPI_File_set_view(file, -rank, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL), MPI_ERR_ARG, "rank 1");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, rank ? MPI_SHORT : MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_TYPE, "etype");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "mine", MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_DATAREP, "mine");
    FAILS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank ? "native" : "external32", MPI_INFO_NULL), MPI_ERR_NOT_SAME, "");

    /* Neither pointer has moved. */
    char got[3] = "";
    OK(MPI_File_read_all(file, got, 2, MPI_BYTE, ignore));
    CHECK(!strcmp(got, "ke"));
    OK(MPI_File_read_ordered(file, got, 2, MPI_BYTE, ignore));
    CHECK(!strcmp(got, rank ? "pt" : "ke"));
    FAILS(rank ? MPI_File_sync(file) : MPI_File_write_all(file, "xx", 2, MPI_BYTE, ignore), MPI_ERR_NOT_SAME, "sync");
    MPI_File_close(&file);
    HOLDS("kept");
}

TEST(errors, misuse_of_a_file, 1) {
    char byte;
    MPI_File file = open_with(MPI_MODE_CREATE | MPI_MODE_WRONLY, "");
    FAILS(MPI_File_read(file, &byte, 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_ACCESS, "WRONLY");
    FAILS(MPI_File_get_size(file, NULL), MPI_ERR_ARG, "null");
    FAILS(MPI_File_iwrite(file, "x", 1, MPI_BYTE, NULL), MPI_ERR_ARG, "null");
    FAILS(MPI_File_write_all_end(file, "a", MPI_STATUS_IGNORE), MPI_ERR_IO, "begin");
    OK(MPI_File_write_all_begin(file, "a", 1, MPI_BYTE));
    FAILS(MPI_File_write_all_begin(file, "x", 1, MPI_BYTE), MPI_ERR_IO, "MPI_File_write_all_end");
    FAILS(MPI_File_write_ordered_end(file, "a", MPI_STATUS_IGNORE), MPI_ERR_IO, "begin");
    OK(MPI_File_write_all_end(file, "a", MPI_STATUS_IGNORE));
    MPI_File stale = file;
    OK(MPI_File_close(&file));
    FAILS(MPI_File_close(&file), MPI_ERR_FILE, "MPI_FILE_NULL");

    file = open_with(MPI_MODE_RDONLY, "");
    FAILS(MPI_File_sync(stale), MPI_ERR_FILE, "no open file");
    FAILS(MPI_File_write_shared(file, "x", 1, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY, "RDONLY");
    FAILS(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY, "RDONLY");
    OK(MPI_File_sync(file));
    OK(MPI_File_close(&file));
    HOLDS("a");
}

TEST(errors, the_hosts_own_codes_keep_their_text, 1) { FAILS(MPI_ERR_TAG, MPI_ERR_TAG, "tag"); }

TEST(errors, codes_do_not_run_out, 1) {
    for (int i = 0; i < FEWER(9000); i++) {
        char name[32];
        sprintf(name, "missing-%d:", i);
        FAILS(MPI_File_delete(name, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE, name);
    }
}

static int calls, last_code;
static MPI_File last_file;

static void remember(MPI_File *file, int *code, ...) {
    calls++, last_file = *file, last_code = *code;
    MPI_Offset size;
    if (*file != MPI_FILE_NULL) OK(MPI_File_get_size(*file, &size));
}

TEST(errors, handlers, 1) {
    MPI_Errhandler handler;
    for (int i = 0; i < 3; i++) {
        OK(MPI_File_get_errhandler(MPI_FILE_NULL, &handler));
        CHECK(handler == MPI_ERRORS_RETURN);
        MPI_Errhandler_free(&handler);
    }
    OK(MPI_File_create_errhandler(remember, &handler));
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler));
    MPI_Errhandler_free(&handler);
    MPI_File file;
    int code = OPEN(path, MPI_MODE_RDONLY);
    CHECK(calls == 1 && last_file == MPI_FILE_NULL && last_code == code);

    file = open_file();
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN));
    code = MPI_File_seek(file, -1, MPI_SEEK_SET);
    CHECK(calls == 2 && last_file == file && last_code == code);
    OK(MPI_File_call_errhandler(file, MPI_ERR_QUOTA));
    CHECK(calls == 3 && last_code == MPI_ERR_QUOTA);

    OK(MPI_File_get_errhandler(file, &handler));
    OK(MPI_File_set_errhandler(file, MPI_ERRORS_RETURN));
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "negative");
    FAILS(MPI_File_set_errhandler(file, MPI_ERRHANDLER_NULL), MPI_ERR_ARG, "handler");
    OK(MPI_File_set_errhandler(file, handler));
    MPI_Errhandler_free(&handler);
    FAILS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "negative");
    EQUAL(calls, 4);
    OK(MPI_File_close(&file));
}

/* Rank 1 closes the file only once the report is in the log, where the script sends standard error. */
TEST(stall, a_long_wait_is_reported, 2) {
    MPI_File file = open_file();
    for (char line[256] = ""; rank == 1 && !strstr(line, "no answer from rank 1"); usleep(10000)) {
        FILE *log = fopen("../stall.log", "r");
        CHECK(log);
        while (fgets(line, sizeof line, log) && !strstr(line, "no answer")) continue;
        fclose(log);
    }
    OK(MPI_File_close(&file));
}

/* Ends the job; the script looks for the message. */
TEST(fatal, a_fatal_handler_says_why, 1) {
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL));
    MPI_File_delete("absent", MPI_INFO_NULL);
}
