//! Field arrays: long stretches of the file whose bytes lie between each other in memory, as when each field of an
//! array of structs is stored as an array of its own.
//!
//! In file order, each would fetch every cache line of the structs again. A rank that moves its own bytes takes several
//! in turn instead, a short window at a time, while the lines are still in cache.

use std::ops::Range;

use super::ranges;
use super::share::{self, Entry};

/// With one word of each cache line in a window, this keeps the lines of a round within the last-level cache.
pub(super) const FIELD_WINDOW_BYTES: u64 = 512 << 10;
/// The processor fetches the neighbours of a cache line with it, so a round takes the 8-byte words of four lines.
pub(super) const FIELDS_AT_ONCE: usize = 32;
/// Shorter field arrays follow each other soon enough in file order.
const LEAST_FIELD_ARRAY_BYTES: u64 = 2 * FIELD_WINDOW_BYTES;
/// Bounds the size of a summary.
pub(super) const MOST_FIELD_ARRAYS: usize = 1024;
/// Sections start on a multiple of any alignment that direct I/O asks for.
const SECTION_ALIGNMENT_BYTES: u64 = 64 << 10;

/// Ascending and disjoint ranges that hold all the bytes of `entries`, or none if no entry has field arrays.
/// `field_array_bytes` gives the length of the field arrays in the stream of the entry with that number.
pub(super) fn find(entries: &[Entry], field_array_bytes: impl Fn(usize) -> Option<u64>) -> Vec<Range<u64>> {
    let long_array_bytes = |(number, entry): (usize, &Entry)| {
        let is_long = entry.layout.size() >= LEAST_FIELD_ARRAY_BYTES && entry.ascends();
        is_long.then(|| field_array_bytes(number)).flatten().filter(|&bytes| bytes >= LEAST_FIELD_ARRAY_BYTES)
    };
    if entries.iter().enumerate().find_map(long_array_bytes).is_none() {
        return Vec::new();
    }
    let mut arrays = Vec::new();
    for (number, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.layout.size() > 0) {
        let layout = &entry.layout;
        match long_array_bytes((number, entry)) {
            Some(bytes) => {
                let streams = ranges::chunks(&(0..layout.size()), bytes as usize).take(MOST_FIELD_ARRAYS + 1);
                arrays.extend(streams.map(|stream| share::span_of(layout, &stream)));
            }
            None => arrays.push(entry.bounds()),
        }
        if arrays.len() > MOST_FIELD_ARRAYS {
            return Vec::new();
        }
    }
    arrays.sort_unstable_by_key(|array| array.start);
    // Arrays that overlap become one. Those that only touch stay apart, since each is a section of its own.
    arrays.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    arrays
}

/// Where the windows of a section that starts at `offset` count from.
pub(super) fn section_origin(offset: u64) -> u64 {
    offset - offset % SECTION_ALIGNMENT_BYTES
}

/// Cuts all of `range` into sections that start about where the field arrays do.
pub(super) fn sections(arrays: &[Range<u64>], range: &Range<u64>) -> Vec<Range<u64>> {
    let cuts = arrays.iter().skip(1).map(|array| section_origin(array.start));
    let cuts: Vec<_> = [0].into_iter().chain(cuts).chain([u64::MAX]).collect();
    let sections = cuts.array_windows().map(|&[start, end]| ranges::intersection(&(start..end), range));
    sections.filter(|section| !section.is_empty()).collect()
}
