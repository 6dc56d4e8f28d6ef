//! An aggregator's side of a read: from stored chunks to the windows that ranks want.

use super::array::ChunkedArray;
use super::cache::Cache;
use super::encoder::Scratch;
use super::space::{Slot, indices, slots_in};
use super::store::{Chunk, ChunkStore};
use crate::strategies::ranges;
use crate::{Result, WantedWindow, WindowSource};

pub(super) struct Decoder<'a> {
    pub arrays: &'a [ChunkedArray],
    /// This rank's in this cycle, ascending.
    pub slots: &'a [Slot],
    pub store: &'a mut dyn ChunkStore,
    pub scratch: &'a mut Scratch,
    pub cache: &'a mut Cache,
    /// The chunk in [`Scratch::old_chunk`], which reaches beyond one window.
    pub kept: Option<Chunk>,
}

impl WindowSource for Decoder<'_> {
    fn load(&mut self, window: &mut WantedWindow<'_>) -> Result<()> {
        let range = window.range();
        let Scratch { workspace, old_chunk, .. } = self.scratch;
        for slot in slots_in(self.slots, &range) {
            let array = &self.arrays[slot.chunk.array];
            let mut decode = |decoded: &mut [u8]| -> Result<()> {
                if !array.load(slot.chunk, decoded, self.store, workspace)? {
                    array.fill(decoded);
                }
                Ok(())
            };
            let chunk_bytes = ranges::len(&slot.range) as usize;
            let decoded: &[u8] = match self.cache.place_of(slot.chunk) {
                Some(Some(decoded)) => decoded,
                Some(place) => {
                    let mut decoded = vec![0; chunk_bytes];
                    decode(&mut decoded)?;
                    place.insert(decoded)
                }
                None if range.start <= slot.range.start && slot.range.end <= range.end => {
                    decode(&mut window.bytes_mut()[indices(&slot.range, range.start)])?;
                    continue;
                }
                None if self.kept == Some(slot.chunk) => old_chunk,
                None => {
                    old_chunk.resize(chunk_bytes, 0);
                    decode(old_chunk)?;
                    self.kept = Some(slot.chunk);
                    old_chunk
                }
            };
            copy_wanted(decoded, slot, window);
        }
        Ok(())
    }
}

/// Gives the window what it wants of the chunk in `slot`.
fn copy_wanted(decoded: &[u8], slot: &Slot, window: &mut WantedWindow<'_>) {
    let (range, wanted) = (window.range(), window.wanted());
    let (start, end) = (slot.range.start.max(range.start), slot.range.end.min(range.end));
    let from_start = &wanted[wanted.partition_point(|stretch| stretch.end <= start)..];
    for stretch in from_start.iter().take_while(|stretch| stretch.start < end) {
        let part = stretch.start.max(start)..stretch.end.min(end);
        window.bytes_mut()[indices(&part, range.start)].copy_from_slice(&decoded[indices(&part, slot.range.start)]);
    }
}
