//! Stores windows in a file. Only the named bytes change: a window is written extent by extent, unless its pieces can
//! be scattered into a mapping, or `sole_writer` allows the bytes between them to be read and written back.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::access::FileAccess;
use super::scatter;
use super::seam::{PackedShare, WindowBuffer, WriteStore};
use super::slow_holes::SlowHoles;
use crate::Result;
use crate::engine::coverage::Coverage;
use crate::engine::policy::{BULK_PIECE_BYTES, LONG_PIECE_BYTES, STORAGE_WAIT, Storing};
use crate::engine::ranges;
use crate::storage::{CELL_BYTES, Direction, Transfer};

/// The tokens of writes say which pool their buffers go back to. Higher tokens are those of a sieve's reads.
const FROM_WINDOWS: u64 = 0;
const FROM_PIECES: u64 = 1;

pub(in crate::engine) struct FileWrites<'a> {
    access: &'a mut FileAccess,
    storing: Storing,
    slow_holes: &'a SlowHoles,
    /// By the token of a sieve's read, the window whose bytes go on top of what it brings.
    sieving: HashMap<u64, Rc<SievedWindow>>,
    last_token: u64,
}

struct SievedWindow {
    buffer: WindowBuffer,
    coverage: Coverage,
}

/// One write that a window needs.
struct Request {
    range: Range<u64>,
    direct: bool,
}

impl<'a> FileWrites<'a> {
    pub(in crate::engine) fn new(access: &'a mut FileAccess, storing: Storing, slow_holes: &'a SlowHoles) -> Self {
        let mut this = Self { access, storing, slow_holes, sieving: HashMap::new(), last_token: FROM_PIECES };
        this.avoid_slow_device();
        this
    }

    /// Sends all further windows through the page cache, if that has proved to be the faster way.
    fn avoid_slow_device(&mut self) {
        if self.storing.cached_bytes_per_second.is_some() && self.access.device_pace.favours_page_cache() {
            self.storing.direct_alignment = None;
        }
    }

    fn is_inline(&self, request: &Request) -> bool {
        !request.direct && ranges::len(&request.range) <= self.storing.inline_bytes
    }

    fn write_now(&mut self, bytes: &[u8], offset: u64) -> Result<()> {
        self.access.write_now(bytes, offset)?;
        self.access.note_buffered(offset..offset + bytes.len() as u64, self.storing.writeback_bytes);
        Ok(())
    }

    fn submit(&mut self, direction: Direction, buffer: WindowBuffer, request: &Request, token: u64) -> Result<()> {
        let transfer = Transfer {
            direction,
            direct: request.direct,
            range: ranges::within(&request.range, buffer.range.start),
            buffer: buffer.bytes,
            offset: request.range.start,
            token,
        };
        self.access.submit(transfer, self.storing.queue_depth)
    }

    fn wait_for_room(&mut self) -> Result<()> {
        while !self.has_room() {
            self.reap(Some(STORAGE_WAIT))?;
        }
        Ok(())
    }

    /// Writes a part of a window that is still needed afterwards: at once, or through the queue from a copy.
    fn write_part(&mut self, buffer: &WindowBuffer, request: &Request) -> Result<()> {
        let bytes = buffer.at(&request.range);
        if self.is_inline(request) {
            return self.write_now(bytes, request.range.start);
        }
        self.wait_for_room()?;
        let mut copy = WindowBuffer::take(&mut self.access.pieces, request.range.clone());
        copy.at_mut(&request.range).copy_from_slice(bytes);
        self.submit(Direction::Write, copy, request, FROM_PIECES)
    }

    /// The writes for one extent: its aligned inside goes direct if it is worth a transfer, and its edges do not.
    fn requests_for(&self, extent: Range<u64>, window: &Range<u64>) -> impl Iterator<Item = Request> + use<> {
        let inside = self.storing.direct_alignment.map(|alignment| ranges::aligned_inside(&extent, alignment));
        let is_worthwhile = |inside: &Range<u64>| extent == *window || ranges::len(inside) >= LONG_PIECE_BYTES;
        let inside = inside.filter(|inside| !inside.is_empty() && is_worthwhile(inside));
        let inside = inside.unwrap_or(extent.end..extent.end);
        let requests = [
            Request { range: extent.start..inside.start, direct: false },
            Request { range: inside.end..extent.end, direct: false },
            Request { range: inside, direct: true },
        ];
        requests.into_iter().filter(|request| !request.range.is_empty())
    }

    /// Writes exactly the named bytes in `parts` of a window.
    fn write_exactly(
        &mut self,
        window: &Range<u64>,
        parts: &[Range<u64>],
        buffer: WindowBuffer,
        coverage: &Coverage,
    ) -> Result<()> {
        // A request for most of the window takes its buffer along, and so has to be the last.
        let mut main_request = None;
        for extent in parts.iter().flat_map(|part| coverage.extents(part.clone())) {
            for request in self.requests_for(extent, window) {
                if 2 * ranges::len(&request.range) > ranges::len(window) && !self.is_inline(&request) {
                    main_request = Some(request);
                } else {
                    self.write_part(&buffer, &request)?;
                }
            }
        }
        match main_request {
            Some(request) => self.submit(Direction::Write, buffer, &request, FROM_WINDOWS),
            None => {
                self.give_back(buffer);
                Ok(())
            }
        }
    }

    /// Starts reading each stretch of close pieces in `parts`. [`Self::patch`] goes on from there.
    fn sieve(&mut self, parts: &[Range<u64>], window: SievedWindow, gap_bytes: u64) -> Result<()> {
        let window = Rc::new(window);
        for stretch in parts.iter().flat_map(|part| window.coverage.extents_joined(part.clone(), gap_bytes)) {
            let has_holes = window.coverage.gaps(stretch.clone()).next().is_some();
            let request = Request { range: stretch.clone(), direct: false };
            if !has_holes {
                self.write_part(&window.buffer, &request)?;
                continue;
            }
            self.wait_for_room()?;
            self.last_token += 1;
            self.sieving.insert(self.last_token, window.clone());
            let old_bytes = WindowBuffer::take(&mut self.access.pieces, stretch);
            self.submit(Direction::Read, old_bytes, &request, self.last_token)?;
        }
        self.release(window);
        Ok(())
    }

    /// Puts the named bytes on top of the old ones that `transfer` has read, and writes the whole stretch.
    fn patch(&mut self, transfer: Transfer, read_bytes: Result<usize>) -> Result<()> {
        let window = self.sieving.remove(&transfer.token).expect("every read in the queue has its window");
        let range = transfer.offset..transfer.offset + transfer.range.len() as u64;
        let mut stretch = WindowBuffer { bytes: transfer.buffer, range: range.clone() };
        let read_bytes = read_bytes?;
        // Holes past the end of the file read as zeros once it has grown.
        stretch.at_mut(&range)[read_bytes..].fill(0);
        self.access.totals.sieved_bytes += ranges::len(&range);
        for extent in window.coverage.extents(range.clone()) {
            stretch.at_mut(&extent).copy_from_slice(window.buffer.at(&extent));
            self.access.totals.sieved_bytes -= ranges::len(&extent);
        }
        self.release(window);
        self.submit(Direction::Write, stretch, &Request { range, direct: false }, FROM_PIECES)
    }

    fn release(&mut self, window: Rc<SievedWindow>) {
        if let Some(window) = Rc::into_inner(window) {
            self.give_back(window.buffer);
        }
    }

    /// Scatters what it can of `span`, cell by cell, and returns the parts that are left.
    fn scatter_cells(&mut self, span: &Range<u64>, buffer: &WindowBuffer, coverage: &Coverage) -> Vec<Range<u64>> {
        let cells = ranges::chunks(&ranges::aligned_around(span, CELL_BYTES), CELL_BYTES as usize);
        let parts = cells.map(|cell| ranges::intersection(&cell, span));
        parts.filter(|part| !scatter::scatter_extents(self.access, &self.storing, part, buffer, coverage)).collect()
    }
}

impl WriteStore for FileWrites<'_> {
    fn has_room(&self) -> bool {
        let spare_windows = self.storing.windows_held - self.storing.windows_in_flight;
        let has_slot = self.access.queued() < self.storing.queue_depth + spare_windows;
        // A window that waits for a sieve's read is held whole, however short the read is.
        let waiting_bytes = self.sieving.values().map(|window| ranges::len(&window.buffer.range)).sum::<u64>();
        has_slot && self.access.queued_bytes().max(waiting_bytes) < self.storing.held_bytes
    }

    fn is_busy(&self) -> bool {
        self.access.queued() > 0
    }

    fn outlasts_call(&self) -> bool {
        self.storing.outlasts_call
    }

    fn store_in_place(&mut self, shares: &[PackedShare<'_>]) -> Result<bool> {
        if let [only] = shares
            && self.storing.maps
            && scatter::scatter_share(self.access, &self.storing, only)
        {
            return Ok(true);
        }
        let bytes: u64 = shares.iter().map(|packed| packed.bytes.len() as u64).sum();
        let pieces: u64 = shares.iter().map(|packed| packed.share.estimated_pieces()).sum();
        let has_long_pieces = pieces == 1 || bytes >= pieces * BULK_PIECE_BYTES;
        if self.storing.direct_alignment.is_some() || !has_long_pieces || bytes > self.storing.inline_bytes {
            return Ok(false);
        }
        for PackedShare { share, bytes } in shares {
            share.try_for_each_piece(|offset, place| self.write_now(&bytes[place], offset))?;
        }
        Ok(true)
    }

    fn buffer_for(&mut self, window: &Range<u64>) -> WindowBuffer {
        // A direct transfer must be aligned in memory just as it is in the file.
        let padded = ranges::aligned_around(window, self.storing.direct_alignment.unwrap_or(1));
        WindowBuffer::take(&mut self.access.windows, padded)
    }

    fn give_back(&mut self, buffer: WindowBuffer) {
        self.access.give_back(buffer);
    }

    fn store(&mut self, window: &Range<u64>, buffer: WindowBuffer, coverage: &Coverage) -> Result<()> {
        let span = coverage.span().unwrap_or(window.start..window.start);
        let unscattered = self.storing.maps.then(|| self.scatter_cells(&span, &buffer, coverage));
        let parts = unscattered.as_deref().unwrap_or(std::slice::from_ref(&span));
        match self.storing.sieve_gap_bytes.filter(|_| self.access.is_readable()) {
            Some(gap_bytes) => self.sieve(parts, SievedWindow { buffer, coverage: coverage.clone() }, gap_bytes),
            None => self.write_exactly(window, parts, buffer, coverage),
        }
    }

    fn reap(&mut self, wait: Option<Duration>) -> Result<bool> {
        if !self.is_busy() {
            return Ok(false);
        }
        let began = Instant::now();
        let reaped = self.access.reap(wait);
        let waited = began.elapsed();
        if self.storing.wants_sole_writer {
            self.slow_holes.add(waited);
        }
        if let Some(cached_bytes_per_second) = self.storing.cached_bytes_per_second {
            let finished_bytes = reaped.as_ref().map_or(0, |(transfer, _)| transfer.range.len());
            self.access.device_pace.add(waited, finished_bytes, cached_bytes_per_second);
            self.avoid_slow_device();
        }
        let Some((transfer, moved_bytes)) = reaped else { return Ok(false) };
        if transfer.direction == Direction::Read {
            return self.patch(transfer, moved_bytes).map(|()| true);
        }
        if !transfer.direct {
            let range = transfer.offset..transfer.offset + transfer.range.len() as u64;
            self.access.note_buffered(range, self.storing.writeback_bytes);
        }
        let pool = if transfer.token == FROM_WINDOWS { &mut self.access.windows } else { &mut self.access.pieces };
        pool.give(transfer.buffer);
        moved_bytes.map(|_| true)
    }
}
