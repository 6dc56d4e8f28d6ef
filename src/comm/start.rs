//! Picks the transport from how the program was started.

use std::env;

use super::{Communicator, processes, threads};
use crate::{Error, Result};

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

/// Runs `body` on every rank, over the transport that suits how the program was started, and returns the results of
/// the ranks in this process.
///
/// | started by | ranks | results |
/// |---|---|---|
/// | itself | `thread_ranks` threads, as in [`threads::run`] | all, in rank order |
/// | `fcoll run -n N` | N processes that share memory | this process's |
/// | `mpiexec`, `srun` | `MPI_COMM_WORLD`; an error without the `mpi` feature | this process's |
///
/// A panic in `body` is returned as an error. Unless the program has initialised MPI itself, MPI is finalised on
/// return and cannot be used again. Ranks that wait for each other are [reported](Communicator::report_deadlocks).
///
/// ```
/// fcoll::run(4, |comm| {
///     let ranks = comm.allreduce(1, |lower, higher| lower + higher)?;
///     assert_eq!(ranks, comm.size());
///     Ok::<(), fcoll::Error>(())
/// })?;
/// # Ok::<(), fcoll::Error>(())
/// ```
pub fn run<T, E>(thread_ranks: usize, body: impl Fn(Communicator) -> Result<T, E> + Sync) -> Result<Vec<T>, E>
where
    T: Send,
    E: From<Error> + Send,
{
    let body = |comm: Communicator| {
        comm.report_deadlocks()?;
        body(comm)
    };
    match Launch::detect() {
        Launch::Plain => threads::run(thread_ranks, body),
        Launch::Processes => Ok(vec![processes::run(body)?]),
        #[cfg(feature = "mpi")]
        Launch::Mpi => Ok(vec![super::mpi::run(body)?]),
        #[cfg(not(feature = "mpi"))]
        Launch::Mpi => {
            let cause = "this program was started by an MPI launcher, but was built without MPI: \
                         build it with fcoll's `mpi` feature, or start it with `fcoll run -n N`";
            Err(Error::new(crate::ErrorKind::Unsupported, cause).into())
        }
    }
}
