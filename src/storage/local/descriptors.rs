//! The descriptors through which a file's transfers go.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use super::system;
use crate::storage::{Direction, Transfer};

/// The two ways into a file: for any transfer, and for aligned ones past the page cache. Where that cache can be stale,
/// the first bypasses it too.
pub(super) struct Descriptors {
    pub(super) buffered: File,
    direct: OnceLock<Option<File>>,
}

impl Descriptors {
    pub(super) fn new(buffered: File) -> Self {
        Self { buffered, direct: OnceLock::new() }
    }

    /// Where the direct descriptor cannot be had, the other gives the same bytes.
    pub(super) fn choose(&self, direct: bool) -> &File {
        let open = || system::reopen(&self.buffered, true).ok();
        direct.then(|| self.direct.get_or_init(open).as_ref()).flatten().unwrap_or(&self.buffered)
    }

    /// Makes one blocking attempt at a transfer.
    pub(super) fn perform(&self, transfer: &mut Transfer) -> io::Result<usize> {
        let (file, offset) = (self.choose(transfer.direct), transfer.offset);
        match transfer.direction {
            Direction::Write => file.write_at(transfer.bytes(), offset),
            Direction::Read => file.read_at(transfer.bytes_mut(), offset),
        }
    }
}
