//! A recorded call of regular boxes, as another number of ranks would make it.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::{Result, ensure};
use fcoll::pattern::Footprint;
use fcoll::{Datatype, Grid};

use super::boxes::CutArray;
use crate::words::{count, shape};

/// What is no box, such as a header, may make up this much of the call.
const MOST_UNSCALED_SHARE: f64 = 0.1;
/// About 2 GiB of footprints.
pub const MAX_ENTRIES: usize = 1 << 24;

#[derive(Clone, Copy)]
pub struct Scaling {
    pub from_ranks: usize,
    pub to_ranks: usize,
    /// Whether each rank keeps the size of its boxes, rather than each array its own.
    pub grows: bool,
}

pub struct Scaled {
    /// In rank order.
    pub entries: Vec<(usize, Footprint)>,
    pub in_words: String,
    /// Where each array ended, and by how much what follows it has moved.
    shifts: Vec<(u64, i64)>,
}

impl Scaling {
    pub fn apply(self, mut entries: Vec<(usize, Footprint)>) -> Result<Scaled> {
        ensure!(entries.iter().all(|(_, it)| !it.overlaps_itself()), "a layout that overlaps itself cannot be scaled");
        entries.sort_by_key(|(_, footprint)| footprint.bounds().start);
        let call_bytes: u64 = entries.iter().map(|(_, footprint)| footprint.bytes()).sum();
        let mut scaled = Scaled { entries: Vec::new(), in_words: String::new(), shifts: Vec::new() };
        let (mut arrays, mut unscaled_bytes, mut rest) = (Vec::new(), 0, &entries[..]);
        while let Some((rank, first)) = rest.first() {
            if let Some(array) = self.array_at_start_of(rest) {
                let new =
                    CutArray { offset_bytes: scaled.moved(array.offset_bytes), ..array.on(self.to_ranks, self.grows) };
                scaled.add_array(&array, &new)?;
                arrays.push((array, new));
                rest = &rest[self.from_ranks..];
                continue;
            }
            unscaled_bytes += first.bytes();
            let moved = match scaled.moved(first.bounds().start) {
                offset if offset == first.bounds().start => first.clone(),
                offset => Footprint::new(offset, &Datatype::byte(), 0..first.bytes())?,
            };
            scaled.entries.push((rank % self.to_ranks, moved));
            rest = &rest[1..];
        }
        let largest = arrays.iter().max_by_key(|(array, _)| array.size_bytes());
        let Some((old, new)) = largest.filter(|_| unscaled_bytes as f64 <= MOST_UNSCALED_SHARE * call_bytes as f64)
        else {
            anyhow::bail!(
                "the call is for {} ranks, and cannot be scaled to {}: its layouts are not one box of each array for each rank",
                self.from_ranks,
                self.to_ranks
            );
        };
        let describe = |array: &CutArray| format!("{} on {} ranks", shape(&array.shape), shape(&array.grid));
        scaled.in_words = format!(
            "{}; the largest, of {}-byte elements, from {} to {}",
            count(arrays.len(), "array"),
            old.element_bytes,
            describe(old),
            describe(new)
        );
        scaled.entries.sort_by_key(|(rank, _)| *rank);
        Ok(scaled)
    }

    /// The array that the first of `entries` make up, with one for each rank.
    fn array_at_start_of(self, entries: &[(usize, Footprint)]) -> Option<CutArray> {
        let (first, mut ranks) = (entries.get(..self.from_ranks)?, HashSet::new());
        let has_each_rank_once = first.iter().all(|(rank, _)| ranks.insert(rank));
        if !has_each_rank_once {
            return None;
        }
        CutArray::of(&Vec::from_iter(first.iter().map(|(_, footprint)| footprint)))
    }
}

impl Scaled {
    /// Where the byte at `offset` of the recorded file lies, if it is outside the arrays.
    fn moved(&self, offset: u64) -> u64 {
        let passed = self.shifts.partition_point(|&(end, _)| end <= offset);
        offset.saturating_add_signed(passed.checked_sub(1).map_or(0, |last| self.shifts[last].1))
    }

    pub fn moved_range(&self, range: Range<u64>) -> Range<u64> {
        self.moved(range.start)..self.moved(range.end)
    }

    fn add_array(&mut self, old: &CutArray, new: &CutArray) -> Result<()> {
        let grid = Grid::new(&new.grid)?;
        ensure!(
            self.entries.len() + grid.ranks() <= MAX_ENTRIES,
            "the call would have more than {MAX_ENTRIES} entries"
        );
        for rank in 0..grid.ranks() {
            let block = grid.block(rank, &new.shape);
            if block.elements() > 0 {
                self.entries.push((rank, new.footprint_of(&block)?));
            }
        }
        let (old_end, new_end) = (old.offset_bytes + old.size_bytes(), new.offset_bytes + new.size_bytes());
        self.shifts.push((old_end, new_end.cast_signed() - old_end.cast_signed()));
        Ok(())
    }
}
