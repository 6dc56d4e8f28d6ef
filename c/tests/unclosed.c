// A program that ends during a background save. With the argument "doomed", that save cannot succeed.
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <sys/resource.h>

#include "check.h"

int main(int count, char **arguments) {
#ifdef WITH_MPI
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    REQUIRE(level == MPI_THREAD_MULTIPLE);
    OK(fcoll_comm_from_mpi(MPI_COMM_WORLD, &comm));
#else
    start_ranks();
#endif
    fcoll_series *series;
    OK(fcoll_series_open(comm, "unclosed", NULL, &series));
    if (count > 1 && !strcmp(arguments[1], "doomed")) {
        signal(SIGXFSZ, SIG_IGN);
        REQUIRE(!setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}));
    }
    static double cells[1 << 20];
    fcoll_state *state = fcoll_state_new();
    fcoll_state_per_rank(state, "cells", FCOLL_F64, 1 << 20, cells);
    OK(fcoll_series_save_in_background(series, 7, state));
    end_ranks();
}
