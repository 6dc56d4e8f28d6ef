//! Tells from the environment how the program was started.

use std::env;

use super::processes;

/// Where Open MPI's and MPICH's launchers put the number of ranks.
const MPI_SIZE_VARIABLES: [&str; 2] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE"];
/// Set by launchers that speak PMIx, and by HPE's.
const MPI_RANK_VARIABLES: [&str; 2] = ["PMIX_RANK", "PALS_RANKID"];
/// Set by `srun` for any program, so only several tasks suggest MPI.
const SLURM_SIZE_VARIABLE: &str = "SLURM_STEP_NUM_TASKS";

/// How this process was started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    /// By itself.
    Plain,
    /// By `fcoll run`, or with `FCOLL_RANK`, `FCOLL_SIZE` and `FCOLL_RENDEZVOUS` set.
    Processes,
    /// By `mpiexec`, `srun` or the like.
    Mpi,
}

impl Launch {
    /// Reads the answer from the environment.
    pub fn detect() -> Self {
        let any_set = |names: &[&str]| names.iter().any(|name| env::var_os(name).is_some());
        if any_set(&processes::VARIABLES) {
            Self::Processes
        } else if any_set(&MPI_SIZE_VARIABLES) || any_set(&MPI_RANK_VARIABLES) || launched_mpi_ranks() > Some(1) {
            Self::Mpi
        } else {
            Self::Plain
        }
    }
}

/// The number of ranks that an MPI launcher says it started.
pub(super) fn launched_mpi_ranks() -> Option<usize> {
    MPI_SIZE_VARIABLES.iter().chain([&SLURM_SIZE_VARIABLE]).find_map(|name| env::var(name).ok()?.parse().ok())
}
