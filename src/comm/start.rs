//! Picks the transport from how the program was started.

use super::{Communicator, threads};
use crate::{Error, Result};

/// Runs `body` once for each rank that lives in this process, and returns those ranks' results.
pub fn run<T, E>(thread_ranks: usize, body: impl Fn(Communicator) -> Result<T, E> + Sync) -> Result<Vec<T>, E>
where
    T: Send,
    E: From<Error> + Send,
{
    threads::run(thread_ranks, body)
}
