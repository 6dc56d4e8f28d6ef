//! A ring of two slots in loom's types, which fail a test on any access that the protocol has not ordered.

use std::sync::Arc;

use fcoll::comm::Tag;
use loom::cell::UnsafeCell;
pub use loom::sync::Mutex;
use loom::sync::MutexGuard;
pub use loom::sync::atomic::{AtomicU64, fence};

pub const SLOTS: u64 = 2;
pub const PAYLOAD_BYTES: usize = 4;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

#[derive(Default)]
struct Memory {
    taken: AtomicU64,
    stamps: [AtomicU64; SLOTS as usize],
    contents: [UnsafeCell<(Tag, [u8; PAYLOAD_BYTES])>; SLOTS as usize],
}

// SAFETY: loom runs one thread at a time, and checks that the accesses to the cells are ordered.
unsafe impl Sync for Memory {}

#[derive(Clone, Default)]
pub struct Ring(Arc<Memory>);

impl Ring {
    pub fn taken(&self) -> &AtomicU64 {
        &self.0.taken
    }

    pub fn stamp(&self, position: u64) -> &AtomicU64 {
        &self.0.stamps[(position % SLOTS) as usize]
    }

    pub unsafe fn write(&self, position: u64, tag: Tag, bytes: &[u8]) {
        let mut payload = [0; PAYLOAD_BYTES];
        payload[..bytes.len()].copy_from_slice(bytes);
        // SAFETY: loom has checked the access.
        self.0.contents[(position % SLOTS) as usize].with_mut(|slot| unsafe { *slot = (tag, payload) });
    }

    pub fn spans_lines(len_bytes: usize) -> bool {
        len_bytes > 1
    }

    pub unsafe fn claim_lines(&self, position: u64, _len_bytes: usize) {
        // SAFETY: as in `write`.
        unsafe { self.write(position, 0, &[]) }
    }

    pub unsafe fn read(&self, position: u64, len_bytes: usize) -> (Tag, Vec<u8>) {
        // SAFETY: as in `write`.
        let (tag, payload) = self.0.contents[(position % SLOTS) as usize].with(|slot| unsafe { *slot });
        (tag, payload[..len_bytes].to_vec())
    }
}
