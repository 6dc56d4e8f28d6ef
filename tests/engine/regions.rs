//! The model of fills and visitors.

use std::ops::Range;

use fastrand::Rng;
use fcoll::{Result, Visitor, WindowView};

use crate::entries::extend_to;
use crate::harness::assert_same_bytes;
use crate::typemap::random_bytes;

/// What all ranks declare besides their entries.
#[derive(Default)]
pub struct Regions {
    pub fills: Vec<(Range<u64>, Vec<u8>)>,
    pub visited: Vec<Range<u64>>,
    pub block_bytes: u64,
}

/// A visitor that keeps what it is shown.
#[derive(Default)]
pub struct Witness(pub Vec<Visit>);

pub struct Visit {
    offset: u64,
    bytes: Vec<u8>,
    gaps: Vec<Range<u64>>,
}

impl Visitor for Witness {
    fn visit(&mut self, window: &WindowView<'_>) -> Result<()> {
        let visit = Visit { offset: window.offset(), bytes: window.bytes().to_vec(), gaps: window.gaps().collect() };
        assert_eq!(window.first_gap().as_ref(), visit.gaps.first());
        self.0.push(visit);
        Ok(())
    }
}

impl Regions {
    pub fn random(random: &mut Rng, span_bytes: usize, with_fills: bool) -> Self {
        let ranges = |random: &mut Rng| {
            let mut ends: Vec<u64> =
                (0..2 * random.usize(0..3)).map(|_| random.u64(..span_bytes as u64 * 5 / 4)).collect();
            ends.sort_unstable();
            ends.dedup();
            ends.as_chunks().0.iter().map(|&[start, end]| start..end).collect::<Vec<_>>()
        };
        let (filled, visited) = (if with_fills { ranges(random) } else { Vec::new() }, ranges(random));
        let block_bytes = [1, 12, 100, 4096, span_bytes as u64 / 3][random.usize(..5)];
        let with_pattern = |range| {
            let len = random.usize(1..10);
            (range, random_bytes(random, len))
        };
        Self { fills: filled.into_iter().map(with_pattern).collect(), visited, block_bytes }
    }

    pub fn is_empty(&self) -> bool {
        self.fills.is_empty() && self.visited.is_empty()
    }

    /// Entries are written over this.
    pub fn fill(&self, file: &mut Vec<u8>) {
        for (range, pattern) in &self.fills {
            let range = range.start as usize..range.end as usize;
            extend_to(file, range.end);
            file[range.clone()].copy_from_slice(&pattern.repeat(range.len().div_ceil(pattern.len()))[..range.len()]);
        }
    }

    /// All ranks' visits must show each byte of the regions below `end` once, in whole blocks.
    ///
    /// The bytes in `supplied` are those of `file`; the others are zero, and listed as gaps.
    pub fn check_visits(&self, mut visits: Vec<&Visit>, file: &[u8], supplied: Vec<Range<u64>>, end: u64) {
        visits.sort_by_key(|visit| visit.offset);
        let shown: Vec<_> = visits.iter().map(|visit| visit.offset..visit.offset + visit.bytes.len() as u64).collect();
        let regions = clipped(&self.visited, &(0..end));
        assert!(shown.is_sorted_by(|before, after| before.end <= after.start), "a byte is visited twice");
        assert_eq!(joined(shown.clone()), regions);
        let supplied = joined(supplied);
        for (visit, range) in visits.iter().zip(shown) {
            let starts_region = regions.iter().any(|region| region.start == range.start);
            assert!(starts_region || range.start.is_multiple_of(self.block_bytes), "{range:?} splits a block");
            let (mut expected, mut gaps, mut gap_start) = (vec![0; visit.bytes.len()], Vec::new(), range.start);
            for piece in clipped(&supplied, &range) {
                let bytes = &file[piece.start as usize..piece.end as usize];
                expected[(piece.start - range.start) as usize..][..bytes.len()].copy_from_slice(bytes);
                gaps.push(gap_start..piece.start);
                gap_start = piece.end;
            }
            gaps.push(gap_start..range.end);
            assert!(visit.gaps == joined(gaps), "the gaps of {range:?}");
            assert_same_bytes(&visit.bytes, &expected, &format!("the visit of {range:?}"));
        }
    }
}

/// The parts of ascending ranges that lie in `window`.
fn clipped(ranges: &[Range<u64>], window: &Range<u64>) -> Vec<Range<u64>> {
    let reaching = &ranges[ranges.partition_point(|range| range.end <= window.start)..];
    let parts = reaching.iter().map(|range| range.start.max(window.start)..range.end.min(window.end));
    parts.take_while(|part| !part.is_empty()).collect()
}

/// The same bytes as few ascending ranges.
fn joined(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        last.end = if touches { last.end.max(next.end) } else { last.end };
        touches
    });
    ranges
}
