//! One rank's stock of shared blocks.

use std::collections::BTreeMap;
use std::io;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use super::foreign_pages::ForeignPages;
use super::segment::{BLOCK_HEADER_BYTES, Block, PAGE_BYTES, Segment};
use crate::comm::pool::{WarmBlocks, size_class_bytes};
use crate::mutex::lock;

const SMALLEST_BLOCK_BYTES: usize = 256;
/// Powers of two up to two pages, which a page of data with its headers just needs.
const SMALL_CLASSES: usize = 6;
/// A rank keeps this many small blocks of each class that others sent it, and answers in them. Returning one costs
/// several cache misses on both sides.
const ADOPTED_BLOCKS: usize = 8;

pub(super) struct Allocator {
    segment: Arc<Segment>,
    rank: usize,
    stock: Mutex<Stock>,
}

struct Stock {
    small: [Vec<Block>; SMALL_CLASSES],
    warm: WarmBlocks<Block>,
    /// Blocks whose memory was given back, by length.
    deflated: BTreeMap<usize, Vec<Block>>,
    foreign_pages: ForeignPages,
}

fn small_class(block_bytes: usize) -> usize {
    block_bytes.div_ceil(SMALLEST_BLOCK_BYTES).next_power_of_two().ilog2() as usize
}

impl Allocator {
    pub fn new(segment: Arc<Segment>, rank: usize) -> Arc<Self> {
        let stock = Stock {
            small: Default::default(),
            warm: WarmBlocks::new(1),
            deflated: BTreeMap::new(),
            foreign_pages: ForeignPages::default(),
        };
        Arc::new(Self { segment, rank, stock: Mutex::new(stock) })
    }

    /// A block whose payload is at least `len_bytes` long.
    pub fn allocate(&self, len_bytes: usize) -> io::Result<Block> {
        let stock = &mut *lock(&self.stock);
        let least_bytes = len_bytes + BLOCK_HEADER_BYTES;
        let class = small_class(least_bytes);
        if stock.small.get(class).is_none_or(Vec::is_empty) {
            self.collect_returned(stock)?;
        }
        if let Some(free) = stock.small.get_mut(class) {
            return free.pop().map_or_else(|| self.segment.grow(SMALLEST_BLOCK_BYTES << class, self.rank), Ok);
        }
        if let Some(block) = stock.warm.take(least_bytes) {
            return Ok(block);
        }
        let block_bytes = (size_class_bytes(len_bytes) + BLOCK_HEADER_BYTES).next_multiple_of(PAGE_BYTES);
        match stock.deflated.get_mut(&block_bytes).and_then(Vec::pop) {
            Some(block) => self.segment.inflate(&block).map(|()| block),
            None => self.segment.grow(block_bytes, self.rank),
        }
    }

    fn collect_returned(&self, stock: &mut Stock) -> io::Result<()> {
        let mut large = Vec::new();
        for block in self.segment.take(&self.segment.slots()[self.rank].returned) {
            let block = block?;
            stock.small.get_mut(small_class(block.block_bytes())).unwrap_or(&mut large).push(block);
        }
        for block in large.into_iter().rev() {
            let block_bytes = block.block_bytes();
            stock.warm.give(block, block_bytes, |mut cold| {
                self.segment.deflate(&mut cold);
                stock.deflated.entry(cold.block_bytes()).or_default().push(cold);
            });
        }
        Ok(())
    }

    /// Takes a block of this segment that is no longer needed.
    pub fn free(&self, block: Block) {
        let mut stock = lock(&self.stock);
        let (class, range) = (small_class(block.block_bytes()), block.range());
        // Unmapping a small block would cost many times what sending it does.
        let is_large_and_foreign = class >= SMALL_CLASSES && block.lender() != self.rank;
        match stock.small.get_mut(class) {
            Some(free) if free.len() < ADOPTED_BLOCKS => free.push(block),
            // The push can fail only on a closed stack, and a stack of returned blocks is never closed.
            _ => drop(self.segment.slots()[block.lender()].returned.push(block)),
        }
        if is_large_and_foreign {
            stock.foreign_pages.note_read(range, |range| self.segment.memory.unmap(range));
        }
    }
}

/// A block in a user's hands. Dropping it frees it.
pub(super) struct Loan {
    allocator: Arc<Allocator>,
    /// `None` only on the way out.
    block: Option<Block>,
    len_bytes: usize,
}

impl Loan {
    pub fn new(allocator: &Arc<Allocator>, block: Block, len_bytes: usize) -> Self {
        Self { allocator: Arc::clone(allocator), block: Some(block), len_bytes }
    }

    pub fn is_in(&self, segment: &Arc<Segment>) -> bool {
        Arc::ptr_eq(&self.allocator.segment, segment)
    }

    /// Only for a holder of the segment that the loan [`is_in`](Self::is_in).
    pub fn into_block(mut self) -> Block {
        self.block.take().expect("a loan has its block")
    }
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
            self.allocator.free(block);
        }
    }
}
