//! An entry of a call, and its share of one window.

use std::ops::Range;

use super::ranges;
use crate::Result;
use crate::datatype::{Arrangement, Layout};

/// Where one buffer of a call lies in the file. Its bounds are not negative.
pub(crate) struct Entry {
    pub(crate) layout: Layout,
    /// How many whole copies of its datatype the layout holds.
    pub(crate) copies: u64,
}

impl Entry {
    pub(super) fn bounds(&self) -> Range<u64> {
        let bounds = self.layout.bounds();
        if self.is_empty() { 0..0 } else { bounds.start as u64..bounds.end as u64 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.layout.size() == 0
    }

    /// Whether it names no byte twice, so that it can be searched by file offset.
    pub(super) fn ascends(&self) -> bool {
        matches!(self.layout.arrangement(), Arrangement::Ascending)
    }
}

/// The stretch of one entry's stream that falls into a window.
pub(super) struct Share {
    pub(super) layout: Layout,
    pub(super) stream: Range<u64>,
    /// The entry's number in its call. It means nothing on another rank.
    pub(super) entry: usize,
}

impl Share {
    pub(super) fn len_bytes(&self) -> usize {
        ranges::len(&self.stream) as usize
    }

    /// From the first byte in the file to the last.
    pub(super) fn span(&self) -> Range<u64> {
        span_of(&self.layout, &self.stream)
    }

    /// The file range, if the share is a single piece.
    pub(super) fn as_one_piece(&self) -> Option<Range<u64>> {
        let offset = self.layout.contiguous_at(self.stream.clone())? as u64;
        Some(offset..offset + self.len_bytes() as u64)
    }

    /// Calls `visit` with each piece's file offset and its place among the share's bytes.
    pub(super) fn for_each_piece(&self, mut visit: impl FnMut(u64, Range<usize>)) {
        let mut done_bytes = 0;
        self.layout.for_each_run(self.stream.clone(), |run| {
            for piece in 0..run.count as i64 {
                let offset = (run.offset + piece * run.stride) as u64;
                visit(offset, done_bytes..done_bytes + run.len as usize);
                done_bytes += run.len as usize;
            }
        });
    }

    /// The same, until `visit` fails.
    pub(super) fn try_for_each_piece(&self, mut visit: impl FnMut(u64, Range<usize>) -> Result<()>) -> Result<()> {
        let mut outcome = Ok(());
        self.for_each_piece(|offset, place| {
            if outcome.is_ok() {
                outcome = visit(offset, place);
            }
        });
        outcome
    }

    pub(super) fn estimated_pieces(&self) -> u64 {
        (self.len_bytes() as u64).div_ceil(self.layout.mean_piece_bytes().max(1))
    }
}

/// From the first byte in the file to the last, for a stretch of a layout that is not empty.
pub(super) fn span_of(layout: &Layout, stream: &Range<u64>) -> Range<u64> {
    let bounds = layout.bounds_of(stream.clone());
    bounds.start as u64..bounds.end as u64
}

pub(super) fn total_bytes(shares: &[Share]) -> usize {
    shares.iter().map(Share::len_bytes).sum()
}

pub(super) fn total_span(shares: &[Share]) -> Range<u64> {
    shares.iter().map(Share::span).fold(0..0, ranges::hull)
}

/// Each share, with the place of its bytes when those of all are packed one after another.
pub(super) fn laid_out(shares: &[Share]) -> impl Iterator<Item = (&Share, Range<usize>)> + Clone {
    shares.iter().scan(0, |end, share| {
        let start = *end;
        *end += share.len_bytes();
        Some((share, start..*end))
    })
}
