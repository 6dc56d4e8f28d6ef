//! An aggregator's side of a read: from stored chunks to the windows that ranks want.

use super::array::ChunkedArray;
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
            let part = slot.range.start.max(range.start)..slot.range.end.min(range.end);
            let in_window = &mut window.bytes_mut()[indices(&part, range.start)];
            if part == slot.range {
                decode(in_window)?;
                continue;
            }
            if self.kept != Some(slot.chunk) {
                old_chunk.resize(ranges::len(&slot.range) as usize, 0);
                decode(old_chunk)?;
                self.kept = Some(slot.chunk);
            }
            in_window.copy_from_slice(&old_chunk[indices(&part, slot.range.start)]);
        }
        Ok(())
    }
}
