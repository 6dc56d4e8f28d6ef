/* Faults that users of other libraries met, as small inputs with known answers. Ranks write A, B, C; a dot was there. */
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static void write_letters(MPI_File file, int count) {
    char *letters = repeat((char[]){'A' + rank, 0}, count);
    MPI_Status status;
    OK(MPI_File_write_all(file, letters, count, MPI_BYTE, &status));
    EQUAL(count_in(&status, MPI_BYTE), count);
    free(letters);
}

static MPI_Datatype blocks(int count, const int lengths[], const int offsets[]) {
    MPI_Datatype type;
    MPI_Type_indexed(count, lengths, offsets, MPI_BYTE, &type);
    return committed(type);
}

TEST(faults, aggregators_race_over_gaps, 3) {
    for (int run = 0; run < 3; run++) {
        lay_down(repeat(".", 48), 48);
        MPI_File file = open_with(MPI_MODE_RDWR, "cb_nodes=3 striping_unit=16");
        view_bytes(file, 2 * rank, spaced(2, MPI_BYTE, 8));
        write_letters(file, 12);
        OK(MPI_File_close(&file));
        HOLDS(repeat("AABBCC..", 6));
    }
}

TEST(faults, overlap_hides_a_hole, 2) {
    lay_down(repeat(".", 32), 32);
    MPI_File file = open_file();
    view_bytes(file, 0, rank ? blocks(2, (int[]){8, 8}, (int[]){8, 24}) : spaced(16, MPI_BYTE, 16));
    write_letters(file, 16);
    char expected[] = "AAAAAAAABBBBBBBB........BBBBBBBB";
    if (!strcmp(strategy, "individual")) {
        /* Then either writer may win. */
        OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
        OK(MPI_File_read_at(file, 8, expected + 8, 8, MPI_BYTE, MPI_STATUS_IGNORE));
        EQUAL(strspn(expected, "AB"), 16);
    }
    OK(MPI_File_close(&file));
    HOLDS(expected);
}

/* Rank 2 is the neighbour, and uses plain pwrite. */
TEST(faults, a_neighbour_is_not_undone, 3) {
    enum { PIECE = 500, ROWS = FEWER(3000) };
    char *row = repeat("C", 3 * PIECE);
    memset(row, 'A', PIECE), memset(row + PIECE, 'B', PIECE);
    char *expected = repeat(row, ROWS), *dots = repeat(".", 3 * PIECE * ROWS);
    MPI_Comm all = comm, pair;
    MPI_Comm_split(all, rank / 2, rank, &pair);
    for (int run = 0; run < 3; run++) {
        lay_down(dots, 3 * PIECE * ROWS);
        if (rank < 2) {
            comm = pair;
            MPI_File file = open_file();
            comm = all;
            view_bytes(file, PIECE * rank, spaced(PIECE, MPI_BYTE, 3 * PIECE));
            rest(all);
            write_letters(file, PIECE * ROWS);
            OK(MPI_File_close(&file));
        } else {
            /* Through an NFS client's cache, it would itself undo the others. */
            int descriptor = open(path, O_WRONLY | (ON_RIG ? O_DIRECT : 0));
            rest(all);
            for (long i = 0; i < ROWS; i++) EQUAL(pwrite(descriptor, row + 2 * PIECE, PIECE, (3 * i + 2) * PIECE), PIECE);
            close(descriptor);
        }
        HOLDS(expected);
    }
    MPI_Comm_free(&pair);
}

TEST(faults, leading_empty_blocks, 2) {
    lay_down("........", 8);
    MPI_File file = open_file();
    view_bytes(file, 0, rank ? blocks(3, (int[]){0, 2, 1}, (int[]){0, 4, 7}) : blocks(4, (int[]){0, 0, 2, 1}, (int[]){0, 1, 2, 6}));
    write_letters(file, 3);
    OK(MPI_File_close(&file));
    HOLDS("..AABBAB");
}

TEST(faults, negative_extent, 1) {
    MPI_File file = open_file();
    MPI_Datatype backward = spaced(2, MPI_BYTE, -4);
    OK(MPI_File_write_all(file, &"abcdefghijkl"[8], 3, backward, MPI_STATUS_IGNORE));
    MPI_Type_free(&backward);
    OK(MPI_File_close(&file));
    HOLDS("ijefab");
}

TEST(faults, backward_view, 2) {
    lay_down("........", 8);
    MPI_File file = open_file();
    MPI_Datatype type = blocks(2, (int[]){1, 1}, rank ? (int[]){5, 1} : (int[]){0, 2});
    FAILS(MPI_File_set_view(file, 0, MPI_BYTE, type, "native", MPI_INFO_NULL), MPI_ERR_TYPE, "rank 1");
    MPI_Type_free(&type);
    OK(MPI_File_close(&file));
    HOLDS("........");
}

TEST(faults, reading_past_the_end, 2) {
    lay_down("abcdefg", 7);
    MPI_File file = open_with(MPI_MODE_RDONLY, "");
    view_bytes(file, rank, spaced(1, MPI_BYTE, 2));
    char got[] = "______";
    MPI_Status status;
    OK(MPI_File_read_all(file, got, 6, MPI_BYTE, &status));
    EQUAL(count_in(&status, MPI_BYTE), 4 - rank);
    CHECK(!strcmp(got, rank ? "bdf___" : "aceg__"));
    OK(MPI_File_close(&file));
}

TEST(faults, empty_ranks, 4) {
    MPI_File file = open_file();
    OK(MPI_File_seek(file, rank < 2 ? 4 * rank : 1000, MPI_SEEK_SET));
    write_letters(file, rank < 2 ? 4 : 0);
    OK(MPI_File_close(&file));
    HOLDS("AAAABBBB");
}

TEST(faults, sparse_range, 2) {
    const MPI_Offset far = 1LL << 40;
    MPI_File file = open_file();
    OK(MPI_File_seek(file, rank * far, MPI_SEEK_SET));
    write_letters(file, 4);
    char got[5] = "";
    OK(MPI_File_read_at_all(file, !rank * far, got, 4, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(!strcmp(got, rank ? "AAAA" : "BBBB"));
    OK(MPI_File_close(&file));
    struct stat status;
    CHECK(!stat(path, &status) && status.st_size == far + 4 && status.st_blocks * 512 <= 4 << 20);
}

TEST(faults, queue_overflow, 1) {
    lay_down(repeat(".", 8000), 8000);
    MPI_File file = open_with(MPI_MODE_RDWR, "queue_depth=8 mapping=false");
    view_bytes(file, 0, spaced(3, MPI_BYTE, 8));
    write_letters(file, 3000);
    char *expected = repeat("AAA.....", 1001);
    HOLDS_BYTES(expected, 8000);
    write_letters(file, 3);
    OK(MPI_File_close(&file));
    HOLDS_BYTES(expected, 8003);
}

TEST(faults, unaligned_direct_io, 1) {
    for (int is_new = 0; is_new < 2; is_new++) {
        char *expected = repeat(".", 10000), *letters = repeat("A", 5001);
        if (is_new) unlink(path), memset(expected, 0, 100);
        else lay_down(expected, 10000);
        MPI_File file = open_with(MPI_MODE_CREATE | MPI_MODE_WRONLY, "direct=true");
        OK(MPI_File_write_at_all(file, 100, letters + 1, 5000, MPI_BYTE, MPI_STATUS_IGNORE));
        OK(MPI_File_close(&file));
        memset(expected + 100, 'A', 5000);
        HOLDS_BYTES(expected, is_new ? 5100 : 10000);
    }
}

/* This program's pwrite64 replaces the C library's, for fcoll too. */
static enum { HONEST, SHORT, AGAIN, STUCK } next_write;
static int short_writes;

ssize_t pwrite64(int descriptor, const void *bytes, size_t count, off64_t offset) {
    if (next_write == STUCK) return 0;
    if (next_write == AGAIN) return next_write = SHORT, errno = EAGAIN, -1;
    if (next_write == SHORT && count > 100000) count = 100000, next_write = AGAIN, short_writes++;
    return syscall(SYS_pwrite64, descriptor, bytes, count, offset);
}

TEST(faults, short_completion, 1) {
    char *text = repeat("0123456", (1 << 20) / 7 + 1);
    MPI_File file = open_with(MPI_MODE_CREATE | MPI_MODE_RDWR, "backend=pwritev direct=false mapping=false");
    next_write = SHORT, short_writes = 0;
    OK(MPI_File_write_all(file, text, 1 << 20, MPI_BYTE, MPI_STATUS_IGNORE));
    CHECK(short_writes > 0);
    next_write = STUCK;
    FAILS(MPI_File_write_at_all(file, 0, text, 1 << 20, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_IO, "offset 0");
    next_write = HONEST;
    OK(MPI_File_close(&file));
    HOLDS_BYTES(text, 1 << 20);
}

/* The working directory is a file system of 8 MiB. */
TEST(small_disk, full_disk, 3) {
    MPI_File file = open_file();
    view_bytes(file, 4096 * rank, spaced(4096, MPI_BYTE, 3 * 4096));
    char *letters = repeat("x", 8 << 20);
    FAILS(MPI_File_write_all(file, letters, 8 << 20, MPI_BYTE, MPI_STATUS_IGNORE), MPI_ERR_NO_SPACE, "No space");
    OK(MPI_File_close(&file));
}

TEST(unprivileged, memlock_limit, 2) {
    CHECK(geteuid() != 0 && !setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){64 << 10, 64 << 10}));
    MPI_File file = open_file();
    view_bytes(file, 4 * rank, spaced(4, MPI_BYTE, 8));
    write_letters(file, 4 << 20);
    OK(MPI_File_close(&file));
    HOLDS(repeat("AAAABBBB", 1 << 20));
}

TEST(unprivileged, permission_denied, 2) {
    lay_down("abc", 3);
    CHECK(geteuid() != 0 && !chmod(path, 0444));
    MPI_File file;
    FAILS(MPI_File_open(comm, path, MPI_MODE_RDWR, MPI_INFO_NULL, &file), MPI_ERR_ACCESS, path);

    /* The shared pointer works in a directory that may only be read. */
    CHECK(!chmod(".", 0555));
    file = open_with(MPI_MODE_RDONLY, "");
    char got = 0;
    OK(MPI_File_read_shared(file, &got, 1, MPI_CHAR, MPI_STATUS_IGNORE));
    CHECK(got == 'a' || got == 'b');
    OK(MPI_File_close(&file));
    CHECK(!chmod(".", 0755));
}

/* For the rest of this process's life, as a container's profile does. */
static void refuse_io_uring(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}));
}

TEST(last, io_uring_refused, 2) {
    for (int refusing = 1; refusing >= 0; refusing--) {
        if (rank == refusing) refuse_io_uring();
        for (int large = 0; large < 2; large++) {
            int count = large ? 4 << 20 : 4;
            lay_down("", 0);
            MPI_File file = open_file();
            view_bytes(file, 4 * rank, spaced(4, MPI_BYTE, 8));
            write_letters(file, count);
            OK(MPI_File_close(&file));
            HOLDS(repeat("AAAABBBB", count / 4));
        }
        MPI_File file;
        MPI_Info insisting = info_of("backend=io_uring");
        CHECK(MPI_File_open(comm, path, MPI_MODE_RDWR, insisting, &file) != MPI_SUCCESS);
        MPI_Info_free(&insisting);
    }
}

/* `bytes` in one piece, as one datatype. */
static MPI_Datatype huge_piece(int64_t bytes) {
    MPI_Datatype mib = spaced(1 << 20, MPI_BYTE, 1 << 20), type;
    MPI_Aint offsets[] = {0, bytes >> 20 << 20};
    MPI_Type_create_struct(2, (int[]){bytes >> 20, bytes % (1 << 20)}, offsets, (MPI_Datatype[]){mib, MPI_BYTE}, &type);
    MPI_Type_free(&mib);
    return committed(type);
}

/* Rank 1 sends; rank 0 is the one aggregator of the last. Unmarked pages are never touched, and take no memory. */
TEST(large, above_one_system_call, 2) {
    const int64_t sizes[] = {INT32_MAX, (1LL << 31) + 4096, (1LL << 32) + 16}, mark_every = 999983;
    for (int i = 0; i < 3; i++) {
        int64_t bytes = rank ? sizes[i] : 0;
        char *data = calloc(bytes + 1, 1);
        for (int64_t at = bytes - 1; at >= 0; at -= mark_every) data[at] = 1 + at % 127;
        lay_down("", 0);
        MPI_File file = open_with(MPI_MODE_RDWR, i == 2 ? "strategy=two_phase cb_nodes=1" : "");
        MPI_Datatype whole = huge_piece(bytes);
        MPI_Status status;
        if (i == 0) OK(MPI_File_write_all(file, data, bytes, MPI_BYTE, &status));
#if MPI_VERSION >= 4
        else if (i == 1) OK(MPI_File_write_all_c(file, data, bytes, MPI_BYTE, &status));
#endif
        else OK(MPI_File_write_all(file, data, 1, whole, &status));
        MPI_Count written;
        MPI_Get_elements_x(&status, MPI_BYTE, &written);
        EQUAL(written, bytes);
        MPI_Type_free(&whole);
        OK(MPI_File_close(&file));
        EQUAL(file_size(), sizes[i]);

        static char chunk[4 << 20];
        int descriptor = open(path, O_RDONLY);
        for (int64_t at = 0, got; at < bytes; at += got) {
            got = read(descriptor, chunk, sizeof chunk);
            CHECK(got > 0 && !memcmp(chunk, data + at, got));
        }
        close(descriptor);
        free(data);
    }
}

TEST(large, two_billion_pieces, 2) {
    MPI_Datatype third, all;
    const int third_count = ((1LL << 31) + 1) / 3;
    MPI_Type_vector(third_count, 1, 2, MPI_BYTE, &third);
    MPI_Type_create_hvector(3, 1, 2LL * third_count, third, &all);
    MPI_Type_free(&third);
    long before_kib = resident_kib();
    MPI_File file = open_file();
    view_bytes(file, rank, all);
    write_letters(file, 4);
    CHECK(resident_kib() - before_kib < 16 << 10);
    OK(MPI_File_close(&file));
    HOLDS("ABABABAB");
}

TEST(large, memory_stays_flat, 1) {
    double values[10] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
    MPI_File file = open_file();
    long settled_kib = 0;
    for (int outer = 0; outer < 10000; outer++) {
        /* No subarray and no resizing: in some runs MPICH 4.0 itself leaks 64 bytes for each such type. */
        MPI_Datatype inner;
        MPI_Type_indexed(1, (int[]){8}, (int[]){1}, MPI_DOUBLE, &inner);
        MPI_Type_commit(&inner);
        OK(MPI_File_set_view(file, 0, MPI_DOUBLE, inner, "native", MPI_INFO_NULL));
        for (int i = 0; i < 9; i++) OK(MPI_File_write_at_all(file, 0, values, 1, inner, MPI_STATUS_IGNORE));
        MPI_Request request;
        OK(MPI_File_iwrite_at_all(file, 0, values, 1, inner, &request));
        OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
        MPI_Type_free(&inner);
        if (outer == 1000) settled_kib = resident_kib();
    }
    CHECK(resident_kib() - settled_kib < 256);
    OK(MPI_File_close(&file));
    HOLDS_BYTES(values, 9 * sizeof *values);
}

/* More than MPICH has communicators, or a process descriptors. */
TEST(large, files_come_and_go, 2) {
    CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){512, 512}));
    for (int i = 0; i < 2100; i++) {
        MPI_File file;
        OK(MPI_File_open(comm, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file));
        OK(MPI_File_close(&file));
    }
}
