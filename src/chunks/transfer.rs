//! The collective calls on chunked arrays: deal the chunks, then route them cycle by cycle.

use std::collections::BTreeMap;
use std::fmt;

use super::array::ChunkedArray;
use super::batch::{ChunkReads, ChunkWrites, Piece};
use super::cache::Cache;
use super::deal::{Hand, deal};
use super::decoder::Decoder;
use super::encoder::{Encoder, Scratch};
use super::foresight::Foresight;
use super::fragments::{Cut, Fragment, Layouts, Selected};
use super::mapped::Mapped;
use super::space::{Slot, Space};
use super::store::{Chunk, ChunkStore};
use crate::buffer::End;
use crate::file::{Batch, Memory};
use crate::meter::{self, Cause};
use crate::strategies::Direction;
use crate::{Communicator, Error, Hints, Result, Router, Sink, Source};

/// Writes and reads any parts of some chunked arrays. Every call that takes a store is collective, and gives all ranks
/// the same verdict.
pub struct Chunks {
    comm: Communicator,
    router: Router,
    arrays: Vec<ChunkedArray>,
    /// The most ranks that encode and store.
    aggregators: usize,
    layouts: Layouts,
    scratch: Scratch,
    foresight: Foresight,
    cache: Cache,
}

/// One cycle of a call, on one rank.
struct Cycle<'a> {
    space: &'a Space,
    /// What this rank has of the cycle's chunks.
    fragments: &'a [Fragment],
    /// The chunks that this rank aggregates, ascending.
    slots: &'a [Slot],
    /// How the store took the start of the cycle. A failure must become the verdict of all ranks.
    begun: Result<()>,
}

/// The outer result is the same on all ranks. The inner is this rank's own, and the others hear of it after the cycle.
type CycleOutcome = Result<Result<()>>;

impl Chunks {
    /// For these arrays, which are the same on all ranks. Collective. Of the hints, `num_io_procs` limits the
    /// aggregators.
    pub fn new(comm: &Communicator, hints: &Hints, arrays: Vec<ChunkedArray>) -> Result<Self> {
        let comm = comm.duplicate_for("open chunked arrays")?;
        let wanted = hints.resolve().map(|hints| hints.get("num_io_procs").and_then(|count| count.parse().ok()));
        let own = wanted.as_ref().map(drop).map_err(|error| error.clone().on_rank(comm.rank()));
        let aggregators =
            comm.settle("open chunked arrays", own, || wanted)?.unwrap_or(usize::MAX).clamp(1, comm.size());
        let router = Router::new(&comm)?;
        let (layouts, scratch, foresight, cache) = Default::default();
        Ok(Self { comm, router, arrays, aggregators, layouts, scratch, foresight, cache })
    }

    /// The arrays, with their present shapes.
    pub fn arrays(&self) -> &[ChunkedArray] {
        &self.arrays
    }

    /// Lengthens or shortens the first axis of an array, and touches no chunk. Every rank does the same.
    ///
    /// After shortening, [`clear_beyond_end`](Self::clear_beyond_end) keeps old values from coming back.
    pub fn set_first_length(&mut self, array: usize, length: u64) -> Result<()> {
        let missing = || Error::invalid(format!("there is no array {array}"));
        let array = self.arrays.get_mut(array).ok_or_else(missing)?;
        array.grid = array.grid.with_first_length(length)?;
        self.cache.clear();
        Ok(())
    }

    /// Drops the decoded chunks that reads have kept. A format calls this when its store has changed in any other way
    /// than by a [`write`](Self::write).
    pub fn forget_reads(&mut self) {
        self.cache.clear();
    }

    /// Stores every chunk that some rank's batch touches. Where parts overlap, the highest rank wins.
    pub fn write(&mut self, batch: ChunkWrites<'_>, store: &mut dyn ChunkStore) -> Result<()> {
        let _doing = meter::doing(Cause::Copy);
        let (fragments, mut selections) = cut(&self.arrays, batch.into_pieces());
        self.run_cycles(Direction::Write, fragments, store, |chunks, cycle, store| {
            chunks.write_cycle(cycle, &mut selections, store)
        })
    }

    /// Reads every rank's parts. A chunk that the store lacks reads as the fill value.
    pub fn read(&mut self, batch: ChunkReads<'_>, store: &mut dyn ChunkStore) -> Result<()> {
        let _doing = meter::doing(Cause::Copy);
        let (fragments, mut selections) = cut(&self.arrays, batch.into_pieces());
        self.run_cycles(Direction::Read, fragments, store, |chunks, cycle, store| {
            chunks.read_cycle(cycle, &mut selections, store)
        })
    }

    /// In the chunks that the end of an array's first axis cuts in two, sets what lies beyond it to the fill value.
    /// Whole chunks beyond the end are for the store to drop.
    pub fn clear_beyond_end(&mut self, array: usize, store: &mut dyn ChunkStore) -> Result<()> {
        let grid = self.arrays.get(array).ok_or_else(|| Error::invalid(format!("there is no array {array}")))?.grid();
        let cut_chunks = grid.cut_by_first_length()?;
        if cut_chunks.len() == 0 {
            return Ok(());
        }
        let fragment = |number| Fragment { chunk: Chunk { array, number }, len_bytes: 0, selection: 0, number: 0 };
        let own_share = cut_chunks.skip(self.comm.rank()).step_by(self.comm.size()).map(fragment).collect();
        self.run_cycles(Direction::Write, Ok(own_share), store, |chunks, cycle, store| {
            let cleared =
                cycle.begun.and_then(|()| cycle.slots.iter().try_for_each(|slot| chunks.clear(slot.chunk, store)));
            chunks.settle(cleared).map(Ok)
        })
    }

    fn clear(&mut self, chunk: Chunk, store: &mut dyn ChunkStore) -> Result<()> {
        let array = &self.arrays[chunk.array];
        let Scratch { workspace, old_chunk, .. } = &mut self.scratch;
        let (length, chunk_length) = (array.grid.shape()[0], array.grid.chunk_shape()[0]);
        let kept_bytes = array.grid.chunk_bytes() / chunk_length as usize * (length % chunk_length) as usize;
        old_chunk.resize(array.grid.chunk_bytes(), 0);
        if !array.load(chunk, old_chunk, store, workspace)? || array.is_filled(&old_chunk[kept_bytes..]) {
            return Ok(());
        }
        array.fill(&mut old_chunk[kept_bytes..]);
        array.store(chunk, old_chunk, store, workspace)
    }

    /// Deals the chunks of all ranks' fragments, and runs `body` for each cycle that has any.
    fn run_cycles(
        &mut self,
        direction: Direction,
        fragments: Result<Vec<Fragment>>,
        store: &mut dyn ChunkStore,
        mut body: impl FnMut(&mut Self, Cycle<'_>, &mut dyn ChunkStore) -> CycleOutcome,
    ) -> Result<()> {
        let hand =
            fragments.as_deref().map(|touched| Hand { touched, held: store.held_shards() }).map_err(Error::clone);
        let dealt = deal(&self.comm, &self.arrays, direction, self.aggregators, hand)?;
        // The first chunk that a rank was dealt lies in the first cycle.
        let mut next_cycle = (!dealt.is_empty()).then_some(0);
        let space = Space::new(&self.arrays, dealt, self.comm.size(), store.cycle_bytes(direction))?;
        let mut fragments = fragments?;
        let cycle_of = |fragment: &Fragment| space.slot(fragment.chunk).cycle;
        fragments.sort_by_cached_key(|fragment| (cycle_of(fragment), fragment.chunk, fragment.selection));

        let mut rest = &fragments[..];
        while let Some(number) = next_cycle {
            let count = rest.partition_point(|fragment| cycle_of(fragment) == number);
            let fragments = rest.split_off(..count).expect("they are the first of the rest");
            let chunks = self.tell_aggregators(&space, fragments)?;
            let slots: Vec<Slot> = chunks.iter().map(|&chunk| space.slot(chunk)).collect();
            let begun = self.begin_cycle(direction, chunks, store);
            let own = body(self, Cycle { space: &space, fragments, slots: &slots, begun }, store)?;
            let ended = meter::charge(Cause::Storage, || store.end_cycle());
            next_cycle = self.agree_on_next_cycle(own.and(ended), rest.first().map(cycle_of))?;
        }
        self.scratch.rest();
        Ok(())
    }

    /// Tells the store which of this rank's `chunks` it will be asked for.
    fn begin_cycle(&mut self, direction: Direction, mut chunks: Vec<Chunk>, store: &mut dyn ChunkStore) -> Result<()> {
        let mut foreseen = Vec::new();
        if direction == Direction::Write {
            self.cache.clear();
        } else {
            chunks = self.cache.begin_cycle(&chunks, &self.arrays);
            foreseen = self.foresight.after(&chunks, &self.arrays);
        }
        meter::charge(Cause::Storage, || store.begin_cycle(direction, &chunks, &foreseen))
    }

    /// The earliest cycle that some rank still has a fragment in, unless one has failed to end the last.
    fn agree_on_next_cycle(&self, ended: Result<()>, own_next: Option<u64>) -> Result<Option<u64>> {
        let own = ended.map(|()| own_next).map_err(|error| error.on_rank(self.comm.rank()));
        let earliest =
            |lower: Result<Option<u64>>, higher: Result<Option<u64>>| Ok(lower?.into_iter().chain(higher?).min());
        self.comm.agree("begin a cycle of chunks", own, earliest, |next| next)?
    }

    /// Returns the chunks, ascending, that some rank has named to this one.
    fn tell_aggregators(&self, space: &Space, fragments: &[Fragment]) -> Result<Vec<Chunk>> {
        let mut by_aggregator: BTreeMap<usize, Vec<Chunk>> = BTreeMap::new();
        for of_one_chunk in fragments.chunk_by(|a, b| a.chunk == b.chunk) {
            let chunk = of_one_chunk[0].chunk;
            by_aggregator.entry(space.slot(chunk).rank).or_default().push(chunk);
        }
        let lists = self.comm.sparse_exchange(by_aggregator.into_iter().collect::<Vec<_>>())?;
        let mut chunks: Vec<Chunk> = lists.into_iter().flat_map(|(_, chunks)| chunks).collect();
        chunks.sort_unstable();
        chunks.dedup();
        Ok(chunks)
    }

    fn write_cycle(
        &mut self,
        cycle: Cycle<'_>,
        selections: &mut [Selected<Source<'_>>],
        store: &mut dyn ChunkStore,
    ) -> CycleOutcome {
        let mut copies = vec![0; copied_bytes(cycle.fragments, selections)];
        let batch = self.batch_of(&cycle, selections, &mut copies, Mapped::gather, |source| source);
        let mut encoder = Encoder::new(&self.arrays, cycle.slots, store, &mut self.scratch);
        self.router.write(batch, cycle.space, &mut encoder)?;
        // Ending the cycle may be collective, so all ranks must know first whether they get that far.
        let finished = encoder.finish();
        self.settle(finished).map(Ok)
    }

    fn read_cycle(
        &mut self,
        cycle: Cycle<'_>,
        selections: &mut [Selected<Sink<'_>>],
        store: &mut dyn ChunkStore,
    ) -> CycleOutcome {
        let mut copies = vec![0; copied_bytes(cycle.fragments, selections)];
        let batch = self.batch_of(&cycle, selections, &mut copies, |_, _, copy| Ok(Sink::from(copy)), |sink| sink);
        let Self { arrays, scratch, cache, router, .. } = self;
        router.read(
            batch,
            cycle.space,
            &mut Decoder { arrays, slots: cycle.slots, store, scratch, cache, kept: None },
        )?;

        let mut filled_copies = &copies[..];
        Ok(cycle.fragments.iter().try_for_each(|fragment| {
            let Selected::Mapped(mapped) = &mut selections[fragment.selection] else { return Ok(()) };
            let copy = filled_copies.split_off(..fragment.len_bytes as usize).expect("there is room for all");
            mapped.scatter(fragment.number, copy)
        }))
    }

    /// This rank's fragments in their slots. Each of an index map gets a stretch of `copies`, which `lend_copy` makes
    /// its memory. `shorten` only says that the caller's memory outlives those.
    fn batch_of<'c, Given: End, M: Memory<'c>>(
        &mut self,
        cycle: &Cycle<'_>,
        selections: &mut [Selected<Given>],
        mut copies: &'c mut [u8],
        lend_copy: impl Fn(&Mapped<Given>, usize, &'c mut [u8]) -> Result<M>,
        shorten: impl Fn(Given) -> M,
    ) -> Batch<'c, M> {
        let mut batch = Batch::new();
        for fragment in cycle.fragments {
            let opened = match &mut selections[fragment.selection] {
                Selected::Tiled(tiled) => {
                    let grid = &self.arrays[fragment.chunk.array].grid;
                    tiled.open(grid, fragment.number, &mut self.layouts).map(|(layout, data)| (layout, shorten(data)))
                }
                Selected::Mapped(mapped) => {
                    let copy = copies.split_off_mut(..fragment.len_bytes as usize).expect("there is room for all");
                    lend_copy(mapped, fragment.number, copy)
                        .and_then(|data| Ok((mapped.layout(fragment.number)?, data)))
                }
            };
            match opened {
                Ok((layout, data)) => batch.push(cycle.space.slot(fragment.chunk).range.start, &layout, data),
                Err(error) => batch.fail(error),
            }
        }
        cycle.begun.clone().unwrap_or_else(|error| batch.fail(error));
        batch
    }

    fn settle(&self, own: Result<()>) -> Result<()> {
        self.comm.all_succeed("end a cycle of chunks", own.map_err(|error| error.on_rank(self.comm.rank())))
    }
}

/// A mistake takes the place of the fragments, and becomes the verdict when they are dealt.
fn cut<M: End>(arrays: &[ChunkedArray], pieces: Result<Vec<Piece<M>>>) -> (Result<Vec<Fragment>>, Vec<Selected<M>>) {
    match pieces.and_then(|pieces| Cut::new(arrays, pieces)) {
        Ok(Cut { fragments, selections }) => (Ok(fragments), selections),
        Err(error) => (Err(error), Vec::new()),
    }
}

/// The bytes of those fragments that pass through a copy.
fn copied_bytes<M>(fragments: &[Fragment], selections: &[Selected<M>]) -> usize {
    let is_mapped = |fragment: &&Fragment| matches!(selections[fragment.selection], Selected::Mapped(_));
    fragments.iter().filter(is_mapped).map(|fragment| fragment.len_bytes as usize).sum()
}

impl fmt::Debug for Chunks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chunks").field("arrays", &self.arrays).finish_non_exhaustive()
    }
}
