//! Cutting an array into boxes that fit in memory, and a box into the ranks' blocks.

use fcoll::{Block, Grid};

/// An axis with this many indices for each rank splits evenly enough.
const LEAST_INDICES_PER_RANK: u64 = 4;

/// The shape of boxes of up to `most_elements` in an array of `shape`, with rows as long as can be.
///
/// A box is made of whole chunks of the output and, if that fits, is no smaller than a chunk of the input, so that
/// few chunks are encoded or decoded twice. It exceeds the limit only where a single chunk does.
pub fn box_shape(shape: &[u64], input_chunk: &[u64], output_chunk: &[u64], most_elements: u64) -> Vec<u64> {
    let clipped =
        |chunk: &[u64]| -> Vec<u64> { chunk.iter().zip(shape).map(|(&side, &len)| side.min(len).max(1)).collect() };
    let (input_chunk, output_chunk) = (clipped(input_chunk), clipped(output_chunk));
    let both: Vec<u64> =
        input_chunk.iter().zip(&output_chunk).map(|(side, unit)| side.next_multiple_of(*unit)).collect();
    let both = clipped(&both);
    let mut sides = if product(&both) <= most_elements.max(product(&input_chunk)) { both } else { output_chunk };
    for axis in (0..shape.len()).rev() {
        let copies = (most_elements / product(&sides)).max(1);
        sides[axis] = sides[axis].saturating_mul(copies).min(shape[axis].max(1));
    }
    sides
}

/// The boxes that cover an array, in C order.
pub fn boxes(shape: &[u64], sides: Vec<u64>) -> impl Iterator<Item = Block> {
    let counts: Vec<u64> = shape.iter().zip(&sides).map(|(len, side)| len.div_ceil(*side)).collect();
    (0..product(&counts)).map(move |mut number| {
        let mut block = Block { start: vec![0; shape.len()], shape: sides.clone() };
        for axis in (0..shape.len()).rev() {
            block.start[axis] = number % counts[axis] * sides[axis];
            block.shape[axis] = sides[axis].min(shape[axis] - block.start[axis]);
            number /= counts[axis];
        }
        block
    })
}

/// One rank's block of a box, which is split along its slowest axis that is long enough.
pub fn share_of(whole: &Block, rank: usize, ranks: usize) -> Block {
    let long_enough = LEAST_INDICES_PER_RANK * ranks as u64;
    let axes = (0..whole.shape.len()).rev();
    let Some(axis) = axes.max_by_key(|&axis| whole.shape[axis].min(long_enough)) else { return whole.clone() };
    let along = Grid::balanced(ranks, 1).block(rank, &whole.shape[axis..=axis]);
    let mut block = whole.clone();
    block.start[axis] += along.start[0];
    block.shape[axis] = along.shape[0];
    block
}

fn product(lengths: &[u64]) -> u64 {
    lengths.iter().copied().fold(1, u64::saturating_mul)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boxes_are_whole_chunks_within_the_limit() {
        let ones = [1; 3];
        assert_eq!(box_shape(&[100, 30, 40], &ones, &ones, 5000), [4, 30, 40]);
        assert_eq!(box_shape(&[100, 30, 40], &[8, 8, 8], &[3, 3, 3], 5000), [9, 9, 40]);
        // Chunks that cross each other would make a box of the whole array.
        assert_eq!(box_shape(&[100, 30, 40], &[100, 1, 1], &[1, 30, 40], 5000), [4, 30, 40]);
        assert_eq!(box_shape(&[100, 30, 40], &[50, 50, 50], &ones, 5000), [50, 30, 40]);
    }

    #[test]
    fn the_ranks_blocks_of_all_boxes_cover_the_array_once() {
        let mut times_covered = [[0; 13]; 5];
        for whole in boxes(&[5, 13], vec![2, 9]) {
            for Block { start, shape } in (0..3).map(|rank| share_of(&whole, rank, 3)) {
                for row in &mut times_covered[start[0] as usize..][..shape[0] as usize] {
                    row[start[1] as usize..][..shape[1] as usize].iter_mut().for_each(|times| *times += 1);
                }
            }
        }
        assert_eq!(times_covered, [[1; 13]; 5]);
        assert_eq!((boxes(&[], vec![]).count(), boxes(&[0, 3], vec![1, 3]).count()), (1, 0));
    }
}
