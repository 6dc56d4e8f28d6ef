//! One rank's changes to the files of a store, from an encoded chunk to the next sync.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use super::files::Files;
use super::layout::{Layout, ShardId};
use super::shard::Shard;
use super::side_by_side::side_by_side;
use crate::Result;
use crate::chunks::{Chunk, Encode, has_room_for_write};
use crate::storage::{AlignedBuffer, BufferPool};

/// Chunks of one shard are collected, also from call to call, until they fill a buffer of this length. A disk takes
/// such writes a third faster than those of 256 KiB.
const WRITE_BYTES: usize = 1 << 20;
/// All such buffers together. With many shards in one call, each gets a shorter one.
const COLLECTED_BYTES: usize = 8 << 20;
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
    /// At most one for each open shard, the most recently used last.
    collected: VecDeque<Collected>,
    /// The most bytes that each shard of this cycle is going to get.
    announced: HashMap<ShardId, u64>,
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
            collected: VecDeque::new(),
            announced: HashMap::new(),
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

    pub fn begin_cycle(&mut self, layouts: &[Layout], chunks: &[Chunk]) {
        self.announced.clear();
        for &chunk in chunks {
            let layout = &layouts[chunk.array];
            *self.announced.entry(layout.shard_of(chunk)).or_default() += layout.max_encoded_bytes as u64;
        }
    }

    /// The latest version of a chunk that is about to be stored.
    pub fn load(&mut self, layouts: &[Layout], chunk: Chunk) -> Result<Option<&[u8]>> {
        let layout = &layouts[chunk.array];
        let (id, entry) = (layout.shard_of(chunk), layout.entry_of(chunk));
        self.switch_to(layouts, id)?;
        if let Some(collected) = self.collected.iter().find(|collected| collected.shard == id)
            && let Some((_, range)) = collected.chunks.iter().rfind(|(listed, _)| *listed == entry)
        {
            self.old_chunk.clear();
            self.old_chunk.extend_from_slice(&collected.buffer[range.clone()]);
            return Ok(Some(&self.old_chunk));
        }
        if self.changed[&id].may_be_in_flight(entry) {
            self.await_shard(id)?;
        }
        let shard = self.changed.get_mut(&id).expect("it was just begun");
        let is_stored = shard.load(&self.files, entry, &mut self.old_chunk)?;
        Ok(is_stored.then_some(&self.old_chunk))
    }

    pub fn store(&mut self, layouts: &[Layout], chunk: Chunk, max_bytes: usize, encode: Encode<'_>) -> Result<()> {
        let layout = &layouts[chunk.array];
        let (shard, entry) = (layout.shard_of(chunk), layout.entry_of(chunk));
        self.switch_to(layouts, shard)?;
        let mut collected = match self.take_collected(shard) {
            Some(collected) => collected,
            None => self.start_collecting(shard, layout.chunks_per_shard(), max_bytes)?,
        };
        // A chunk that spans steps comes again with every append, and only its last version need reach the file.
        collected.chunks.pop_if(|(last, _)| *last == entry);
        let start = collected.chunks.last().map_or(0, |(_, range)| range.end);
        let end = start + encode(&mut collected.buffer[start..start + max_bytes])?;
        collected.chunks.push((entry, start..end));
        let is_full = end >= WRITE_BYTES || end + max_bytes > collected.buffer.len();
        if is_full || layout.index.is_none() {
            return self.write(collected);
        }
        self.collected.push_back(collected);
        Ok(())
    }

    /// Writes a chunk from the buffer that has it, and returns another as long.
    pub fn store_buffer(
        &mut self,
        layouts: &[Layout],
        chunk: Chunk,
        buffer: AlignedBuffer,
        len_bytes: usize,
    ) -> Result<AlignedBuffer> {
        let layout = &layouts[chunk.array];
        let (shard, buffer_bytes) = (layout.shard_of(chunk), buffer.len());
        self.switch_to(layouts, shard)?;
        self.write_collected(shard)?;
        self.write(Collected { shard, buffer, chunks: vec![(layout.entry_of(chunk), 0..len_bytes)] })?;
        self.take_buffer(buffer_bytes)
    }

    /// Publishes the files that no rank may hold beyond a cycle.
    pub fn end_cycle(&mut self, layouts: &[Layout]) -> Result<()> {
        // Only what was used lately can have gained garbage.
        let is_wasteful = |id: &&ShardId| self.changed[id].excess_garbage_bytes() > MAX_GARBAGE_BYTES;
        let wasteful: Vec<ShardId> = self.open.iter().filter(is_wasteful).copied().collect();
        self.publish(layouts, |id| layouts[id.array].chunks_per_shard() == 1 || wasteful.contains(&id))
    }

    /// Makes everything durable.
    pub fn sync(&mut self, layouts: &[Layout]) -> Result<()> {
        self.publish(layouts, |_| true)?;
        self.pool.rest();
        self.old_chunk = Vec::new();
        let directories = std::mem::take(&mut self.unsynced_directories).into_iter().collect();
        let files = &self.files;
        side_by_side(directories, |directory| files.sync_directory(&directory)).map(drop)
    }

    fn publish(&mut self, layouts: &[Layout], is_due: impl Fn(ShardId) -> bool) -> Result<()> {
        while let Some(id) = self.collected.iter().map(|collected| collected.shard).find(|id| is_due(*id)) {
            self.write_collected(id)?;
        }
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
    fn switch_to(&mut self, layouts: &[Layout], id: ShardId) -> Result<()> {
        if self.open.back() == Some(&id) {
            return Ok(());
        }
        let is_crowded = self.changed.len() >= MAX_CHANGED_SHARDS || self.changed_entries >= MAX_CHANGED_ENTRIES;
        if is_crowded && !self.changed.contains_key(&id) {
            self.publish(layouts, |_| true)?;
        }
        self.open.retain(|open| *open != id);
        if self.open.len() >= self.max_open {
            let oldest = self.open.pop_front().expect("at least one file may be open");
            self.write_collected(oldest)?;
            self.await_shard(oldest)?;
            self.changed.get_mut(&oldest).expect("an open shard is a changed one").close()?;
        }
        if let Entry::Vacant(vacant) = self.changed.entry(id) {
            let layout = &layouts[id.array];
            vacant.insert(Shard::begin(&self.files, layout, layout.path_of(id), layout.chunks_per_shard())?);
            self.changed_entries += layout.chunks_per_shard();
        }
        self.open.push_back(id);
        Ok(())
    }

    fn start_collecting(&mut self, shard: ShardId, shard_chunks: usize, max_chunk_bytes: usize) -> Result<Collected> {
        // The pool's buffers have lengths that are powers of two.
        let fair_bytes = (COLLECTED_BYTES / self.announced.len().max(1).next_power_of_two()).min(WRITE_BYTES);
        let len_bytes = fair_bytes.clamp(max_chunk_bytes, shard_chunks * max_chunk_bytes);
        let held_bytes = |all: &VecDeque<Collected>| all.iter().map(|collected| collected.buffer.len()).sum::<usize>();
        while held_bytes(&self.collected) + len_bytes > COLLECTED_BYTES
            && let Some(oldest) = self.collected.pop_front()
        {
            self.write(oldest)?;
        }
        Ok(Collected { shard, buffer: self.take_buffer(len_bytes)?, chunks: Vec::new() })
    }

    fn take_collected(&mut self, id: ShardId) -> Option<Collected> {
        let position = self.collected.iter().rposition(|collected| collected.shard == id)?;
        self.collected.remove(position)
    }

    fn write_collected(&mut self, id: ShardId) -> Result<()> {
        self.take_collected(id).map_or(Ok(()), |collected| self.write(collected))
    }

    fn write(&mut self, Collected { shard: id, buffer, chunks }: Collected) -> Result<()> {
        self.await_room()?;
        let buffer_bytes = buffer.len();
        let shard = self.changed.get_mut(&id).expect("chunks are collected for a changed shard");
        let coming_bytes = self.announced.get(&id).copied().unwrap_or(0);
        match shard.append(&self.files, buffer, &chunks, coming_bytes)? {
            Some(buffer) => self.pool.give(buffer),
            None => {
                self.in_flight.push_back(id);
                self.in_flight_bytes += buffer_bytes;
            }
        }
        Ok(())
    }

    /// A buffer with room for `len_bytes` and their padding.
    fn take_buffer(&mut self, len_bytes: usize) -> Result<AlignedBuffer> {
        // A buffer whose write has just finished may still be in cache.
        while let Some(&oldest) = self.in_flight.front()
            && self.reap(oldest, None)?
        {}
        Ok(self.pool.take(len_bytes))
    }

    /// A rank waits only with its next write ready, so that storage gets that the moment that there is room.
    fn await_room(&mut self) -> Result<()> {
        while let Some(&oldest) = self.in_flight.front()
            && !has_room_for_write(self.in_flight.len(), self.in_flight_bytes, self.changed[&oldest].depth_bytes())
        {
            self.reap(oldest, Some(Duration::MAX))?;
        }
        Ok(())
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
