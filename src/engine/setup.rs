//! What the engines of one open file share on one rank.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, RwLock};

use super::locks::RangeLocks;
use super::store::SlowHoles;
use crate::Error;
use crate::comm::Communicator;
use crate::hints::ResolvedHints;
use crate::storage::StorageFile;

#[derive(Clone)]
pub(crate) struct Setup {
    pub(crate) file: Arc<dyn StorageFile>,
    pub(crate) path: Arc<Path>,
    pub(crate) rank: usize,
    /// How many ranks have the file open.
    pub(super) ranks: usize,
    pub(crate) hints: Arc<ResolvedHints>,
    pub(super) shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    /// Whether this rank has finished an independent write since its last collective read began.
    pub(super) wrote_alone: AtomicBool,
    pub(super) locks: RangeLocks,
    /// A write that sieves holds this exclusively, and every other write shares it.
    pub(super) sieve_gate: RwLock<()>,
    pub(super) slow_holes: SlowHoles,
}

impl Setup {
    pub(crate) fn new(comm: &Communicator, file: Arc<dyn StorageFile>, path: Arc<Path>, hints: ResolvedHints) -> Self {
        Self { file, path, rank: comm.rank(), ranks: comm.size(), hints: Arc::new(hints), shared: Arc::default() }
    }

    /// Names this rank and the file in `error`.
    pub(crate) fn own(&self, error: Error) -> Error {
        error.on_rank(self.rank).in_file(&*self.path)
    }

    pub(crate) fn on_slow_holes(&self, listener: Box<dyn FnOnce() + Send>) {
        self.shared.slow_holes.listen(listener);
    }
}
