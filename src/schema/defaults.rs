//! The chunks and shards of a variable whose author chose none.

use super::model::Variable;

/// A chunk of this size is encoded within the second-level cache, and is a good request for any storage.
const CHUNK_BYTES: u64 = 1 << 20;
/// Steps that are smaller share a chunk. Every append rewrites that chunk, so it stays within one page.
const SHARED_CHUNK_BYTES: u64 = 4 << 10;
/// Rows are kept this many times as long as a chunk's other sides, because long rows copy faster.
const ROW_WEIGHT: u64 = 4;

/// One rank encodes and writes a shard, so a step has this many shards for each rank, to keep them evenly busy.
const SHARDS_PER_RANK: u64 = 2;
/// A shard's part of one step is not cut smaller than this for the sake of more ranks: a file has its price.
const LEAST_SHARD_BYTES: u64 = 4 << 20;
/// Readers that fetch whole shards, and writers that replace them, can afford this much.
const MAX_SHARD_BYTES: u64 = 128 << 20;
/// A shard's index is rewritten at every sync, and takes 16 bytes for each chunk.
const MAX_SHARD_CHUNKS: u64 = 1024;

impl Variable {
    /// The shape of its chunks: as given, or else up to 1 MiB of one step, with sides as even as long rows allow.
    pub(crate) fn chunk_shape(&self) -> Vec<u64> {
        if let Some(shape) = &self.chunks {
            return shape.clone();
        }
        let element_bytes = self.element.size_bytes();
        let mut shape: Vec<u64> = self.shape(1).iter().map(|&length| length.max(1)).collect();
        let last_axis = shape.len().saturating_sub(1);
        let side = |axis: usize, length: u64| if axis == last_axis { length / ROW_WEIGHT } else { length };
        halve_until(&mut shape, CHUNK_BYTES / element_bytes, side);
        if self.has_steps() {
            shape[0] = (SHARED_CHUNK_BYTES / (product(&shape) * element_bytes)).max(1);
        }
        shape
    }

    /// The shape of its shards: as given, or else about two for each of `ranks` in a step, and as many steps as fit.
    pub(crate) fn shard_shape(&self, ranks: usize) -> Vec<u64> {
        if let Some(shape) = &self.shards {
            return shape.clone();
        }
        let chunk_shape = self.chunk_shape();
        let chunk_bytes = product(&chunk_shape).saturating_mul(self.element.size_bytes());
        let chunks_along = |(length, chunk_length): (u64, &u64)| length.div_ceil(*chunk_length).max(1);
        let mut chunks: Vec<u64> = self.shape(1).into_iter().zip(&chunk_shape).map(chunks_along).collect();

        let most_chunks = (MAX_SHARD_BYTES / chunk_bytes).clamp(1, MAX_SHARD_CHUNKS);
        let fair_chunks = product(&chunks).div_ceil(SHARDS_PER_RANK * ranks as u64);
        let step_chunks = fair_chunks.max(LEAST_SHARD_BYTES / chunk_bytes).min(most_chunks);
        // A shard that is close to a cube is the likeliest to lie within one rank's block.
        halve_until(&mut chunks, step_chunks, |axis, count| count.saturating_mul(chunk_shape[axis]));
        if self.has_steps() {
            chunks[0] = most_chunks / product(&chunks);
        }
        chunks.iter().zip(&chunk_shape).map(|(count, length)| count * length).collect()
    }
}

/// Halves the axis with the longest `side`, the first of equals, until the product of `counts` is at most `limit`.
fn halve_until(counts: &mut [u64], limit: u64, side: impl Fn(usize, u64) -> u64) {
    while product(counts) > limit.max(1) {
        let divisible = (0..counts.len()).rev().filter(|&axis| counts[axis] > 1);
        let axis = divisible.max_by_key(|&axis| side(axis, counts[axis])).expect("the product is above 1");
        counts[axis] = counts[axis].div_ceil(2);
    }
}

fn product(lengths: &[u64]) -> u64 {
    lengths.iter().copied().fold(1, u64::saturating_mul)
}

#[cfg(test)]
mod tests {
    use crate::schema::Schema;

    #[test]
    fn defaults_suit_the_variable_and_the_ranks() {
        let schema = Schema::new().unlimited("t").dimension("z", 512).dimension("y", 4096).dimension("x", 1000);
        let schema = schema.variable::<f64>("t", ["t"]).variable::<f32>("map", ["t", "y", "x"]);
        let schema = schema.variable::<f64>("cube", ["z", "z", "z"]).variable::<u8>("flag", []);
        let [time, map, cube, flag] = schema.variables() else { panic!("four variables were declared") };
        assert_eq!(time.chunk_shape(), [512]);
        assert_eq!(time.shard_shape(8), [512 * 1024]);
        assert_eq!(map.chunk_shape(), [1, 256, 1000]);
        assert_eq!(map.shard_shape(8), [32, 1024, 1000]);
        assert_eq!(cube.chunk_shape(), [32, 32, 128]);
        assert_eq!(cube.shard_shape(1), [256, 256, 256]);
        assert_eq!(cube.shard_shape(32), [128, 128, 128]);
        assert!(flag.chunk_shape().is_empty() && flag.shard_shape(8).is_empty());
    }
}
