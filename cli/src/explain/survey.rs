//! Finds a call's holes and overlaps, by sorting its pieces one slice of the file at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fcoll::strategies::ranges::len;
use serde::Serialize;

use super::call::{Call, stretch};

/// Up to this many pieces, every one is looked at. That takes a few seconds.
const EXACT_PIECES: u64 = 1 << 25;
/// Beyond it, this many slices are, evenly spaced.
const SAMPLES: u64 = 32;
const SLICE_PIECES: u64 = 1 << 18;
const MAX_PAIRS: usize = 1000;

#[derive(Default, Serialize)]
pub struct Survey {
    /// The bytes of the range that were looked at. If these are not all, the figures below are those of a sample.
    pub examined_bytes: u64,
    pub holes: u64,
    pub hole_bytes: u64,
    pub first_hole: Option<Range<u64>>,
    /// The bytes that are named more than once.
    pub overlap_bytes: u64,
    pub overlapping_ranks: BTreeSet<usize>,
    /// The first pairs of ranks that were seen to overlap. A rank overlaps itself if two of its entries do.
    pub overlaps: Vec<Overlap>,
}

#[derive(Serialize)]
pub struct Overlap {
    pub ranks: [usize; 2],
    pub first_offset: u64,
}

#[derive(Default)]
struct Sweep {
    found: Survey,
    pairs: BTreeMap<[usize; 2], u64>,
    /// The furthest end of a piece so far, and that piece's rank.
    reach: (u64, usize),
    /// Where the overlaps counted so far end.
    overlap_end: u64,
    /// The pieces of one slice: start, end and rank.
    pieces: Vec<(u64, u64, usize)>,
}

impl Survey {
    pub fn of(call: &Call) -> Self {
        let (range, mut sweep) = (&call.facts.range, Sweep::default());
        if call.facts.pieces <= EXACT_PIECES {
            sweep.examine(call, range.clone());
        } else {
            for sample in 0..SAMPLES {
                let mut slice = stretch(range, SAMPLES, sample);
                while let ways @ 2.. = slices_needed(call, &slice) {
                    slice = stretch(&slice, ways, 0);
                }
                sweep.examine(call, slice);
            }
        }
        let overlaps = sweep.pairs.into_iter().map(|(ranks, first_offset)| Overlap { ranks, first_offset });
        let mut survey = Self { overlaps: overlaps.collect(), ..sweep.found };
        survey.overlaps.sort_by_key(|overlap| overlap.first_offset);
        survey
    }
}

/// Into how many parts `range` should be cut for each to hold a comfortable number of pieces.
fn slices_needed(call: &Call, range: &Range<u64>) -> u64 {
    let pieces = call
        .entries_in(range)
        .map(|(_, footprint)| footprint.bytes_in(range) as f64 * footprint.pieces() as f64 / footprint.bytes() as f64);
    // Every slice costs a visit to every entry, so slices grow with their number.
    let comfortable = SLICE_PIECES.max(4 * call.entries.len() as u64);
    (pieces.sum::<f64>() as u64 / comfortable).min(len(range))
}

impl Sweep {
    fn examine(&mut self, call: &Call, range: Range<u64>) {
        self.found.examined_bytes += len(&range);
        self.reach.0 = range.start;
        self.descend(call, &range);
        self.note_hole(range.end);
    }

    fn descend(&mut self, call: &Call, range: &Range<u64>) {
        if let ways @ 2.. = slices_needed(call, range) {
            return (0..ways).for_each(|index| self.descend(call, &stretch(range, ways, index)));
        }
        let mut pieces = std::mem::take(&mut self.pieces);
        for (rank, footprint) in call.entries_in(range) {
            footprint.for_each_piece_in(range, |piece| pieces.push((piece.start, piece.end, *rank)));
        }
        // Each entry's pieces ascend already, and the stable sort merges such runs.
        pieces.sort_by_key(|&(start, ..)| start);
        pieces.drain(..).for_each(|(start, end, rank)| self.pass(start..end, rank));
        self.pieces = pieces;
    }

    fn pass(&mut self, piece: Range<u64>, rank: usize) {
        let (reach, other) = self.reach;
        self.note_hole(piece.start);
        if piece.start < reach {
            let end = piece.end.min(reach);
            self.found.overlap_bytes += end.saturating_sub(piece.start.max(self.overlap_end));
            self.overlap_end = self.overlap_end.max(end);
            self.found.overlapping_ranks.extend([rank, other]);
            if self.pairs.len() < MAX_PAIRS {
                self.pairs.entry([rank.min(other), rank.max(other)]).or_insert(piece.start);
            }
        }
        if piece.end > reach {
            self.reach = (piece.end, rank);
        }
    }

    fn note_hole(&mut self, up_to: u64) {
        if up_to > self.reach.0 {
            self.found.holes += 1;
            self.found.hole_bytes += up_to - self.reach.0;
            self.found.first_hole.get_or_insert(self.reach.0..up_to);
        }
    }
}
