//! Recycling of message buffers.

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

/// Freed blocks that are kept because they are warm, up to a limit.
pub(super) struct WarmBlocks<B> {
    /// Each with its capacity in bytes.
    oldest_first: VecDeque<(B, usize)>,
    bytes: usize,
    limit_bytes: usize,
}

impl<B> WarmBlocks<B> {
    /// For `ranks` ranks to share.
    pub fn new(ranks: usize) -> Self {
        let limit_bytes = KEPT_BYTES_PER_RANK.saturating_mul(ranks).min(MOST_KEPT_BYTES);
        Self { oldest_first: VecDeque::new(), bytes: 0, limit_bytes }
    }

    /// The most recently freed block that is large enough and not wastefully so.
    pub fn take(&mut self, least_bytes: usize) -> Option<B> {
        let fits = |(_, capacity_bytes): &(B, usize)| (least_bytes..=2 * least_bytes).contains(capacity_bytes);
        let age = self.oldest_first.iter().rev().take(SEARCHED_BLOCKS).position(fits)?;
        let (block, capacity_bytes) = self.oldest_first.remove(self.oldest_first.len() - 1 - age)?;
        self.bytes -= capacity_bytes;
        Some(block)
    }

    /// Keeps `block`, and passes to `evict` whatever no longer fits.
    pub fn give(&mut self, block: B, capacity_bytes: usize, mut evict: impl FnMut(B)) {
        if capacity_bytes > self.limit_bytes {
            return evict(block);
        }
        self.bytes += capacity_bytes;
        self.oldest_first.push_back((block, capacity_bytes));
        while self.bytes > self.limit_bytes
            && let Some((oldest, its_bytes)) = self.oldest_first.pop_front()
        {
            self.bytes -= its_bytes;
            evict(oldest);
        }
    }
}

/// Lends heap memory.
pub(super) struct Pool(Mutex<WarmBlocks<Vec<u8>>>);

impl Pool {
    /// A pool for `ranks` ranks to share.
    pub fn new(ranks: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(WarmBlocks::new(ranks))))
    }

    pub fn lend(self: &Arc<Self>, len_bytes: usize) -> Result<Buffer> {
        if len_bytes < POOLED_FROM_BYTES {
            return Ok(vec![0; len_bytes].into());
        }
        check_length(len_bytes)?;
        let warm = lock(&self.0).take(len_bytes + ALIGNMENT_BYTES);
        let block = match warm {
            Some(block) => block,
            None => bytemuck::try_zeroed_vec(size_class_bytes(len_bytes) + ALIGNMENT_BYTES).map_err(|()| {
                Error::io(&format!("allocate a message of {len_bytes} bytes"), &rustix::io::Errno::NOMEM.into())
            })?,
        };
        let start = block.as_ptr().addr().wrapping_neg() % ALIGNMENT_BYTES;
        Ok(Buffer::lent(Pooled { block, start, len_bytes, pool: Arc::clone(self) }))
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
        let capacity_bytes = self.block.len();
        lock(&self.pool.0).give(mem::take(&mut self.block), capacity_bytes, drop);
    }
}
