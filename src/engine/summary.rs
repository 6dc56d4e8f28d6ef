//! What ranks tell each other before a call. Summaries combine in rank order into the terms of the whole.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::crowd;
use super::field_arrays::MOST_FIELD_ARRAYS;
use super::ranges;
use super::regions::Regions;
use super::share::Entry;
use super::terms::Terms;
use crate::storage::CELL_BYTES;
use crate::strategies::{Direction, Facts, WINDOW_BYTES};
use crate::{Error, ErrorKind, Result};

/// Bounds the size of a summary. A call in more stretches than this is described by fewer and longer ones.
const MOST_OCCUPIED_RANGES: usize = 64;
/// Layouts report no coarser granule than a page.
const LARGEST_GRANULE_BYTES: u64 = 4096;

/// The call of one rank, or of several consecutive ones.
#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    first_rank: usize,
    range: Range<u64>,
    bytes: u64,
    pieces: u64,
    active_ranks: usize,
    largest_rank_bytes: u64,
    /// See [`Terms::crowd`].
    crowd: u64,
    /// Ascending ranges that hold the entries. It is left empty, and stands for `range`, where that says enough.
    occupied: Vec<Range<u64>>,
    /// Whether it is proved that no two ranks name the same byte.
    disjoint: bool,
    /// While `disjoint`, the ranks' field arrays, which may prove more than their ranges do.
    field_arrays: Vec<Range<u64>>,
    has_field_arrays: bool,
    /// Whether two ranks may have bytes in one cell of a mapping.
    ranks_share_cells: bool,
    /// The OR of all granules, whose lowest bit divides every offset and length.
    granules: u64,
    regions_digest: Option<u64>,
    /// The data of a small write with its layouts, while all ranks so far have sent theirs.
    pub(super) carried: Option<ByteBuf>,
}

impl Summary {
    pub(super) fn new(rank: usize, entries: &[Entry], field_arrays: &[Range<u64>], regions: &Regions<'_>) -> Self {
        let mut summary = Self {
            first_rank: rank,
            range: 0..0,
            bytes: 0,
            pieces: 0,
            active_ranks: 0,
            largest_rank_bytes: 0,
            crowd: crowd::count(entries),
            occupied: Vec::new(),
            disjoint: true,
            field_arrays: field_arrays.to_vec(),
            has_field_arrays: !field_arrays.is_empty(),
            ranks_share_cells: false,
            granules: 0,
            regions_digest: regions.digest(),
            carried: None,
        };
        for entry in entries.iter().filter(|entry| !entry.is_empty()) {
            summary.range = ranges::hull(summary.range(), entry.bounds());
            summary.bytes = summary.bytes.saturating_add(entry.layout.size());
            summary.pieces = summary.pieces.saturating_add(entry.layout.pieces());
            summary.granules |= entry.layout.granule();
        }
        summary.active_ranks = usize::from(summary.bytes > 0);
        summary.largest_rank_bytes = summary.bytes;
        if entries.len() > 1 && ranges::len(&summary.range) > WINDOW_BYTES {
            summary.occupied = condensed(entries.iter().map(Entry::bounds).collect());
        }
        summary
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// Whether the call, as far as it is known, has at most `limit_bytes` and fits into one window.
    pub(super) fn is_small(&self, limit_bytes: u64) -> bool {
        self.bytes <= limit_bytes && ranges::len(&self.range) <= WINDOW_BYTES && self.regions_digest.is_none()
    }

    /// Adds the summary of the ranks just above this one's.
    pub(super) fn combine(mut self, mut higher: Self, small_call_bytes: u64) -> Result<Self> {
        if self.regions_digest != higher.regions_digest {
            let (rank, other_rank) = (self.first_rank, higher.first_rank);
            let cause = format!("ranks {rank} and {other_rank} declare different fills or visited regions");
            return Err(Error::new(ErrorKind::Mismatch, cause));
        }
        self.disjoint = self.disjoint && higher.disjoint && self.absorb_field_arrays(&mut higher);
        self.ranks_share_cells |= higher.ranks_share_cells || share_a_cell(&self.range, &higher.range);
        let range = ranges::hull(self.range(), higher.range());
        if ranges::len(&range) > WINDOW_BYTES {
            let lower_ranges = listed_or_whole(&mut self.occupied, &self.range);
            let higher_ranges = listed_or_whole(&mut higher.occupied, &higher.range);
            self.occupied = condensed([lower_ranges, higher_ranges].concat());
        }
        self.range = range;
        self.bytes = self.bytes.saturating_add(higher.bytes);
        self.pieces = self.pieces.saturating_add(higher.pieces);
        self.active_ranks += higher.active_ranks;
        self.largest_rank_bytes = self.largest_rank_bytes.max(higher.largest_rank_bytes);
        self.crowd = self.crowd.max(higher.crowd);
        self.has_field_arrays |= higher.has_field_arrays;
        self.granules |= higher.granules;
        self.carried = match (self.carried.take(), higher.carried) {
            (Some(mut carried), Some(more)) if self.is_small(small_call_bytes) => {
                carried.extend_from_slice(&more);
                Some(carried)
            }
            _ => None,
        };
        Ok(self)
    }

    /// Returns whether the bytes of `higher` are apart from this summary's own.
    fn absorb_field_arrays(&mut self, higher: &mut Self) -> bool {
        if self.field_arrays.is_empty() && higher.field_arrays.is_empty() {
            return ranges::intersection(&self.range, &higher.range).is_empty();
        }
        let mut all = listed_or_whole(&mut self.field_arrays, &self.range);
        all.extend(listed_or_whole(&mut higher.field_arrays, &higher.range));
        all.sort_unstable_by_key(|range| range.start);
        let are_apart = all.is_sorted_by(|lower, higher| lower.end <= higher.start);
        let joined: Vec<_> = ranges::joined(all, 0).collect();
        if are_apart && joined.len() <= MOST_FIELD_ARRAYS {
            self.field_arrays = joined;
        }
        are_apart
    }

    pub(super) fn into_terms(mut self, direction: Direction, regions: &Regions<'_>) -> Terms {
        // A write stores its fills, and a read loads what its visitor wants to see.
        let stored_regions: Vec<_> = match direction {
            Direction::Write => regions.fills.iter().map(|fill| fill.range.clone()).collect(),
            Direction::Read => regions.visited.clone(),
        };
        let stored_bytes = self.bytes.max(stored_regions.iter().map(ranges::len).sum());
        let mut occupied = listed_or_whole(&mut self.occupied, &self.range);
        if !stored_regions.is_empty() {
            occupied = condensed([occupied, stored_regions].concat());
        }
        let granules = regions.ranges().fold(self.granules, |bits, range| bits | range.start | range.end);
        let facts = Facts {
            direction,
            range: regions.ranges().fold(self.range, ranges::hull),
            bytes: self.bytes,
            pieces: self.pieces,
            active_ranks: self.active_ranks,
            largest_rank_bytes: self.largest_rank_bytes,
            disjoint: self.disjoint,
            block_bytes: regions.block_bytes(),
        };
        Terms {
            facts,
            granule: 1 << (granules | LARGEST_GRANULE_BYTES).trailing_zeros(),
            stored_bytes,
            occupied,
            crowd: self.crowd,
            ranks_keep_apart: self.disjoint && !self.has_field_arrays,
            ranks_share_cells: self.ranks_share_cells,
            has_visitor: regions.visitor.is_some(),
            is_mappable: false,
            is_cached: false,
            is_extended: false,
        }
    }
}

fn share_a_cell(one: &Range<u64>, other: &Range<u64>) -> bool {
    let [cells, other_cells] = [one, other].map(|range| ranges::aligned_around(range, CELL_BYTES));
    !one.is_empty() && !other.is_empty() && !ranges::intersection(&cells, &other_cells).is_empty()
}

/// Takes `listed`, which stands for `whole` if it is empty.
fn listed_or_whole(listed: &mut Vec<Range<u64>>, whole: &Range<u64>) -> Vec<Range<u64>> {
    if listed.is_empty() && !whole.is_empty() { vec![whole.clone()] } else { std::mem::take(listed) }
}

/// At most [`MOST_OCCUPIED_RANGES`] ascending ranges that hold all of `parts`. The shortest gaps are closed first.
fn condensed(mut parts: Vec<Range<u64>>) -> Vec<Range<u64>> {
    parts.retain(|part| !part.is_empty());
    parts.sort_unstable_by_key(|part| part.start);
    let parts: Vec<_> = ranges::joined(parts, 0).collect();
    if parts.len() <= MOST_OCCUPIED_RANGES {
        return parts;
    }
    let mut gaps: Vec<_> = parts.array_windows().map(|[lower, higher]| higher.start - lower.end).collect();
    let closed_gaps = parts.len() - MOST_OCCUPIED_RANGES;
    let (_, longest_closed_bytes, _) = gaps.select_nth_unstable(closed_gaps - 1);
    ranges::joined(parts, *longest_closed_bytes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn condensing_keeps_the_longest_gaps() {
        let near = (0..1000).map(|piece| 10 * piece..10 * piece + 9);
        let parts = near.chain([50_000..50_001, 7..7, 20_000..30_000]).collect();
        assert_eq!(condensed(parts), [0..9999, 20_000..30_000, 50_000..50_001]);
    }
}
