//! Ranks and the messages between them.
//!
//! A [`Transport`] moves messages between threads, processes or machines. A [`Communicator`] adds contexts, matching,
//! collectives and the handling of failed ranks, in the same way for every transport.

mod buffer;
mod call;
mod collectives;
mod communicator;
pub mod conformance;
mod context;
mod cores;
mod ending;
mod endpoint;
mod exchange;
mod graph;
mod grid;
mod group;
mod inbox;
mod label;
mod lanes;
#[cfg(feature = "mpi")]
pub mod mpi;
mod patience;
mod pool;
pub mod processes;
mod settle;
mod start;
pub mod threads;
mod traced;
mod transport;
mod wire;

pub use buffer::{Buffer, Memory, Message};
pub use collectives::Value;
pub use communicator::Communicator;
pub(crate) use cores::machine_cores;
pub use graph::Graph;
pub use grid::{Block, Grid};
pub(crate) use settle::Listing;
pub use start::{Launch, run};
pub use traced::Traced;
pub use transport::{Arrival, Body, Fetch, Tag, Transport};

use crate::mutex::lock;
use crate::{Error, Result};

/// The most ranks that a transport may have.
pub const MAX_RANKS: usize = 1 << 24;

fn check_rank(rank: usize, size: usize) -> Result<()> {
    if rank >= size {
        return Err(Error::invalid(format!("there is no rank {rank} among {size} ranks")));
    }
    Ok(())
}
