/* Legal programs with nonblocking collectives, each of which deadlocks one tempting implementation. */
#include "harness.h"

#include <pthread.h>

enum { HALF = FEWER(FEWER(1 << 20)) };

static MPI_File open_interleaved(void) {
    MPI_File file = open_file();
    view_bytes(file, rank, spaced(1, MPI_BYTE, 2));
    return file;
}

static char *letters(void) { return repeat(rank ? "B" : "A", HALF); }
static void tell(int to) { MPI_Ssend(NULL, 0, MPI_BYTE, to, 0, comm); }
static void hear(int from) { MPI_Recv(NULL, 0, MPI_BYTE, from, 0, comm, MPI_STATUS_IGNORE); }

TEST(requests, the_start_does_not_wait_for_others, 2) {
    MPI_File file = open_interleaved();
    MPI_Request request;
    MPI_Offset size;
    if (rank == 1) hear(0);
    OK(MPI_File_iwrite_all(file, letters(), HALF, MPI_BYTE, &request));
    OK(MPI_File_write(file, rank ? "B" : "A", 1, MPI_BYTE, MPI_STATUS_IGNORE));
    OK(MPI_File_get_size(file, &size));
    if (rank == 0) tell(1);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    OK(MPI_File_close(&file));
    HOLDS(repeat("AB", HALF + 1));
}

TEST(requests, one_rank_finishes_before_the_other_waits, 2) {
    MPI_File file = open_interleaved();
    MPI_Request request;
    OK(MPI_File_iwrite_all(file, letters(), HALF, MPI_BYTE, &request));
    if (rank == 1) hear(0);
    OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    if (rank == 0) tell(1);
    OK(MPI_File_close(&file));
    HOLDS(repeat("AB", HALF));
}

TEST(requests, many_at_once_among_messages, 2) {
    enum { PARTS = 16, PART = HALF / PARTS };
    MPI_File file = open_interleaved();
    MPI_Request requests[PARTS + 2];
    MPI_Status statuses[PARTS + 2];
    char *data = letters(), *message = letters();
    MPI_Irecv(message, HALF, MPI_BYTE, !rank, 0, comm, &requests[PARTS]);
    MPI_Isend(data, HALF, MPI_BYTE, !rank, 0, comm, &requests[PARTS + 1]);
    for (int i = 0; i < PARTS; i++) {
        MPI_Datatype part = spaced(PART, MPI_BYTE, PART);
        OK(MPI_File_iwrite_all(file, data, 1, part, &requests[i]));
        MPI_Type_free(&part);
    }
    OK(MPI_File_write_all(file, data, 1, MPI_BYTE, MPI_STATUS_IGNORE));
    for (int done = 0; !done; usleep(100)) OK(MPI_Testall(PARTS + 2, requests, &done, statuses));
    for (int i = 0; i < PARTS; i++) EQUAL(count_in(&statuses[i], MPI_BYTE), PART);
    OK(MPI_File_close(&file));
    HOLDS(repeat("AB", HALF + 1));
}

TEST(requests, two_files_in_opposite_orders, 2) {
    MPI_File files[2] = {open_interleaved(), open_interleaved()};
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        OK(MPI_File_iwrite_at_all(files[i ^ rank], (i ^ rank) * HALF, letters(), HALF, MPI_BYTE, &requests[i]));
    for (int i = 0; i < 2; i++) OK(MPI_Wait(&requests[i], MPI_STATUS_IGNORE));
    for (int i = 0; i < 2; i++) OK(MPI_File_close(&files[i]));
    HOLDS(repeat("AB", 2 * HALF));
}

TEST(requests, a_freed_request_still_writes, 2) {
    MPI_File file = open_interleaved();
    MPI_Request request;
    OK(MPI_File_iwrite_all(file, letters(), HALF, MPI_BYTE, &request));
    OK(MPI_Request_free(&request));
    OK(MPI_File_close(&file));
    HOLDS(repeat("AB", HALF));
}

static int handled;

static void count_error(MPI_File *file, int *code, ...) {
    FAILS(*code, MPI_ERR_COUNT, "rank 1");
    handled += *hint(*file, "fcoll_version") != 0;
}

/* With a worker thread the others learn of it, at the start or in the wait; without one the mistake is local. */
TEST(requests, one_ranks_mistake_hangs_nobody, 2) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_File file = open_interleaved();
    MPI_Request request;
    MPI_Errhandler handler;
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(file, handler);
    MPI_Errhandler_free(&handler);
    if (rank == 1) hear(0);
    int code = MPI_File_iwrite_all(file, "AA", rank ? -1 : 2, MPI_BYTE, &request);
    if (rank == 0) {
        OK(code);
        tell(1);
        code = MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        CHECK(request == MPI_REQUEST_NULL);
    }
    if (rank == 1 || thread_level == MPI_THREAD_MULTIPLE) FAILS(code, MPI_ERR_COUNT, "rank 1");
    else OK(code);
    EQUAL(handled, code != MPI_SUCCESS);
    OK(MPI_File_close(&file));
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL), MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void *write_then_tell(void *file) {
    usleep(20000);
    OK(MPI_File_write_at(*(MPI_File *)file, 2, "!", 1, MPI_BYTE, MPI_STATUS_IGNORE));
    tell(1);
    return NULL;
}

TEST(threads, a_collective_call_does_not_hold_up_other_threads, 2) {
    MPI_File file = open_file();
    pthread_t thread;
    if (rank == 0) pthread_create(&thread, NULL, write_then_tell, &file);
    else hear(0);
    OK(MPI_File_write_at_all(file, rank, rank ? "B" : "A", 1, MPI_BYTE, MPI_STATUS_IGNORE));
    if (rank == 0) pthread_join(thread, NULL);
    OK(MPI_File_close(&file));
    HOLDS("AB!");
}
