//! What ranks tell each other before and after a call. Summaries combine in rank order into the facts of the whole.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::part::Entry;
use super::ranges;
use super::regions::Regions;
use super::strands::MOST_STRANDS;
use crate::strategies::{Direction, Facts};
use crate::{Error, ErrorKind, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct Summary {
    range: Range<u64>,
    bytes: u64,
    pieces: u64,
    active_ranks: usize,
    largest_rank_bytes: u64,
    disjoint: bool,
    /// While `disjoint`: ascending ranges that hold all the bytes, if they are known more exactly than by `range`.
    extents: Vec<Range<u64>>,
    /// The OR of all granules, whose lowest bit divides every offset and length.
    granules: u64,
    regions_digest: Option<u64>,
    first_rank: usize,
    /// The data of a small write with its layouts, while all ranks so far have sent theirs.
    pub(super) carried: Option<ByteBuf>,
    /// Whether all ranks so far have already loaded their part of a small read.
    pub(super) preloaded: bool,
}

impl Summary {
    pub(super) fn new(rank: usize, entries: &[Entry], strands: &[Range<u64>], regions: &Regions<'_>) -> Self {
        let (mut range, mut bytes, mut pieces, mut granules) = (0..0, 0u64, 0u64, 0);
        for entry in entries.iter().filter(|entry| entry.layout.size() > 0) {
            range = ranges::hull(range, entry.bounds());
            bytes = bytes.saturating_add(entry.layout.size());
            pieces = pieces.saturating_add(entry.layout.pieces());
            granules |= entry.layout.granule();
        }
        Self {
            range,
            bytes,
            pieces,
            active_ranks: usize::from(bytes > 0),
            largest_rank_bytes: bytes,
            disjoint: true,
            extents: strands.to_vec(),
            granules,
            regions_digest: regions.digest(),
            first_rank: rank,
            carried: None,
            preloaded: false,
        }
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.range.clone()
    }

    /// Whether the call, as far as it is known, may travel with the agreement.
    pub(super) fn is_small(&self, limit_bytes: u64) -> bool {
        self.bytes <= limit_bytes && ranges::len(&self.range) <= super::WINDOW_BYTES && self.regions_digest.is_none()
    }

    /// Adds the summary of the ranks just above this one's.
    pub(super) fn combine(mut self, mut higher: Self, small_call_bytes: u64) -> Result<Self> {
        if self.regions_digest != higher.regions_digest {
            let (a, b) = (self.first_rank, higher.first_rank);
            let cause = format!("ranks {a} and {b} declare different fills or visited regions");
            return Err(Error::new(ErrorKind::Mismatch, cause));
        }
        self.disjoint = self.disjoint && higher.disjoint && self.absorb_extents(&mut higher);
        self.range = ranges::hull(self.range, higher.range);
        self.bytes = self.bytes.saturating_add(higher.bytes);
        self.pieces = self.pieces.saturating_add(higher.pieces);
        self.active_ranks += higher.active_ranks;
        self.largest_rank_bytes = self.largest_rank_bytes.max(higher.largest_rank_bytes);
        self.granules |= higher.granules;
        self.preloaded &= higher.preloaded;
        let both = self.carried.take().zip(higher.carried).filter(|_| self.is_small(small_call_bytes));
        self.carried = both.map(|(mut carried, more)| {
            carried.extend_from_slice(&more);
            carried
        });
        Ok(self)
    }

    /// Returns whether those of `higher` are apart from this summary's own.
    fn absorb_extents(&mut self, higher: &mut Self) -> bool {
        if self.extents.is_empty() && higher.extents.is_empty() {
            return ranges::intersection(&self.range, &higher.range).is_empty();
        }
        let mut all = [self.take_extents(), higher.take_extents()].concat();
        all.sort_unstable_by_key(|extent| extent.start);
        let are_apart = all.is_sorted_by(|lower, higher| lower.end <= higher.start);
        let joined: Vec<_> = ranges::joined(all.into_iter(), 0).collect();
        if are_apart && joined.len() <= MOST_STRANDS {
            self.extents = joined;
        }
        are_apart
    }

    fn take_extents(&mut self) -> Vec<Range<u64>> {
        let is_only_range = self.extents.is_empty() && !self.range.is_empty();
        if is_only_range { vec![self.range()] } else { std::mem::take(&mut self.extents) }
    }

    pub(super) fn into_terms(self, direction: Direction, regions: &Regions<'_>) -> Terms {
        let filled_bytes: u64 = regions.fills.iter().map(|fill| ranges::len(&fill.range)).sum();
        let declared_bytes = filled_bytes.max(match direction {
            Direction::Write => 0,
            Direction::Read => regions.visited.iter().map(ranges::len).sum(),
        });
        let granules = regions.ranges().fold(self.granules, |bits, range| bits | range.start | range.end);
        let written_range = regions.fills.iter().map(|fill| fill.range.clone()).fold(self.range, ranges::hull);
        let facts = Facts {
            direction,
            range: regions.visited.iter().cloned().fold(written_range.clone(), ranges::hull),
            bytes: self.bytes,
            pieces: self.pieces,
            active_ranks: self.active_ranks,
            largest_rank_bytes: self.largest_rank_bytes,
            disjoint: self.disjoint,
            block_bytes: regions.block_bytes(),
        };
        let granule = 1 << granules.trailing_zeros().min(12);
        Terms {
            facts,
            granule,
            stored_bytes: self.bytes.max(declared_bytes),
            written_range,
            overlaps_may_hide_holes: false,
            cached: false,
            reserved: false,
        }
    }
}

/// What every rank knows about a call once all have agreed.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) facts: Facts,
    /// A power of two that divides every offset and length.
    pub(super) granule: u64,
    /// About how much goes to or comes from storage: the ranks' bytes, or the declared regions if they are larger.
    pub(super) stored_bytes: u64,
    /// The range without the visitor's regions, which can reach past the last byte written; the file must not.
    pub(super) written_range: Range<u64>,
    /// Set where the bytes of a write cannot be trusted to fill its range, however many they are.
    pub(super) overlaps_may_hide_holes: bool,
    /// Whether a large read will find its range in the page cache, as far as rank 0 can tell.
    pub(super) cached: bool,
    /// Whether rank 0 has allocated all the blocks of a write.
    pub(super) reserved: bool,
}

impl Terms {
    /// Whether the bytes add up to the range. Only a presumption: an overlap can hide a hole.
    pub(super) fn is_dense(&self) -> bool {
        self.stored_bytes >= ranges::len(&self.facts.range) && !self.overlaps_may_hide_holes
    }

    /// Whether so little of the range is named that its gaps are not worth reading ahead or allocating.
    pub(super) fn is_sparse(&self) -> bool {
        self.stored_bytes < ranges::len(&self.facts.range) / 16
    }
}

/// What only all ranks together can count, once a call has run.
#[derive(Serialize, Deserialize)]
pub(super) struct Tally {
    /// Of the fills and the visited regions.
    pub(super) served_bytes: u64,
    /// A lower bound of the distinct bytes that a write named.
    pub(super) covered_bytes: u64,
    pub(super) presumed_no_holes: bool,
}

impl Tally {
    pub(super) fn add(self, other: Self) -> Self {
        Self {
            served_bytes: self.served_bytes.wrapping_add(other.served_bytes),
            covered_bytes: self.covered_bytes.wrapping_add(other.covered_bytes),
            presumed_no_holes: self.presumed_no_holes || other.presumed_no_holes,
        }
    }

    pub(super) fn went_direct_around_holes(&self, terms: &Terms) -> bool {
        self.presumed_no_holes && self.covered_bytes < ranges::len(&terms.written_range)
    }
}
