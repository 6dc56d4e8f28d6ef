//! Arithmetic on byte ranges of a file, such as those of [`Facts`](crate::Facts) and [`Window`](crate::Window).

use std::ops::Range;

/// The number of bytes in `range`; 0 if it is backward.
#[inline]
pub fn len(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

/// The bytes in both ranges; empty, and never backward, if there are none.
#[inline]
pub fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// The shortest range that holds the bytes of both.
#[inline]
pub fn hull(a: Range<u64>, b: Range<u64>) -> Range<u64> {
    match (a.is_empty(), b.is_empty()) {
        (_, true) => a,
        (true, _) => b,
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

/// Joins ranges, sorted by start, that overlap or are at most `gap_bytes` apart.
pub fn joined(ranges: impl IntoIterator<Item = Range<u64>>, gap_bytes: u64) -> impl Iterator<Item = Range<u64>> {
    let mut ranges = ranges.into_iter().peekable();
    std::iter::from_fn(move || {
        let mut range = ranges.next()?;
        while let Some(next) = ranges.next_if(|next| next.start.saturating_sub(range.end) <= gap_bytes) {
            range.end = range.end.max(next.end);
        }
        Some(range)
    })
}
