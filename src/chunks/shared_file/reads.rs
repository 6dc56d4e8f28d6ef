//! Fetching encoded chunks ahead of their turn, so that the device works while the rank decodes.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::index::Place;
use crate::chunks::store::{Chunk, Encoded};
use crate::storage::{AlignedBuffer, BufferPool, Direction, StorageFile, Transfer, Transfers, read_full_at};
use crate::strategies::ranges;
use crate::{Error, ErrorKind, Result};

/// The most fetches that are under way, and the most bytes, unless the chunk whose turn it is has more.
const DEPTH: usize = 16;
const DEPTH_BYTES: u64 = 8 << 20;
/// Chunks that follow one another in the file are fetched together up to this length, also across short gaps.
const FETCH_BYTES: u64 = 1 << 20;
const GAP_BYTES: u64 = 8 << 10;
/// A shorter read from a local disk gains more from the page cache's reading ahead than from a queue.
const QUEUED_BYTES: u64 = 64 << 10;
/// No file is this long, and offsets below it can be rounded up without overflow.
const MAX_OFFSET: u64 = 1 << 62;

/// One read from the file, for one chunk or several.
struct Fetch {
    span: Range<u64>,
    /// How many of its chunks have not had their turn.
    chunks_left: usize,
    state: State,
}

enum State {
    /// It will be read when its turn comes.
    Deferred,
    InFlight,
    /// With how many bytes the file had. An error waits for the chunk's turn, so that it names that chunk.
    Arrived(AlignedBuffer, io::Result<usize>),
}

pub(super) struct Reads {
    file: Arc<dyn StorageFile>,
    direct_alignment: Option<u64>,
    /// The stored chunks of this cycle whose turn is still to come, ascending.
    upcoming: VecDeque<(Chunk, Place)>,
    /// They cover the first of those.
    fetches: VecDeque<Fetch>,
    /// How many fetches have left `fetches`. A transfer's token counts on from there.
    retired: u64,
    /// Whether most chunks will be loaded. A write loads only the few that it does not cover.
    fetches_ahead: bool,
    transfers: Option<Transfers>,
    pool: BufferPool,
}

impl Reads {
    pub fn new(file: Arc<dyn StorageFile>, direct_alignment: Option<u64>) -> Self {
        let (upcoming, fetches, pool) = Default::default();
        Self { file, direct_alignment, upcoming, fetches, retired: 0, fetches_ahead: false, transfers: None, pool }
    }

    pub fn begin_cycle(&mut self, direction: Direction, stored: VecDeque<(Chunk, Place)>) {
        while !self.fetches.is_empty() {
            self.retire_first();
        }
        self.upcoming = stored;
        self.fetches_ahead = direction == Direction::Read;
    }

    pub fn load(&mut self, chunk: Chunk, max_bytes: usize) -> Result<Option<Encoded<'_>>> {
        while self.upcoming.front().is_some_and(|(next, _)| *next < chunk) {
            self.pass_next();
        }
        let Some(&(_, place)) = self.upcoming.front().filter(|(next, _)| *next == chunk) else { return Ok(None) };
        let past_the_end =
            || Error::new(ErrorKind::Damaged, "it lies past the end of the file").at_offset(place.offset);
        if place.len_bytes > max_bytes as u64 {
            let cause = format!("the index gives it {} bytes, where at most {max_bytes} belong", place.len_bytes);
            return Err(Error::new(ErrorKind::Damaged, cause));
        }
        if place.offset > MAX_OFFSET {
            return Err(past_the_end());
        }
        self.fetch_ahead()?;
        self.await_first();
        let Fetch { span, state: State::Arrived(buffer, outcome), .. } = &self.fetches[0] else {
            unreachable!("the fetch was awaited");
        };
        let read_bytes = *outcome.as_ref().map_err(|error| Error::io("read", error).at_offset(span.start))?;
        let start = (place.offset - span.start) as usize;
        let bytes = buffer[..read_bytes].get(start..start + place.len_bytes as usize).ok_or_else(past_the_end)?;
        Ok(Some(Encoded { bytes, skipped_codecs: place.skipped_codecs }))
    }

    /// Leaves the first upcoming chunk behind.
    fn pass_next(&mut self) {
        self.upcoming.pop_front();
        if let Some(first) = self.fetches.front_mut() {
            first.chunks_left -= 1;
            if first.chunks_left == 0 {
                self.retire_first();
            }
        }
    }

    fn retire_first(&mut self) {
        if let State::InFlight = self.fetches[0].state {
            self.await_first();
        }
        if let Some(Fetch { state: State::Arrived(buffer, _), .. }) = self.fetches.pop_front() {
            self.pool.give(buffer);
        }
        self.retired += 1;
    }

    /// Starts the fetch for the first upcoming chunk, whose length has been checked, and as many more as have room.
    fn fetch_ahead(&mut self) -> Result<()> {
        let mut covered: usize = self.fetches.iter().map(|fetch| fetch.chunks_left).sum();
        let mut bytes: u64 = self.fetches.iter().map(|fetch| ranges::len(&fetch.span)).sum();
        while let Some((_, first)) = self.upcoming.get(covered) {
            let has_room = self.fetches.len() < DEPTH && bytes.saturating_add(first.len_bytes) <= DEPTH_BYTES;
            if covered > 0 && !(self.fetches_ahead && has_room && first.offset <= MAX_OFFSET) {
                break;
            }
            let (mut span, mut chunks) = (first.offset..first.offset + first.len_bytes, 1);
            while let Some((_, next)) = self.upcoming.get(covered + chunks).filter(|_| self.fetches_ahead)
                && (span.end..=span.end + GAP_BYTES).contains(&next.offset)
                && (next.offset - span.start).saturating_add(next.len_bytes) <= FETCH_BYTES
            {
                span.end = next.offset + next.len_bytes;
                chunks += 1;
            }
            bytes += ranges::len(&span);
            covered += chunks;
            let state = self.start(&mut span)?;
            self.fetches.push_back(Fetch { span, chunks_left: chunks, state });
        }
        Ok(())
    }

    /// A direct read widens `span` to its alignment.
    fn start(&mut self, span: &mut Range<u64>) -> Result<State> {
        let is_quick = || ranges::len(span) < QUEUED_BYTES || self.file.is_cached(span.end - 1);
        if span.is_empty() || self.file.geometry().local && is_quick() {
            return Ok(State::Deferred);
        }
        let unit = self.direct_alignment.unwrap_or(1);
        *span = span.start - span.start % unit..span.end.next_multiple_of(unit);
        let transfers = match &mut self.transfers {
            Some(transfers) => transfers,
            none => none.insert(Transfers::new(self.file.clone(), DEPTH).map_err(|it| Error::io("queue a read", &it))?),
        };
        let len_bytes = ranges::len(span) as usize;
        transfers.submit(Transfer {
            direction: Direction::Read,
            direct: self.direct_alignment.is_some(),
            buffer: self.pool.take(len_bytes),
            range: 0..len_bytes,
            offset: span.start,
            token: self.retired + self.fetches.len() as u64,
        });
        Ok(State::InFlight)
    }

    fn await_first(&mut self) {
        if let Fetch { span, state: state @ State::Deferred, .. } = &mut self.fetches[0] {
            let len_bytes = ranges::len(span) as usize;
            let mut buffer = self.pool.take(len_bytes);
            let outcome = read_full_at(&*self.file, &mut buffer[..len_bytes], span.start);
            *state = State::Arrived(buffer, outcome);
        }
        while let State::InFlight = self.fetches[0].state {
            let completion = self.transfers.as_mut().and_then(|transfers| transfers.complete(Some(Duration::MAX)));
            let (transfer, outcome) = completion.expect("the fetch is in flight");
            self.fetches[(transfer.token - self.retired) as usize].state = State::Arrived(transfer.buffer, outcome);
        }
    }
}
