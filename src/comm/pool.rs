//! Recycled heap buffers, for transports that send from ordinary memory.

use std::collections::VecDeque;
use std::mem;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use super::{Buffer, lock};
use crate::{Error, Result};

/// The allocator's own per-thread caches serve anything shorter faster than a shared pool does.
const POOLED_FROM_BYTES: usize = 4096;
const ALIGNMENT_BYTES: usize = 64;
/// A little more than the engine keeps in flight for one rank.
const KEPT_BYTES_PER_RANK: usize = 12 << 20;
const MOST_KEPT_BYTES: usize = 512 << 20;
/// Bounds the search for a fitting block. Older blocks are cold anyway.
const SEARCHED_BLOCKS: usize = 64;
/// The longest message: far beyond real use, yet far from overflowing any sum of lengths.
const MOST_MESSAGE_BYTES: u64 = 1 << 38;

/// Refuses a length that no transport lends.
pub(super) fn check_length(len_bytes: usize) -> Result<()> {
    if len_bytes as u64 > MOST_MESSAGE_BYTES {
        return Err(Error::invalid(format!("a message of {len_bytes} bytes is over the limit of 256 GiB")));
    }
    Ok(())
}

/// Rounds a length up by less than a quarter, so that messages of similar lengths can reuse each other's memory.
pub(super) fn size_class_bytes(len_bytes: usize) -> usize {
    len_bytes.next_multiple_of((len_bytes.next_power_of_two() / 8).max(ALIGNMENT_BYTES))
}

pub(super) struct Pool {
    limit_bytes: usize,
    free: Mutex<FreeBlocks>,
}

#[derive(Default)]
struct FreeBlocks {
    oldest_first: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Pool {
    /// A pool for `ranks` ranks to share.
    pub fn new(ranks: usize) -> Arc<Self> {
        let limit_bytes = KEPT_BYTES_PER_RANK.saturating_mul(ranks).min(MOST_KEPT_BYTES);
        Arc::new(Self { limit_bytes, free: Mutex::default() })
    }

    pub fn lend(self: &Arc<Self>, len_bytes: usize) -> Result<Buffer> {
        if len_bytes < POOLED_FROM_BYTES {
            return Ok(vec![0; len_bytes].into());
        }
        check_length(len_bytes)?;
        let block = match self.take(len_bytes + ALIGNMENT_BYTES) {
            Some(block) => block,
            None => bytemuck::try_zeroed_vec(size_class_bytes(len_bytes) + ALIGNMENT_BYTES).map_err(|()| {
                Error::io(&format!("allocate a message of {len_bytes} bytes"), &rustix::io::Errno::NOMEM.into())
            })?,
        };
        let start = block.as_ptr().addr().wrapping_neg() % ALIGNMENT_BYTES;
        Ok(Buffer::lent(Pooled { block, start, len_bytes, pool: Arc::clone(self) }))
    }

    fn take(&self, least_bytes: usize) -> Option<Vec<u8>> {
        let mut free = lock(&self.free);
        let fits = |block: &Vec<u8>| (least_bytes..=2 * least_bytes).contains(&block.len());
        let age = free.oldest_first.iter().rev().take(SEARCHED_BLOCKS).position(fits)?;
        let index = free.oldest_first.len() - 1 - age;
        let block = free.oldest_first.remove(index)?;
        free.bytes -= block.len();
        Some(block)
    }

    fn give(&self, block: Vec<u8>) {
        if block.len() > self.limit_bytes {
            return;
        }
        let mut free = lock(&self.free);
        free.bytes += block.len();
        free.oldest_first.push_back(block);
        while free.bytes > self.limit_bytes
            && let Some(oldest) = free.oldest_first.pop_front()
        {
            free.bytes -= oldest.len();
        }
    }
}

struct Pooled {
    block: Vec<u8>,
    start: usize,
    len_bytes: usize,
    pool: Arc<Pool>,
}

impl Deref for Pooled {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.block[self.start..][..self.len_bytes]
    }
}

impl DerefMut for Pooled {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.block[self.start..][..self.len_bytes]
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        self.pool.give(mem::take(&mut self.block));
    }
}
