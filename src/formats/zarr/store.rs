//! A store's files as a [`ChunkStore`].

use super::files::Files;
use super::layout::Layout;
use super::reader::Reader;
use super::writer::Writer;
use crate::chunks::{Chunk, ChunkStore, Encode, Encoded};
use crate::storage::AlignedBuffer;
use crate::strategies::Direction;
use crate::{Communicator, Result};

/// No chunk waits for the end of a cycle, so cycles only bound the lists of chunks that ranks exchange.
const CYCLE_BYTES: u64 = 256 << 20;
/// An open file takes up to three descriptors, and ranks that are threads share the usual limit of 1,024.
const OPEN_FILES_PER_NODE: usize = 192;

pub(super) struct ShardStore {
    pub layouts: Vec<Layout>,
    direction: Direction,
    reader: Reader,
    writer: Writer,
}

impl ShardStore {
    pub fn new(comm: &Communicator, files: &Files, layouts: Vec<Layout>) -> Self {
        let node = comm.node_of(comm.rank());
        let neighbours = (0..comm.size()).filter(|&rank| comm.node_of(rank) == node).count();
        let max_open = (OPEN_FILES_PER_NODE / neighbours).clamp(4, 64);
        let reader = Reader::new(files.clone(), max_open);
        let writer = Writer::new(files.clone(), max_open);
        Self { layouts, direction: Direction::Read, reader, writer }
    }

    /// Makes this rank's chunks durable, and readable by all.
    pub fn sync(&mut self) -> Result<()> {
        self.reader.forget();
        self.writer.sync(&self.layouts)
    }
}

impl ChunkStore for ShardStore {
    fn cycle_bytes(&self, _: Direction) -> u64 {
        CYCLE_BYTES
    }

    fn held_shards(&self) -> Vec<Chunk> {
        let first_chunk = |array: usize, shard: u64| shard * self.layouts[array].grid.chunks_per_shard();
        let shards = self.writer.changed_shards();
        shards.map(|shard| Chunk { array: shard.array, number: first_chunk(shard.array, shard.number) }).collect()
    }

    fn begin_cycle(&mut self, direction: Direction, chunks: &[Chunk], foreseen: &[Chunk]) -> Result<()> {
        self.direction = direction;
        match direction {
            Direction::Read => self.reader.expect(&[chunks, foreseen].concat()),
            Direction::Write => {
                self.reader.forget();
                self.writer.begin_cycle(&self.layouts, chunks);
            }
        }
        Ok(())
    }

    fn load(&mut self, chunk: Chunk, max_bytes: usize) -> Result<Option<Encoded<'_>>> {
        match self.direction {
            Direction::Read => self.reader.load(&self.layouts, chunk, max_bytes),
            Direction::Write => {
                let bytes = self.writer.load(&self.layouts, chunk)?;
                Ok(bytes.map(|bytes| Encoded { bytes, skipped_codecs: 0 }))
            }
        }
    }

    fn store(&mut self, chunk: Chunk, max_bytes: usize, encode: Encode<'_>) -> Result<()> {
        self.writer.store(&self.layouts, chunk, max_bytes, encode)
    }

    fn store_buffer(&mut self, chunk: Chunk, buffer: AlignedBuffer, len_bytes: usize) -> Result<AlignedBuffer> {
        self.writer.store_buffer(&self.layouts, chunk, buffer, len_bytes)
    }

    fn end_cycle(&mut self) -> Result<()> {
        self.reader.rest();
        self.writer.end_cycle(&self.layouts)
    }
}
