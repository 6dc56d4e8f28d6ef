//! One rank's stock of shared blocks.

use std::collections::BTreeMap;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::segment::{BLOCK_HEADER_BYTES, Block, PAGE_BYTES, Segment};
use crate::comm::pool::{WarmBlocks, size_class_bytes};

const SMALLEST_BLOCK_BYTES: usize = 256;
/// Powers of two up to two pages, which a page of data with its headers just needs.
const SMALL_CLASSES: usize = 6;

pub(super) struct Allocator {
    segment: Arc<Segment>,
    rank: usize,
    small: [Vec<Block>; SMALL_CLASSES],
    warm: WarmBlocks<Block>,
    /// Blocks whose memory was given back, by length.
    deflated: BTreeMap<usize, Vec<Block>>,
}

fn small_class(block_bytes: usize) -> usize {
    block_bytes.div_ceil(SMALLEST_BLOCK_BYTES).next_power_of_two().ilog2() as usize
}

impl Allocator {
    pub fn new(segment: Arc<Segment>, rank: usize) -> Self {
        Self { segment, rank, small: Default::default(), warm: WarmBlocks::new(1), deflated: BTreeMap::new() }
    }

    /// A block whose payload is at least `len_bytes` long.
    pub fn allocate(&mut self, len_bytes: usize) -> io::Result<Block> {
        let least_bytes = len_bytes + BLOCK_HEADER_BYTES;
        let class = small_class(least_bytes);
        if self.small.get(class).is_none_or(Vec::is_empty) {
            self.collect_returned()?;
        }
        if let Some(free) = self.small.get_mut(class) {
            return free.pop().map_or_else(|| self.segment.grow(SMALLEST_BLOCK_BYTES << class, self.rank), Ok);
        }
        if let Some(block) = self.warm.take(least_bytes) {
            return Ok(block);
        }
        let block_bytes = (size_class_bytes(len_bytes) + BLOCK_HEADER_BYTES).next_multiple_of(PAGE_BYTES);
        match self.deflated.get_mut(&block_bytes).and_then(Vec::pop) {
            Some(block) => self.segment.inflate(&block).map(|()| block),
            None => self.segment.grow(block_bytes, self.rank),
        }
    }

    fn collect_returned(&mut self) -> io::Result<()> {
        let mut large = Vec::new();
        for block in self.segment.take(&self.segment.slots()[self.rank].returned) {
            let block = block?;
            self.small.get_mut(small_class(block.block_bytes())).unwrap_or(&mut large).push(block);
        }
        for block in large.into_iter().rev() {
            let block_bytes = block.block_bytes();
            self.warm.give(block, block_bytes, |cold| {
                self.segment.deflate(&cold);
                self.deflated.entry(cold.block_bytes()).or_default().push(cold);
            });
        }
        Ok(())
    }
}

/// A block in a user's hands. Dropping it returns it to the rank that lent it.
pub(super) struct Loan {
    segment: Arc<Segment>,
    /// `None` only on the way out.
    block: Option<Block>,
    len_bytes: usize,
}

impl Loan {
    pub fn new(segment: &Arc<Segment>, block: Block, len_bytes: usize) -> Self {
        Self { segment: Arc::clone(segment), block: Some(block), len_bytes }
    }

    pub fn is_in(&self, segment: &Arc<Segment>) -> bool {
        Arc::ptr_eq(&self.segment, segment)
    }

    /// Only for a holder of the segment that the loan [`is_in`](Self::is_in).
    pub fn into_block(mut self) -> Block {
        self.block.take().expect("a loan has its block")
    }
}

pub(super) fn return_to_lender(segment: &Segment, block: Block) {
    // Stacks of returned blocks are never closed.
    let _ = segment.slots()[block.lender()].returned.push(block);
}

impl Deref for Loan {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.block.as_ref().expect("a loan has its block").payload()[..self.len_bytes]
    }
}

impl DerefMut for Loan {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.block.as_mut().expect("a loan has its block").payload_mut()[..self.len_bytes]
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            return_to_lender(&self.segment, block);
        }
    }
}
