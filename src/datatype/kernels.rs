//! The innermost copy loops, each compiled once per class of piece size so that a piece costs no call and no branch.
//!
//! A piece whose size is no power of two is copied as two moves that overlap inside it, so no kernel touches a byte
//! outside its pieces. Every function here requires that the pieces it is told of are valid to read on one side and
//! to write on the other, and that the two sides do not overlap.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;

use super::list::List;

/// A place in scattered memory and the matching place in the packed stream.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub memory: *mut u8,
    pub stream: *mut u8,
}

/// One loop of a nest, with its strides in bytes.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub count: usize,
    pub memory: isize,
    pub stream: isize,
}

impl Axis {
    pub const ONCE: Self = Self { count: 1, memory: 0, stream: 0 };
}

impl Ends {
    #[inline(always)]
    pub fn moved(self, memory: isize, stream: isize) -> Self {
        Self { memory: self.memory.wrapping_offset(memory), stream: self.stream.wrapping_offset(stream) }
    }

    #[inline(always)]
    pub fn along(self, axis: Axis, steps: usize) -> Self {
        self.moved(axis.memory.wrapping_mul(steps as isize), axis.stream.wrapping_mul(steps as isize))
    }

    /// Source and destination.
    #[inline(always)]
    fn directed<const PACK: bool>(self) -> (*const u8, *mut u8) {
        if PACK { (self.memory, self.stream) } else { (self.stream, self.memory) }
    }
}

/// Copies pieces of one class of sizes.
trait Mover: Copy {
    unsafe fn copy(self, from: *const u8, to: *mut u8);
}

/// Exactly `N` bytes.
#[derive(Clone, Copy)]
struct Exact<const N: usize>;

/// From `N` to `2 * N` bytes.
#[derive(Clone, Copy)]
struct Twice<const N: usize>(usize);

/// More than 64 bytes, but too few to pay for a call.
#[derive(Clone, Copy)]
struct Lines(usize);

#[derive(Clone, Copy)]
struct Long(usize);

impl<const N: usize> Mover for Exact<N> {
    #[inline(always)]
    unsafe fn copy(self, from: *const u8, to: *mut u8) {
        // SAFETY: the piece has `N` bytes.
        unsafe { ptr::copy_nonoverlapping(from, to, N) }
    }
}

impl<const N: usize> Mover for Twice<N> {
    #[inline(always)]
    unsafe fn copy(self, from: *const u8, to: *mut u8) {
        // SAFETY: the piece has at least `N` bytes, so its first and its last `N` lie inside it.
        unsafe {
            Exact::<N>.copy(from, to);
            Exact::<N>.copy(from.add(self.0 - N), to.add(self.0 - N));
        }
    }
}

impl Mover for Lines {
    #[inline(always)]
    unsafe fn copy(self, from: *const u8, to: *mut u8) {
        let (mut done, last) = (0, self.0 - 64);
        // SAFETY: every move starts at or before `last`, so it ends inside the piece.
        unsafe {
            while done < last {
                Exact::<64>.copy(from.add(done), to.add(done));
                done += 64;
            }
            Exact::<64>.copy(from.add(last), to.add(last));
        }
    }
}

impl Mover for Long {
    #[inline(always)]
    unsafe fn copy(self, from: *const u8, to: *mut u8) {
        // SAFETY: that is the piece.
        unsafe { ptr::copy_nonoverlapping(from, to, self.0) }
    }
}

/// Evaluates `$body` with the mover for pieces of `$len` bytes.
macro_rules! with_mover {
    ($len:ident, |$mover:ident| $body:expr) => {
        with_mover!(@arms $len, $mover, $body,
            1 => Exact::<1>, 2 => Exact::<2>, 3 => Twice::<2>($len), 4 => Exact::<4>, 5..8 => Twice::<4>($len),
            8 => Exact::<8>, 9..16 => Twice::<8>($len), 16 => Exact::<16>, 17..=32 => Twice::<16>($len),
            33..=64 => Twice::<32>($len), 65..=128 => Twice::<64>($len), 129..=256 => Lines($len), _ => Long($len))
    };
    (@arms $len:ident, $mover:ident, $body:expr, $($sizes:pat => $class:expr),*) => {
        match $len {
            $($sizes => {
                let $mover = $class;
                $body
            })*
        }
    };
}

/// Copies one piece.
#[inline(always)]
pub(super) unsafe fn piece<const PACK: bool>(ends: Ends, len: usize) {
    let (from, to) = ends.directed::<PACK>();
    // SAFETY: the caller's; each arm's moves need no more bytes than its least length.
    unsafe {
        match len {
            8..=32 => four_moves::<8>(from, to, len),
            33..=128 => four_moves::<32>(from, to, len),
            4..8 => Twice::<4>(len).copy(from, to),
            1..4 => four_moves::<1>(from, to, len),
            _ => Long(len).copy(from, to),
        }
    }
}

/// Copies `N` to `4 * N` bytes without a branch: wide classes keep mispredictions rare when lengths vary.
#[inline(always)]
unsafe fn four_moves<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    let last = len - N;
    let (second, third) = (last.min(N), last.min(2 * N));
    // SAFETY: every move starts at or before `last`, so it ends inside the piece.
    unsafe {
        Exact::<N>.copy(from, to);
        Exact::<N>.copy(from.add(second), to.add(second));
        Exact::<N>.copy(from.add(third), to.add(third));
        Exact::<N>.copy(from.add(last), to.add(last));
    }
}

/// Copies a piece of `len` bytes at every point of three nested loops, outermost first.
pub(super) unsafe fn nest<const PACK: bool>(ends: Ends, len: usize, axes: &[Axis; 3]) {
    // SAFETY: the caller's, with the mover for `len`.
    unsafe { with_mover!(len, |mover| nest_with::<PACK>(mover, ends, axes)) }
}

#[inline(never)]
unsafe fn nest_with<const PACK: bool>(mover: impl Mover, ends: Ends, &[outer, middle, inner]: &[Axis; 3]) {
    for plane in 0..outer.count {
        let mut row = ends.along(outer, plane);
        for _ in 0..middle.count {
            let mut at = row;
            for _ in 0..inner.count {
                let (from, to) = at.directed::<PACK>();
                // SAFETY: this is a point of the nest.
                unsafe { mover.copy(from, to) };
                at = at.along(inner, 1);
            }
            row = row.along(middle, 1);
        }
    }
}

/// Copies `entries` of a list whose entries are single pieces. `ends.memory` is the list's origin.
pub(super) unsafe fn entries<const PACK: bool>(ends: Ends, list: &List, entries: Range<usize>, unit_bytes: usize) {
    if list.is_uniform() {
        // SAFETY: the caller's, with the mover for the one length.
        return unsafe { with_mover!(unit_bytes, |mover| gather::<PACK>(mover, ends, list, entries, unit_bytes)) };
    }
    let mut done = 0;
    list.for_each_entry(
        entries,
        #[inline(always)]
        |offset, count| {
            let len = count as usize * unit_bytes;
            // SAFETY: this is an entry and its place in the stream.
            unsafe { piece::<PACK>(ends.moved(offset as isize, done), len) };
            done += len as isize;
        },
    );
}

#[inline(never)]
unsafe fn gather<const PACK: bool>(mover: impl Mover, ends: Ends, list: &List, entries: Range<usize>, len: usize) {
    let mut done = 0;
    list.for_each_entry(entries, |offset, _| {
        let (from, to) = ends.moved(offset as isize, done).directed::<PACK>();
        // SAFETY: this is an entry and its place in the stream.
        unsafe { mover.copy(from, to) };
        done += len as isize;
    });
}
