//! Regions that a call declares besides its entries: those to fill, and those to show to a visitor.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::coverage::Coverage;
use super::ranges;
use crate::strategies::MAX_WINDOW_BYTES;
use crate::{Error, Result};

/// Sees the bytes of a call at their aggregator, while they are in cache: for checksums and completeness checks.
pub trait Visitor: Send {
    /// Called once for each stretch of the declared regions, on one of the ranks and in no fixed order.
    ///
    /// # Errors
    /// An error becomes the verdict of the call on every rank.
    fn visit(&mut self, window: &WindowView<'_>) -> Result<()>;
}

/// A stretch of a declared region: whole blocks, except where the region or, in a read, the file ends.
pub struct WindowView<'a> {
    offset: u64,
    bytes: &'a [u8],
    coverage: Option<&'a Coverage>,
}

impl WindowView<'_> {
    /// The file offset of the first byte.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The bytes about to be written, or just read. Those in [gaps](Self::gaps) are zero, and are not written.
    pub fn bytes(&self) -> &[u8] {
        self.bytes
    }

    /// The file ranges for which no rank and no fill supplied bytes. A read has none.
    pub fn gaps(&self) -> impl Iterator<Item = Range<u64>> {
        let range = self.offset..self.offset + self.bytes.len() as u64;
        self.coverage.map(|coverage| coverage.gaps(range)).into_iter().flatten()
    }

    /// The first of the [gaps](Self::gaps).
    pub fn first_gap(&self) -> Option<Range<u64>> {
        self.gaps().next()
    }
}

#[derive(Hash)]
pub(crate) struct Fill {
    pub(crate) range: Range<u64>,
    pub(crate) pattern: Vec<u8>,
}

impl Fill {
    /// Writes the part of the repeated pattern that belongs at `offset`.
    fn paint(&self, offset: u64, bytes: &mut [u8]) {
        let phase = ((offset - self.range.start) % self.pattern.len() as u64) as usize;
        let rotated = self.pattern[phase..].iter().chain(&self.pattern[..phase]);
        bytes.iter_mut().zip(rotated).for_each(|(byte, value)| *byte = *value);
        let mut painted = self.pattern.len();
        while painted < bytes.len() {
            let more = painted.min(bytes.len() - painted);
            bytes.copy_within(..more, painted);
            painted += more;
        }
    }
}

/// Declared alike on every rank. All lookups need [`Regions::normalise`] first.
#[derive(Default)]
pub(crate) struct Regions<'a> {
    pub(crate) fills: Vec<Fill>,
    pub(crate) visited: Vec<Range<u64>>,
    /// The visitor, and the size of the blocks that it must see whole.
    pub(crate) visitor: Option<(&'a mut dyn Visitor, u64)>,
    /// How much of the fills and the visited regions this rank's windows have held so far.
    pub(super) served_bytes: u64,
}

impl Regions<'_> {
    /// Checks the regions and sorts them into disjoint ascending lists.
    pub(super) fn normalise(&mut self) -> Result<()> {
        let Some(block_bytes) = self.block_bytes() else { return Ok(()) };
        if !(1..=MAX_WINDOW_BYTES).contains(&block_bytes) {
            let limit = MAX_WINDOW_BYTES;
            return Err(Error::invalid(format!("a visitor's blocks have 1 to {limit} bytes, not {block_bytes}")));
        }
        if let Some(range) = self.ranges().find(|range| range.start > range.end || range.end > i64::MAX as u64) {
            return Err(Error::invalid(format!("region {range:?} runs backward or past the largest file offset")));
        }
        if let Some(fill) = self.fills.iter().find(|fill| fill.pattern.is_empty()) {
            return Err(Error::invalid(format!("the fill value for {:?} has no bytes", fill.range)));
        }
        self.fills.retain(|fill| !fill.range.is_empty());
        self.fills.sort_by_key(|fill| fill.range.start);
        if let Some([a, b]) = self.fills.array_windows().find(|[a, b]| a.range.end > b.range.start) {
            return Err(Error::invalid(format!("the fill regions {:?} and {:?} overlap", a.range, b.range)));
        }
        self.visited.sort_by_key(|range| range.start);
        self.visited = ranges::joined(self.visited.drain(..).filter(|range| !range.is_empty()), 0).collect();
        Ok(())
    }

    /// `None` if nothing is declared.
    pub(super) fn block_bytes(&self) -> Option<u64> {
        self.visitor.as_ref().map(|&(_, block_bytes)| block_bytes).or((!self.fills.is_empty()).then_some(1))
    }

    /// Equal on ranks that declare the same.
    pub(super) fn digest(&self) -> Option<u64> {
        let block_bytes = self.block_bytes()?;
        let mut hasher = DefaultHasher::new();
        (&self.fills, &self.visited, self.visitor.is_some(), block_bytes).hash(&mut hasher);
        Some(hasher.finish())
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.fills.iter().map(|fill| &fill.range).chain(&self.visited).cloned()
    }

    /// The first declared offset from `offset` on.
    pub(super) fn next_touched(&self, offset: u64) -> Option<u64> {
        let rest = offset..u64::MAX;
        let fill = cut(&self.fills, |fill| &fill.range, &rest).next().map(|(_, range)| range.start);
        fill.into_iter().chain(self.visited_in(&rest).next().map(|range| range.start)).min()
    }

    pub(super) fn reach(&self, window: &Range<u64>) -> bool {
        self.next_touched(window.start).is_some_and(|offset| offset < window.end)
    }

    pub(super) fn visited_in(&self, window: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
        cut(&self.visited, |range| range, window).map(|(_, range)| range)
    }

    /// What [`served_bytes`](Self::served_bytes) of all ranks add up to after a call on `range`.
    pub(super) fn bytes_in(&self, range: &Range<u64>) -> u64 {
        self.ranges().map(|region| ranges::len(&ranges::intersection(&region, range))).sum()
    }

    /// Fills the gaps of `window` that lie in fill regions. `buffer` starts at file offset `base`.
    pub(super) fn fill(&mut self, window: &Range<u64>, buffer: &mut [u8], base: u64, coverage: &mut Coverage) {
        for (fill, range) in cut(&self.fills, |fill| &fill.range, window) {
            coverage.gaps(range.clone()).for_each(|gap| fill.paint(gap.start, &mut buffer[ranges::within(&gap, base)]));
            coverage.mark(&range);
            self.served_bytes += ranges::len(&range);
        }
    }

    /// Shows the visitor its part of `window`. `buffer` starts at file offset `base`.
    pub(super) fn visit(
        &mut self,
        window: &Range<u64>,
        buffer: &mut [u8],
        base: u64,
        coverage: Option<&Coverage>,
    ) -> Result<()> {
        let Some((visitor, _)) = &mut self.visitor else { return Ok(()) };
        for (_, range) in cut(&self.visited, |range| range, window) {
            self.served_bytes += ranges::len(&range);
            // A recycled buffer holds an earlier window's bytes, which would make a checksum differ from run to run.
            for gap in coverage.iter().flat_map(|coverage| coverage.gaps(range.clone())) {
                buffer[ranges::within(&gap, base)].fill(0);
            }
            visitor.visit(&WindowView {
                offset: range.start,
                bytes: &buffer[ranges::within(&range, base)],
                coverage,
            })?;
        }
        Ok(())
    }
}

/// Those of the disjoint, ascending `items` that reach into `window`, each with the part of it that does.
fn cut<'a, T>(
    items: &'a [T],
    range_of: fn(&T) -> &Range<u64>,
    window: &Range<u64>,
) -> impl Iterator<Item = (&'a T, Range<u64>)> {
    let first = items.partition_point(|item| range_of(item).end <= window.start);
    let parts = items[first..].iter().map(move |item| (item, ranges::intersection(range_of(item), window)));
    parts.take_while(|(_, part)| !part.is_empty())
}
