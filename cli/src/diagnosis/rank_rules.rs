//! Causes that lie in one rank.

use indicatif::BinaryBytes;

use super::case::{Case, Group};
use super::verdict::Finding;
use crate::words::{duration, percent};

/// An overloaded rank has at least this many times the bytes of the others' mean, and at least this much.
const OVERLOAD_RATIO: f64 = 3.0;
const OVERLOAD_BYTES: u64 = 4 << 20;
/// One rank is blamed above this share of the waiting. Of two that are late by turns, each has half.
const ONE_RANKS_SHARE: f64 = 0.6;

pub(super) fn late_rank(case: &mut Case) -> Option<Finding> {
    let latest = case.loads.iter().max_by(|a, b| a.missed_seconds.total_cmp(&b.missed_seconds))?;
    let all_missed_seconds: f64 = case.loads.iter().map(|load| load.missed_seconds).sum();
    if all_missed_seconds == 0.0 {
        return None;
    }
    let (rank, share) = (latest.rank, latest.missed_seconds / all_missed_seconds);
    let is_one_rank = share > ONE_RANKS_SHARE;
    Some(Finding {
        cause: "late_rank",
        title: if is_one_rank { format!("Rank {rank} comes late") } else { "The ranks come at different times".into() },
        evidence: format!(
            "Ranks waited up to {} in calls that another had not yet made. For {} of that waiting, the last was rank {rank}.",
            duration(case.late_seconds),
            percent(share)
        ),
        cure: format!(
            "This time is lost before the I/O. Even out the work {}, or let the others go on with nonblocking calls.",
            if is_one_rank { format!("that rank {rank} does between calls") } else { "between calls".into() }
        ),
        seconds: case.late_seconds,
    })
}

pub(super) fn overloaded_rank(case: &mut Case) -> Option<Finding> {
    let heaviest = case.loads.iter().max_by_key(|load| load.bytes).filter(|_| case.ranks > 1)?;
    let all_bytes: f64 = case.loads.iter().map(|load| load.bytes as f64).sum();
    let (rank, bytes) = (heaviest.rank, heaviest.bytes);
    let mean_of_others = (all_bytes - bytes as f64) / (case.ranks - 1) as f64;
    if bytes < OVERLOAD_BYTES || (bytes as f64) < OVERLOAD_RATIO * mean_of_others {
        return None;
    }
    // In a collective call, aggregators share the storing, and leave it only the copying.
    let copy_seconds = heaviest.copy_seconds.min(heaviest.awaited_seconds);
    let is_its_own =
        |group: &Group| group.slowest_rank == rank && (group.kind.is_independent() || group.strategy == "individual");
    let own_seconds = case.take(is_its_own, |_| true).map_or(0.0, |own| own.seconds());
    Some(Finding {
        cause: "overloaded_rank",
        title: format!("Rank {rank} is overloaded"),
        evidence: format!(
            "It has {} of the bytes: {}, where the others have {} each.",
            percent(bytes as f64 / all_bytes),
            BinaryBytes(bytes),
            BinaryBytes(mean_of_others as u64)
        ),
        cure: "Let every rank write and read its own part in a collective call, instead of gathering the data on one."
            .into(),
        seconds: own_seconds.max(copy_seconds) * (1.0 - all_bytes / case.ranks as f64 / bytes as f64),
    })
}
