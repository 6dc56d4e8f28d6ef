//! The range locks of atomic mode.

use std::io;
use std::ops::Range;
use std::sync::{Condvar, Mutex, PoisonError};

use super::ranges;
use crate::mutex::lock;
use crate::storage::StorageFile;

/// The ranges that one rank's calls have locked. Its engines share a descriptor, and storage never makes a descriptor
/// wait for itself, so they take turns here first.
#[derive(Default)]
pub(super) struct RangeLocks {
    held: Mutex<Vec<Range<u64>>>,
    released: Condvar,
}

impl RangeLocks {
    pub(super) fn acquire(&self, file: &dyn StorageFile, range: &Range<u64>, exclusive: bool) -> io::Result<()> {
        let overlaps = |held: &mut Vec<_>| held.iter().any(|other| !ranges::intersection(other, range).is_empty());
        let turn = self.released.wait_while(lock(&self.held), overlaps);
        turn.unwrap_or_else(PoisonError::into_inner).push(range.clone());
        file.lock_range(range.clone(), exclusive).inspect_err(|_| self.end_turn(range))
    }

    pub(super) fn release(&self, file: &dyn StorageFile, range: &Range<u64>) -> io::Result<()> {
        let unlocked = file.unlock_range(range.clone());
        self.end_turn(range);
        unlocked
    }

    fn end_turn(&self, range: &Range<u64>) {
        lock(&self.held).retain(|other| other != range);
        self.released.notify_all();
    }
}
