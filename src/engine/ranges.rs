//! Arithmetic on byte ranges of the file, beyond what strategies need.

use std::ops::Range;

pub(super) use crate::strategies::ranges::{hull, intersection, len};

/// Where `range` lies in a buffer whose first byte stands for offset `base`.
pub(super) fn within(range: &Range<u64>, base: u64) -> Range<usize> {
    (range.start - base) as usize..(range.end - base) as usize
}

/// Joins ranges, sorted by start, that are at most `gap_bytes` apart.
pub(super) fn joined(ranges: impl Iterator<Item = Range<u64>>, gap_bytes: u64) -> impl Iterator<Item = Range<u64>> {
    let mut ranges = ranges.peekable();
    std::iter::from_fn(move || {
        let mut range = ranges.next()?;
        while let Some(next) = ranges.next_if(|next| next.start.saturating_sub(range.end) <= gap_bytes) {
            range.end = range.end.max(next.end);
        }
        Some(range)
    })
}

/// The whole cells of `cell_bytes` in `range`; backward if there are none.
pub(super) fn aligned_inside(range: &Range<u64>, cell_bytes: u64) -> Range<u64> {
    range.start.next_multiple_of(cell_bytes)..range.end - range.end % cell_bytes
}
