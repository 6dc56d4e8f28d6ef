//! The state that all users of one simulated disk share.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;
use rustix::io::Errno;

use super::name_cache::NameCache;
use super::tree::{ClientId, NodeId, Tree};
use crate::mutex::lock;

pub(super) struct SharedDisk {
    disk: Mutex<Disk>,
    range_unlocked: Condvar,
}

/// A lock on a path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PathClaim {
    pub(super) node: NodeId,
    /// The only client that sees it, if not all do.
    pub(super) scope: Option<ClientId>,
}

pub(super) struct Disk {
    pub(super) tree: Tree,
    pub(super) quota_bytes: u64,
    pub(super) operations: u64,
    /// The power fails after this operation.
    pub(super) last_operation: u64,
    /// The number of restarts. Handles and locks from an earlier boot are dead.
    pub(super) boot: u64,
    pub(super) locked: BTreeSet<PathClaim>,
    /// The number of clients that have been made.
    pub(super) clients: usize,
    pub(super) name_caches: BTreeMap<ClientId, NameCache>,
    /// It stands still unless a client waits, so changes share a stamp as often as they can.
    pub(super) clock: u64,
    pub(super) failures: Vec<&'static str>,
    pub(super) violations: Vec<String>,
    random: Rng,
}

impl SharedDisk {
    pub(super) fn new(seed: u64) -> Self {
        let disk = Disk {
            tree: Tree::new(),
            quota_bytes: 4 << 30,
            operations: 0,
            last_operation: u64::MAX,
            boot: 0,
            locked: BTreeSet::new(),
            clients: 0,
            name_caches: BTreeMap::new(),
            clock: 0,
            failures: Vec::new(),
            violations: Vec::new(),
            random: Rng::with_seed(seed),
        };
        Self { disk: Mutex::new(disk), range_unlocked: Condvar::new() }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Disk> {
        lock(&self.disk)
    }

    pub(super) fn wait_for_unlock<'a>(&self, disk: MutexGuard<'a, Disk>) -> MutexGuard<'a, Disk> {
        self.range_unlocked.wait(disk).unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn wake_lock_waiters(&self) {
        self.range_unlocked.notify_all();
    }
}

impl Disk {
    /// Fails once the power is off.
    pub(super) fn count_operation(&mut self) -> io::Result<()> {
        self.operations += 1;
        if self.operations > self.last_operation { Err(Errno::IO.into()) } else { Ok(()) }
    }

    /// Fails `operation` with `error` if the fault `strikes`.
    pub(super) fn inject(&mut self, operation: &'static str, strikes: bool, error: Errno) -> io::Result<()> {
        if strikes {
            self.failures.push(operation);
            return Err(error.into());
        }
        Ok(())
    }

    /// Notes that the name `path` has changed.
    pub(super) fn stamp_parent(&mut self, path: &Path) {
        if let Some(parent) = path.parent() {
            // It may itself have been renamed.
            let _ = self.tree.set_stamp(parent, self.clock);
        }
    }

    pub(super) fn restart(&mut self) {
        self.tree.lose_power(&mut self.random);
        self.last_operation = u64::MAX;
        self.boot += 1;
        self.locked.clear();
        self.name_caches.clear();
    }
}
