//! An aggregator's side of a write: from assembled windows to stored chunks.

use std::ops::Range;

use super::array::ChunkedArray;
use super::space::{Slot, indices, slots_in};
use super::store::ChunkStore;
use crate::codec::Workspace;
use crate::pages::LARGE_BYTES;
use crate::storage::AlignedBuffer;
use crate::strategies::ranges;
use crate::{FullWindow, Result, WindowStore};

/// Memory that one rank reuses from chunk to chunk.
#[derive(Default)]
pub(super) struct Scratch {
    pub workspace: Workspace,
    /// A chunk as the store had it.
    pub old_chunk: Vec<u8>,
    /// A chunk that no single window holds.
    long_chunk: Vec<u8>,
}

impl Scratch {
    /// Ends a call, and gives back what is too large for an idle dataset to keep.
    pub fn rest(&mut self) {
        for chunk in [&mut self.old_chunk, &mut self.long_chunk] {
            if chunk.capacity() > LARGE_BYTES {
                *chunk = Vec::new();
            }
        }
    }
}

pub(super) struct Encoder<'a> {
    arrays: &'a [ChunkedArray],
    /// This rank's in this cycle, ascending.
    slots: &'a [Slot],
    store: &'a mut dyn ChunkStore,
    scratch: &'a mut Scratch,
    unfinished: Option<Unfinished<'a>>,
}

/// The chunk in [`Scratch::long_chunk`].
struct Unfinished<'a> {
    slot: &'a Slot,
    /// The bytes before this offset of the space are in place.
    end: u64,
    /// Whether the rest holds the old version. That is loaded only once a gap needs it.
    has_old_rest: bool,
}

impl<'a> Encoder<'a> {
    pub fn new(
        arrays: &'a [ChunkedArray],
        slots: &'a [Slot],
        store: &'a mut dyn ChunkStore,
        scratch: &'a mut Scratch,
    ) -> Self {
        Self { arrays, slots, store, scratch, unfinished: None }
    }

    /// Stores the chunk whose last window nothing touched, if there is one.
    pub fn finish(&mut self) -> Result<()> {
        let Some(mut unfinished) = self.unfinished.take() else { return Ok(()) };
        let slot = unfinished.slot;
        self.skip_to(&mut unfinished, slot.range.end)?;
        let Scratch { workspace, long_chunk, .. } = self.scratch;
        self.arrays[slot.chunk.array].store(slot.chunk, long_chunk, self.store, workspace)
    }

    /// Stores a chunk from where the window has it.
    fn store_whole(&mut self, slot: &Slot, window: &mut FullWindow<'_>) -> Result<()> {
        let array = &self.arrays[slot.chunk.array];
        let Scratch { workspace, old_chunk, .. } = self.scratch;
        let gaps: Vec<Range<usize>> =
            window.gaps(slot.range.clone()).map(|gap| indices(&gap, slot.range.start)).collect();
        let window_range = window.range();
        let is_alone = slot.range.start == window_range.start && slots_in(self.slots, &window_range).len() == 1;
        let chunk = &mut window.bytes_mut()[indices(&slot.range, window_range.start)];

        // The gaps of a chunk at the array's edge may be only what sticks out.
        let written_bytes = chunk.len() - gaps.iter().map(Range::len).sum::<usize>();
        let mut has_old = false;
        if !gaps.is_empty() && written_bytes < array.grid.bytes_inside(slot.chunk.number) {
            old_chunk.resize(chunk.len(), 0);
            has_old = array.load(slot.chunk, old_chunk, self.store, workspace)?;
        }
        for gap in gaps {
            if has_old {
                chunk[gap.clone()].copy_from_slice(&old_chunk[gap]);
            } else {
                array.fill(&mut chunk[gap]);
            }
        }
        if !(is_alone && array.is_stored_in_place()) {
            return array.store(slot.chunk, chunk, self.store, workspace);
        }
        let buffer = window.exchange_buffer(AlignedBuffer::zeroed(0));
        window.exchange_buffer(array.store_in_place(slot.chunk, buffer, self.store)?);
        Ok(())
    }

    /// Collects what the window has of a chunk that reaches beyond it.
    fn add_part(&mut self, slot: &'a Slot, window: &mut FullWindow<'_>) -> Result<()> {
        let mut unfinished = self.unfinished.take().unwrap_or_else(|| {
            self.scratch.long_chunk.resize(ranges::len(&slot.range) as usize, 0);
            Unfinished { slot, end: slot.range.start, has_old_rest: false }
        });
        let window_start = window.range().start;
        let part = slot.range.start.max(window_start)..slot.range.end.min(window.range().end);
        let gaps: Vec<Range<u64>> = window.gaps(part.clone()).collect();
        let mut start = part.start;
        for gap in gaps.into_iter().chain(std::iter::once(part.end..part.end)) {
            let written = start..gap.start;
            start = gap.end;
            if !written.is_empty() {
                self.skip_to(&mut unfinished, written.start)?;
                let bytes = &window.bytes_mut()[indices(&written, window_start)];
                self.scratch.long_chunk[indices(&written, slot.range.start)].copy_from_slice(bytes);
                unfinished.end = written.end;
            }
        }
        self.unfinished = Some(unfinished);
        if part.end == slot.range.end { self.finish() } else { Ok(()) }
    }

    /// Leaves the bytes up to `offset` as they were.
    fn skip_to(&mut self, unfinished: &mut Unfinished<'_>, offset: u64) -> Result<()> {
        if offset > unfinished.end && !unfinished.has_old_rest {
            let Slot { chunk, range, .. } = unfinished.slot;
            let array = &self.arrays[chunk.array];
            let Scratch { workspace, old_chunk, long_chunk } = self.scratch;
            let rest = indices(&(unfinished.end..range.end), range.start);
            old_chunk.resize(long_chunk.len(), 0);
            match array.load(*chunk, old_chunk, self.store, workspace)? {
                true => long_chunk[rest.clone()].copy_from_slice(&old_chunk[rest]),
                false => array.fill(&mut long_chunk[rest]),
            }
            unfinished.has_old_rest = true;
        }
        unfinished.end = offset;
        Ok(())
    }
}

impl WindowStore for Encoder<'_> {
    fn store(&mut self, window: &mut FullWindow<'_>) -> Result<()> {
        let range = window.range();
        for slot in slots_in(self.slots, &range) {
            if self.unfinished.as_ref().is_some_and(|unfinished| unfinished.slot.chunk != slot.chunk) {
                self.finish()?;
            }
            if range.start <= slot.range.start && slot.range.end <= range.end {
                self.store_whole(slot, window)?;
            } else {
                self.add_part(slot, window)?;
            }
        }
        Ok(())
    }
}
