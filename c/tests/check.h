// What the tests in C share. Each is a program for any number of ranks, which works in its current directory.
#ifdef WITH_MPI
#include <mpi.h>
#endif
#include <fcoll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) require(condition, #condition, __FILE__, __LINE__)
#define OK(call) REQUIRE((call) == FCOLL_OK)
// The call must return `status`, with a message that holds `words`.
#define FAILS(call, status, words) REQUIRE((call) == (status) && strstr(fcoll_last_error(), words))
#define LIST(...) ((const int64_t[]){__VA_ARGS__})

static fcoll_comm *comm;
static int rank, ranks;

static void require(bool holds, const char *condition, const char *file, int line) {
    if (holds) return;
    fprintf(stderr, "%s:%d: rank %d: not %s\n  last error: %s\n", file, line, rank, condition, fcoll_last_error());
    exit(1);
}

static inline void start_ranks(void) {
#ifdef WITH_MPI
    MPI_Init(NULL, NULL);
    OK(fcoll_comm_from_mpi(MPI_COMM_WORLD, &comm));
#else
    OK(fcoll_comm_launched(&comm));
#endif
    OK(fcoll_comm_rank(comm, &rank));
    OK(fcoll_comm_size(comm, &ranks));
}

static void end_ranks(void) {
    OK(fcoll_comm_free(comm));
#ifdef WITH_MPI
    MPI_Finalize();
#endif
}
