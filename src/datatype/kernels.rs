//! The innermost copy loops, each compiled once per class of piece size so that a piece costs no call and no branch.
//!
//! A piece whose size is no power of two is copied as two moves that overlap inside it, so no kernel touches a byte
//! outside its pieces. Every function here requires that the pieces it is told of are valid to read on one side and
//! to write on the other, and that the two sides do not overlap.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;

use super::shape::{List, Shape};
use super::table::{wide, with_columns};

pub(super) const LINE_BYTES: usize = 64;

/// How many pieces ahead to prefetch: enough to hide the latency of memory, few enough to stay in the first cache.
const PREFETCH_PIECES: usize = 64;
/// The same for a nest, which passes its pieces sooner because it reads no list.
const NEST_PREFETCH_PIECES: usize = 128;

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

    /// The loop over `count` copies of `shape`.
    #[inline]
    pub fn over(shape: &Shape, count: u64, stride: i64) -> Self {
        Self { count: count as usize, memory: stride as isize, stream: shape.size() as isize }
    }

    /// As a loop over groups of `len` steps, the loop within a group, and the loop over the steps left after them.
    pub fn grouped(self, len: usize) -> [Self; 3] {
        let steps = len as isize;
        let (memory, stream) = (self.memory.wrapping_mul(steps), self.stream.wrapping_mul(steps));
        let groups = Self { count: self.count / len, memory, stream };
        [groups, Self { count: len, ..self }, Self { count: self.count % len, ..self }]
    }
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

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch accesses nothing and cannot fault; every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Copies a piece of `len` bytes at every point of four nested loops, outermost first.
pub(super) unsafe fn nest<const PACK: bool>(ends: Ends, len: usize, axes: &[Axis; 4]) {
    let lead = if len <= 2 * LINE_BYTES { Lead::of(axes) } else { None };
    // SAFETY: the caller's, with the mover for `len`.
    unsafe { with_mover!(len, |mover| nest_with::<PACK>(mover, ends, axes, lead)) }
}

/// How far prefetching runs ahead of copying: by `steps` of the loop at `level` of the nest.
#[derive(Clone, Copy)]
struct Lead {
    level: usize,
    steps: usize,
}

impl Lead {
    /// None if the processor can guess the next pieces by itself.
    #[inline]
    fn of(axes: &[Axis; 4]) -> Option<Self> {
        let (mut inner_pieces, mut jumps) = (1, false);
        for (level, axis) in axes.iter().enumerate().rev() {
            jumps |= axis.memory.unsigned_abs() > 2 * LINE_BYTES;
            // The last steps of a loop may prefetch in vain, so take the first loop that is long enough to bear that.
            if axis.count >= 4 && axis.count * inner_pieces >= 4 * NEST_PREFETCH_PIECES {
                return jumps.then(|| Self { level, steps: NEST_PREFETCH_PIECES.div_ceil(inner_pieces) });
            }
            inner_pieces *= axis.count;
        }
        None
    }

    /// How many bytes beyond each piece of `plane` the piece to prefetch lies.
    #[inline(always)]
    fn distance_bytes(self, axes: &[Axis; 4], plane: usize) -> isize {
        let straight_bytes = axes[self.level].memory.wrapping_mul(self.steps as isize);
        let [blocks, planes, ..] = axes;
        if self.level != 1 || plane + self.steps < planes.count {
            return straight_bytes;
        }
        // What follows the last planes of a block is the first planes of the next.
        let all_planes_bytes = planes.memory.wrapping_mul(planes.count as isize);
        straight_bytes.wrapping_sub(all_planes_bytes).wrapping_add(blocks.memory)
    }
}

#[inline(never)]
unsafe fn nest_with<const PACK: bool>(mover: impl Mover, ends: Ends, axes: &[Axis; 4], lead: Option<Lead>) {
    let copy = |at: Ends| {
        let (from, to) = at.directed::<PACK>();
        // SAFETY: this is a point of the nest.
        unsafe { mover.copy(from, to) };
    };
    match lead {
        None => for_each_point(ends, axes, |_| copy),
        Some(lead) => for_each_point(ends, axes, |plane| {
            let ahead_bytes = lead.distance_bytes(axes, plane);
            move |at: Ends| {
                prefetch(at.memory.wrapping_offset(ahead_bytes));
                copy(at);
            }
        }),
    }
}

/// `visitor_for` is given the number of a plane, and returns what to do at each of that plane's points.
#[inline(always)]
fn for_each_point<V: Fn(Ends)>(ends: Ends, axes: &[Axis; 4], visitor_for: impl Fn(usize) -> V) {
    let &[blocks, planes, rows, pieces] = axes;
    for block in 0..blocks.count {
        for plane in 0..planes.count {
            let visit = visitor_for(plane);
            let mut row = ends.along(blocks, block).along(planes, plane);
            for _ in 0..rows.count {
                let mut at = row;
                for _ in 0..pieces.count {
                    visit(at);
                    at = at.along(pieces, 1);
                }
                row = row.along(rows, 1);
            }
        }
    }
}

/// Copies `entries` of a list whose entries are single pieces. `ends.memory` is the list's origin.
pub(super) unsafe fn entries<const PACK: bool>(ends: Ends, list: &List, entries: Range<usize>, unit_bytes: usize) {
    if list.is_uniform() {
        // SAFETY: the caller's, with the mover for the one length.
        return unsafe { with_mover!(unit_bytes, |mover| gather::<PACK>(mover, ends, list, entries, unit_bytes)) };
    }
    let (mut done, mut later) = (0, entries.start + PREFETCH_PIECES / 4);
    list.for_each_entry(
        entries,
        #[inline(always)]
        |offset, count| {
            if later < list.len() {
                let start = ends.memory.wrapping_offset(list.offset(later) as isize);
                (0..3).for_each(|line| prefetch(start.wrapping_add(line * LINE_BYTES)));
            }
            later += 1;
            let len = count as usize * unit_bytes;
            // SAFETY: this is an entry and its place in the stream.
            unsafe { piece::<PACK>(ends.moved(offset as isize, done), len) };
            done += len as isize;
        },
    );
}

#[inline(never)]
unsafe fn gather<const PACK: bool>(mover: impl Mover, ends: Ends, list: &List, entries: Range<usize>, len: usize) {
    with_columns!(&list.table, |columns| {
        let mut at = ends.moved(wide(columns.offsets[0]).wrapping_neg() as isize, 0);
        for (entry, &offset) in entries.clone().zip(&columns.offsets[entries]) {
            if let Some(&later) = columns.offsets.get(entry + PREFETCH_PIECES) {
                prefetch(at.memory.wrapping_offset(later as isize));
            }
            let (from, to) = at.moved(offset as isize, 0).directed::<PACK>();
            // SAFETY: this is an entry and its place in the stream.
            unsafe { mover.copy(from, to) };
            at = at.moved(0, len as isize);
        }
    });
}
