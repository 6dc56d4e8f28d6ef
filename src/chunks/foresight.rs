//! Guessing which chunks the next reads will want.

use super::array::ChunkedArray;
use super::store::Chunk;

/// Once cycles advance evenly, as they do from step to step, the chunks of this many more are foreseen.
const FORESEEN_CYCLES: u64 = 3;

#[derive(Default)]
pub(super) struct Foresight {
    last_cycle: Vec<Chunk>,
    /// How far each of those chunks lay beyond its counterpart in the cycle before.
    last_advance: Option<Vec<u64>>,
}

impl Foresight {
    /// Notes the chunks that this rank loads in a cycle, and returns those that are likely to follow, in their order.
    pub fn after(&mut self, chunks: &[Chunk], arrays: &[ChunkedArray]) -> Vec<Chunk> {
        // Reads that stay within decoded chunks for a while do not break the pace at which others are loaded.
        if chunks.is_empty() {
            return Vec::new();
        }
        let advance = advance_between(&self.last_cycle, chunks);
        let is_steady = advance == self.last_advance;
        self.last_cycle = chunks.to_vec();
        self.last_advance = advance;
        let Some(advance) = self.last_advance.as_ref().filter(|_| is_steady) else { return Vec::new() };

        let mut foreseen = Vec::new();
        for cycles in 1..=FORESEEN_CYCLES {
            for (chunk, distance) in chunks.iter().zip(advance) {
                let number = chunk.number.saturating_add(distance.saturating_mul(cycles));
                if number >= arrays[chunk.array].grid.chunk_count() {
                    return foreseen;
                }
                foreseen.push(Chunk { number, ..*chunk });
            }
        }
        foreseen
    }
}

/// How far each of the `later` chunks lies beyond its counterpart, if each has one and none lies before it.
fn advance_between(earlier: &[Chunk], later: &[Chunk]) -> Option<Vec<u64>> {
    let distance = |(earlier, later): (&Chunk, &Chunk)| {
        later.number.checked_sub(earlier.number).filter(|_| earlier.array == later.array)
    };
    (earlier.len() == later.len()).then(|| earlier.iter().zip(later).map(distance).collect())?
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chunks::ChunkGrid;
    use crate::codec::Pipeline;

    #[test]
    fn an_even_advance_is_foreseen_up_to_the_end_of_the_array() {
        let grid = ChunkGrid::new(&[11], &[1], 1).unwrap();
        let arrays = [ChunkedArray::new("a", grid, &[0], Pipeline::default()).unwrap()];
        let mut foresight = Foresight::default();
        let mut after = |number| {
            let foreseen = foresight.after(&[Chunk { array: 0, number }], &arrays);
            foreseen.iter().map(|chunk| chunk.number).collect::<Vec<_>>()
        };
        let foreseen = [0, 2, 4, 6, 3].map(&mut after);
        assert_eq!(foreseen, [vec![], vec![], vec![6, 8, 10], vec![8, 10], vec![]]);
    }
}
