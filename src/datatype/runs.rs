//! Listing a span as strided runs.

use std::ops::Range;

use super::cursor::Span;
use super::shape::{Kind, List, Shape};

/// `count` pieces of `len` bytes, `stride` apart, the first at `offset`. A single piece has `stride == len`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Run {
    pub offset: i64,
    pub len: u64,
    pub stride: i64,
    pub count: u64,
}

impl Run {
    #[inline(always)]
    fn piece(offset: i64, len: u64) -> Self {
        Self { offset, len, stride: len as i64, count: 1 }
    }
}

pub(super) fn of_span(offset: i64, span: Span<'_>, visit: &mut impl FnMut(Run)) {
    match span {
        Span::Piece { len } => visit(Run::piece(offset, len)),
        Span::Copies { shape, count, stride } => of_copies(shape, offset, count, stride, visit),
        Span::Entries { list, entries } => of_entries(list, offset, entries, visit),
    }
}

pub(super) fn of_copies(shape: &Shape, origin: i64, count: u64, stride: i64, visit: &mut impl FnMut(Run)) {
    let Some(kind) = shape.kind() else {
        let len = shape.size();
        let is_one_piece = count == 1 || shape.is_dense_at(stride);
        return visit(if is_one_piece {
            Run::piece(origin, len * count)
        } else {
            Run { offset: origin, len, stride, count }
        });
    };
    for copy in 0..count as i64 {
        let origin = origin + copy * stride;
        match *kind {
            Kind::Repeat { count, stride, body: Shape::Dense(len) } => {
                visit(Run { offset: origin, len, stride, count })
            }
            Kind::Repeat { count, stride, ref body } => of_copies(body, origin, count, stride, visit),
            Kind::List(ref list) => of_entries(list, origin, 0..list.len(), visit),
            Kind::Sequence(ref parts) => {
                parts.iter().for_each(|part| of_copies(&part.shape, origin + part.offset, 1, 0, visit));
            }
        }
    }
}

fn of_entries(list: &List, origin: i64, entries: Range<usize>, visit: &mut impl FnMut(Run)) {
    match list.dense_unit_bytes() {
        Some(bytes) => list.for_each_entry(
            entries,
            #[inline(always)]
            |offset, count| visit(Run::piece(origin + offset, count * bytes)),
        ),
        None => {
            list.for_each_entry(entries, |offset, count| {
                of_copies(&list.unit, origin + offset, count, list.step, visit)
            });
        }
    }
}
