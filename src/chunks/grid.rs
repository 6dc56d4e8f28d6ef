//! How an array is cut into chunks, and how those are numbered.

use crate::{Error, Result};

/// A rank holds a chunk and its encoded form in memory at once. Dask makes chunks of 128 MiB.
const MAX_CHUNK_BYTES: u64 = 1 << 30;
/// A shard's index is held in memory.
const MAX_SHARD_CHUNKS: u64 = 1 << 22;
/// Cutting an array back lists the chunks of one step in memory, and looks at each.
const MAX_CUT_CHUNKS: u64 = 1 << 24;
/// Leaves room for the arithmetic on offsets.
const MAX_ARRAY_BYTES: u64 = 1 << 62;

/// An array in C order, cut into chunks of one shape. Chunks at its far edges stick out, and are stored whole.
///
/// Chunks may be grouped into *shards*: boxes of chunks that only one rank writes at a time. Chunks are numbered shard
/// by shard, both in C order, so their numbers stay the same when the first axis grows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChunkGrid {
    shape: Vec<u64>,
    chunk_shape: Vec<u64>,
    /// The chunks of one shard along each axis.
    shard_chunks: Vec<u64>,
    element_bytes: u64,
}

impl ChunkGrid {
    /// A grid in which every chunk is a shard of its own.
    ///
    /// # Errors
    /// If a chunk is empty or larger than 1 GiB, or the array is larger than 2^62 bytes.
    pub fn new(shape: &[u64], chunk_shape: &[u64], element_bytes: u64) -> Result<Self> {
        if chunk_shape.len() != shape.len() || chunk_shape.contains(&0) || element_bytes == 0 {
            return Err(Error::invalid(format!("an array of {shape:?} cannot have chunks of {chunk_shape:?}")));
        }
        if product(chunk_shape.iter().copied()).saturating_mul(element_bytes) > MAX_CHUNK_BYTES {
            return Err(Error::invalid(format!("a chunk of {chunk_shape:?} is larger than the limit of 1 GiB")));
        }
        let shard_chunks = vec![1; shape.len()];
        Self { shape: shape.into(), chunk_shape: chunk_shape.into(), shard_chunks, element_bytes }.checked()
    }

    /// Groups the chunks into shards of `shard_shape` elements.
    pub fn sharded(self, shard_shape: &[u64]) -> Result<Self> {
        let axes = || shard_shape.iter().zip(&self.chunk_shape);
        let is_whole = |(&shard, &chunk): (&u64, &u64)| shard > 0 && shard.is_multiple_of(chunk);
        if shard_shape.len() != self.shape.len() || !axes().all(is_whole) {
            let cause = format!("a shard of {shard_shape:?} is not whole chunks of {:?}", self.chunk_shape);
            return Err(Error::invalid(cause));
        }
        let shard_chunks: Vec<u64> = axes().map(|(shard, chunk)| shard / chunk).collect();
        if product(shard_chunks.iter().copied()) > MAX_SHARD_CHUNKS {
            return Err(Error::invalid(format!("a shard of {shard_shape:?} has more than {MAX_SHARD_CHUNKS} chunks")));
        }
        Self { shard_chunks, ..self }.checked()
    }

    /// The same grid with another length of the first axis, which it must have.
    pub fn with_first_length(&self, length: u64) -> Result<Self> {
        let mut grid = self.clone();
        *grid.shape.first_mut().ok_or_else(|| Error::invalid("an array without axes cannot grow"))? = length;
        grid.checked()
    }

    /// The most that [`with_first_length`](Self::with_first_length) accepts, or 0 for an array without axes.
    pub fn max_first_length(&self) -> u64 {
        let Some(chunk_length) = self.chunk_shape.first() else { return 0 };
        let layer_shards = product((1..self.shape.len()).map(|axis| self.shards_along(axis).max(1)));
        let layer_bytes = layer_shards * self.chunks_per_shard() * self.chunk_bytes() as u64;
        MAX_ARRAY_BYTES / layer_bytes * self.shard_chunks[0] * chunk_length
    }

    fn checked(self) -> Result<Self> {
        let shards = product((0..self.shape.len()).map(|axis| self.shards_along(axis).max(1)));
        if shards.saturating_mul(self.chunks_per_shard() * self.chunk_bytes() as u64) > MAX_ARRAY_BYTES {
            return Err(Error::invalid(format!("an array of {:?} is larger than 2^62 bytes", self.shape)));
        }
        Ok(self)
    }

    /// The shape of the array.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The shape of a chunk.
    pub fn chunk_shape(&self) -> &[u64] {
        &self.chunk_shape
    }

    /// How many chunks a shard has along each axis.
    pub fn shard_chunks(&self) -> &[u64] {
        &self.shard_chunks
    }

    /// The size of a chunk before it is encoded.
    pub fn chunk_bytes(&self) -> usize {
        (product(self.chunk_shape.iter().copied()) * self.element_bytes) as usize
    }

    /// How many chunks a shard has. Chunk `n` is number `n % chunks_per_shard` of shard `n / chunks_per_shard`.
    pub fn chunks_per_shard(&self) -> u64 {
        self.shard_chunks.iter().product()
    }

    /// The position of a shard along each axis, counted in shards.
    pub fn shard_position(&self, shard: u64) -> Vec<u64> {
        unravel(shard, self.shape.len(), |axis| self.shards_along(axis))
    }

    /// The index of a chunk's first element.
    pub fn chunk_start(&self, chunk: u64) -> Vec<u64> {
        let shard = self.shard_position(chunk / self.chunks_per_shard());
        let within = unravel(chunk % self.chunks_per_shard(), self.shape.len(), |axis| self.shard_chunks[axis]);
        let start = |axis: usize| (shard[axis] * self.shard_chunks[axis] + within[axis]) * self.chunk_shape[axis];
        (0..self.shape.len()).map(start).collect()
    }

    /// The number of the chunk that holds the element at `index`.
    pub fn chunk_at(&self, index: &[u64]) -> u64 {
        let (mut shard, mut within) = (0, 0);
        for (axis, &coordinate) in index.iter().enumerate() {
            let position = coordinate / self.chunk_shape[axis];
            shard = shard * self.shards_along(axis) + position / self.shard_chunks[axis];
            within = within * self.shard_chunks[axis] + position % self.shard_chunks[axis];
        }
        shard * self.chunks_per_shard() + within
    }

    /// One more than the highest number of a chunk.
    pub(super) fn chunk_count(&self) -> u64 {
        product((0..self.shape.len()).map(|axis| self.shards_along(axis))) * self.chunks_per_shard()
    }

    pub(super) fn element_bytes(&self) -> u64 {
        self.element_bytes
    }

    /// The bytes of a chunk that lie inside the array.
    pub(crate) fn bytes_inside(&self, chunk: u64) -> usize {
        let start = self.chunk_start(chunk);
        let inside = |axis: usize| self.shape[axis].saturating_sub(start[axis]).min(self.chunk_shape[axis]);
        (product((0..self.shape.len()).map(inside)) * self.element_bytes) as usize
    }

    /// The chunks that the end of the first axis cuts in two.
    pub(super) fn cut_by_first_length(&self) -> Result<impl ExactSizeIterator<Item = u64>> {
        let chunks_along = |axis: usize| self.shape[axis].div_ceil(self.chunk_shape[axis]);
        let is_cut = self.shape.first().is_some_and(|length| !length.is_multiple_of(self.chunk_shape[0]));
        let count = if is_cut { product((1..self.shape.len()).map(chunks_along)) } else { 0 };
        if count > MAX_CUT_CHUNKS {
            return Err(Error::invalid(format!("one step lies in {count} chunks; the limit is {MAX_CUT_CHUNKS}")));
        }
        Ok((0..count as usize).map(move |number| {
            let mut index = unravel(number as u64, self.shape.len(), chunks_along);
            index.iter_mut().zip(&self.chunk_shape).for_each(|(coordinate, length)| *coordinate *= length);
            index[0] = self.shape[0];
            self.chunk_at(&index)
        }))
    }

    fn shards_along(&self, axis: usize) -> u64 {
        self.shape[axis].div_ceil(self.chunk_shape[axis] * self.shard_chunks[axis])
    }
}

/// The index that has this number in C order. The first axis has no bound, so its length is not asked for.
pub(super) fn unravel(mut number: u64, axes: usize, length: impl Fn(usize) -> u64) -> Vec<u64> {
    let mut index = vec![0; axes];
    for axis in (1..axes).rev() {
        let length = length(axis).max(1);
        index[axis] = number % length;
        number /= length;
    }
    if let Some(first) = index.first_mut() {
        *first = number;
    }
    index
}

fn product(lengths: impl Iterator<Item = u64>) -> u64 {
    lengths.fold(1, u64::saturating_mul)
}
