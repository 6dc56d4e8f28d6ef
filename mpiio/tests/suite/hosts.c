/* What programs have come to rely on in their own MPI's I/O. */
#include "harness.h"

#define SHOWS(key, value) CHECK(!strcmp(hint(file, key), value))

TEST(hosts, a_code_is_its_class_where_the_hosts_codes_are, 2) {
    lay_down("kept", 4);
    MPI_File file;
    int code = MPI_File_open(comm, path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    FAILS(code, MPI_ERR_FILE_EXISTS, "test.dat");
#ifdef OPEN_MPI
    EQUAL(code, MPI_ERR_FILE_EXISTS);
    /* The host's own calls return these codes too, so the text starts with the host's. */
    FAILS(code, MPI_ERR_FILE_EXISTS, "MPI_ERR_FILE_EXISTS: file exists");
#endif
}

static int verdict;

static void overrule(MPI_File *file, int *code, ...) {
    (void)file;
    *code = verdict;
}

TEST(hosts, a_handler_decides_the_code_where_the_host_lets_it, 1) {
    MPI_File file = open_file();
    MPI_Errhandler handler;
    OK(MPI_File_create_errhandler(overrule, &handler));
    OK(MPI_File_set_errhandler(file, handler));
    MPI_Errhandler_free(&handler);
    for (int turn = 0; turn < 2; turn++) {
        verdict = turn ? MPI_ERR_QUOTA : MPI_SUCCESS;
#ifdef OPEN_MPI
        FAILS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG, "negative");
#else
        EQUAL(MPI_File_seek(file, -1, MPI_SEEK_SET), verdict);
#endif
        OK(MPI_File_call_errhandler(file, MPI_ERR_IO));
    }
    OK(MPI_File_close(&file));
}

TEST(hosts, only_a_reader_may_have_a_view_that_overlaps_itself, 2) {
    lay_down("abcd", 4);
    MPI_Datatype overlapping;
    MPI_Type_indexed(2, (int[]){3, 1}, (int[]){0, 1}, MPI_BYTE, &overlapping);
    MPI_Type_commit(&overlapping);
    for (int turn = 0; turn < 2; turn++) {
        MPI_File file = open_with(turn ? MPI_MODE_WRONLY : MPI_MODE_RDWR, "");
        int code = MPI_File_set_view(file, 0, MPI_BYTE, rank ? overlapping : MPI_BYTE, "native", MPI_INFO_NULL);
        FAILS(code, MPI_ERR_TYPE, "twice");
        /* Both hosts accept a type whose copies overlap each other. */
        view_bytes(file, 0, spaced(4, MPI_BYTE, 2));
        OK(MPI_File_close(&file));
    }
    MPI_File file = open_with(MPI_MODE_RDONLY, "");
    view_bytes(file, 0, overlapping);
    char got[5] = "";
    OK(MPI_File_read_all(file, got, 4, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(!strcmp(got, "abcb"));
    OK(MPI_File_close(&file));
}

static MPI_File open_under_hints_file(const char *text) {
    FILE *stream = fopen("hints", "w");
    CHECK(stream && fputs(text, stream) >= 0 && fclose(stream) == 0);
    setenv("ROMIO_HINTS", "hints", 1);
    MPI_File file = open_file();
    unsetenv("ROMIO_HINTS"), unlink("hints");
    return file;
}

TEST(hosts, a_hints_file_is_read_as_romio_reads_it, 1) {
    MPI_File file = open_under_hints_file(
        "# caf\xe9\ncb_buffer_size 1048576\ncb_buffer_size 2097152\nROMIO_CB_WRITE DISABLE\n"
        "cb_nodes 5 or more\nqueue_depth deep\nstriping_unit\n#cb_nodes 6\n");
    SHOWS("cb_buffer_size", "1048576"), SHOWS("strategy", "individual"), SHOWS("romio_cb_write", "disable");
    SHOWS("cb_nodes", "");
    OK(MPI_File_close(&file));

    /* The megabyte that is read ends within a number. */
    char *text = repeat("\n", (1 << 20) + 32);
    memcpy(text, "cb_nodes 3", 10);
    strcpy(text + (1 << 20) - 19, "cb_buffer_size 1048576\n");
    file = open_under_hints_file(text);
    SHOWS("cb_nodes", "3"), SHOWS("romio_cb_write", "automatic");
    CHECK(strcmp(hint(file, "cb_buffer_size"), "1048"));
    OK(MPI_File_close(&file));
}

TEST(hosts, a_hints_file_that_cannot_be_read_is_passed_over, 1) {
    const char *unreadable[] = {".", "absent", "", "test.dat/below", "/dev/zero"};
    for (unsigned i = 0; i < sizeof unreadable / sizeof *unreadable; i++) {
        setenv("ROMIO_HINTS", unreadable[i], 1);
        MPI_File file = open_file();
        OK(MPI_File_close(&file));
    }
    unsetenv("ROMIO_HINTS");
}

/* The script gives this test an /etc/romio-hints of its own, with `cb_nodes 7`. */
TEST(site, the_sites_hints_count_unless_the_job_has_its_own, 1) {
    setenv("ROMIO_HINTS", "absent", 1);
    MPI_File file = open_file();
    SHOWS("cb_nodes", "7");
    OK(MPI_File_close(&file));
    file = open_under_hints_file("cb_buffer_size 4096\n");
    SHOWS("cb_nodes", ""), SHOWS("cb_buffer_size", "4096");
    OK(MPI_File_close(&file));
}
