//! Turns attempts that may come back short or interrupted into whole transfers.

use std::io::{self, ErrorKind};
use std::thread;
use std::time::Duration;

use super::{Direction, StorageFile};
use crate::meter::{self, Path};

/// Attempts in a row that are repeated at once; later ones wait a millisecond first.
const EAGER_ATTEMPTS: u32 = 16;
/// Storage that says "try again" for about five seconds on end has failed.
const MOST_ATTEMPTS: u32 = 5000;

/// How far one transfer has come.
#[derive(Debug)]
pub(super) struct Progress {
    direction: Direction,
    len_bytes: usize,
    done_bytes: usize,
    fruitless_attempts: u32,
}

impl Progress {
    pub(super) fn new(direction: Direction, len_bytes: usize) -> Self {
        Self { direction, len_bytes, done_bytes: 0, fruitless_attempts: 0 }
    }

    pub(super) fn done_bytes(&self) -> usize {
        self.done_bytes
    }

    /// Takes in the result of an attempt at the remaining bytes. Returns the outcome, or `None` to try again.
    #[inline]
    pub(super) fn record(&mut self, attempt: io::Result<usize>) -> Option<io::Result<usize>> {
        let left_bytes = self.len_bytes - self.done_bytes;
        match attempt {
            Ok(moved) if moved == left_bytes => Some(Ok(self.len_bytes)),
            Ok(0) if self.direction == Direction::Read => Some(Ok(self.done_bytes)),
            Ok(0) => Some(Err(io::Error::new(ErrorKind::WriteZero, "the storage accepted no bytes"))),
            Ok(moved) if moved > left_bytes => {
                Some(Err(io::Error::other(format!("the storage claims to have moved {moved} of {left_bytes} bytes"))))
            }
            Ok(moved) => {
                self.done_bytes += moved;
                self.fruitless_attempts = 0;
                None
            }
            Err(error) if is_transient(&error) && self.fruitless_attempts < MOST_ATTEMPTS => {
                self.fruitless_attempts += 1;
                if self.fruitless_attempts > EAGER_ATTEMPTS {
                    thread::sleep(Duration::from_millis(1));
                }
                None
            }
            Err(error) => Some(Err(error)),
        }
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock)
}

/// Writes all of `bytes` through the page cache.
pub(crate) fn write_all_at(file: &dyn StorageFile, bytes: &[u8], offset: u64) -> io::Result<()> {
    meter::count_transfer(Path::Buffered, bytes.len());
    let mut progress = Progress::new(Direction::Write, bytes.len());
    loop {
        let done = progress.done_bytes;
        if let Some(outcome) = progress.record(file.write_at(&bytes[done..], offset + done as u64)) {
            return outcome.map(drop);
        }
    }
}

/// Fills `bytes` through the page cache. The count is short only at the end of the file.
pub(crate) fn read_full_at(file: &dyn StorageFile, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
    meter::count_transfer(Path::Buffered, bytes.len());
    let mut progress = Progress::new(Direction::Read, bytes.len());
    loop {
        let done = progress.done_bytes;
        if let Some(outcome) = progress.record(file.read_at(&mut bytes[done..], offset + done as u64)) {
            return outcome;
        }
    }
}
