//! A chunk store for formats that keep all chunks in one file.

use std::collections::HashMap;
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::store::{Chunk, ChunkStore, Encode, Encoded};
use crate::storage::AlignedBuffer;
use crate::strategies::Direction;
use crate::{Communicator, Error, ErrorKind, File, ReadBatch, Result, WriteBatch};

/// A rank holds this much before it learns where to put it.
const CYCLE_BYTES: u64 = 16 << 20;

/// Where an encoded chunk lies in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Its first byte.
    pub offset: u64,
    /// Its length.
    pub len_bytes: u64,
    /// See [`Encoded::skipped_codecs`].
    pub skipped_codecs: u32,
}

/// A format's record of where its chunks lie. Only rank 0's is used.
pub trait ChunkIndex {
    /// Where `chunk` lies, if it has been stored.
    fn find(&mut self, chunk: Chunk) -> Result<Option<Place>>;

    /// Chooses the offset for a new version of `chunk`, of this length, and records it. One rank's chunks are placed
    /// one after the other, so if each follows the last, that rank writes them in one piece.
    fn place(&mut self, chunk: Chunk, len_bytes: u64) -> Result<u64>;
}

/// Keeps encoded chunks in one file, wherever a [`ChunkIndex`] puts them.
///
/// In each cycle the ranks encode their chunks, rank 0 learns the lengths and places them all, and every rank then
/// writes its own. The index is thus ahead of the data: a format syncs the file before it makes the index durable.
pub struct SharedFile<I> {
    /// The file. Between calls the format may use it freely.
    pub file: File,
    /// The index.
    pub index: I,
    direction: Direction,
    /// The chunks of this cycle that the file has already.
    places: HashMap<Chunk, Place>,
    /// In a read, the chunks of the cycle that have not been fetched, the last first.
    upcoming: Vec<Chunk>,
    /// Holds the chunks that a read has fetched, or those that a write has encoded.
    buffer: AlignedBuffer,
    buffered: Vec<(Chunk, Range<usize>)>,
    /// The old version of a chunk that a write covers only in part.
    old_chunk: Vec<u8>,
}

impl<I: ChunkIndex> SharedFile<I> {
    /// A store in `file`.
    pub fn new(file: File, index: I) -> Self {
        Self {
            file,
            index,
            direction: Direction::Read,
            places: HashMap::new(),
            upcoming: Vec::new(),
            buffer: AlignedBuffer::zeroed(0),
            buffered: Vec::new(),
            old_chunk: Vec::new(),
        }
    }

    fn buffered_bytes(&self) -> usize {
        self.buffered.last().map_or(0, |(_, range)| range.end)
    }

    /// Makes the buffer at least this long, keeping its chunks.
    fn reserve(&mut self, len_bytes: usize) {
        if self.buffer.len() < len_bytes {
            // Pages that are never touched cost no memory, so one generous buffer serves most cycles.
            let mut larger = AlignedBuffer::zeroed(len_bytes + len_bytes / 2 + CYCLE_BYTES as usize);
            let kept_bytes = self.buffered_bytes();
            larger[..kept_bytes].copy_from_slice(&self.buffer[..kept_bytes]);
            self.buffer = larger;
        }
    }

    /// Reads `first` and the chunks after it in one batch, as far as they are of its array and of a sound length.
    fn fetch_from(&mut self, first: Chunk, max_bytes: usize) -> Result<()> {
        self.buffered.clear();
        while self.upcoming.pop_if(|next| *next != first).is_some() {}
        let mut fetched = Vec::new();
        let mut end = 0;
        while let Some(chunk) = self.upcoming.pop_if(|next| next.array == first.array) {
            if let Some(place) = self.places.get(&chunk).filter(|place| place.len_bytes <= max_bytes as u64) {
                fetched.push((chunk, end..end + place.len_bytes as usize));
                end += place.len_bytes as usize;
            }
        }
        self.reserve(end);
        let mut batch = ReadBatch::new();
        let mut rest = &mut self.buffer[..end];
        for (chunk, range) in &fetched {
            let bytes = rest.split_off_mut(..range.len()).expect("the buffer holds all of them");
            batch.push_at(self.places[chunk].offset, bytes);
        }
        // If the file ends early, each chunk is read on its own, so that the error names the right one.
        if self.file.read_batch(batch)?.bytes == end as u64 {
            self.buffered = fetched;
        }
        Ok(())
    }

    fn find_buffered(&self, chunk: Chunk) -> Option<Range<usize>> {
        let position = self.buffered.binary_search_by_key(&chunk, |(buffered, _)| *buffered).ok()?;
        Some(self.buffered[position].1.clone())
    }
}

impl<I: ChunkIndex> ChunkStore for SharedFile<I> {
    fn cycle_bytes(&self) -> u64 {
        CYCLE_BYTES
    }

    fn begin_cycle(&mut self, direction: Direction, chunks: &[Chunk]) -> Result<()> {
        self.direction = direction;
        self.buffered.clear();
        self.upcoming = chunks.iter().rev().copied().collect();
        let places = ask_first_rank(self.file.communicator(), chunks.to_vec(), |chunk| self.index.find(chunk))?;
        self.places = chunks.iter().zip(places).filter_map(|(&chunk, place)| Some((chunk, place?))).collect();
        Ok(())
    }

    fn load(&mut self, chunk: Chunk, max_bytes: usize) -> Result<Option<Encoded<'_>>> {
        let Some(&Place { offset, len_bytes, skipped_codecs }) = self.places.get(&chunk) else { return Ok(None) };
        if len_bytes > max_bytes as u64 {
            let cause = format!("the index gives it {len_bytes} bytes, where at most {max_bytes} belong");
            return Err(Error::new(ErrorKind::Damaged, cause));
        }
        if self.direction == Direction::Read {
            if self.find_buffered(chunk).is_none() {
                self.fetch_from(chunk, max_bytes)?;
            }
            if let Some(range) = self.find_buffered(chunk) {
                return Ok(Some(Encoded { bytes: &self.buffer[range], skipped_codecs }));
            }
        }
        self.old_chunk.resize(len_bytes as usize, 0);
        let mut batch = ReadBatch::new();
        batch.push_at(offset, &mut self.old_chunk);
        if self.file.read_batch(batch)?.bytes < len_bytes {
            return Err(Error::new(ErrorKind::Damaged, "it lies past the end of the file").at_offset(offset));
        }
        Ok(Some(Encoded { bytes: &self.old_chunk, skipped_codecs }))
    }

    fn store(&mut self, chunk: Chunk, max_bytes: usize, encode: Encode<'_>) -> Result<()> {
        let start = self.buffered_bytes();
        self.reserve(start + max_bytes);
        let len_bytes = encode(&mut self.buffer[start..start + max_bytes])?;
        self.buffered.push((chunk, start..start + len_bytes));
        Ok(())
    }

    fn end_cycle(&mut self) -> Result<()> {
        if self.direction == Direction::Read {
            return Ok(());
        }
        let lengths = self.buffered.iter().map(|(chunk, range)| (*chunk, range.len() as u64)).collect();
        let place = |(chunk, len_bytes)| self.index.place(chunk, len_bytes);
        let offsets = ask_first_rank(self.file.communicator(), lengths, place)?;
        let mut batch = WriteBatch::new();
        for ((_, range), offset) in self.buffered.iter().zip(offsets) {
            batch.push_at(offset, &self.buffer[range.clone()]);
        }
        self.file.write_batch_all(batch).map(drop)
    }
}

/// Has rank 0 answer every rank's questions, in rank order. Its first error is the verdict on all ranks.
fn ask_first_rank<Question: Serialize + DeserializeOwned, Answer: Serialize + DeserializeOwned>(
    comm: &Communicator,
    questions: Vec<Question>,
    mut answer: impl FnMut(Question) -> Result<Answer>,
) -> Result<Vec<Answer>> {
    let mut verdict = Ok(());
    let mut replies = Vec::new();
    for (rank, questions) in comm.gather(0, questions)?.into_iter().flatten().enumerate() {
        match questions.into_iter().map(&mut answer).collect::<Result<Vec<_>>>() {
            Ok(answers) if answers.is_empty() => {}
            Ok(answers) => replies.push((rank, answers)),
            Err(error) => {
                verdict = Err(error);
                break;
            }
        }
    }
    comm.settle("look up chunks", verdict, || Ok(()))?;
    Ok(comm.sparse_exchange(replies)?.pop().map_or(Vec::new(), |(_, answers)| answers))
}
