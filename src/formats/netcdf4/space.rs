//! Which parts of a file a writer may use. It never gets a byte that the last commit still needs.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::strategies::ranges;

/// A set of addresses, as ranges that do not touch.
#[derive(Default)]
struct Ranges {
    ends_by_start: BTreeMap<u64, u64>,
    /// Each range's length and start.
    by_length: BTreeSet<(u64, u64)>,
}

impl Ranges {
    fn insert(&mut self, mut range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        while let Some(neighbour) = self.last_from(range.end).filter(|neighbour| neighbour.end >= range.start) {
            self.remove(&neighbour);
            range = ranges::hull(range, neighbour);
        }
        self.ends_by_start.insert(range.start, range.end);
        self.by_length.insert((ranges::len(&range), range.start));
    }

    /// Removes one of the ranges, whole.
    fn remove(&mut self, range: &Range<u64>) {
        self.ends_by_start.remove(&range.start);
        self.by_length.remove(&(ranges::len(range), range.start));
    }

    /// The last range that starts at `address` or before.
    fn last_from(&self, address: u64) -> Option<Range<u64>> {
        self.ends_by_start.range(..=address).next_back().map(|(&start, &end)| start..end)
    }

    /// The shortest range that has `len_bytes`.
    fn shortest_with(&self, len_bytes: u64) -> Option<Range<u64>> {
        self.by_length.range((len_bytes, 0)..).next().map(|&(len_bytes, start)| start..start + len_bytes)
    }

    fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends_by_start.iter().map(|(&start, &end)| start..end)
    }
}

pub(super) struct Space {
    /// The offset in the file of address 0.
    base_offset: u64,
    /// Everything from here on is free.
    end: u64,
    free: Ranges,
    /// No longer needed, except by the last commit.
    retired: Ranges,
    /// Handed out since the last commit.
    uncommitted: Ranges,
}

impl Space {
    /// The space of a file whose last commit may need everything before `end`.
    pub fn new(base_offset: u64, end: u64) -> Self {
        Self { base_offset, end, free: Ranges::default(), retired: Ranges::default(), uncommitted: Ranges::default() }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    /// Finds `len_bytes` at an address whose offset is a multiple of `alignment_bytes`.
    pub fn allocate(&mut self, len_bytes: u64, alignment_bytes: u64) -> u64 {
        let base_offset = self.base_offset;
        let aligned = |address: u64| (base_offset + address).next_multiple_of(alignment_bytes) - base_offset;
        let fits = |gap: &Range<u64>| aligned(gap.start) + len_bytes <= gap.end;
        let gap = self.free.shortest_with(len_bytes).filter(fits);
        let gap = gap.or_else(|| self.free.shortest_with(len_bytes + alignment_bytes - 1));
        gap.iter().for_each(|gap| self.free.remove(gap));
        let gap = gap.unwrap_or(self.end..self.end);
        let start = aligned(gap.start);
        let end = start + len_bytes;
        self.free.insert(gap.start..start);
        self.free.insert(end..gap.end);
        self.uncommitted.insert(start..end);
        self.end = self.end.max(end);
        start
    }

    pub fn release(&mut self, range: Range<u64>) {
        match self.uncommitted.last_from(range.start).is_some_and(|newer| newer.end >= range.end) {
            true => self.free.insert(range),
            false => self.release_after_commit(range),
        }
    }

    pub fn release_after_commit(&mut self, range: Range<u64>) {
        self.retired.insert(range);
    }

    /// Keeps the free space after the longest gap unused for one commit, so that the file can then end in that gap.
    pub fn vacate_end(&mut self) {
        let Some(&(_, longest_start)) = self.free.by_length.last() else { return };
        while let Some(last) = self.free.last_from(self.end).filter(|last| last.start > longest_start) {
            self.free.remove(&last);
            self.retired.insert(last);
        }
    }

    /// Says that the next commit is laid out, and returns where its file ends. Nothing may be allocated until that
    /// commit is durable.
    pub fn commit(&mut self) -> u64 {
        std::mem::take(&mut self.retired).iter().for_each(|range| self.free.insert(range));
        self.uncommitted = Ranges::default();
        if let Some(last) = self.free.last_from(self.end).filter(|last| last.end == self.end) {
            self.free.remove(&last);
            self.end = last.start;
        }
        self.end
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_is_handed_out_while_it_is_live_or_committed() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut space = Space::new(3, 10);
        let (mut live, mut committed): (Vec<Range<u64>>, Vec<Range<u64>>) = Default::default();
        for _ in 0..5000 {
            match random.u8(..10) {
                0 => {
                    committed = live.clone();
                    assert_eq!(space.commit(), live.iter().map(|range| range.end).max().unwrap_or(10));
                }
                1..5 if live.len() < 30 => {
                    let (len_bytes, alignment_bytes) = (random.u64(1..100), 1 << random.u32(..5));
                    let start = space.allocate(len_bytes, alignment_bytes);
                    assert!(start >= 10 && (3 + start).is_multiple_of(alignment_bytes));
                    assert!(live.iter().chain(&committed).all(|it| it.end <= start || start + len_bytes <= it.start));
                    live.push(start..start + len_bytes);
                }
                _ if !live.is_empty() => space.release(live.swap_remove(random.usize(..live.len()))),
                _ => {}
            }
            assert!(space.end < 10_000, "released space is used again");
        }
    }
}
