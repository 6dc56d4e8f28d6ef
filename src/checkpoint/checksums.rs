//! Block checksums, computed and checked by each aggregator while its window is in cache.

use std::ops::Range;
use std::sync::Arc;

use super::array::{ArrayInfo, Damage, overlapping};
use super::header::{BLOCK_BYTES, CHECKSUM_BYTES, Header};
use crate::storage::{StorageFile, read_full_at};
use crate::strategies::ranges::joined;
use crate::{Datatype, Error, ErrorKind, Result, Visitor, WindowView};

/// The entries of 16 GiB. Beyond that, the kernel's read-ahead has taken over.
const MAX_PREFETCH_BYTES: u64 = 1 << 20;

fn checksum(block: &[u8]) -> [u8; CHECKSUM_BYTES as usize] {
    crc_fast::crc32_iscsi(block).to_le_bytes()
}

/// Sorts ranges and joins those that touch.
pub(super) fn union(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    joined(ranges, 0).collect()
}

/// Computes the checksums of the windows that this rank writes, and refuses a window with a gap.
pub(super) struct Summer<'a> {
    arrays: &'a [ArrayInfo],
    /// Each window's offset in the table, and its checksums.
    windows: Vec<(u64, Vec<u8>)>,
}

impl<'a> Summer<'a> {
    pub fn new(arrays: &'a [ArrayInfo]) -> Self {
        Self { arrays, windows: Vec::new() }
    }

    /// This rank's entries of the table: their layout in it, and their bytes.
    pub fn finish(mut self) -> (Result<Datatype>, Vec<u8>) {
        self.windows.sort_unstable_by_key(|&(offset, _)| offset);
        let (lengths, offsets): (Vec<u64>, Vec<i64>) =
            self.windows.iter().map(|(offset, sums)| (sums.len() as u64, offset.cast_signed())).unzip();
        (Datatype::byte().hindexed(&lengths, &offsets), self.windows.into_iter().flat_map(|(_, sums)| sums).collect())
    }
}

impl Visitor for Summer<'_> {
    fn visit(&mut self, window: &WindowView<'_>) -> Result<()> {
        if let Some(gap) = window.first_gap() {
            let array = overlapping(self.arrays, gap.clone()).next().expect("rank 0 supplies the whole header");
            return Err(Error::invalid(format!(
                "array {:?}: no rank supplied element {:?}; to leave elements out, give a fill value",
                array.name,
                array.index_at(gap.start)
            )));
        }
        let sums = window.bytes().chunks(BLOCK_BYTES as usize).flat_map(checksum).collect();
        self.windows.push((window.offset() / BLOCK_BYTES * CHECKSUM_BYTES, sums));
        Ok(())
    }
}

/// Compares the windows that this rank reads with their entries of the table.
pub(super) struct Checker<'a> {
    header: &'a Header,
    file: Arc<dyn StorageFile>,
    stored: Vec<u8>,
    /// Where bad blocks are collected. Without it, the first one fails the read.
    bad_blocks: Option<&'a mut Vec<Range<u64>>>,
}

impl<'a> Checker<'a> {
    pub fn new(header: &'a Header, file: Arc<dyn StorageFile>, bad_blocks: Option<&'a mut Vec<Range<u64>>>) -> Self {
        Self { header, file, stored: Vec::new(), bad_blocks }
    }

    /// Fetches the entries for these bytes ahead of the data. Asked for later, a page of them would wait for all the
    /// megabytes in the device's queue, while the aggregator that waits lets that queue run dry.
    pub fn prefetch(&self, bytes: Range<u64>) {
        let (start, end) = (self.entry_offset(bytes.start), self.entry_offset(bytes.end) + CHECKSUM_BYTES);
        self.file.will_need(start..end.min(start + MAX_PREFETCH_BYTES));
    }

    fn entry_offset(&self, offset: u64) -> u64 {
        self.header.table.start + offset / self.header.block_bytes * CHECKSUM_BYTES
    }
}

impl Visitor for Checker<'_> {
    fn visit(&mut self, window: &WindowView<'_>) -> Result<()> {
        let block_bytes = self.header.block_bytes;
        let blocks = window.bytes().chunks(block_bytes as usize);
        let entries_offset = self.entry_offset(window.offset());
        self.stored.resize(blocks.len() * CHECKSUM_BYTES as usize, 0);
        let count = read_full_at(&*self.file, &mut self.stored, entries_offset)
            .map_err(|error| Error::io("read the checksums", &error))?;
        if count < self.stored.len() {
            return Err(Error::new(ErrorKind::Damaged, "the file was truncated while it was open"));
        }
        for (index, (block, stored)) in blocks.zip(self.stored.chunks(CHECKSUM_BYTES as usize)).enumerate() {
            if checksum(block) != stored {
                let start = window.offset() + index as u64 * block_bytes;
                let bytes = start..start + block.len() as u64;
                let Some(bad_blocks) = &mut self.bad_blocks else {
                    return Err(Error::new(ErrorKind::Damaged, Damage::new(bytes, &self.header.arrays).to_string()));
                };
                bad_blocks.push(bytes);
            }
        }
        Ok(())
    }
}
