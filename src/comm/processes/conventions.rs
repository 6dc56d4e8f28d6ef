//! What a launcher and its processes agree on: the variables that describe a rank, and the size of a job.

use crate::{Error, Result};

/// The most processes in a job.
pub const MAX_PROCESSES: usize = 4096;

/// A process's rank, the number of ranks, and the name under which they meet.
pub(in crate::comm) const VARIABLES: [&str; 3] = ["FCOLL_RANK", "FCOLL_SIZE", "FCOLL_RENDEZVOUS"];
/// The socket of the [`Job`] that started this process, if one did.
pub(super) const LAUNCHER_VARIABLE: &str = "FCOLL_RENDEZVOUS_LAUNCHER";

pub(super) fn check_size(size: usize) -> Result<()> {
    if !(1..=MAX_PROCESSES).contains(&size) {
        return Err(Error::invalid(format!("cannot run {size} processes: give 1 to {MAX_PROCESSES}")));
    }
    Ok(())
}
