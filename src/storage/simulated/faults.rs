//! Which faults strike, and when.

use std::sync::{Mutex, MutexGuard};

use fastrand::Rng;

use crate::mutex::lock;

/// The chance of each fault, from 0 to 1, for every operation that it applies to. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    /// The same seed and the same sequence of operations give the same faults.
    pub seed: u64,
    /// A write or read moves only some of its bytes.
    pub short: f64,
    /// A write or read fails with `EINTR`.
    pub interrupted: f64,
    /// A write or read fails with `EAGAIN`.
    pub again: f64,
    /// A queued transfer is not ready when polled, or overtakes earlier ones.
    pub reordered: f64,
    /// A queue is refused its ring and falls back to threads.
    pub refused_ring: f64,
    /// A write accepts no bytes.
    pub zero_progress: f64,
    /// A write or an allocation fails with `ENOSPC`, perhaps after part of it was done.
    pub no_space: f64,
    /// Any operation fails with `EIO`.
    pub io_error: f64,
    /// A sync fails. As on Linux, a file's unsynced pages then count as clean: the next sync succeeds without them.
    pub failed_sync: f64,
}

impl Faults {
    /// Frequent faults of only those kinds that a correct caller overcomes.
    pub fn harmless(seed: u64) -> Self {
        Self { seed, short: 0.3, interrupted: 0.1, again: 0.1, reordered: 0.5, refused_ring: 0.1, ..Self::default() }
    }
}

pub(super) struct Dice {
    faults: Faults,
    random: Mutex<Rng>,
}

impl Dice {
    pub(super) fn new(faults: Faults) -> Self {
        Self { faults, random: Mutex::new(Rng::with_seed(faults.seed)) }
    }

    /// Whether the chosen fault strikes now.
    pub(super) fn roll(&self, chance: impl FnOnce(&Faults) -> f64) -> bool {
        let chance = chance(&self.faults);
        chance > 0.0 && self.random().f64() < chance
    }

    pub(super) fn random(&self) -> MutexGuard<'_, Rng> {
        lock(&self.random)
    }
}
