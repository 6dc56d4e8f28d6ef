//! Copies tiny pieces a cache line at a time, on processors with byte-masked vector moves (AVX-512 VBMI2).
//!
//! A masked load or store does not access the bytes that its mask leaves out, and cannot fault on them.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    _mm512_mask_storeu_epi8, _mm512_maskz_compress_epi8, _mm512_maskz_expand_epi8, _mm512_maskz_loadu_epi8,
};

use super::kernels::{Axis, Ends, prefetch};
use super::runs;
use super::shape::Shape;
use super::summary::Arrangement;

const VECTOR_BYTES: usize = 64;

/// Masked moves do not set off the processor's own prefetcher, so the kernel asks for memory this far ahead.
const PREFETCH_BYTES: usize = 2048;

/// With fewer pieces in a vector, plain moves are as fast.
const MIN_PIECES_PER_VECTOR: u64 = 4;

/// With fewer pieces in all, making the mask costs more than it saves.
const MIN_PIECES: u64 = 64;

/// A copy loop that moves as many copies of a shape as one vector holds in each step. The mask has a bit for each byte
/// that those copies name.
#[derive(Clone, Copy)]
pub(super) struct MaskedCopy {
    mask: u64,
    copies: usize,
}

impl MaskedCopy {
    /// A loop for copies of `shape` along `axis`, if this processor can use one and would gain by it.
    #[inline]
    pub fn new(shape: &Shape, axis: Axis) -> Option<Self> {
        let summary = shape.summary();
        let fits = (summary.high..=VECTOR_BYTES as i64).contains(&(axis.memory as i64));
        if !fits || summary.arrangement != Arrangement::Ascending || summary.pieces * (axis.count as u64) < MIN_PIECES {
            return None;
        }
        let stride = axis.memory as usize;
        let copies = (VECTOR_BYTES - summary.high as usize) / stride + 1;
        if summary.pieces * (copies as u64) < MIN_PIECES_PER_VECTOR || !is_supported() {
            return None;
        }
        let mut mask = 0;
        runs::of_copies(shape, 0, copies as u64, stride as i64, &mut |run| {
            (0..run.count as i64)
                .for_each(|piece| mask |= low_bits(run.len as usize) << (run.offset + piece * run.stride));
        });
        Some(Self { mask, copies })
    }

    /// # Safety
    /// `axis` has the strides that this loop was made for, and the copies along it are valid at both ends.
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi2")]
    pub unsafe fn copy<const PACK: bool>(self, mut ends: Ends, axis: Axis) {
        let step = |ends: Ends, memory_mask: u64, stream_mask: u64| {
            // SAFETY: the masks select only named bytes of whole copies, and their bytes in the stream.
            unsafe {
                if PACK {
                    let spread = _mm512_maskz_loadu_epi8(memory_mask, ends.memory.cast());
                    let packed = _mm512_maskz_compress_epi8(memory_mask, spread);
                    _mm512_mask_storeu_epi8(ends.stream.cast(), stream_mask, packed);
                } else {
                    let packed = _mm512_maskz_loadu_epi8(stream_mask, ends.stream.cast());
                    let spread = _mm512_maskz_expand_epi8(memory_mask, packed);
                    _mm512_mask_storeu_epi8(ends.memory.cast(), memory_mask, spread);
                }
            }
        };
        let stream_mask = low_bits(self.copies * axis.stream as usize);
        for _ in 0..axis.count / self.copies {
            prefetch(ends.memory.wrapping_add(PREFETCH_BYTES));
            prefetch(ends.stream.wrapping_add(PREFETCH_BYTES));
            step(ends, self.mask, stream_mask);
            ends = ends.along(axis, self.copies);
        }
        let left = axis.count % self.copies;
        if left > 0 {
            step(ends, self.mask & low_bits(left * axis.memory as usize), low_bits(left * axis.stream as usize));
        }
    }
}

#[cfg(test)]
thread_local! {
    /// Lets a test run the kernels that other processors use for the same shapes.
    pub(super) static IS_SWITCHED_OFF: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

fn is_supported() -> bool {
    #[cfg(test)]
    if IS_SWITCHED_OFF.get() {
        return false;
    }
    is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2")
}

/// `count` is from 1 to 64.
fn low_bits(count: usize) -> u64 {
    u64::MAX >> (64 - count)
}
