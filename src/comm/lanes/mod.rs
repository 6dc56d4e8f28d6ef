//! A short cut for small messages between ranks that share memory and are neighbours in the collectives' tree.
//!
//! Between distant cores a cache line is slow to change hands, and a trip through a general mailbox moves five or more,
//! one after another. A lane is a ring with one writer and one reader, who watches the very line that the message is
//! written to. Whatever does not fit goes through the mailbox, marked with its place among the lane's messages.
//!
//! [`ring`] is the memory, and [`protocol`] says who may touch it when. `tests/lanes` runs the protocol under loom.
#![allow(unsafe_code)]

mod protocol;
mod ring;

use std::ptr::NonNull;
use std::sync::Arc;

use self::protocol::Edge;
pub(super) use self::protocol::{AFTER_ALL, Lanes, Position};
use self::ring::{Ring, RingMemory};
use super::group::{children_of, parent_of};

/// Beyond this, ranks outnumber a machine's cores, and latency is the scheduler's.
pub(super) const MAX_RANKS_WITH_LANES: usize = 512;

impl Lanes {
    /// The memory that all the lanes of `ranks` ranks need: a multiple of 128 bytes.
    pub const fn memory_bytes(ranks: usize) -> usize {
        if ranks > MAX_RANKS_WITH_LANES { 0 } else { 2 * ranks.saturating_sub(1) * size_of::<RingMemory>() }
    }

    /// The lanes of all of `ranks` threads.
    pub fn on_heap(ranks: usize) -> impl Iterator<Item = Self> {
        const ALIGNMENT_BYTES: usize = align_of::<RingMemory>();
        let mut bytes = vec![0_u8; if ranks > 1 { Self::memory_bytes(ranks) + ALIGNMENT_BYTES } else { 0 }];
        let start = bytes.as_mut_ptr();
        let aligned = start.wrapping_add(start.addr().wrapping_neg() % ALIGNMENT_BYTES);
        let memory = NonNull::new(aligned).expect("an allocation does not wrap around");
        let owner = Arc::new(bytes);
        // SAFETY: the vector is zeroed and long enough, and is only kept, never read, from now on.
        (0..ranks).map(move |rank| unsafe { Self::in_memory(memory, owner.clone(), rank, ranks) })
    }

    /// # Safety
    /// `memory` is aligned to 128 bytes, is [`memory_bytes`](Self::memory_bytes) long, began as zeros, and lives as long
    /// as `owner`. It is used only by one `Lanes` for each rank.
    pub unsafe fn in_memory(memory: NonNull<u8>, owner: Arc<dyn Send + Sync>, rank: usize, ranks: usize) -> Self {
        let edge = |peer: usize| {
            // Every rank but 0 has one parent, and names the edge to it.
            let first_ring = 2 * (rank.max(peer) - 1);
            // SAFETY: the memory has two rings for each such rank. The peer takes them the other way round.
            unsafe {
                let ring = |upwards| Ring::new(memory.cast().add(first_ring + usize::from(upwards)), owner.clone());
                Edge::new(peer, ring(peer < rank), ring(peer > rank))
            }
        };
        let neighbours = parent_of(rank).into_iter().chain(children_of(rank, ranks));
        Self::new(neighbours.filter(|_| ranks <= MAX_RANKS_WITH_LANES).map(edge).collect())
    }
}
