//! Packing and unpacking: one bounds check, then the best order of loops for each span.
//!
//! `PACK` copies from memory to the stream, and its absence the other way. The unsafe functions require that every
//! byte named by their shape, placed at `ends.memory`, and as many bytes at `ends.stream`, are valid for that.
#![allow(unsafe_code)]

use std::ops::Range;

use super::cursor::Span;
use super::kernels::{self, Axis, Ends};
use super::schedule::{Schedule, TRANSPOSED_ROWS};
use super::shape::{Kind, List, Shape};
use super::{Layout, runs};
use crate::region::{Region, RegionMut};

impl Layout {
    /// Copies `stream` out of `from`, whose byte 0 is at layout offset `base`, to the start of `to`.
    ///
    /// # Panics
    /// If `stream` names a byte outside the region, or `to` is shorter than it.
    pub(crate) fn pack(&self, stream: Range<u64>, from: Region<'_>, base: i64, to: &mut [u8]) {
        self.assert_inside(&stream, base, from.len_bytes(), to.len());
        // SAFETY: both sides were just checked; the region vouches for its named bytes; `to` is borrowed exclusively.
        unsafe { self.copy::<true>(stream, base, Ends { memory: from.start().cast_mut(), stream: to.as_mut_ptr() }) }
    }

    /// The reverse of [`pack`](Self::pack). Where the layout overlaps itself, the later byte wins.
    pub(crate) fn unpack(&self, stream: Range<u64>, from: &[u8], to: &mut RegionMut<'_>, base: i64) {
        self.assert_inside(&stream, base, to.len_bytes(), from.len());
        // SAFETY: as in `pack`; nothing is written through the stream pointer in this direction.
        unsafe { self.copy::<false>(stream, base, Ends { memory: to.start(), stream: from.as_ptr().cast_mut() }) }
    }

    fn assert_inside(&self, stream: &Range<u64>, base: i64, region_bytes: usize, packed_bytes: usize) {
        if stream.is_empty() {
            return;
        }
        assert!(stream.end - stream.start <= packed_bytes as u64, "{stream:?} does not fit {packed_bytes} bytes");
        let holds = |bounds: Range<i64>| bounds.start >= base && bounds.end.abs_diff(base) <= region_bytes as u64;
        assert!(
            holds(self.tile_bounds()) || holds(self.bounds_of(stream.clone())),
            "stream bytes {stream:?} leave the region of {region_bytes} bytes at {base}"
        );
    }

    unsafe fn copy<const PACK: bool>(&self, stream: Range<u64>, base: i64, ends: Ends) {
        let mut done = 0;
        self.split(stream, &mut |offset, span| {
            let ends = ends.moved(offset.wrapping_sub(base) as isize, done as isize);
            // SAFETY: the spans name exactly the bytes of `stream`, and `done` is the size of those before.
            done += unsafe {
                match span {
                    Span::Piece { len } => {
                        kernels::piece::<PACK>(ends, len as usize);
                        len
                    }
                    Span::Copies { shape, count, stride } => {
                        copies::<PACK>(ends, shape, Axis::over(shape, count, stride));
                        count * shape.size()
                    }
                    Span::Entries { list, entries: range } => {
                        entries::<PACK>(ends, list, range.clone());
                        list.stream_start(range.end) - list.stream_start(range.start)
                    }
                }
            };
        });
    }
}

/// Copies `shape` at every step of `outer`.
unsafe fn copies<const PACK: bool>(ends: Ends, shape: &Shape, outer: Axis) {
    // SAFETY: every branch copies the same bytes, those of the copies.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if let Some(masked) = super::masked::MaskedCopy::new(shape, outer) {
            return masked.copy::<PACK>(ends, outer);
        }
        // Only unpacking can tell the order of the copies, and only where they overlap.
        match Schedule::choose(shape, outer, !PACK) {
            Schedule::Nest { len, axes } => kernels::nest::<PACK>(ends, len, &axes),
            Schedule::Transposed { len, axes } => transposed::<PACK>(ends, len, axes),
            Schedule::Batches { len } => {
                for first in (0..outer.count).step_by(len) {
                    across::<PACK>(
                        ends.along(outer, first),
                        shape,
                        Axis { count: len.min(outer.count - first), ..outer },
                    );
                }
            }
            Schedule::OneByOne => (0..outer.count).for_each(|copy| one::<PACK>(ends.along(outer, copy), shape)),
        }
    }
}

/// Runs a nest with only a few steps of its last loop innermost, and the rest of that loop outermost.
unsafe fn transposed<const PACK: bool>(ends: Ends, len: usize, mut axes: Vec<Axis>) {
    let last = axes.len() - 1;
    let [groups, group, left] = axes[last].grouped(TRANSPOSED_ROWS);
    // SAFETY: the groups and what is left after them make up the last loop.
    unsafe {
        if left.count > 0 {
            axes[last] = left;
            deep_nest::<PACK>(ends.along(groups, groups.count), len, &axes);
        }
        axes[last] = group;
        axes.insert(0, groups);
        deep_nest::<PACK>(ends, len, &axes);
    }
}

unsafe fn deep_nest<const PACK: bool>(ends: Ends, len: usize, axes: &[Axis]) {
    let mut nest = [Axis::ONCE; 4];
    // SAFETY: both branches visit every point of `axes`.
    unsafe {
        if let Some(unused) = nest.len().checked_sub(axes.len()) {
            nest[unused..].copy_from_slice(axes);
            kernels::nest::<PACK>(ends, len, &nest);
        } else {
            (0..axes[0].count).for_each(|step| deep_nest::<PACK>(ends.along(axes[0], step), len, &axes[1..]));
        }
    }
}

/// Walks `shape` once, and copies each of its runs for the whole `batch`.
unsafe fn across<const PACK: bool>(ends: Ends, shape: &Shape, batch: Axis) {
    let mut done = 0;
    runs::of_copies(shape, 0, 1, 0, &mut |run| {
        let pieces = Axis::over(&Shape::Dense(run.len), run.count, run.stride);
        let axes = [Axis::ONCE, Axis::ONCE, pieces, batch];
        // SAFETY: the nest holds each piece of the run once for each copy.
        unsafe { kernels::nest::<PACK>(ends.moved(run.offset as isize, done), run.len as usize, &axes) };
        done += (run.len * run.count) as isize;
    });
}

unsafe fn one<const PACK: bool>(ends: Ends, shape: &Shape) {
    // SAFETY: the parts of a shape name its bytes, each at its own place in the stream.
    unsafe {
        match shape.kind() {
            None => kernels::piece::<PACK>(ends, shape.size() as usize),
            Some(&Kind::Repeat { count, stride, ref body }) => {
                copies::<PACK>(ends, body, Axis::over(body, count, stride))
            }
            Some(Kind::List(list)) => entries::<PACK>(ends, list, 0..list.len()),
            Some(Kind::Sequence(members)) => {
                for member in members {
                    one::<PACK>(ends.moved(member.offset as isize, member.stream_start as isize), &member.shape);
                }
            }
        }
    }
}

/// `ends` holds the list's origin in memory, and the place of the first of `range` in the stream.
unsafe fn entries<const PACK: bool>(ends: Ends, list: &List, range: Range<usize>) {
    if let Some(unit_bytes) = list.dense_unit_bytes() {
        // SAFETY: the caller's.
        return unsafe { kernels::entries::<PACK>(ends, list, range, unit_bytes as usize) };
    }
    let mut done = 0;
    list.for_each_entry(range, |offset, count| {
        // SAFETY: this is an entry and its place in the stream.
        unsafe {
            copies::<PACK>(ends.moved(offset as isize, done), &list.unit, Axis::over(&list.unit, count, list.step))
        };
        done += (count * list.unit.size()) as isize;
    });
}
