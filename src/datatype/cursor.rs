//! Seeking in a dataloop, by stream position or by offset. Nothing here takes time in proportion to the pieces.

use std::ops::Range;

use super::shape::{Kind, List, Member, Shape};

/// A whole loop, or whole turns of one. Any stream range is a few of these for each level of the shape.
pub(super) enum Span<'a> {
    Piece {
        len: u64,
    },
    Copies {
        shape: &'a Shape,
        count: u64,
        stride: i64,
    },
    /// The offset that comes with this is the list's, not that of the first of `entries`.
    Entries {
        list: &'a List,
        entries: Range<usize>,
    },
}

/// Copies of a shape without end, the first at `origin`.
#[derive(Clone, Copy)]
pub(super) struct Tiling<'a> {
    pub shape: &'a Shape,
    pub origin: i64,
    pub stride: i64,
}

impl<'a> Tiling<'a> {
    /// Calls `visit(offset, span)` for the spans that make up `stream`, in order.
    pub fn split(self, stream: Range<u64>, visit: &mut impl FnMut(i64, Span<'a>)) {
        let Self { shape, origin, stride } = self;
        if stream.is_empty() {
            return;
        }
        if shape.is_dense_at(stride) {
            return visit(origin + stream.start as i64, Span::Piece { len: stream.end - stream.start });
        }
        let size = shape.size();
        let offset_of = |copy: u64| origin + copy as i64 * stride;
        let locate = |position| (position / size, position % size);
        for portion in portions(locate(stream.start), locate(stream.end), |_| size) {
            match portion {
                Portion::Some(copy, inside) => split_inside(shape, offset_of(copy), inside, visit),
                Portion::Whole(copies) => {
                    visit(offset_of(copies.start), Span::Copies { shape, count: copies.end - copies.start, stride });
                }
            }
        }
    }

    /// The offset of a stream byte, and how many bytes are known to be adjacent from there on.
    pub fn piece_at(self, position: u64) -> (i64, u64) {
        let size = self.shape.size();
        let (origin, position) = (self.origin + (position / size) as i64 * self.stride, position % size);
        match self.shape.kind() {
            None => (origin + position as i64, size - position),
            Some(&Kind::Repeat { stride, ref body, .. }) => Tiling { shape: body, origin, stride }.piece_at(position),
            Some(Kind::List(list)) => {
                let entry = list.entry_at_stream(position);
                let (offset, len) = units_of(list, entry, origin).piece_at(position - list.stream_start(entry));
                (offset, if list.dense_unit_bytes().is_some() { list.stream_start(entry + 1) - position } else { len })
            }
            Some(Kind::Sequence(members)) => {
                let member = &members[member_at_stream(members, position)];
                Tiling { shape: &member.shape, origin: origin + member.offset, stride: 0 }
                    .piece_at(position - member.stream_start)
            }
        }
    }

    /// How many stream bytes of the first `count` copies lie below `offset`. They must ascend.
    pub fn stream_before(self, count: u64, offset: i64) -> u64 {
        let distance = offset.saturating_sub(self.origin);
        if distance <= 0 {
            return 0;
        }
        let copy = if count > 1 { ((distance / self.stride) as u64).min(count - 1) } else { 0 };
        let distance = distance - copy as i64 * self.stride;
        let inside = match self.shape.kind() {
            None => self.shape.size().min(distance as u64),
            Some(&Kind::Repeat { count, stride, ref body }) => {
                Tiling { shape: body, origin: 0, stride }.stream_before(count, distance)
            }
            Some(Kind::List(list)) => {
                let entry = list.entry_at_offset(distance);
                let start = list.stream_start(entry);
                let units = (list.stream_start(entry + 1) - start) / list.unit.size();
                start + units_of(list, entry, 0).stream_before(units, distance)
            }
            Some(Kind::Sequence(members)) => {
                let member = &members[members.partition_point(|member| member.offset <= distance) - 1];
                member.stream_start
                    + Tiling { shape: &member.shape, origin: member.offset, stride: 0 }.stream_before(1, distance)
            }
        };
        copy * self.shape.size() + inside
    }
}

fn units_of(list: &List, entry: usize, origin: i64) -> Tiling<'_> {
    Tiling { shape: &list.unit, origin: origin + list.offset(entry), stride: list.step }
}

fn member_at_stream(members: &[Member], position: u64) -> usize {
    members.partition_point(|member| member.stream_start <= position) - 1
}

/// Splits a range that lies within one copy of `shape`.
fn split_inside<'a>(shape: &'a Shape, origin: i64, stream: Range<u64>, visit: &mut impl FnMut(i64, Span<'a>)) {
    match shape.kind() {
        None => visit(origin + stream.start as i64, Span::Piece { len: stream.end - stream.start }),
        Some(&Kind::Repeat { stride, ref body, .. }) => Tiling { shape: body, origin, stride }.split(stream, visit),
        Some(Kind::List(list)) => {
            let locate = |position| {
                let entry = list.entry_at_stream(position);
                (entry as u64, position - list.stream_start(entry))
            };
            let size_of = |entry| list.stream_start(entry as usize + 1) - list.stream_start(entry as usize);
            for portion in portions(locate(stream.start), locate(stream.end), size_of) {
                match portion {
                    Portion::Some(entry, inside) => units_of(list, entry as usize, origin).split(inside, visit),
                    Portion::Whole(Range { start, end }) => {
                        visit(origin, Span::Entries { list, entries: start as usize..end as usize });
                    }
                }
            }
        }
        Some(Kind::Sequence(members)) => {
            let touched = &members[member_at_stream(members, stream.start)..=member_at_stream(members, stream.end - 1)];
            for Member { offset, stream_start, shape } in touched {
                let inside = stream.start.saturating_sub(*stream_start)..shape.size().min(stream.end - stream_start);
                Tiling { shape, origin: origin + offset, stride: 0 }.split(inside, visit);
            }
        }
    }
}

/// How much a stream range takes of a loop's turns.
enum Portion {
    Some(u64, Range<u64>),
    Whole(Range<u64>),
}

/// The partial first turn, the whole turns and the partial last one between two (turn, bytes into it) positions.
#[inline]
fn portions(start: (u64, u64), end: (u64, u64), size_of: impl Fn(u64) -> u64) -> impl Iterator<Item = Portion> {
    let ((first, skip), (last, keep)) = (start, end);
    let portions = if first == last {
        [Some(Portion::Some(first, skip..keep)), None, None]
    } else {
        let whole = first + u64::from(skip > 0)..last;
        [
            (skip > 0).then(|| Portion::Some(first, skip..size_of(first))),
            (!whole.is_empty()).then_some(Portion::Whole(whole)),
            (keep > 0).then_some(Portion::Some(last, 0..keep)),
        ]
    };
    portions.into_iter().flatten()
}
