//! One rank's way into a file, which lasts from call to call: its queue, its buffers and its mapping.

use std::cell::OnceCell;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::device_pace::DevicePace;
use super::seam::WindowBuffer;
use crate::engine::policy::STORAGE_WAIT;
use crate::engine::ranges;
use crate::engine::statistics::Statistics;
use crate::meter::Path;
use crate::pages::Arena;
use crate::storage::{self, BufferPool, Direction, Mapping, StorageFile, Transfer, Transfers};
use crate::{Error, Result};

pub(in crate::engine) struct FileAccess {
    pub(super) file: Arc<dyn StorageFile>,
    /// It is set up on first use, since small calls never need one.
    queue: Option<Transfers>,
    /// The bytes of the transfers that the queue holds.
    queued_bytes: u64,
    pub(super) windows: BufferPool,
    /// Buffers for transfers that are only a part of their window.
    pub(super) pieces: BufferPool,
    pub(super) mapping: Mapping,
    /// The hull of the buffered writes whose write-back has not been started, and their bytes.
    unstarted: Range<u64>,
    unstarted_bytes: u64,
    is_on_virtual_device: OnceCell<bool>,
    is_readable: OnceCell<bool>,
    pub(in crate::engine) device_pace: DevicePace,
    pub(super) totals: Statistics,
}

impl FileAccess {
    pub(in crate::engine) fn new(file: Arc<dyn StorageFile>, arena: Arena) -> Self {
        Self {
            mapping: Mapping::new(file.clone()),
            file,
            queue: None,
            queued_bytes: 0,
            windows: BufferPool::new(arena.clone()),
            pieces: BufferPool::new(arena),
            unstarted: 0..0,
            unstarted_bytes: 0,
            is_on_virtual_device: OnceCell::new(),
            is_readable: OnceCell::new(),
            device_pace: DevicePace::default(),
            totals: Statistics { backend: "synchronous".into(), ..Statistics::default() },
        }
    }

    /// The transfers so far.
    pub(in crate::engine) fn totals(&self) -> &Statistics {
        &self.totals
    }

    pub(in crate::engine) fn start_writeback_of_mapping(&mut self) {
        self.mapping.start_writeback();
    }

    pub(in crate::engine) fn give_back(&mut self, buffer: WindowBuffer) {
        self.windows.give(buffer.bytes);
    }

    /// Waits for what a call that ended early has left in flight.
    pub(in crate::engine) fn drain(&mut self) {
        while self.queued() > 0 {
            self.reap(Some(STORAGE_WAIT));
        }
    }

    /// Waits for the writes that have outlasted their calls, and returns the first failure.
    pub(in crate::engine) fn finish_writes(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        while self.queued() > 0 {
            if let Some((transfer, moved_bytes)) = self.reap(Some(STORAGE_WAIT)) {
                self.windows.give(transfer.buffer);
                outcome = outcome.and(moved_bytes.map(drop));
            }
        }
        outcome
    }

    /// Ends a call. An idle file keeps no large buffers.
    pub(in crate::engine) fn rest(&mut self) {
        self.windows.rest();
        self.pieces.rest();
    }

    /// A descriptor that is open only for writing refuses even an empty read.
    pub(super) fn is_readable(&self) -> bool {
        *self.is_readable.get_or_init(|| self.file.read_at(&mut [], 0).is_ok())
    }

    pub(super) fn is_on_virtual_device(&self) -> bool {
        *self.is_on_virtual_device.get_or_init(|| storage::is_on_virtual_device(&*self.file))
    }

    /// The transfers that have been submitted and not reaped.
    pub(super) fn queued(&self) -> usize {
        self.queue.as_ref().map_or(0, Transfers::in_flight)
    }

    pub(super) fn queued_bytes(&self) -> u64 {
        self.queued_bytes
    }

    /// Starts a transfer as soon as fewer than `depth` others are under way. The depth is the same for a whole call.
    pub(super) fn submit(&mut self, transfer: Transfer, depth: usize) -> Result<()> {
        self.queue.take_if(|queue| queue.capacity() < depth && queue.in_flight() == 0);
        let queue = match &mut self.queue {
            Some(queue) => queue,
            missing => {
                let queue = Transfers::new(self.file.clone(), depth);
                let queue = queue.map_err(|error| Error::io("set up asynchronous I/O", &error))?;
                self.totals.backend = queue.backend().to_owned().into();
                missing.insert(queue)
            }
        };
        let len_bytes = transfer.range.len();
        let path = if transfer.direct { Path::Direct } else { Path::Buffered };
        queue.limit_depth(depth);
        queue.submit(transfer);
        self.totals.most_in_flight = self.totals.most_in_flight.max(queue.in_flight().min(depth));
        self.queued_bytes += len_bytes as u64;
        self.count(path, len_bytes);
        Ok(())
    }

    /// A finished transfer, with the bytes that it moved.
    pub(super) fn reap(&mut self, wait: Option<Duration>) -> Option<(Transfer, Result<usize>)> {
        let (transfer, outcome) = self.queue.as_mut()?.complete(wait)?;
        self.queued_bytes -= transfer.range.len() as u64;
        let moved_bytes = outcome.map_err(|error| failure(transfer.direction, transfer.offset, &error));
        Some((transfer, moved_bytes))
    }

    /// Writes through the page cache, at once.
    pub(in crate::engine) fn write_now(&mut self, bytes: &[u8], offset: u64) -> Result<()> {
        let written = storage::write_all_at(&*self.file, bytes, offset);
        written.map_err(|error| failure(Direction::Write, offset, &error))?;
        self.count(Path::Buffered, bytes.len());
        Ok(())
    }

    /// Reads through the page cache, at once. The count is short only where the file ends.
    pub(in crate::engine) fn read_now(&mut self, bytes: &mut [u8], offset: u64) -> Result<usize> {
        let read = storage::read_full_at(&*self.file, bytes, offset);
        let read_bytes = read.map_err(|error| failure(Direction::Read, offset, &error))?;
        self.count(Path::Buffered, read_bytes);
        Ok(read_bytes)
    }

    /// Notes that `range` has reached the page cache, and starts write-back once `writeback_bytes` have.
    pub(in crate::engine) fn note_buffered(&mut self, range: Range<u64>, writeback_bytes: Option<u64>) {
        let Some(writeback_bytes) = writeback_bytes else { return };
        self.unstarted_bytes += ranges::len(&range);
        self.unstarted = ranges::hull(self.unstarted.clone(), range);
        if self.unstarted_bytes >= writeback_bytes {
            self.unstarted_bytes = 0;
            self.file.start_writeback(std::mem::take(&mut self.unstarted));
        }
    }

    pub(super) fn count(&mut self, path: Path, len_bytes: usize) {
        let totals = &mut self.totals;
        let path_bytes = match path {
            Path::Direct => &mut totals.direct_bytes,
            Path::Buffered => &mut totals.buffered_bytes,
            Path::Mapped => &mut totals.mapped_bytes,
        };
        *path_bytes += len_bytes as u64;
        totals.bytes_stored += len_bytes as u64;
        if let Some(size_class) = len_bytes.checked_ilog2() {
            totals.transfer_sizes[(size_class as usize).min(totals.transfer_sizes.len() - 1)] += 1;
        }
    }
}

pub(super) fn failure(direction: Direction, offset: u64, error: &io::Error) -> Error {
    let action = if direction == Direction::Write { "write" } else { "read" };
    Error::io(action, error).at_offset(offset)
}
