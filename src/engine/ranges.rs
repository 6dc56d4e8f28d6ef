//! Arithmetic on byte ranges of the file, beyond what strategies need.

use std::ops::Range;

pub(super) use crate::strategies::ranges::{hull, intersection, joined, len};

/// Where `range` lies in a buffer whose first byte stands for offset `base`.
pub(super) fn within(range: &Range<u64>, base: u64) -> Range<usize> {
    (range.start - base) as usize..(range.end - base) as usize
}

/// The part of `range` that consists of whole units of `unit_bytes`; backward if there is none.
pub(super) fn aligned_inside(range: &Range<u64>, unit_bytes: u64) -> Range<u64> {
    range.start.next_multiple_of(unit_bytes)..range.end - range.end % unit_bytes
}

/// `range`, widened to whole units of `unit_bytes`.
pub(super) fn aligned_around(range: &Range<u64>, unit_bytes: u64) -> Range<u64> {
    range.start - range.start % unit_bytes..range.end.next_multiple_of(unit_bytes)
}

/// `range` in stretches of at most `chunk_bytes`, counted from its start.
pub(super) fn chunks(range: &Range<u64>, chunk_bytes: usize) -> impl Iterator<Item = Range<u64>> + use<> {
    let end = range.end;
    range.clone().step_by(chunk_bytes).map(move |start| start..end.min(start + chunk_bytes as u64))
}
