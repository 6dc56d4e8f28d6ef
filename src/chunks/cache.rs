//! Decoded chunks that reads keep coming back to, as when a program goes through an array row by row.

use std::collections::VecDeque;

use super::array::ChunkedArray;
use super::store::Chunk;

/// The most decoded bytes that a rank keeps. The netCDF library has as many, and makes its chunks to fit them.
const MAX_BYTES: usize = 16 << 20;
/// So many are remembered, kept or not. The list is searched from end to end.
const MAX_CHUNKS: usize = 256;

/// A chunk is kept only when it is read for the second time, so a pass through an array costs no copy and no memory.
#[derive(Default)]
pub(super) struct Cache {
    /// The most recently wanted comes last.
    recent: VecDeque<Recent>,
}

struct Recent {
    chunk: Chunk,
    /// How much it has once it is decoded, or 0 while it has been wanted only once.
    room_bytes: usize,
    decoded: Option<Vec<u8>>,
}

impl Cache {
    /// Notes the chunks of a cycle, and returns those that must come from the store.
    pub fn begin_cycle(&mut self, chunks: &[Chunk], arrays: &[ChunkedArray]) -> Vec<Chunk> {
        let bytes_of = |chunk: &Chunk| arrays[chunk.array].grid.chunk_bytes();
        if chunks.len() > MAX_CHUNKS || chunks.iter().map(bytes_of).sum::<usize>() > MAX_BYTES {
            self.clear();
            return chunks.to_vec();
        }
        let mut missing = Vec::new();
        for &chunk in chunks {
            let recent = match self.position_of(chunk).and_then(|position| self.recent.remove(position)) {
                Some(known) => Recent { room_bytes: bytes_of(&chunk), ..known },
                None => Recent { chunk, room_bytes: 0, decoded: None },
            };
            missing.extend(recent.decoded.is_none().then_some(chunk));
            self.recent.push_back(recent);
        }
        // The cycle's own chunks fit, so they all stay.
        let mut total_bytes: usize = self.recent.iter().map(|recent| recent.room_bytes).sum();
        while total_bytes > MAX_BYTES || self.recent.len() > MAX_CHUNKS {
            total_bytes -= self.recent.pop_front().map_or(0, |oldest| oldest.room_bytes);
        }
        missing
    }

    /// Where a chunk of this cycle is kept or is to be, if it is worth keeping.
    pub fn place_of(&mut self, chunk: Chunk) -> Option<&mut Option<Vec<u8>>> {
        let position = self.position_of(chunk)?;
        let recent = &mut self.recent[position];
        (recent.room_bytes > 0).then_some(&mut recent.decoded)
    }

    pub fn clear(&mut self) {
        self.recent.clear();
    }

    fn position_of(&self, chunk: Chunk) -> Option<usize> {
        self.recent.iter().rposition(|recent| recent.chunk == chunk)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chunks::ChunkGrid;
    use crate::codec::Pipeline;

    #[test]
    fn a_chunk_is_kept_from_its_second_read_until_others_need_the_room() {
        let half_bytes = MAX_BYTES as u64 / 2;
        let grid = ChunkGrid::new(&[3 * half_bytes], &[half_bytes], 1).unwrap();
        let arrays = [ChunkedArray::new("a", grid, &[0], Pipeline::default()).unwrap()];
        let mut cache = Cache::default();
        let is_loaded = |number| {
            let chunk = Chunk { array: 0, number };
            let missing = cache.begin_cycle(&[chunk], &arrays);
            cache.place_of(chunk).map(|place| place.get_or_insert_default());
            !missing.is_empty()
        };
        let loads = [0, 0, 0, 1, 1, 2, 0, 2, 0, 1].map(is_loaded);
        assert_eq!(loads, [true, true, false, true, true, true, false, true, false, true]);
    }
}
