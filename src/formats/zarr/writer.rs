//! One rank's changes to the files of a store, from an encoded chunk to the next sync.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use super::files::{Files, side_by_side};
use super::layout::{Layout, ShardId};
use super::shard::{DEPTH, Shard};
use crate::Result;
use crate::chunks::{Chunk, Encode};
use crate::storage::{AlignedBuffer, BufferPool};

/// Chunks of one shard are collected until they make a write of this length.
const WRITE_BYTES: usize = 256 << 10;
/// The most bytes of buffers in flight, unless two chunks have more.
const DEPTH_BYTES: usize = 12 << 20;
/// Changed shards are published before the next sync if there are more of them, or their indexes have more entries.
const MAX_CHANGED_SHARDS: usize = 1024;
const MAX_CHANGED_ENTRIES: usize = 1 << 19;
/// So is a shard whose chunks are rewritten until it has this much garbage.
const MAX_GARBAGE_BYTES: u64 = 64 << 20;

pub(super) struct Writer {
    files: Files,
    max_open: usize,
    changed: HashMap<ShardId, Shard>,
    changed_entries: usize,
    /// The changed shards whose files are open, the most recently used last.
    open: VecDeque<ShardId>,
    collected: Option<Collected>,
    /// The shard of each write in flight, the oldest first.
    in_flight: VecDeque<ShardId>,
    in_flight_bytes: usize,
    pool: BufferPool,
    /// The old version of a chunk that a write covers only in part.
    old_chunk: Vec<u8>,
    unsynced_directories: BTreeSet<PathBuf>,
}

/// Encoded chunks of one shard, one after another.
struct Collected {
    shard: ShardId,
    buffer: AlignedBuffer,
    /// Each one's position in the shard's index, and its bytes in the buffer.
    chunks: Vec<(usize, Range<usize>)>,
}

impl Writer {
    pub fn new(files: Files, max_open: usize) -> Self {
        Self {
            files,
            max_open,
            changed: HashMap::new(),
            changed_entries: 0,
            open: VecDeque::new(),
            collected: None,
            in_flight: VecDeque::new(),
            in_flight_bytes: 0,
            pool: BufferPool::default(),
            old_chunk: Vec::new(),
            unsynced_directories: BTreeSet::new(),
        }
    }

    /// The shards whose latest index only this rank has.
    pub fn changed_shards(&self) -> impl Iterator<Item = ShardId> {
        self.changed.keys().copied()
    }

    /// The latest version of a chunk that is about to be stored.
    pub fn load(&mut self, layouts: &[Layout], chunk: Chunk) -> Result<Option<&[u8]>> {
        let layout = &layouts[chunk.array];
        let (id, entry) = (layout.shard_of(chunk), layout.entry_of(chunk));
        if self.switch_to(layouts, id)?.may_be_in_flight(entry) {
            self.await_shard(id)?;
        }
        let shard = self.changed.get_mut(&id).expect("it was just begun");
        let is_stored = shard.load(&self.files, entry, &mut self.old_chunk)?;
        Ok(is_stored.then_some(&self.old_chunk))
    }

    pub fn store(&mut self, layouts: &[Layout], chunk: Chunk, max_bytes: usize, encode: Encode<'_>) -> Result<()> {
        let layout = &layouts[chunk.array];
        let shard = layout.shard_of(chunk);
        self.switch_to(layouts, shard)?;
        let mut collected = match self.collected.take() {
            Some(collected) => collected,
            None => {
                // Chunks are added while there are fewer than `WRITE_BYTES`, so the last may start just below that.
                let earlier_bytes = if layout.grid.chunk_bytes() < WRITE_BYTES { WRITE_BYTES } else { 0 };
                Collected { shard, buffer: self.take_buffer(earlier_bytes + max_bytes)?, chunks: Vec::new() }
            }
        };
        let start = collected.chunks.last().map_or(0, |(_, range)| range.end);
        let end = start + encode(&mut collected.buffer[start..start + max_bytes])?;
        collected.chunks.push((layout.entry_of(chunk), start..end));
        let is_full = end >= WRITE_BYTES || end + max_bytes > collected.buffer.len();
        self.collected = Some(collected);
        if is_full { self.write_collected() } else { Ok(()) }
    }

    /// Starts the last write of a cycle, and publishes the files that no rank may hold beyond it.
    pub fn end_cycle(&mut self, layouts: &[Layout]) -> Result<()> {
        self.write_collected()?;
        // Only what was used lately can have gained garbage.
        let is_wasteful = |id: &&ShardId| self.changed[id].excess_garbage_bytes() > MAX_GARBAGE_BYTES;
        let wasteful: Vec<ShardId> = self.open.iter().filter(is_wasteful).copied().collect();
        self.publish(layouts, |id| layouts[id.array].chunks_per_shard() == 1 || wasteful.contains(&id))
    }

    /// Makes everything durable.
    pub fn sync(&mut self, layouts: &[Layout]) -> Result<()> {
        self.publish(layouts, |_| true)?;
        let directories = std::mem::take(&mut self.unsynced_directories).into_iter().collect();
        let files = &self.files;
        side_by_side(directories, |directory| files.sync_directory(&directory)).map(drop)
    }

    fn publish(&mut self, layouts: &[Layout], is_due: impl Fn(ShardId) -> bool) -> Result<()> {
        self.write_collected()?;
        while let Some(&id) = self.in_flight.iter().find(|id| is_due(**id)) {
            self.await_shard(id)?;
        }
        self.open.retain(|id| !is_due(*id));
        let due: Vec<(ShardId, Shard)> = self.changed.extract_if(|id, _| is_due(*id)).collect();
        self.changed_entries -= due.iter().map(|(id, _)| layouts[id.array].chunks_per_shard()).sum::<usize>();
        let files = &self.files;
        let directories = side_by_side(due, |(id, shard)| shard.publish(files, &layouts[id.array]))?;
        self.unsynced_directories.extend(directories.into_iter().flatten());
        Ok(())
    }

    /// Makes `id` the shard that is being written, within the limits on open files and on changed shards.
    fn switch_to(&mut self, layouts: &[Layout], id: ShardId) -> Result<&mut Shard> {
        if self.open.back() != Some(&id) {
            self.write_collected()?;
            let is_crowded = self.changed.len() >= MAX_CHANGED_SHARDS || self.changed_entries >= MAX_CHANGED_ENTRIES;
            if is_crowded && !self.changed.contains_key(&id) {
                self.publish(layouts, |_| true)?;
            }
            self.open.retain(|open| *open != id);
            if self.open.len() >= self.max_open {
                let oldest = self.open.pop_front().expect("at least one file may be open");
                self.await_shard(oldest)?;
                self.changed.get_mut(&oldest).expect("an open shard is a changed one").close()?;
            }
            if let Entry::Vacant(vacant) = self.changed.entry(id) {
                let layout = &layouts[id.array];
                vacant.insert(Shard::begin(&self.files, layout, layout.path_of(id), layout.chunks_per_shard())?);
                self.changed_entries += layout.chunks_per_shard();
            }
            self.open.push_back(id);
        }
        Ok(self.changed.get_mut(&id).expect("an open shard is a changed one"))
    }

    fn write_collected(&mut self) -> Result<()> {
        let Some(Collected { shard: id, buffer, chunks }) = self.collected.take() else { return Ok(()) };
        let buffer_bytes = buffer.len();
        let shard = self.changed.get_mut(&id).expect("chunks are collected for a changed shard");
        match shard.append(&self.files, buffer, &chunks)? {
            Some(buffer) => self.pool.give(buffer),
            None => {
                self.in_flight.push_back(id);
                self.in_flight_bytes += buffer_bytes;
            }
        }
        Ok(())
    }

    /// A buffer with room for `len_bytes` and their padding. It waits if too much is in flight.
    fn take_buffer(&mut self, len_bytes: usize) -> Result<AlignedBuffer> {
        while let Some(&oldest) = self.in_flight.front() {
            let is_too_much = self.in_flight.len() >= 2 && self.in_flight_bytes + len_bytes > DEPTH_BYTES;
            let must_wait = is_too_much || self.in_flight.len() >= DEPTH;
            if !self.reap(oldest, must_wait.then_some(Duration::MAX))? {
                break;
            }
        }
        Ok(self.pool.take(len_bytes))
    }

    fn await_shard(&mut self, id: ShardId) -> Result<()> {
        while self.reap(id, Some(Duration::MAX))? {}
        Ok(())
    }

    /// Returns whether one of the shard's writes had finished.
    fn reap(&mut self, id: ShardId, wait: Option<Duration>) -> Result<bool> {
        let shard = self.changed.get_mut(&id).expect("only changed shards are written");
        let Some(buffer) = shard.reap(wait)? else { return Ok(false) };
        let position = self.in_flight.iter().position(|writing| *writing == id).expect("the write was listed");
        self.in_flight.remove(position);
        self.in_flight_bytes -= buffer.len();
        self.pool.give(buffer);
        Ok(true)
    }
}
