//! A rank's access to storage: which path a call takes, the buffers, and the transfers in flight.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::flow::PATIENCE;
use super::ranges;
use super::statistics::{Meter, Path, Phase};
use super::summary::Terms;
use crate::hints::ResolvedHints;
use crate::storage::{
    self, AlignedBuffer, BufferPool, Direction, LARGEST_FOLIO_BYTES, Mapping, StorageFile, Transfer, Transfers,
};
use crate::{Error, Result};

/// Below this, setting up direct I/O and waiting for the device cost more than the page cache's copy.
const DIRECT_WRITE_BYTES: u64 = 4 << 20;
/// A cold read waits for the device either way. Below this, it gains more from the kernel's reading ahead.
const DIRECT_READ_BYTES: u64 = 768 << 10;
pub(super) const SMALL_REASON: &str = "the call is small";
/// From this size on, allocating a write's blocks at once is cheaper than page by page.
const ALLOCATED_CALL_BYTES: u64 = 256 << 10;
/// Pieces this long are worth a system call each, even if there are holes between them.
pub(super) const LONG_PIECE_BYTES: u64 = 64 << 10;
/// Write-back starts whenever this much has been written, so that `sync` finds little left.
const WRITEBACK_BYTES: u64 = 1 << 20;

/// How one call reaches the file.
#[derive(Default)]
pub(super) struct Access {
    /// The alignment of direct transfers, if the call makes any.
    pub(super) direct_alignment: Option<u64>,
    /// Where writes may be direct: not in a folio that the call shares with a neighbour, who may be mapping it.
    pub(super) direct_writes: Range<u64>,
    /// Never together with direct transfers: a page fault reads its neighbourhood into one large page-cache folio,
    /// and writing that back would undo a direct write that was in flight beside it.
    pub(super) mapping: bool,
    /// Whether the direct writes are safe only if the call leaves no hole, into which a neighbour could scatter.
    pub(super) presumes_no_holes: bool,
    /// Whether the call leaves holes, but names enough of its range that a read may fault all of it in.
    pub(super) scattered: bool,
    /// Whether all the blocks of a write are allocated.
    pub(super) reserved: bool,
}

pub(super) struct Device {
    pub(super) file: Arc<dyn StorageFile>,
    pub(super) meter: Meter,
    pub(super) access: Access,
    pub(super) mapping: Mapping,
    /// This rank's first failure in the current call.
    failure: Option<Error>,
    /// Set once the call is known to have failed on some rank. From then on, ranks only drain.
    pub(super) halted: bool,
    transfers: Option<Transfers>,
    queue_depth: usize,
    /// The most transfers in flight, or waiting for the queue, during the current call.
    pub(super) depth: usize,
    pub(super) pool: BufferPool,
    /// The hull and the byte count of the buffered writes whose write-back has not been started.
    unstarted: (Range<u64>, u64),
    /// A lower bound of the distinct bytes in this rank's windows of the current write.
    pub(super) covered_bytes: u64,
}

impl Device {
    pub(super) fn new(file: Arc<dyn StorageFile>, queue_depth: usize) -> Self {
        Self {
            mapping: Mapping::new(file.clone()),
            file,
            meter: Meter::new(),
            access: Access::default(),
            failure: None,
            halted: false,
            transfers: None,
            queue_depth,
            depth: queue_depth,
            pool: BufferPool::default(),
            unstarted: (0..0, 0),
            covered_bytes: 0,
        }
    }

    pub(super) fn set_queue_depth(&mut self, queue_depth: usize) {
        (self.queue_depth, self.transfers) = (queue_depth, None);
    }

    /// Chooses the path of a call.
    pub(super) fn begin(&mut self, terms: &Terms, hints: &ResolvedHints) {
        let geometry = self.file.geometry();
        let dense = terms.is_dense();
        let writes = terms.facts.direction == Direction::Write;
        // A sparse read is not mapped, and the page cache would only read ahead into its gaps.
        let short_pieces =
            !dense && (writes || !terms.is_sparse()) && terms.facts.mean_piece_bytes() < LONG_PIECE_BYTES;
        let least_direct_bytes = if writes { DIRECT_WRITE_BYTES } else { DIRECT_READ_BYTES };
        let others_may_map = hints.mapping && self.file.mappable(Direction::Write).is_some();
        let (direct, reason) = match hints.direct {
            Some(false) => (false, "a hint turns direct I/O off"),
            None if !geometry.direct_by_default => (false, "this file system is buffered by default"),
            None if terms.stored_bytes < least_direct_bytes => (false, SMALL_REASON),
            None if terms.cached => (false, "the range is in the page cache"),
            _ if geometry.direct_alignment.is_none() => (false, "the file system has no direct I/O"),
            _ if short_pieces => (false, "the call has short pieces with holes between them"),
            _ if !dense && writes && others_may_map => (false, "the call leaves holes"),
            Some(true) => (true, "a hint turns direct I/O on"),
            None => (true, "a large call on a local block device"),
        };
        let direct_alignment = geometry.direct_alignment.filter(|_| direct);
        let cell_bytes = if others_may_map { LARGEST_FOLIO_BYTES } else { 1 };
        let direct_writes = ranges::aligned_inside(&terms.written_range, cell_bytes);
        self.access = Access {
            direct_alignment,
            direct_writes,
            mapping: hints.mapping && !direct,
            presumes_no_holes: direct && writes && others_may_map,
            scattered: !dense && !terms.is_sparse(),
            reserved: terms.reserved,
        };
        self.meter.totals.direct_reason = reason.into();
        (self.depth, self.covered_bytes) = (hints.windows_held(), 0);
    }

    /// Allocates what a large write will fill, so that direct writes run in parallel. One rank does it for all.
    /// Returns whether the whole range is now allocated.
    pub(super) fn reserve(&mut self, terms: &Terms) -> Result<bool> {
        let large = terms.stored_bytes >= ALLOCATED_CALL_BYTES && self.file.geometry().direct_by_default;
        let written = &terms.written_range;
        if !large {
            return Ok(false);
        }
        // Pieces this close will touch every block. Otherwise only the size is set, and the holes take no disk.
        let close = ranges::len(written) / terms.facts.pieces.max(1) <= 1024 && !terms.is_sparse();
        let whole = terms.is_dense() || close;
        let allocated = self.file.allocate(if whole { written.clone() } else { written.end - 1..written.end });
        Ok(allocated.map_err(|error| Error::io("allocate space", &error).at_offset(written.start))? && whole)
    }

    /// Samples the range of a read that is large enough to go direct.
    pub(super) fn finds_cached(&self, terms: &Terms) -> bool {
        let range = &terms.facts.range;
        // Of a sparse call, only the last byte is known to be wanted.
        let samples = if terms.is_sparse() { 1 } else { ranges::len(range).div_ceil(DIRECT_READ_BYTES).min(8) };
        // From the end, which is the last part to be read ahead. The first miss ends the search.
        let mut offsets = (0..samples).map(|sample| range.end - 1 - ranges::len(range) / samples * sample);
        terms.stored_bytes >= DIRECT_READ_BYTES
            && self.file.geometry().direct_by_default
            && offsets.all(|offset| self.file.is_cached(offset))
    }

    /// Waits for what is in flight, and returns this rank's verdict on the call.
    pub(super) fn finish(&mut self) -> Result<()> {
        while self.in_flight() > 0 {
            if let Some((transfer, _)) = self.reap(PATIENCE) {
                self.give_back(transfer.buffer);
            }
        }
        self.halted = false;
        self.failure.take().map_or(Ok(()), Err)
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.halted = true;
        self.failure.get_or_insert(error);
    }

    /// What `outcome` holds; its error fails the call.
    pub(super) fn unless_failed<T>(&mut self, outcome: Result<Option<T>>) -> Option<T> {
        outcome.map_err(|error| self.fail(error)).ok().flatten()
    }

    pub(super) fn fail_io(&mut self, action: &str, offset: u64, error: &io::Error) {
        self.fail(Error::io(action, error).at_offset(offset));
    }

    /// A buffer for `range`, and the file offset that its first byte stands for.
    pub(super) fn buffer_for(&mut self, range: &Range<u64>) -> (AlignedBuffer, u64) {
        let padded = self.padded(range);
        (self.pool.take(ranges::len(&padded) as usize), padded.start)
    }

    /// `range`, widened to the alignment of direct transfers.
    pub(super) fn padded(&self, range: &Range<u64>) -> Range<u64> {
        let alignment = self.access.direct_alignment.unwrap_or(1);
        range.start - range.start % alignment..range.end.next_multiple_of(alignment)
    }

    pub(super) fn give_back(&mut self, buffer: AlignedBuffer) {
        self.pool.give(buffer);
    }

    pub(super) fn in_flight(&self) -> usize {
        self.transfers.as_ref().map_or(0, Transfers::in_flight)
    }

    pub(super) fn has_room(&self) -> bool {
        self.in_flight() < self.depth
    }

    /// Whether the call goes on and has a queue, which is set up on first use.
    pub(super) fn can_submit(&mut self) -> bool {
        if !self.halted && self.transfers.is_none() {
            match Transfers::new(self.file.clone(), self.queue_depth) {
                Ok(transfers) => {
                    self.meter.totals.backend = transfers.backend().to_owned().into();
                    self.transfers = Some(transfers);
                }
                Err(error) => self.fail(Error::io("set up asynchronous I/O", &error)),
            }
        }
        !self.halted
    }

    /// Starts moving `range` to or from `buffer`, whose first byte stands for offset `base`.
    pub(super) fn submit(
        &mut self,
        direction: Direction,
        buffer: AlignedBuffer,
        base: u64,
        range: &Range<u64>,
        token: u64,
    ) {
        let direct = self.access.direct_alignment.is_some();
        let (offset, range) = (range.start, ranges::within(range, base));
        self.meter.count_transfer(if direct { Path::Direct } else { Path::Buffered }, range.len());
        let transfers = self.transfers.as_mut().expect("`can_submit` comes first");
        transfers.submit(Transfer { direction, direct, buffer, range, offset, token });
        self.meter.lap(Phase::Storage);
    }

    /// A finished transfer and the bytes that it moved. A failed one halts the call.
    pub(super) fn reap(&mut self, wait: Option<Duration>) -> Option<(Transfer, usize)> {
        let completion = self.transfers.as_mut()?.complete(wait);
        if wait.is_some() {
            self.meter.lap(Phase::Storage);
        }
        let (transfer, result) = completion?;
        let moved_bytes = result.unwrap_or_else(|error| {
            let action = if transfer.direction == Direction::Write { "write" } else { "read" };
            self.fail_io(action, transfer.offset, &error);
            0
        });
        Some((transfer, moved_bytes))
    }

    /// Writes through the page cache, at once.
    pub(super) fn write(&mut self, bytes: &[u8], offset: u64) {
        if self.halted || bytes.is_empty() {
            return;
        }
        if let Err(error) = storage::write_all_at(&*self.file, bytes, offset) {
            return self.fail_io("write", offset, &error);
        }
        self.meter.count_transfer(Path::Buffered, bytes.len());
        let (hull, unstarted_bytes) = std::mem::take(&mut self.unstarted);
        self.unstarted =
            (ranges::hull(hull, offset..offset + bytes.len() as u64), unstarted_bytes + bytes.len() as u64);
        // The edge of a direct call should reach the device while that is still busy, not at the sync.
        let least_bytes = if self.access.direct_alignment.is_some() { LONG_PIECE_BYTES } else { WRITEBACK_BYTES };
        if self.unstarted.1 >= least_bytes && self.file.geometry().direct_by_default {
            self.file.start_writeback(std::mem::take(&mut self.unstarted).0);
        }
    }

    /// Reads through the page cache, at once. The range was inside the file when the call began.
    pub(super) fn read(&mut self, bytes: &mut [u8], offset: u64) {
        if self.halted {
            return;
        }
        match self.read_up_to_end(bytes, offset) {
            Ok(read_bytes) => self.expect_read(offset + read_bytes as u64, offset + bytes.len() as u64),
            Err(error) => self.fail(error),
        }
    }

    /// Returns the count, which is short only where the file ends.
    pub(super) fn read_up_to_end(&mut self, bytes: &mut [u8], offset: u64) -> Result<usize> {
        let read = storage::read_full_at(&*self.file, bytes, offset);
        let read_bytes = read.map_err(|error| Error::io("read", &error).at_offset(offset))?;
        self.meter.count_transfer(Path::Buffered, read_bytes);
        Ok(read_bytes)
    }

    pub(super) fn expect_read(&mut self, reached: u64, wanted: u64) {
        if reached < wanted {
            let error = io::Error::new(io::ErrorKind::UnexpectedEof, "the file shrank during the call");
            self.fail_io("read", reached, &error);
        }
    }
}
