//! Chooses the order in which to copy the pieces of many copies of a shape.

use std::cmp::Reverse;

use super::Layout;
use super::kernels::{Axis, LINE_BYTES};
use super::shape::{Kind, Shape};
use super::summary::Summary;

/// How many rows a transposition works on at once. Rows a power of two apart share a cache set, of eight lines or more.
pub(super) const TRANSPOSED_ROWS: usize = 8;

/// Pieces this long use their cache lines well in any order.
const LONG_PIECE_BYTES: u64 = 4 * LINE_BYTES as u64;

const MAX_RECORD_PIECES: u64 = 64;
/// A batch of records stays in the first cache while its fields are copied.
const BATCH_BYTES: usize = 8192;
const MIN_BATCH_LEN: usize = 8;

/// An inner loop this long and this tight is worth a call of its own, which may copy it with masked vector moves.
const LONG_LOOP_PIECES: u64 = 64;
const TIGHT_STRIDE_BYTES: u64 = 16;

pub(super) enum Schedule {
    /// Plain loops around a piece of `len` bytes, in stream order.
    Nest {
        len: usize,
        axes: [Axis; 4],
    },
    /// The same, but the copies lie between each other as the columns of a matrix do, and share cache lines.
    /// The last axis is the stream's fastest; the others are in memory's order.
    Transposed {
        len: usize,
        axes: Vec<Axis>,
    },
    /// `len` copies at a time, field by field, so that a loop sees pieces of one size.
    Batches {
        len: usize,
    },
    OneByOne,
}

impl Schedule {
    /// With `keeps_overlaps`, pieces that may share a byte stay in stream order.
    #[inline]
    pub fn choose(shape: &Shape, outer: Axis, keeps_overlaps: bool) -> Self {
        let summary = shape.summary();
        let may_reorder = || !keeps_overlaps || is_disjoint(shape, outer);
        if is_interleaved(&summary, outer) && may_reorder() {
            let (mut axes, core) = peel(shape, outer);
            let Shape::Dense(len) = *core else { return Self::Batches { len: LINE_BYTES } };
            let last = axes.len() - 1;
            axes[..last].sort_unstable_by_key(|axis| Reverse(axis.memory.unsigned_abs()));
            return Self::Transposed { len: len as usize, axes };
        }
        match record_batch_len(shape, &summary, outer) {
            Some(len) if may_reorder() => Self::Batches { len },
            _ => nest(shape, outer).unwrap_or(Self::OneByOne),
        }
    }
}

impl Layout {
    /// If the stream uses little of the cache lines that it passes: the length of the stretches that each pass over
    /// them once. That is a column of a matrix, or all of one field of an array of structs.
    pub(crate) fn field_array_bytes(&self) -> Option<u64> {
        let (body, outer) = match self.outer_loop() {
            (tile, 1, _) if let Some(&Kind::Repeat { count, stride, ref body }) = tile.kind() => {
                (body, Axis::over(body, count, stride))
            }
            (tile, count, stride) => (tile, Axis::over(tile, count, stride)),
        };
        if is_interleaved(&body.summary(), outer) {
            return Some(body.size());
        }
        let (bounds, piece_bytes) = (self.tile_bounds(), self.mean_piece_bytes());
        let is_thin = piece_bytes <= LINE_BYTES as u64 / 2 && bounds.end.abs_diff(bounds.start) / 2 >= self.size();
        is_thin.then_some(self.size())
    }
}

fn span(summary: &Summary) -> u64 {
    summary.high.abs_diff(summary.low)
}

/// Whether short pieces lie far apart, and nearer to those of the next copy.
#[inline]
fn is_interleaved(summary: &Summary, outer: Axis) -> bool {
    outer.count > 1
        && summary.pieces > TRANSPOSED_ROWS as u64
        && summary.size / summary.pieces < LONG_PIECE_BYTES
        && span(summary) / summary.pieces >= outer.memory.unsigned_abs().saturating_mul(2).max(LINE_BYTES) as u64
}

#[inline]
fn record_batch_len(shape: &Shape, summary: &Summary, outer: Axis) -> Option<usize> {
    let is_record = (2..=MAX_RECORD_PIECES).contains(&summary.pieces)
        && summary.size <= summary.pieces * LINE_BYTES as u64
        && !matches!(shape.kind(), Some(Kind::Repeat { count: 4.., body: Shape::Dense(_), .. }));
    if !is_record {
        return None;
    }
    let len = BATCH_BYTES / outer.memory.unsigned_abs().max(summary.size as usize);
    (len.min(outer.count) >= MIN_BATCH_LEN).then_some(len)
}

/// The plain loops from `outer` inwards, and what they repeat.
fn peel(mut shape: &Shape, outer: Axis) -> (Vec<Axis>, &Shape) {
    let mut axes = vec![outer];
    while let Some(&Kind::Repeat { count, stride, ref body }) = shape.kind() {
        axes.push(Axis::over(body, count, stride));
        shape = body;
    }
    (axes, shape)
}

/// Proves, if it can, that no two copies share a byte, and no two pieces if the copies lie between each other.
fn is_disjoint(shape: &Shape, outer: Axis) -> bool {
    if outer.memory.unsigned_abs() as u64 >= span(&shape.summary()) {
        return true;
    }
    // By rising stride, each loop must step over all that those before it span.
    let (mut axes, core) = peel(shape, outer);
    axes.sort_unstable_by_key(|axis| axis.memory.unsigned_abs());
    let grow = |span: usize, axis: &Axis| {
        let stride = axis.memory.unsigned_abs();
        (stride >= span).then(|| span + stride * (axis.count - 1))
    };
    axes.iter().try_fold(span(&core.summary()) as usize, grow).is_some()
}

/// `None` if there are too many loops for the kernel, or an inner one has a better schedule of its own.
#[inline]
fn nest(mut shape: &Shape, outer: Axis) -> Option<Schedule> {
    let mut axes = [Axis::ONCE, Axis::ONCE, Axis::ONCE, outer];
    while let Some(kind) = shape.kind() {
        let &Kind::Repeat { count, stride, ref body } = kind else { return None };
        let inner = Axis::over(body, count, stride);
        let is_tight = count >= LONG_LOOP_PIECES && stride.unsigned_abs() <= TIGHT_STRIDE_BYTES;
        if axes[0].count > 1 || is_tight || is_interleaved(&body.summary(), inner) {
            return None;
        }
        axes = [axes[1], axes[2], axes[3], inner];
        shape = body;
    }
    Some(Schedule::Nest { len: shape.size() as usize, axes })
}
