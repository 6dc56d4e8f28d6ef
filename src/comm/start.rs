//! Picks the transport from how the program was started.

use super::launch::Launch;
use super::{Communicator, processes, threads};
use crate::{Error, Result};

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
