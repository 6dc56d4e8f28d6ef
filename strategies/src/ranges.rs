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
