//! One collective call of a workload, as the strategies would see it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fcoll::pattern::Footprint;
use fcoll::strategies::ranges::{hull, intersection, len};
use fcoll::strategies::{Direction, Facts};

use crate::workload::Workload;

/// About 2 GiB of footprints.
const MAX_ENTRIES: usize = 1 << 24;

pub struct Call {
    pub index: u64,
    pub facts: Facts,
    /// Every entry that can be part of an exchange, in rank order.
    pub entries: Vec<(usize, Footprint)>,
    /// Entries that name a byte twice, which their ranks read alone.
    pub self_overlapping: usize,
    /// The longest range of one rank.
    pub widest_rank_bytes: u64,
}

impl Call {
    /// Call number `index`, or else the first of those that move the most bytes.
    pub fn of(workload: &Workload, index: Option<u64>, direction: Direction) -> Result<Self> {
        let index = index.map_or_else(|| heaviest(workload), Ok)?;
        ensure!(index < workload.calls(), "there is no call {index}: they run from 0 to {}", workload.calls() - 1);
        let declared = workload.declared(index);
        let mut facts = Facts {
            direction,
            range: 0..0,
            bytes: 0,
            pieces: 0,
            active_ranks: 0,
            largest_rank_bytes: 0,
            disjoint: true,
            block_bytes: declared.as_ref().map(|declared| declared.block_bytes),
        };
        let (mut entries, mut self_overlapping, mut widest_rank_bytes) = (Vec::new(), 0, 0);
        for (rank, part) in workload.parts().enumerate() {
            let (mut range, mut bytes) = (0..0, 0_u64);
            for access in part?.accesses(index)?.into_iter().filter(|access| !access.stream.is_empty()) {
                let footprint = Footprint::new(access.offset_bytes, &access.file_type, access.stream)?;
                range = hull(range, footprint.bounds());
                bytes = bytes.saturating_add(footprint.bytes());
                facts.pieces = facts.pieces.saturating_add(footprint.pieces());
                if footprint.overlaps_itself() {
                    ensure!(direction == Direction::Read, "rank {rank}'s layout overlaps itself; it can only be read");
                    self_overlapping += 1;
                } else {
                    entries.push((rank, footprint));
                }
            }
            ensure!(entries.len() <= MAX_ENTRIES, "the call has more than {MAX_ENTRIES} entries on all ranks together");
            facts.disjoint &= intersection(&facts.range, &range).is_empty();
            widest_rank_bytes = widest_rank_bytes.max(len(&range));
            facts.range = hull(facts.range, range);
            facts.bytes = facts.bytes.checked_add(bytes).context("the call moves more than 16 EiB")?;
            facts.active_ranks += usize::from(bytes > 0);
            facts.largest_rank_bytes = facts.largest_rank_bytes.max(bytes);
        }
        facts.range = hull(facts.range, declared.map_or(0..0, |declared| declared.range));
        Ok(Self { index, facts, entries, self_overlapping, widest_rank_bytes })
    }

    pub fn entries_of(&self, rank: usize) -> impl Iterator<Item = &Footprint> + Clone {
        let from = |rank| self.entries.partition_point(|(owner, _)| *owner < rank);
        self.entries[from(rank)..from(rank + 1)].iter().map(|(_, footprint)| footprint)
    }

    /// The entries whose bounds reach into `range`.
    pub fn entries_in(&self, range: &Range<u64>) -> impl Iterator<Item = &(usize, Footprint)> {
        self.entries.iter().filter(|(_, footprint)| !intersection(&footprint.bounds(), range).is_empty())
    }
}

fn heaviest(workload: &Workload) -> Result<u64> {
    if workload.calls() == 1 {
        return Ok(0);
    }
    // How the bytes per call change at each call.
    let mut changes = BTreeMap::<u64, i128>::new();
    for part in workload.parts() {
        let (part, mut call) = (part?, 0);
        for step in &part.steps {
            let bytes: i128 = step.entries.iter().map(|entry| i128::from(entry.bytes_per_call())).sum();
            *changes.entry(call).or_default() += bytes;
            call += part.calls_per_step;
            *changes.entry(call).or_default() -= bytes;
        }
    }
    let totals = changes.into_iter().scan(0, |bytes, (call, change)| {
        *bytes += change;
        Some((-*bytes, call))
    });
    Ok(totals.min().map_or(0, |(_, call)| call))
}

/// Stretch number `index` when `range` is cut in `ways` as evenly as can be.
pub fn stretch(range: &Range<u64>, ways: u64, index: u64) -> Range<u64> {
    let cut = |index: u64| range.start + (u128::from(len(range)) * u128::from(index) / u128::from(ways)) as u64;
    cut(index)..cut(index + 1)
}
