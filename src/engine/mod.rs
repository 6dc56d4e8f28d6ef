//! The one engine behind every read and write: agree on the call, run its plan, settle the verdict.

mod aggregator;
mod alone;
mod coverage;
mod device;
mod exchange;
mod flow;
mod locks;
mod overlapping;
mod part;
mod ranges;
mod reader;
mod regions;
mod schedule;
mod sender;
mod small;
mod statistics;
mod strands;
mod summary;
mod transfer;
mod wire;
mod writer;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use device::Device;
use flow::Scratch;
use locks::RangeLocks;
pub(crate) use part::Entry;
pub(crate) use regions::{Fill, Regions};
pub use regions::{Visitor, WindowView};
pub use statistics::{Report, Statistics};
pub(crate) use transfer::Call;

use crate::comm::Communicator;
use crate::hints::ResolvedHints;
use crate::storage::StorageFile;
use crate::strategies::{Machine, WINDOW_BYTES};
use crate::{Error, Result};

const MAX_WINDOW_BYTES: u64 = 64 << 20;

/// What the engines of one open file share on one rank.
#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) file: Arc<dyn StorageFile>,
    pub(crate) path: Arc<Path>,
    pub(crate) rank: usize,
    pub(crate) hints: Arc<ResolvedHints>,
    /// Whether this rank has finished an independent write since its last collective read began.
    pub(crate) wrote_alone: Arc<AtomicBool>,
    pub(crate) locks: Arc<RangeLocks>,
}

/// One rank's state for the calls on one file. It is `Send + 'static`, so a worker thread can run it.
pub(crate) struct Engine {
    comm: Communicator,
    /// What strategies plan for; `None` in the engine for independent calls, which plans nothing.
    machine: Option<Machine>,
    ranks_on_node: usize,
    setup: Setup,
    device: Device,
    scratch: Scratch,
    /// Whether each call holds a lock on its range.
    pub(crate) atomic: bool,
}

impl Engine {
    pub(crate) fn collective(comm: Communicator, machine: Machine, setup: Setup) -> Self {
        let ranks_on_node = machine.nodes.iter().filter(|&&node| node == machine.nodes[comm.rank()]).count();
        Self { machine: Some(machine), ranks_on_node, ..Self::on(comm, setup) }
    }

    pub(crate) fn independent(setup: Setup) -> Self {
        Self::on(Communicator::solo(), setup)
    }

    fn on(comm: Communicator, setup: Setup) -> Self {
        let device = Device::new(setup.file.clone(), setup.hints.queue_depth);
        let scratch = Scratch::new(device.pool.arena.clone());
        Self { comm, machine: None, ranks_on_node: 1, setup, device, scratch, atomic: false }
    }

    pub(crate) fn statistics(&self) -> &Statistics {
        &self.device.meter.totals
    }

    pub(crate) fn set_hints(&mut self, hints: Arc<ResolvedHints>) {
        self.device.set_queue_depth(hints.queue_depth);
        self.setup.hints = hints;
    }

    /// Must come before the file shrinks.
    pub(crate) fn forget_mapping(&mut self) {
        self.device.mapping.clear();
    }

    /// Starts writing back what this rank scattered, so that ranks share that work before one of them syncs.
    pub(crate) fn start_writeback(&mut self) {
        let began = Instant::now();
        self.device.mapping.start_writeback();
        self.count_sync(began);
    }

    pub(crate) fn count_sync(&mut self, began: Instant) {
        self.device.meter.totals.sync += began.elapsed();
    }
}

impl Setup {
    /// Names this rank and the file in `error`.
    pub(crate) fn own(&self, error: Error) -> Error {
        error.on_rank(self.rank).in_file(&*self.path)
    }
}

/// Gives every rank the same verdict: the lowest rank's error, or else what `then` returns on rank 0.
pub(crate) fn settle<T: serde::Serialize + serde::de::DeserializeOwned>(
    comm: &Communicator,
    operation: &'static str,
    own: Result<()>,
    then: impl FnOnce() -> Result<T>,
) -> Result<T> {
    comm.agree(operation, own, Result::and, |all| all.and_then(|()| then()))?
}
