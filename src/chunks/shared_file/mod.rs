//! A chunk store for formats that keep all chunks in one file.

mod index;
mod writes;

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::index::ChunkIndex;
use self::writes::{Run, Writes};
use super::read_ahead::ReadAhead;
use super::store::{Chunk, ChunkStore, Encode, Encoded, Place};
use crate::strategies::Direction;
use crate::{Communicator, File, Result};

/// A rank encodes this much before it learns where to put it.
const WRITE_CYCLE_BYTES: u64 = 4 << 20;
/// No read waits for the end of a cycle, so that only bounds the lists that ranks exchange.
const READ_CYCLE_BYTES: u64 = 256 << 20;

/// Keeps encoded chunks in one file, wherever a [`ChunkIndex`] puts them.
///
/// In each cycle the ranks encode their chunks, rank 0 learns the lengths and places them all, and every rank then
/// starts to write its own. Those writes go on during the next cycle or call. The index is thus ahead of the data: a
/// format syncs the [`file`](Self::file) before it makes the index durable.
pub struct SharedFile<I> {
    // Fields are dropped in this order, so the writes end before an index that holds a lock lets go of it.
    writes: Writes,
    read_ahead: ReadAhead,
    file: File,
    /// The index.
    pub index: I,
    direction: Direction,
    /// Where the stored chunks of this cycle lie, and those that it has foreseen.
    places: BTreeMap<Chunk, Place>,
    /// On rank 0, the start and end of each run that some rank may still be writing.
    unfinished_runs: BTreeMap<u64, u64>,
}

impl<I: ChunkIndex> SharedFile<I> {
    /// A store in `file`.
    pub fn new(file: File, index: I) -> Self {
        let storage_file = file.storage_file();
        let direct = file.hints().direct;
        let direct_alignment = storage_file.geometry().alignment_if_direct(direct);
        Self {
            writes: Writes::new(storage_file.clone(), direct_alignment, WRITE_CYCLE_BYTES),
            read_ahead: ReadAhead::new(direct, usize::MAX),
            file,
            index,
            direction: Direction::Read,
            places: BTreeMap::new(),
            unfinished_runs: BTreeMap::new(),
        }
    }

    /// Waits until every rank has written its chunks, and lends the file, to sync it or to write a header. Collective.
    pub fn file(&mut self) -> Result<&mut File> {
        let comm = self.file.communicator();
        let finished = self.writes.finish().map_err(|error| error.on_rank(comm.rank()));
        comm.all_succeed("finish writing chunks", finished)?;
        self.unfinished_runs.clear();
        Ok(&mut self.file)
    }

    /// Drops the chunks that this rank has read ahead. A format calls this when another program has changed the file.
    pub fn forget_reads(&mut self) {
        self.read_ahead.forget();
    }

    /// Like [`file`](Self::file), at the end.
    pub fn into_parts(mut self) -> Result<(File, I)> {
        self.file()?;
        Ok((self.file, self.index))
    }
}

impl<I: ChunkIndex> ChunkStore for SharedFile<I> {
    fn cycle_bytes(&self, direction: Direction) -> u64 {
        match direction {
            Direction::Write => WRITE_CYCLE_BYTES,
            Direction::Read => READ_CYCLE_BYTES,
        }
    }

    fn begin_cycle(&mut self, direction: Direction, chunks: &[Chunk], foreseen: &[Chunk]) -> Result<()> {
        self.direction = direction;
        let wanted = [chunks, foreseen].concat();
        let find = |chunk, must_wait: &mut bool| {
            let place = self.index.find(chunk)?;
            let is_unfinished =
                |offset| self.unfinished_runs.range(..=offset).next_back().is_some_and(|run| offset < *run.1);
            *must_wait |= place.is_some_and(|place| is_unfinished(place.offset));
            Ok(place)
        };
        let (places, must_wait) = ask_first_rank(self.file.communicator(), wanted.clone(), find)?;
        // A chunk that is still being written can neither be loaded nor give up its space.
        if must_wait {
            self.file()?;
        }
        self.places = wanted.iter().zip(places).filter_map(|(&chunk, place)| Some((chunk, place?))).collect();
        match direction {
            Direction::Read => self.read_ahead.expect(&wanted),
            // A write loads only the few chunks that it does not cover.
            Direction::Write => self.read_ahead.forget(),
        }
        self.writes.begin_cycle(chunks.len());
        Ok(())
    }

    fn load(&mut self, chunk: Chunk, max_bytes: usize) -> Result<Option<Encoded<'_>>> {
        let file = self.file.storage_file();
        let mut locate = |chunk| Ok(self.places.get(&chunk).map(|&place| (file.clone(), place)));
        self.read_ahead.fetch(chunk, max_bytes, &mut locate);
        self.read_ahead.take(max_bytes)
    }

    fn store(&mut self, chunk: Chunk, max_bytes: usize, encode: Encode<'_>) -> Result<()> {
        self.writes.store(chunk, max_bytes, encode)
    }

    fn end_cycle(&mut self) -> Result<()> {
        if self.direction == Direction::Read {
            self.read_ahead.rest();
            return Ok(());
        }
        let place = |run: Run, (): &mut ()| {
            let start = self.index.reserve(run.len_bytes, run.alignment_bytes)?;
            let mut offset = start;
            for &(chunk, len_bytes) in &run.chunks {
                self.index.record(chunk, Place { offset, len_bytes, skipped_codecs: 0 })?;
                offset += len_bytes;
            }
            if run.is_queued() {
                self.unfinished_runs.insert(start, offset);
            }
            Ok(start)
        };
        let (offsets, ()) = ask_first_rank(self.file.communicator(), self.writes.runs(), place)?;
        self.writes.start(offsets)
    }
}

/// Has rank 0 answer every rank's questions, in rank order, and keep a note that all ranks get. Its first error is the
/// verdict on all ranks.
fn ask_first_rank<Question, Answer, Note>(
    comm: &Communicator,
    questions: Vec<Question>,
    mut answer: impl FnMut(Question, &mut Note) -> Result<Answer>,
) -> Result<(Vec<Answer>, Note)>
where
    Question: Serialize + DeserializeOwned,
    Answer: Serialize + DeserializeOwned,
    Note: Serialize + DeserializeOwned + Default,
{
    let mut replies = Vec::new();
    let answer_all = |all: Vec<(usize, Vec<Question>)>| -> Result<Note> {
        let mut note = Note::default();
        for (rank, questions) in all {
            let answers = questions.into_iter().map(|question| answer(question, &mut note));
            replies.push((rank, answers.collect::<Result<Vec<_>>>()?));
        }
        Ok(note)
    };
    let own = if questions.is_empty() { Vec::new() } else { vec![(comm.rank(), questions)] };
    let join = |lower: Vec<_>, higher| lower.into_iter().chain(higher).collect();
    let note = comm.agree("look up chunks", own, join, answer_all)??;
    Ok((comm.sparse_exchange(replies)?.pop().map_or(Vec::new(), |(_, answers)| answers), note))
}
