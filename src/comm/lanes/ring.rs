//! The memory of one lane, which may lie in a mapping that processes share.
//!
//! The protocol takes its atomics and locks from here too, so that a test can put loom's in their place.

use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
pub(super) use std::sync::Mutex;
pub(super) use std::sync::atomic::{AtomicU64, fence};

use crate::comm::Tag;
pub(super) use crate::mutex::lock;

pub(super) const SLOTS: u64 = 8;
/// With its header a slot is an odd number of line pairs, so that slots fall into different cache sets.
pub(super) const PAYLOAD_BYTES: usize = 8320 - HEADER_BYTES;
const HEADER_BYTES: usize = 24;
const FIRST_LINE_PAYLOAD_BYTES: usize = 64 - HEADER_BYTES;
/// A received buffer is often reused for the answer, which may be longer.
const LEAST_CAPACITY_BYTES: usize = 256;

#[repr(C, align(128))]
struct Slot {
    stamp: AtomicU64,
    tag: [u8; 16],
    payload: [u8; PAYLOAD_BYTES],
}

#[repr(C, align(128))]
pub(super) struct RingMemory {
    taken: AtomicU64,
    slots: [Slot; SLOTS as usize],
}

/// A `position` is the number of messages before one. It picks that message's slot.
pub(super) struct Ring {
    memory: NonNull<RingMemory>,
    _owner: Arc<dyn Send + Sync>,
}

// SAFETY: the safe methods reach only atomics, and the callers of the others keep to one thread for each slot.
unsafe impl Send for Ring {}
// SAFETY: as above.
unsafe impl Sync for Ring {}

impl Ring {
    /// # Safety
    /// `memory` is aligned, began as zeros, and lives as long as `owner`.
    pub unsafe fn new(memory: NonNull<RingMemory>, owner: Arc<dyn Send + Sync>) -> Self {
        Self { memory, _owner: owner }
    }

    pub fn taken(&self) -> &AtomicU64 {
        // SAFETY: the owner keeps the memory.
        unsafe { &(*self.memory.as_ptr()).taken }
    }

    pub fn stamp(&self, position: u64) -> &AtomicU64 {
        // SAFETY: as in `taken`.
        unsafe { &(*self.slot(position)).stamp }
    }

    fn slot(&self, position: u64) -> *mut Slot {
        // SAFETY: as in `taken`; no reference is made.
        unsafe { &raw mut (*self.memory.as_ptr()).slots[(position % SLOTS) as usize] }
    }

    /// # Safety
    /// No other thread uses the slot's contents, and `bytes` are at most [`PAYLOAD_BYTES`] long.
    pub unsafe fn write(&self, position: u64, tag: Tag, bytes: &[u8]) {
        let slot = self.slot(position);
        // The watched line is written last and all at once, so that the reader does not snatch it back half done.
        let (first, rest) = bytes.split_at(bytes.len().min(FIRST_LINE_PAYLOAD_BYTES));
        // SAFETY: by the caller's promises.
        unsafe {
            let payload = (&raw mut (*slot).payload).cast::<u8>();
            ptr::copy_nonoverlapping(rest.as_ptr(), payload.add(first.len()), rest.len());
            ptr::copy_nonoverlapping(first.as_ptr(), payload, first.len());
            (*slot).tag = tag.to_ne_bytes();
        }
    }

    /// Whether a message reaches past the line that the reader watches.
    pub fn spans_lines(len_bytes: usize) -> bool {
        len_bytes > FIRST_LINE_PAYLOAD_BYTES
    }

    /// Takes the cache lines for a message of `len_bytes` back from the reader, all but the watched one.
    ///
    /// # Safety
    /// As for [`write`](Self::write).
    pub unsafe fn claim_lines(&self, position: u64, len_bytes: usize) {
        let rest_bytes = len_bytes.saturating_sub(FIRST_LINE_PAYLOAD_BYTES);
        // SAFETY: by the caller's promises.
        unsafe {
            let payload = (&raw mut (*self.slot(position)).payload).cast::<u8>();
            payload.add(FIRST_LINE_PAYLOAD_BYTES).write_bytes(0, rest_bytes);
        }
    }

    /// # Safety
    /// No other thread changes the slot's contents, and `len_bytes` is at most [`PAYLOAD_BYTES`].
    pub unsafe fn read(&self, position: u64, len_bytes: usize) -> (Tag, Vec<u8>) {
        let slot = self.slot(position);
        let mut bytes = Vec::with_capacity(len_bytes.max(LEAST_CAPACITY_BYTES));
        // SAFETY: by the caller's promises.
        unsafe {
            bytes.extend_from_slice(slice::from_raw_parts((&raw const (*slot).payload).cast(), len_bytes));
            (Tag::from_ne_bytes((*slot).tag), bytes)
        }
    }
}
