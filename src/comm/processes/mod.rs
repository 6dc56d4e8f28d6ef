//! Ranks as processes of one machine that share memory. No MPI is needed.
//!
//! [`Job`], which is behind `fcoll run`, starts such processes. Processes started by anything else can [`join`].

mod allocator;
mod conventions;
mod foreign_pages;
mod job;
mod rendezvous;
mod segment;
mod system;
mod transport;

use std::env;
use std::time::Duration;

use conventions::LAUNCHER_VARIABLE;
pub use conventions::MAX_PROCESSES;
pub(super) use conventions::VARIABLES;
pub use job::{Failure, Job};
pub use transport::ProcessTransport;

use super::ending::Ending;
use super::{Communicator, cores};
use crate::{Error, Result};

/// With no launcher watching, a rank that is late cannot be told from one that was never started.
const UNWATCHED_TIMEOUT: Duration = Duration::from_secs(600);

/// Joins the `size` processes of this user on this machine that give the same `name`, and returns once all have.
///
/// Fails, naming the absent ranks, after ten minutes; [`ProcessTransport::join`] takes another limit.
pub fn join(rank: usize, size: usize, name: &str) -> Result<Communicator> {
    ProcessTransport::join(rank, size, name, Some(UNWATCHED_TIMEOUT)).and_then(communicator_of)
}

fn communicator_of(transport: ProcessTransport) -> Result<Communicator> {
    let comm = Communicator::new(transport);
    if env::var_os(LAUNCHER_VARIABLE).is_some() {
        cores::allow_moving_this_thread();
        comm.report_deadlocks()?;
    }
    Ok(comm)
}

/// Joins as the rank that `FCOLL_RANK`, `FCOLL_SIZE` and `FCOLL_RENDEZVOUS` describe, and runs `body`. A panic in it is
/// returned as an error.
pub fn run<T, E: From<Error>>(body: impl FnOnce(Communicator) -> Result<T, E>) -> Result<T, E> {
    let [rank, size, name] = VARIABLES;
    let (rank, size, name) = (number(rank)?, number(size)?, variable(name)?);
    let launcher = env::var(LAUNCHER_VARIABLE).ok();
    let timeout = launcher.is_none().then_some(UNWATCHED_TIMEOUT);
    let ending = match ProcessTransport::join(rank, size, &name, timeout).and_then(communicator_of) {
        Ok(comm) => Ending::of(body, comm),
        Err(error) => Ending { is_bystander: error.rank() != Some(rank), panicked: false, result: Err(error.into()) },
    };
    if let Some(launcher) = launcher.filter(|_| ending.result.is_err() && ending.is_bystander) {
        job::report_bystander(&launcher, rank);
    }
    ending.result
}

fn variable(name: &str) -> Result<String> {
    env::var(name).map_err(|error| Error::invalid(format!("{name}: {error}; a process needs {}", VARIABLES.join(", "))))
}

fn number(name: &str) -> Result<usize> {
    let text = variable(name)?;
    text.trim().parse().map_err(|_| Error::invalid(format!("{name} must be a whole number, not {text:?}")))
}
