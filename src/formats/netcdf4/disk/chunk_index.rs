//! Listing the chunks of a dataset, whichever of HDF5's six indexes it has.

use super::btree1::{self, CHUNK_TREE, ChunkKey};
use super::bytes::{Fields, damaged};
use super::dataspace::{Dataspace, UNLIMITED};
use super::layout::{Index, Layout, StoredChunk};
use super::object::Dataset;
use super::reader::Reader;
use super::{btree2, chunk_arrays};
use crate::Result;

const STRUCTURE: &str = "a chunk index";

/// Shows `visit` each chunk inside the dataset, with the index of its first element. The dataset's chunks have its
/// number of axes, and `chunk_bytes` before they are filtered.
pub fn for_each_chunk(
    reader: &mut Reader<'_>,
    dataset: &Dataset,
    chunk_bytes: u32,
    mut visit: impl FnMut(&[u64], StoredChunk) -> Result<()>,
) -> Result<()> {
    let &Layout::Chunked { ref chunk_shape, has_plain_edges, index, address: Some(address) } = &dataset.layout else {
        return Ok(());
    };
    let (shape, axes) = (&dataset.space.shape, chunk_shape.len());
    let mut found = |start: Vec<u64>, mut chunk: StoredChunk| {
        if (0..axes).any(|axis| !start[axis].is_multiple_of(chunk_shape[axis])) {
            return Err(damaged(format!("{STRUCTURE} lists a chunk at {start:?}, where none can start")));
        }
        if (0..axes).any(|axis| start[axis] >= shape[axis]) {
            return Ok(());
        }
        if has_plain_edges && (0..axes).any(|axis| shape[axis] - start[axis] < chunk_shape[axis]) {
            chunk.skipped_filters = u32::MAX;
        }
        visit(&start, chunk)
    };
    let plain_chunk = |address| StoredChunk { address, len_bytes: chunk_bytes, skipped_filters: 0 };
    let numbering = Numbering::new(&dataset.space, chunk_shape);
    let mut array_entry = |position: u64, entry: &[u8]| match parse_entry(entry, chunk_bytes)? {
        Some(chunk) => found(numbering.start_of(position), chunk),
        None => Ok(()),
    };

    match index {
        Index::FixedArray => chunk_arrays::visit_fixed(reader, address, &mut array_entry),
        Index::ExtensibleArray => chunk_arrays::visit_extensible(reader, address, &mut array_entry),
        Index::Single(None) => found(vec![0; axes], plain_chunk(address)),
        Index::Single(Some((len_bytes, skipped_filters))) => {
            found(vec![0; axes], StoredChunk { address, len_bytes, skipped_filters })
        }
        Index::Implicit => {
            let count = numbering.chunks_along.iter().copied().fold(1, u64::saturating_mul);
            reader.check_range(address, count.saturating_mul(chunk_bytes.into()), "a run of chunks")?;
            reader.charge(count.saturating_mul(8))?;
            let chunk_at = |position: u64| plain_chunk(address + position * u64::from(chunk_bytes));
            (0..count).try_for_each(|position| found(numbering.start_of(position), chunk_at(position)))
        }
        Index::BTree1 => {
            btree1::for_each_entry(reader, address, CHUNK_TREE, ChunkKey::encoded_bytes(axes), |_, key, address| {
                let ChunkKey { len_bytes, skipped_filters, start } = ChunkKey::parse(key, axes)?;
                // Unlike the arrays, a tree lists only chunks that exist, and it has no checksum.
                if start.iter().zip(&dataset.space.max_shape).any(|(coordinate, limit)| coordinate > limit) {
                    return Err(damaged(format!("{STRUCTURE} lists a chunk at {start:?}, outside its dataset")));
                }
                found(start, StoredChunk { address, len_bytes, skipped_filters })
            })
        }
        Index::BTree2 => btree2::for_each_record(reader, address, |_, record| {
            let mut fields = Fields::new(record, STRUCTURE);
            let entry = fields.take(record.len().saturating_sub(8 * axes) as u64)?;
            let start = chunk_shape.iter().map(|length| Ok(fields.number(8)?.saturating_mul(*length)));
            let start = start.collect::<Result<_>>()?;
            parse_entry(entry, chunk_bytes)?.map_or(Ok(()), |chunk| found(start, chunk))
        }),
    }
}

/// An address and, if the dataset has filters, a length and the filters that were skipped.
fn parse_entry(entry: &[u8], chunk_bytes: u32) -> Result<Option<StoredChunk>> {
    let mut fields = Fields::new(entry, STRUCTURE);
    let Some(address) = fields.address()? else { return Ok(None) };
    let Some(length_bytes) = fields.rest().len().checked_sub(4) else {
        return Ok(Some(StoredChunk { address, len_bytes: chunk_bytes, skipped_filters: 0 }));
    };
    let len_bytes = u32::try_from(fields.number(length_bytes as u64)?).unwrap_or(u32::MAX);
    Ok(Some(StoredChunk { address, len_bytes, skipped_filters: fields.number(4)? as u32 }))
}

/// The order of the chunks in an array: C order over the dataset's largest shape, but with an unlimited axis first.
struct Numbering<'a> {
    chunk_shape: &'a [u64],
    chunks_along: Vec<u64>,
    slowest_axis: usize,
}

impl<'a> Numbering<'a> {
    fn new(space: &Dataspace, chunk_shape: &'a [u64]) -> Self {
        let chunks_along = space.max_shape.iter().zip(chunk_shape).map(|(length, chunk)| length.div_ceil(*chunk));
        let slowest_axis = space.max_shape.iter().position(|&length| length == UNLIMITED).unwrap_or(0);
        Self { chunk_shape, chunks_along: chunks_along.collect(), slowest_axis }
    }

    fn start_of(&self, mut position: u64) -> Vec<u64> {
        let mut start = vec![0; self.chunk_shape.len()];
        for axis in (0..start.len()).rev().filter(|&axis| axis != self.slowest_axis) {
            let chunks = self.chunks_along[axis].max(1);
            start[axis] = position % chunks * self.chunk_shape[axis];
            position /= chunks;
        }
        start[self.slowest_axis] = position.saturating_mul(self.chunk_shape[self.slowest_axis]);
        start
    }
}
