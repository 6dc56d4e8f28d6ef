//! Fetching encoded chunks ahead of their turn, so that the device works while the rank decodes.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::depth::{MAX_TRANSFERS, read_depth_bytes};
use super::store::{Chunk, Encoded, Place};
use crate::engine::overwrites_read_buffer;
use crate::fork::Generation;
use crate::storage::{
    AlignedBuffer, BufferPool, Direction, StorageFile, Transfer, Transfers, is_on_virtual_device, read_full_at,
};
use crate::strategies::ranges;
use crate::{Error, ErrorKind, Result};

/// Chunks that follow one another in a file are fetched together, up to this length...
const FETCH_BYTES: u64 = 1 << 20;
/// ...also across the padding that a direct write leaves.
const GAP_BYTES: u64 = 8 << 10;
/// A shorter read from a local disk gains more from the page cache's reading ahead than from a queue.
const QUEUED_BYTES: u64 = 64 << 10;
/// No file is this long, and offsets below it can be rounded up without overflow.
const MAX_OFFSET: u64 = 1 << 62;

/// A stored chunk's file, and its place there.
pub(crate) type Location = (Arc<dyn StorageFile>, Place);
/// Tells where a chunk lies, if it is stored. It may be asked twice for one chunk.
pub(crate) type Locate<'a> = &'a mut dyn FnMut(Chunk) -> Result<Option<Location>>;

pub(crate) struct ReadAhead {
    /// The hint `direct`.
    direct: Option<bool>,
    /// The most fetches at once, and so the most files that they keep open.
    max_fetches: usize,
    /// The expected chunks that no fetch has yet.
    upcoming: VecDeque<Chunk>,
    fetches: VecDeque<Fetch>,
    /// How many fetches have left `fetches`. A transfer's token counts on from there.
    retired: u64,
    /// The most recently made comes last.
    queues: Vec<(Arc<dyn StorageFile>, Transfers)>,
    /// See [`overwrites_read_buffer`].
    is_on_virtual_device: Option<bool>,
    pool: BufferPool,
    /// The process that has read ahead. A forked child gets neither its buffers nor its completions.
    generation: Generation,
}

/// One read from a file, for one chunk or several.
struct Fetch {
    /// The chunks that have not been handed out.
    chunks: VecDeque<(Chunk, Place)>,
    /// What is read of the file.
    span: Range<u64>,
    state: State,
}

enum State {
    /// The chunk is not stored.
    Absent,
    /// It will be read when its turn comes.
    Deferred(Arc<dyn StorageFile>),
    InFlight(Arc<dyn StorageFile>),
    /// With how many bytes the file had.
    Arrived(AlignedBuffer, usize),
    /// The error waits for the chunk's turn, so that it names that chunk.
    Failed(Error),
}

impl ReadAhead {
    pub fn new(direct: Option<bool>, max_files: usize) -> Self {
        Self {
            direct,
            max_fetches: MAX_TRANSFERS.min(max_files),
            upcoming: VecDeque::new(),
            fetches: VecDeque::new(),
            retired: 0,
            queues: Vec::new(),
            is_on_virtual_device: None,
            pool: BufferPool::default(),
            generation: Generation::current(),
        }
    }

    /// Drops all that was fetched, because the files may change.
    pub fn forget(&mut self) {
        self.upcoming.clear();
        self.fetches.clear();
        // Dropping a queue waits for its reads.
        self.queues.clear();
    }

    fn forget_if_forked(&mut self) {
        if !self.generation.is_current() {
            self.generation = Generation::current();
            self.forget();
        }
    }

    /// Says that the `wanted` chunks are likely to be loaded next, in this order.
    pub fn expect(&mut self, wanted: &[Chunk]) {
        self.forget_if_forked();
        if wanted.is_empty() {
            return;
        }
        let pending: Vec<Chunk> = self.pending().collect();
        let further = wanted.strip_prefix(&pending[..]).unwrap_or_else(|| {
            self.forget();
            wanted
        });
        self.upcoming.extend(further);
    }

    /// Waits for `chunk`, which [`take`](Self::take) then gives. A chunk out of turn ends the reading ahead. Returns
    /// the failure of its fetch, if there is one.
    pub fn fetch(&mut self, chunk: Chunk, max_bytes: usize, locate: Locate<'_>) -> Option<&Error> {
        self.forget_if_forked();
        self.retire_used();
        if self.pending().next() != Some(chunk) {
            self.expect(&[chunk]);
        }
        self.fetch_ahead(max_bytes as u64, locate);
        self.await_first();
        // Storage would idle if it got its next reads only after this chunk is decoded.
        self.take_in_arrivals();
        self.fetch_ahead(max_bytes as u64, locate);
        match &self.fetches[0].state {
            State::Failed(error) => Some(error),
            _ => None,
        }
    }

    /// The stored bytes of the chunk that was just fetched, unless they are more than `max_bytes`.
    pub fn take(&mut self, max_bytes: usize) -> Result<Option<Encoded<'_>>> {
        let Fetch { chunks, span, state } = self.fetches.front_mut().expect("the first chunk is always fetched");
        let (_, place) = chunks.pop_front().expect("a fetch without chunks has been retired");
        match state {
            State::Absent => Ok(None),
            State::Arrived(buffer, read_bytes) => {
                check(place, max_bytes as u64)?;
                let start = (place.offset - span.start) as usize;
                let bytes = buffer[..*read_bytes].get(start..start + place.len_bytes as usize);
                let bytes = bytes.ok_or_else(|| past_the_end(place))?;
                Ok(Some(Encoded { bytes, skipped_codecs: place.skipped_codecs }))
            }
            State::Failed(error) => Err(error.clone()),
            State::Deferred(_) | State::InFlight(_) => unreachable!("the fetch was awaited"),
        }
    }

    /// Ends a cycle. Unless chunks are being read ahead, the buffers go to whichever file needs some next.
    pub fn rest(&mut self) {
        self.forget_if_forked();
        self.retire_used();
        if self.fetches.is_empty() {
            self.pool.rest();
        }
    }

    fn pending(&self) -> impl Iterator<Item = Chunk> {
        let fetched = self.fetches.iter().flat_map(|fetch| &fetch.chunks).map(|(chunk, _)| *chunk);
        fetched.chain(self.upcoming.iter().copied())
    }

    fn retire_used(&mut self) {
        let Some(used) = self.fetches.pop_front_if(|fetch| fetch.chunks.is_empty()) else { return };
        self.retired += 1;
        if let State::Arrived(mut buffer, read_bytes) = used.state {
            if self.is_on_virtual_device == Some(true) && overwrites_read_buffer(read_bytes as u64) {
                buffer[..read_bytes].fill(0);
            }
            self.pool.give(buffer);
        }
    }

    /// Starts as many fetches as there is room for. Only the chunk whose turn it is has a known limit, so any other is
    /// fetched early only if it is no longer than that one may be, or short anyway.
    fn fetch_ahead(&mut self, max_bytes: u64, locate: Locate<'_>) {
        let mut held_bytes: u64 = self.fetches.iter().map(|fetch| ranges::len(&fetch.span)).sum();
        let in_flight = self.fetches.iter().filter(|fetch| matches!(fetch.state, State::InFlight(_)));
        let mut in_flight_bytes: u64 = in_flight.map(|fetch| ranges::len(&fetch.span)).sum();
        while let Some(&chunk) = self.upcoming.front().filter(|_| self.fetches.len() < self.max_fetches) {
            let is_due = self.fetches.is_empty();
            let without_data = |state| Fetch { chunks: [(chunk, Place::NOWHERE)].into(), span: 0..0, state };
            let located = locate(chunk);
            if let Ok(Some((file, place))) = &located {
                let depth_bytes = read_depth_bytes(&**file);
                let has_room = in_flight_bytes < depth_bytes && held_bytes < 2 * depth_bytes;
                let is_absurd = check(*place, max_bytes.max(depth_bytes)).is_err();
                if !is_due && (is_absurd || !has_room) {
                    return;
                }
            }
            self.upcoming.pop_front();
            let fetch = match located {
                Ok(Some((file, place))) => {
                    let checked = if is_due { check(place, max_bytes) } else { Ok(()) };
                    let started = checked.and_then(|()| self.start_fetch(file, chunk, place, locate));
                    started.unwrap_or_else(|error| without_data(State::Failed(error)))
                }
                Ok(None) => without_data(State::Absent),
                Err(error) => without_data(State::Failed(error)),
            };
            held_bytes += ranges::len(&fetch.span);
            in_flight_bytes += ranges::len(&fetch.span);
            self.fetches.push_back(fetch);
        }
    }

    /// Starts to fetch `first`, and takes along the upcoming chunks that follow it in the file.
    fn start_fetch(
        &mut self,
        file: Arc<dyn StorageFile>,
        first: Chunk,
        at: Place,
        locate: Locate<'_>,
    ) -> Result<Fetch> {
        let mut span = at.offset..at.offset + at.len_bytes;
        let mut followers = Vec::new();
        while let Some(&next) = self.upcoming.get(followers.len())
            && let Ok(Some((next_file, place))) = locate(next)
            && Arc::ptr_eq(&file, &next_file)
            && (span.end..=span.end + GAP_BYTES).contains(&place.offset)
            && (place.offset - span.start).saturating_add(place.len_bytes) <= FETCH_BYTES
        {
            span.end = place.offset + place.len_bytes;
            followers.push((next, place));
        }
        let is_quick = || ranges::len(&span) < QUEUED_BYTES || file.is_cached(span.end - 1);
        let state = if span.is_empty() || file.geometry().local && is_quick() {
            State::Deferred(file)
        } else {
            span = self.submit(&file, span)?;
            State::InFlight(file)
        };
        self.upcoming.drain(..followers.len());
        Ok(Fetch { chunks: [(first, at)].into_iter().chain(followers).collect(), span, state })
    }

    /// Queues the read of the next fetch, and returns what it reads: a direct read widens `span` to its alignment.
    fn submit(&mut self, file: &Arc<dyn StorageFile>, span: Range<u64>) -> Result<Range<u64>> {
        let alignment = file.geometry().alignment_if_direct(self.direct);
        if alignment.is_some() {
            self.is_on_virtual_device.get_or_insert_with(|| is_on_virtual_device(&**file));
        }
        let unit_bytes = alignment.unwrap_or(1);
        let widened = span.start - span.start % unit_bytes..span.end.next_multiple_of(unit_bytes);
        let len_bytes = ranges::len(&widened) as usize;
        let transfer = Transfer {
            direction: Direction::Read,
            direct: alignment.is_some(),
            buffer: self.pool.take(len_bytes),
            range: 0..len_bytes,
            offset: widened.start,
            token: self.retired + self.fetches.len() as u64,
        };
        self.queue_of(file)?.submit(transfer);
        Ok(widened)
    }

    fn queue_of(&mut self, file: &Arc<dyn StorageFile>) -> Result<&mut Transfers> {
        if let Some(position) = self.queues.iter().rposition(|(queued, _)| Arc::ptr_eq(queued, file)) {
            return Ok(&mut self.queues[position].1);
        }
        if self.queues.len() >= self.max_fetches {
            let idle = self.queues.iter().position(|(_, queue)| queue.in_flight() == 0);
            self.queues.remove(idle.expect("there are fewer fetches than queues"));
        }
        let queue = Transfers::new(file.clone(), MAX_TRANSFERS).map_err(|error| Error::io("queue a read", &error))?;
        Ok(&mut self.queues.push_mut((file.clone(), queue)).1)
    }

    /// Waits until the first fetch has its outcome.
    fn await_first(&mut self) {
        let first = &mut self.fetches[0];
        if let State::Deferred(file) = &first.state {
            let len_bytes = ranges::len(&first.span) as usize;
            let mut buffer = self.pool.take(len_bytes);
            let read_bytes = read_full_at(&**file, &mut buffer[..len_bytes], first.span.start);
            first.finish(buffer, read_bytes);
        }
        while let State::InFlight(file) = &self.fetches[0].state {
            let queue = self.queues.iter_mut().find(|(queued, _)| Arc::ptr_eq(queued, file));
            let completion = queue.and_then(|(_, queue)| queue.complete(Some(Duration::MAX)));
            let (transfer, read_bytes) = completion.expect("the fetch is in flight");
            self.fetches[(transfer.token - self.retired) as usize].finish(transfer.buffer, read_bytes);
        }
    }

    fn take_in_arrivals(&mut self) {
        for (_, queue) in &mut self.queues {
            while let Some((transfer, read_bytes)) = queue.complete(None) {
                self.fetches[(transfer.token - self.retired) as usize].finish(transfer.buffer, read_bytes);
            }
        }
    }
}

impl Fetch {
    fn finish(&mut self, buffer: AlignedBuffer, read_bytes: io::Result<usize>) {
        self.state = match read_bytes {
            Ok(read_bytes) => State::Arrived(buffer, read_bytes),
            Err(error) => State::Failed(Error::io("read", &error).at_offset(self.span.start)),
        };
    }
}

/// Refuses an absurd place before any memory is taken for it.
fn check(place: Place, max_bytes: u64) -> Result<()> {
    if place.len_bytes > max_bytes {
        let cause = format!("the index gives it {} bytes, where at most {max_bytes} belong", place.len_bytes);
        return Err(Error::new(ErrorKind::Damaged, cause));
    }
    if place.offset > MAX_OFFSET { Err(past_the_end(place)) } else { Ok(()) }
}

fn past_the_end(place: Place) -> Error {
    Error::new(ErrorKind::Damaged, "it lies past the end of the file").at_offset(place.offset)
}
