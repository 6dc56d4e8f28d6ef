//! Loads windows from a file.

use std::io;
use std::ops::Range;
use std::time::Duration;

use super::access::{self, FileAccess};
use super::seam::{Loaded, ReadStore, WindowBuffer};
use crate::engine::policy::{self, Storing};
use crate::engine::ranges;
use crate::engine::share::Share;
use crate::storage::{Direction, Transfer};
use crate::{Error, Result};

pub(in crate::engine) struct FileReads<'a> {
    access: &'a mut FileAccess,
    storing: Storing,
    loading: Vec<Loading>,
    sweep: Sweep,
}

/// Reads of which each begins where the last one ended. A client that reads ahead of those hides the round trips by
/// itself, and stops doing so if several reads reach it at once.
enum Sweep {
    NotBegun,
    Reached(u64),
    Over,
}

/// A window whose transfers are in the queue. They all carry its token.
struct Loading {
    token: u64,
    /// The end of the last wanted byte. A direct transfer may reach past it, and past the end of the file.
    end: u64,
    /// Where the stretches are put together. A window of one stretch is loaded in its transfer's own buffer.
    assembly: Option<WindowBuffer>,
    unfinished_transfers: usize,
    failure: Option<Error>,
}

impl<'a> FileReads<'a> {
    pub(in crate::engine) fn new(access: &'a mut FileAccess, storing: Storing) -> Self {
        let sweep = if storing.may_sweep { Sweep::NotBegun } else { Sweep::Over };
        Self { access, storing, loading: Vec::new(), sweep }
    }

    /// Takes `range` as the next read of the sweep, or ends the sweep. Returns whether it goes on.
    fn sweeps(&mut self, range: &Range<u64>) -> bool {
        let goes_on = match self.sweep {
            Sweep::NotBegun => self.access.file.reads_ahead_from(range.start),
            Sweep::Reached(offset) => offset == range.start,
            Sweep::Over => false,
        };
        self.sweep = if goes_on { Sweep::Reached(range.end) } else { Sweep::Over };
        goes_on
    }

    /// Reads all of `range` at once, unless the file ends before it does.
    pub(in crate::engine) fn read_whole(&mut self, range: Range<u64>) -> Result<Option<WindowBuffer>> {
        let mut buffer = WindowBuffer::take(&mut self.access.windows, range.clone());
        let read_bytes = self.access.read_now(buffer.at_mut(&range), range.start)?;
        if (read_bytes as u64) < ranges::len(&range) {
            self.access.give_back(buffer);
            return Ok(None);
        }
        Ok(Some(buffer))
    }

    fn read_exactly(&mut self, bytes: &mut [u8], offset: u64) -> Result<()> {
        let read_bytes = self.access.read_now(bytes, offset)?;
        check_reached(offset + read_bytes as u64, offset + bytes.len() as u64)
    }

    /// The range of a direct transfer that holds `range`, if the call makes such and it can.
    fn direct_range(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let padded = ranges::aligned_around(range, self.storing.direct_alignment?);
        // The kernel refuses a transfer that ends past the largest offset, even if the file ends before.
        i64::try_from(padded.end).is_ok().then_some(padded)
    }

    fn submit(&mut self, token: u64, buffer: WindowBuffer, direct: bool) -> Result<()> {
        let WindowBuffer { bytes, range } = buffer;
        let transfer = Transfer {
            direction: Direction::Read,
            direct,
            buffer: bytes,
            range: ranges::within(&range, range.start),
            offset: range.start,
            token,
        };
        self.access.submit(transfer, self.storing.queue_depth)
    }

    /// Returns `None` once the transfer is in the queue.
    fn load_stretch(&mut self, token: u64, stretch: &Range<u64>) -> Result<Option<WindowBuffer>> {
        let direct_range = self.direct_range(stretch);
        let direct = direct_range.is_some();
        let mut buffer = WindowBuffer::take(&mut self.access.windows, direct_range.unwrap_or(stretch.clone()));
        let is_short = !direct && ranges::len(stretch) <= self.storing.inline_window_read_bytes;
        if is_short || self.sweeps(stretch) {
            if self.storing.loads_cells {
                self.access.mapping.load_cell(stretch.start);
            }
            self.read_exactly(buffer.at_mut(stretch), stretch.start)?;
            return Ok(Some(buffer));
        }
        self.submit(token, buffer, direct)?;
        self.loading.push(Loading { token, end: stretch.end, assembly: None, unfinished_transfers: 1, failure: None });
        Ok(None)
    }

    /// Returns `None` if some of the transfers are in the queue.
    fn load_stretches(&mut self, token: u64, stretches: &[Range<u64>]) -> Result<Option<WindowBuffer>> {
        let span = stretches.iter().cloned().fold(0..0, ranges::hull);
        let mut assembly = WindowBuffer::take(&mut self.access.windows, span.clone());
        let mut unfinished_transfers = 0;
        let outcome = stretches.iter().try_for_each(|stretch| {
            if ranges::len(stretch) <= self.storing.inline_bytes {
                return self.read_exactly(assembly.at_mut(stretch), stretch.start);
            }
            let buffer = WindowBuffer::take(&mut self.access.pieces, stretch.clone());
            self.submit(token, buffer, false)?;
            unfinished_transfers += 1;
            Ok(())
        });
        if unfinished_transfers == 0 {
            return outcome.map(|()| Some(assembly));
        }
        let failure = outcome.err();
        self.loading.push(Loading { token, end: span.end, assembly: Some(assembly), unfinished_transfers, failure });
        Ok(None)
    }

    /// Takes in a finished transfer, and returns its window if that is now complete.
    fn complete(&mut self, transfer: Transfer, moved_bytes: Result<usize>) -> Option<Loaded> {
        let position = self.loading.iter().position(|loading| loading.token == transfer.token);
        let position = position.expect("every read in the queue has its window");
        let loading = &mut self.loading[position];
        let range = transfer.offset..transfer.offset + transfer.range.len() as u64;
        let wanted_end = range.end.min(loading.end);
        if let Err(error) = moved_bytes.and_then(|bytes| check_reached(range.start + bytes as u64, wanted_end)) {
            loading.failure.get_or_insert(error);
        }
        let loaded = WindowBuffer { bytes: transfer.buffer, range };
        match &mut loading.assembly {
            Some(assembly) => {
                assembly.at_mut(&loaded.range).copy_from_slice(loaded.at(&loaded.range));
                self.access.pieces.give(loaded.bytes);
            }
            None => loading.assembly = Some(loaded),
        }
        loading.unfinished_transfers -= 1;
        if loading.unfinished_transfers > 0 {
            return None;
        }
        let Loading { token, assembly, failure, .. } = self.loading.swap_remove(position);
        Some(Loaded { token, buffer: failure.map_or(Ok(assembly?), Err) })
    }
}

/// Everything that a call reads was inside the file when the call began.
fn check_reached(reached: u64, wanted: u64) -> Result<()> {
    if reached >= wanted {
        return Ok(());
    }
    let error = io::Error::new(io::ErrorKind::UnexpectedEof, "the file shrank during the call");
    Err(access::failure(Direction::Read, reached, &error))
}

impl ReadStore for FileReads<'_> {
    fn has_room(&self) -> bool {
        self.loading.len() < self.storing.windows_held
    }

    fn gap_bytes(&self) -> u64 {
        self.storing.read_gap_bytes
    }

    fn load_in_place(&mut self, share: &Share, bytes: &mut [u8]) -> Result<bool> {
        let len_bytes = bytes.len() as u64;
        let is_short = self.storing.direct_alignment.is_none() && len_bytes <= self.storing.inline_bytes;
        if let Some(piece) = share.as_one_piece()
            && (is_short || self.sweeps(&piece))
        {
            return self.read_exactly(bytes, piece.start).map(|()| true);
        }
        // Reading across the gaps would take fewer requests, but copy the gaps once and the pieces twice.
        if !is_short || len_bytes / share.estimated_pieces() <= self.storing.read_gap_bytes {
            return Ok(false);
        }
        share.try_for_each_piece(|offset, place| self.read_exactly(&mut bytes[place], offset)).map(|()| true)
    }

    fn load(&mut self, token: u64, _window: &Range<u64>, stretches: &[Range<u64>]) -> Option<Result<WindowBuffer>> {
        match stretches {
            [only] => self.load_stretch(token, only).transpose(),
            _ => self.load_stretches(token, stretches).transpose(),
        }
    }

    fn reap(&mut self, mut wait: Option<Duration>) -> Option<Loaded> {
        loop {
            let (transfer, moved_bytes) = self.access.reap(wait.take())?;
            if let Some(loaded) = self.complete(transfer, moved_bytes) {
                return Some(loaded);
            }
        }
    }

    fn give_back(&mut self, mut buffer: WindowBuffer) {
        let range = buffer.range.clone();
        let was_direct = self.storing.direct_alignment.is_some();
        if was_direct && policy::overwrites_read_buffer(ranges::len(&range)) && self.access.is_on_virtual_device() {
            buffer.at_mut(&range).fill(0);
        }
        self.access.give_back(buffer);
    }
}
