//! Memory fit for direct I/O, and a pool that keeps it warm.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use memmap2::{MmapMut, MmapRaw};

/// The alignment of every buffer.
pub(super) const PAGE_BYTES: usize = 4096;
const HUGE_PAGE_BYTES: usize = 2 << 20;
/// From this size on, buffers lie in huge pages: the kernel pins 1 MiB as one piece instead of 256.
const LARGE_BYTES: usize = HUGE_PAGE_BYTES / 2;

/// Bytes that start on a multiple of 4,096 and never move.
pub struct AlignedBuffer {
    start: NonNull<u8>,
    len_bytes: usize,
    owner: Owner,
}

enum Owner {
    Heap(Layout),
    /// Two buffers may share one huge page.
    Slab {
        _pages: Arc<MmapRaw>,
    },
}

// SAFETY: a buffer is the only way to its bytes, like a `Box<[u8]>`.
unsafe impl Send for AlignedBuffer {}
// SAFETY: as above.
unsafe impl Sync for AlignedBuffer {}

impl AlignedBuffer {
    /// A buffer of `len_bytes` zeros.
    pub fn zeroed(len_bytes: usize) -> Self {
        if len_bytes >= LARGE_BYTES {
            let [buffer] = Self::in_huge_pages(len_bytes);
            return buffer;
        }
        let layout = layout_of(len_bytes);
        // SAFETY: the layout is not empty.
        let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout) });
        let start = start.unwrap_or_else(|| alloc::handle_alloc_error(layout));
        Self { start, len_bytes, owner: Owner::Heap(layout) }
    }

    fn in_huge_pages<const COUNT: usize>(len_bytes: usize) -> [Self; COUNT] {
        let layout = layout_of(len_bytes);
        let stride_bytes = layout.pad_to_align().size();
        let used_bytes = stride_bytes.checked_mul(COUNT).expect("the buffers fit in the address space");
        // The slack for alignment is never touched, so it costs no memory.
        let pages = MmapMut::map_anon(used_bytes.next_multiple_of(HUGE_PAGE_BYTES) + HUGE_PAGE_BYTES);
        let pages = Arc::new(MmapRaw::from(pages.unwrap_or_else(|_| alloc::handle_alloc_error(layout))));
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        let skip_bytes = pages.as_ptr().addr().wrapping_neg() % HUGE_PAGE_BYTES;
        std::array::from_fn(|index| {
            let start = pages.as_mut_ptr().wrapping_add(skip_bytes + index * stride_bytes);
            let start = NonNull::new(start).expect("a mapping is not at address zero");
            Self { start, len_bytes, owner: Owner::Slab { _pages: pages.clone() } }
        })
    }
}

fn layout_of(len_bytes: usize) -> Layout {
    Layout::from_size_align(len_bytes.max(1), PAGE_BYTES).expect("the buffer fits in the address space")
}

impl Deref for AlignedBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the owner keeps these bytes alive, they began as zeros, and no other buffer overlaps them.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len_bytes) }
    }
}

impl DerefMut for AlignedBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.start.as_ptr(), self.len_bytes) }
    }
}

impl Drop for AlignedBuffer {
    fn drop(&mut self) {
        if let Owner::Heap(layout) = self.owner {
            // SAFETY: `zeroed` allocated `start` with this layout.
            unsafe { alloc::dealloc(self.start.as_ptr(), layout) }
        }
    }
}

impl fmt::Debug for AlignedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AlignedBuffer({} bytes)", self.len_bytes)
    }
}

/// Idle buffers. It never holds more than one beyond the most that were out at once.
#[derive(Debug, Default)]
pub(crate) struct BufferPool {
    /// The most recently returned, which is the likeliest to be in cache, comes last.
    idle: Vec<AlignedBuffer>,
}

impl BufferPool {
    /// A buffer of at least `min_len_bytes`, holding whatever its last user left.
    pub(crate) fn take(&mut self, min_len_bytes: usize) -> AlignedBuffer {
        if let Some(index) = self.idle.iter().rposition(|buffer| buffer.len() >= min_len_bytes) {
            return self.idle.remove(index);
        }
        // The new buffer replaces an outgrown one.
        self.idle.pop();
        if min_len_bytes <= LARGE_BYTES / 2 {
            AlignedBuffer::zeroed(min_len_bytes.next_power_of_two().max(PAGE_BYTES))
        } else if min_len_bytes <= LARGE_BYTES {
            let [buffer, spare] = AlignedBuffer::in_huge_pages(LARGE_BYTES);
            self.idle.pop();
            self.idle.push(spare);
            buffer
        } else {
            AlignedBuffer::zeroed(min_len_bytes.next_multiple_of(HUGE_PAGE_BYTES))
        }
    }

    pub(crate) fn give(&mut self, buffer: AlignedBuffer) {
        self.idle.push(buffer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buffers_are_aligned_and_apart() {
        let mut pool = BufferPool::default();
        let sizes = [0, 1, 4097, LARGE_BYTES - 1, LARGE_BYTES, LARGE_BYTES, LARGE_BYTES + 1];
        let mut buffers = sizes.map(|size| pool.take(size));
        for (mark, (buffer, size)) in (1..).zip(buffers.iter_mut().zip(sizes)) {
            assert!(buffer.len() >= size && buffer.as_ptr().addr() % PAGE_BYTES == 0);
            buffer.fill(mark);
        }
        for (mark, buffer) in (1..).zip(buffers) {
            assert_eq!((buffer[0], buffer[buffer.len() - 1]), (mark, mark));
        }
    }

    #[test]
    fn the_last_buffer_returned_is_taken_first() {
        let mut pool = BufferPool::default();
        let (first, second) = (pool.take(100), pool.take(100));
        let address = second.as_ptr();
        pool.give(first);
        pool.give(second);
        assert_eq!(pool.take(100).as_ptr(), address);
    }

    #[test]
    fn growing_requests_leave_no_trail_of_small_buffers() {
        let mut pool = BufferPool::default();
        for size in (12..24).map(|power| 1 << power) {
            let buffer = pool.take(size);
            pool.give(buffer);
            assert!(pool.idle.len() <= 2);
        }
    }
}
