//! One collective call of a workload, as the strategies would see it.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use fcoll::pattern::Footprint;
use fcoll::strategies::ranges::{intersection, len};
use fcoll::strategies::{Direction, Facts};
use fcoll::{Preview, ResolvedHints};

use super::scaling::{MAX_ENTRIES, Scaling};
use super::site::Site;
use crate::workload::Workload;

pub struct Call {
    pub index: u64,
    pub facts: Facts,
    /// Every entry that can be part of an exchange, in rank order.
    pub entries: Vec<(usize, Footprint)>,
    /// Entries that name a byte twice, which their ranks read alone.
    pub self_overlapping: usize,
    /// Before any scaling.
    pub recorded_bytes: u64,
    /// How it was fitted to another number of ranks, if it was.
    pub scaled: Option<String>,
}

impl Call {
    /// Call number `index`, or else the first of those that move the most bytes, with the engine's view of it.
    pub fn of<'a>(
        workload: &Workload,
        index: Option<u64>,
        direction: Direction,
        scaling: Option<Scaling>,
        site: &'a Site,
        hints: &'a ResolvedHints,
    ) -> Result<(Self, Preview<'a>)> {
        let index = index.map_or_else(|| heaviest(workload), Ok)?;
        ensure!(index < workload.calls(), "there is no call {index}: they run from 0 to {}", workload.calls() - 1);
        let mut entries = footprints(workload, index, direction)?;
        let mut visited = workload.declared(index).map(|declared| (declared.range, declared.block_bytes));
        let recorded_bytes = entries.iter().map(|(_, footprint)| footprint.bytes()).sum();
        let mut in_words = None;
        if let Some(scaling) = scaling {
            let scaled = scaling.apply(entries)?;
            visited = visited.map(|(range, block_bytes)| (scaled.moved_range(range), block_bytes));
            entries = scaled.entries;
            in_words = Some(scaled.in_words);
        }
        let ranks = (0..site.machine.ranks()).map(|rank| of_rank(&entries, rank));
        let preview = Preview::new(direction, ranks, visited, &site.machine, &site.geometry, hints)?;

        let all_entries = entries.len();
        entries.retain(|(_, footprint)| !footprint.overlaps_itself());
        let self_overlapping = all_entries - entries.len();
        Ok((
            Self { index, facts: preview.facts().clone(), entries, self_overlapping, recorded_bytes, scaled: in_words },
            preview,
        ))
    }

    pub fn entries_of(&self, rank: usize) -> impl Iterator<Item = &Footprint> + Clone {
        of_rank(&self.entries, rank)
    }

    /// The entries whose bounds reach into `range`.
    pub fn entries_in(&self, range: &Range<u64>) -> impl Iterator<Item = &(usize, Footprint)> {
        self.entries.iter().filter(|(_, footprint)| !intersection(&footprint.bounds(), range).is_empty())
    }
}

/// The entries of call number `index`, in rank order.
fn footprints(workload: &Workload, index: u64, direction: Direction) -> Result<Vec<(usize, Footprint)>> {
    let mut entries = Vec::new();
    let mut call_bytes = 0_u64;
    for (rank, part) in workload.parts().enumerate() {
        for access in part?.accesses(index)?.into_iter().filter(|access| !access.stream.is_empty()) {
            let footprint = Footprint::new(access.offset_bytes, &access.file_type, access.stream)?;
            let is_possible = direction == Direction::Read || !footprint.overlaps_itself();
            ensure!(is_possible, "rank {rank}'s layout overlaps itself; it can only be read");
            call_bytes = call_bytes.checked_add(footprint.bytes()).context("the call moves more than 16 EiB")?;
            entries.push((rank, footprint));
        }
        ensure!(entries.len() <= MAX_ENTRIES, "the call has more than {MAX_ENTRIES} entries on all ranks together");
    }
    Ok(entries)
}

fn of_rank(entries: &[(usize, Footprint)], rank: usize) -> impl Iterator<Item = &Footprint> + Clone {
    let first_of = |rank| entries.partition_point(|(owner, _)| *owner < rank);
    entries[first_of(rank)..first_of(rank + 1)].iter().map(|(_, footprint)| footprint)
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
    let (mut bytes, mut most_bytes, mut heaviest) = (0, 0, 0);
    for (call, change) in changes {
        bytes += change;
        if bytes > most_bytes {
            (most_bytes, heaviest) = (bytes, call);
        }
    }
    Ok(heaviest)
}

/// Stretch number `index` when `range` is cut in `ways` as evenly as can be.
pub fn stretch(range: &Range<u64>, ways: u64, index: u64) -> Range<u64> {
    let cut = |index: u64| range.start + (u128::from(len(range)) * u128::from(index) / u128::from(ways)) as u64;
    cut(index)..cut(index + 1)
}
