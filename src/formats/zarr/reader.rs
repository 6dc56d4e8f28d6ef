//! Fetching encoded chunks ahead of their turn, so that the device works while the rank decodes.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::files::{Files, MAX_TRANSFERS, depth_bytes, failure};
use super::index::{Contents, checked_len, read_exactly};
use super::json::damaged;
use super::layout::{Layout, ShardId};
use crate::chunks::Chunk;
use crate::engine::overwrites_read_buffer;
use crate::storage::{
    AlignedBuffer, BufferPool, Direction, OpenMode, StorageFile, Transfer, Transfers, is_on_virtual_device,
};
use crate::strategies::ranges;
use crate::{Error, Result};

/// Once calls advance evenly, as they do from step to step, the chunks of this many more are fetched ahead.
const FORESEEN_CALLS: u64 = 3;
/// Chunks that follow one another in a shard are fetched together, up to this length...
const FETCH_BYTES: u64 = 1 << 20;
/// ...also across the padding that a direct write leaves.
const GAP_BYTES: u64 = 8 << 10;
/// A shorter read from a local disk gains more from the page cache's reading ahead than from a queue.
const QUEUED_BYTES: u64 = 64 << 10;

pub(super) struct Reader {
    files: Files,
    max_open: usize,
    /// The most recently used comes last.
    open: Vec<OpenShard>,
    upcoming: VecDeque<Chunk>,
    fetches: VecDeque<Fetch>,
    /// The chunks of the last cycle, and how far each lay beyond its counterpart in the one before.
    last_cycle: Vec<Chunk>,
    last_advance: Option<Vec<u64>>,
    /// See [`overwrites_read_buffer`].
    is_on_virtual_device: Option<bool>,
    /// How many fetches have left `fetches`. A transfer's token counts on from there.
    retired: u64,
    pool: BufferPool,
}

struct OpenShard {
    id: ShardId,
    path: PathBuf,
    file: Arc<dyn StorageFile>,
    contents: Contents,
    transfers: Option<Transfers>,
}

/// One read from a file, for one chunk or several.
struct Fetch {
    shard: ShardId,
    /// The chunks that have not been handed out, with their bytes in the file.
    chunks: VecDeque<(Chunk, Range<u64>)>,
    /// What is read of the file.
    span: Range<u64>,
    state: State,
}

enum State {
    /// The chunk is not stored.
    Absent,
    /// It will be read when its turn comes.
    Deferred,
    InFlight,
    Arrived(AlignedBuffer),
    /// The error waits for the chunk's turn, so that it names that chunk.
    Failed(Error),
}

impl Reader {
    pub fn new(files: Files, max_open: usize) -> Self {
        Self {
            files,
            max_open,
            open: Vec::new(),
            upcoming: VecDeque::new(),
            fetches: VecDeque::new(),
            last_cycle: Vec::new(),
            last_advance: None,
            is_on_virtual_device: None,
            retired: 0,
            pool: BufferPool::default(),
        }
    }

    /// Closes all files, because some rank is about to change them.
    pub fn forget(&mut self) {
        self.open.clear();
        self.fetches.clear();
        self.upcoming.clear();
    }

    /// `chunks` will be loaded, each once and in this order.
    pub fn expect(&mut self, layouts: &[Layout], chunks: &[Chunk]) {
        let advance = advance_between(&self.last_cycle, chunks);
        let mut wanted = chunks.to_vec();
        if let Some(advance) = advance.as_ref().filter(|_| advance == self.last_advance) {
            for calls in 1..=FORESEEN_CALLS {
                let later = |(chunk, distance): (&Chunk, &u64)| Chunk {
                    number: chunk.number.saturating_add(distance.saturating_mul(calls)),
                    ..*chunk
                };
                wanted.extend(chunks.iter().zip(advance).map(later));
            }
        }
        self.last_cycle = chunks.to_vec();
        self.last_advance = advance;

        let fetched = self.fetches.iter().flat_map(|fetch| &fetch.chunks).map(|(chunk, _)| *chunk);
        let mut pending: Vec<Chunk> = fetched.chain(self.upcoming.iter().copied()).collect();
        if !wanted.starts_with(&pending) {
            self.forget();
            pending.clear();
        }
        self.upcoming.extend(&wanted[pending.len()..]);
        self.fetch_ahead(layouts);
    }

    pub fn load(&mut self, layouts: &[Layout], chunk: Chunk) -> Result<Option<&[u8]>> {
        self.fetch_ahead(layouts);
        self.await_first();
        let fetch = self.fetches.front_mut().expect("the chunk was announced");
        let (next, range) = fetch.chunks.pop_front().expect("a fetch without chunks has been retired");
        assert_eq!(next, chunk, "chunks are loaded as they were announced");
        match &fetch.state {
            State::Absent => Ok(None),
            State::Arrived(buffer) => {
                let start = (range.start - fetch.span.start) as usize;
                Ok(Some(&buffer[start..][..ranges::len(&range) as usize]))
            }
            State::Failed(error) => Err(error.clone()),
            State::Deferred | State::InFlight => unreachable!("the fetch was awaited"),
        }
    }

    /// Retires the fetch that has been used up, and starts as many as there is room for.
    fn fetch_ahead(&mut self, layouts: &[Layout]) {
        if let Some(used) = self.fetches.pop_front_if(|fetch| fetch.chunks.is_empty()) {
            self.retired += 1;
            if let State::Arrived(mut buffer) = used.state {
                let len_bytes = ranges::len(&used.span);
                if self.is_on_virtual_device == Some(true) && overwrites_read_buffer(len_bytes) {
                    buffer[..len_bytes as usize].fill(0);
                }
                self.pool.give(buffer);
            }
        }
        let mut bytes: u64 = self.fetches.iter().map(|fetch| ranges::len(&fetch.span)).sum();
        while self.fetches.len() < MAX_TRANSFERS.min(self.max_open)
            && bytes <= self.open.last().map_or(0, |shard| depth_bytes(&*shard.file) as u64 / 2)
            && let Some(first) = self.upcoming.pop_front()
        {
            let layout = &layouts[first.array];
            let shard = layout.shard_of(first);
            let without_data = |state| Fetch { shard, chunks: [(first, 0..0)].into(), span: 0..0, state };
            let fetch = match self.start_fetch(layout, first) {
                Ok(Some(fetch)) => fetch,
                Ok(None) => without_data(State::Absent),
                Err(error) => without_data(State::Failed(error.in_file(layout.path_of(shard)))),
            };
            bytes += ranges::len(&fetch.span);
            self.fetches.push_back(fetch);
        }
    }

    /// Starts to fetch `first`, and takes along the upcoming chunks that follow it in the file.
    fn start_fetch(&mut self, layout: &Layout, first: Chunk) -> Result<Option<Fetch>> {
        let id = layout.shard_of(first);
        if !self.make_most_recent(layout, id)? {
            return Ok(None);
        }
        let shard = self.open.last_mut().expect("it was just opened");
        let Contents { index, file_bytes } = &shard.contents;
        let Some(mut span) = index[layout.entry_of(first)].clone() else { return Ok(None) };
        checked_len(&span, *file_bytes, layout.max_encoded_bytes)?;
        let mut chunks = VecDeque::from([(first, span.clone())]);
        while let Some(&next) = self.upcoming.front().filter(|next| next.array == id.array)
            && layout.shard_of(next) == id
            && let Some(range) = &index[layout.entry_of(next)]
            && checked_len(range, *file_bytes, layout.max_encoded_bytes).is_ok()
            && (span.end..=span.end + GAP_BYTES).contains(&range.start)
            && range.end - span.start <= FETCH_BYTES
        {
            span.end = range.end;
            chunks.push_back((next, range.clone()));
            self.upcoming.pop_front();
        }

        let is_quick = ranges::len(&span) < QUEUED_BYTES || shard.file.is_cached(span.end - 1);
        if span.is_empty() || (is_quick && shard.file.geometry().local) {
            return Ok(Some(Fetch { shard: id, chunks, span, state: State::Deferred }));
        }
        let alignment = self.files.direct_alignment(&*shard.file);
        if alignment.is_some() {
            self.is_on_virtual_device.get_or_insert_with(|| is_on_virtual_device(&*shard.file));
        }
        let unit = alignment.unwrap_or(1);
        span.start -= span.start % unit;
        let len_bytes = ranges::len(&span).next_multiple_of(unit) as usize;
        let transfers = match &mut shard.transfers {
            Some(transfers) => transfers,
            none => none.insert(
                Transfers::new(shard.file.clone(), MAX_TRANSFERS).map_err(failure("queue a read", &shard.path))?,
            ),
        };
        transfers.submit(Transfer {
            direction: Direction::Read,
            direct: alignment.is_some(),
            buffer: self.pool.take(len_bytes),
            range: 0..len_bytes,
            offset: span.start,
            token: self.retired + self.fetches.len() as u64,
        });
        Ok(Some(Fetch { shard: id, chunks, span, state: State::InFlight }))
    }

    /// Opens a shard if need be. Returns `false` if it has no file.
    fn make_most_recent(&mut self, layout: &Layout, id: ShardId) -> Result<bool> {
        if let Some(position) = self.open.iter().rposition(|shard| shard.id == id) {
            self.open[position..].rotate_left(1);
            return Ok(true);
        }
        let path = layout.path_of(id);
        let Some(file) = self.files.open_if_there(&path, OpenMode::READ)? else { return Ok(false) };
        let contents = Contents::read(&*file, layout.index, layout.chunks_per_shard())?;
        if self.open.len() >= self.max_open {
            // There are fewer fetches than open shards, so the oldest has none.
            self.open.remove(0);
        }
        self.open.push(OpenShard { id, path, file, contents, transfers: None });
        Ok(true)
    }

    /// Waits until the first fetch has its outcome.
    fn await_first(&mut self) {
        while let Some(first) = self.fetches.front_mut()
            && matches!(first.state, State::Deferred | State::InFlight)
        {
            let shard = self.open.iter_mut().find(|shard| shard.id == first.shard).expect("a fetch keeps it open");
            if let State::Deferred = first.state {
                let len_bytes = ranges::len(&first.span) as usize;
                let mut buffer = self.pool.take(len_bytes);
                first.state = match read_exactly(&*shard.file, &mut buffer[..len_bytes], first.span.start) {
                    Ok(()) => State::Arrived(buffer),
                    Err(error) => State::Failed(error.in_file(&shard.path)),
                };
                return;
            }
            let completion = shard.transfers.as_mut().and_then(|transfers| transfers.complete(Some(Duration::MAX)));
            let (transfer, outcome) = completion.expect("the fetch is in flight");
            let fetch = &mut self.fetches[(transfer.token - self.retired) as usize];
            fetch.state = match outcome {
                Ok(read_bytes) if read_bytes as u64 >= ranges::len(&fetch.span) => State::Arrived(transfer.buffer),
                Ok(_) => State::Failed(damaged("the file ends too early").in_file(&shard.path)),
                Err(error) => State::Failed(failure("read", &shard.path)(error).at_offset(transfer.offset)),
            };
        }
    }
}

/// How far each of the `later` chunks lies beyond its counterpart, if each has one and none lies before it.
fn advance_between(earlier: &[Chunk], later: &[Chunk]) -> Option<Vec<u64>> {
    let distance = |(earlier, later): (&Chunk, &Chunk)| {
        later.number.checked_sub(earlier.number).filter(|_| earlier.array == later.array)
    };
    (earlier.len() == later.len()).then(|| earlier.iter().zip(later).map(distance).collect())?
}
