//! Long stretches of the file whose bytes lie between each other in memory, as the fields of an array of structs do.
//!
//! In file order, each would fetch every cache line of the array again. A rank that moves its own bytes takes several
//! in turn instead, a short window at a time, while the lines are still in cache.

use std::ops::Range;

use super::part::{self, Entry};
use super::{flow, ranges};

/// With one word of each cache line in a window, this keeps the lines of a round within the last-level cache.
pub(super) const STRAND_WINDOW_BYTES: u64 = 512 << 10;
/// As many as there are 8-byte words in a cache line.
pub(super) const STRANDS_AT_ONCE: usize = 8;
/// Shorter strands follow each other soon enough in file order.
const LEAST_STRAND_BYTES: u64 = 2 * STRAND_WINDOW_BYTES;
/// Bounds the size of a summary.
pub(super) const MOST_STRANDS: usize = 1024;
/// Sections start on a multiple of any alignment that direct I/O asks for.
const SECTION_ALIGNMENT_BYTES: u64 = 64 << 10;

/// Ascending and disjoint ranges that hold all the bytes of `entries`, or none if no entry has strands.
/// `strand_bytes` gives the length of the strands in the stream of the entry with that number.
pub(super) fn find(entries: &[Entry], strand_bytes: impl Fn(usize) -> Option<u64>) -> Vec<Range<u64>> {
    let long_strand_bytes = |(number, entry): (usize, &Entry)| {
        let is_long = entry.layout.size() >= LEAST_STRAND_BYTES && entry.ascends();
        is_long.then(|| strand_bytes(number)).flatten().filter(|&bytes| bytes >= LEAST_STRAND_BYTES)
    };
    if entries.iter().enumerate().find_map(long_strand_bytes).is_none() {
        return Vec::new();
    }
    let mut strands = Vec::new();
    for (number, entry) in entries.iter().enumerate().filter(|(_, entry)| entry.layout.size() > 0) {
        let layout = &entry.layout;
        match long_strand_bytes((number, entry)) {
            Some(bytes) => {
                let streams = flow::chunks(&(0..layout.size()), bytes as usize).take(MOST_STRANDS + 1);
                strands.extend(streams.map(|stream| part::span_of(layout, &stream)));
            }
            None => strands.push(entry.bounds()),
        }
        if strands.len() > MOST_STRANDS {
            return Vec::new();
        }
    }
    strands.sort_unstable_by_key(|strand| strand.start);
    // Those that only touch stay apart.
    strands.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    strands
}

/// Where the windows of a section that starts at `offset` count from.
pub(super) fn section_origin(offset: u64) -> u64 {
    offset - offset % SECTION_ALIGNMENT_BYTES
}

/// Cuts all of `range` into sections that start about where the strands do.
pub(super) fn sections(strands: &[Range<u64>], range: &Range<u64>) -> Vec<Range<u64>> {
    let cuts = strands.iter().skip(1).map(|strand| section_origin(strand.start));
    let cuts: Vec<_> = [0].into_iter().chain(cuts).chain([u64::MAX]).collect();
    let sections = cuts.array_windows().map(|&[start, end]| ranges::intersection(&(start..end), range));
    sections.filter(|section| !section.is_empty()).collect()
}
