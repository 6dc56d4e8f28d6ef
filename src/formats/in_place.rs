//! The few bytes that a commit overwrites while another program may be reading them: a count, or an index.
//!
//! ext4 and tmpfs let a read see half of a write. So on a local file system both sides take a lock. Elsewhere a lock
//! would cost round trips and might not reach the other node, so a reader also looks until it sees the same twice.

use std::io;
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use crate::storage::{StorageFile, read_full_at, write_all_at};

/// It lies beyond all data, and beside the bytes that writers lock against each other.
const LOCKED_BYTE: Range<u64> = i64::MAX as u64 - 3..i64::MAX as u64 - 2;
/// A program that holds the lock for longer has been stopped, which happens only between its system calls. It must not
/// stop the other side too.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const NAP: Duration = Duration::from_micros(50);
/// A writer syncs between two commits, which takes longer than a read. So nearly every second look is the last.
const MAX_LOOKS: usize = 100;

pub(super) fn overwrite(file: &dyn StorageFile, bytes: &[u8], offset: u64) -> io::Result<()> {
    // A write that fails halfway may have stopped inside a number, so a second one tries to leave it whole.
    locked(file, true, || write_all_at(file, bytes, offset).inspect_err(|_| drop(write_all_at(file, bytes, offset))))
}

/// Reads what [`overwrite`] has left whole. Returns how many of the bytes the file has.
pub(super) fn read(file: &dyn StorageFile, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
    locked(file, false, || {
        let mut earlier = Vec::new();
        for _ in 0..MAX_LOOKS {
            let count = read_full_at(file, bytes, offset)?;
            if earlier == bytes[..count] {
                return Ok(count);
            }
            bytes[..count].clone_into(&mut earlier);
        }
        Err(io::Error::other("its writer keeps changing it"))
    })
}

fn locked<T>(file: &dyn StorageFile, is_exclusive: bool, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    if !file.geometry().local || !take_lock(file, is_exclusive) {
        return action();
    }
    let outcome = action();
    file.unlock_range(LOCKED_BYTE).and(outcome)
}

/// Returns `false` if there are no locks, or the other side keeps this one.
fn take_lock(file: &dyn StorageFile, is_exclusive: bool) -> bool {
    let began = Instant::now();
    loop {
        match file.try_lock_range(LOCKED_BYTE, is_exclusive) {
            Ok(false) if began.elapsed() < LONGEST_WAIT => thread::sleep(NAP),
            outcome => return outcome.unwrap_or(false),
        }
    }
}
