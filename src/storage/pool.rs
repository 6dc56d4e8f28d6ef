//! Recycling of the buffers that windows pass through.

use crate::pages::{AlignedBuffer, Arena, HUGE_PAGE_BYTES, PAGE_BYTES};

/// Idle buffers. It never holds more than the most that were out at once.
#[derive(Default)]
pub(crate) struct BufferPool {
    /// The most recently returned, which is the likeliest to be in cache, comes last.
    idle: Vec<AlignedBuffer>,
    arena: Arena,
}

impl BufferPool {
    pub(crate) fn new(arena: Arena) -> Self {
        Self { idle: Vec::new(), arena }
    }

    /// A buffer of at least `min_len_bytes`, holding whatever its last user left.
    pub(crate) fn take(&mut self, min_len_bytes: usize) -> AlignedBuffer {
        if let Some(index) = self.idle.iter().rposition(|buffer| buffer.len() >= min_len_bytes) {
            return self.idle.remove(index);
        }
        // The new buffer replaces an outgrown one.
        self.idle.pop();
        self.arena.zeroed(match min_len_bytes {
            ..HUGE_PAGE_BYTES => min_len_bytes.next_power_of_two().max(PAGE_BYTES),
            _ => min_len_bytes.next_multiple_of(HUGE_PAGE_BYTES),
        })
    }

    pub(crate) fn give(&mut self, buffer: AlignedBuffer) {
        self.idle.push(buffer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert!(pool.idle.len() == 1);
        }
    }
}
