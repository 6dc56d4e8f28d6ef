//! Finds the ranks that are stuck, from what each says about its waits, and words the report.
//!
//! Ranks here are the transport's, since the waits lie in different communicators.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::label::ContextId;
use super::ranks::name_ranks;

/// A report lists this many different calls, and counts the rest.
const LISTED_CALLS: usize = 12;

/// The call in which a thread waits.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Site {
    pub context: ContextId,
    /// The communicator as a user knows it, such as by its file's path.
    pub name: String,
    pub operation: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LongWait {
    pub site: Site,
    /// `None` if a message from any rank would end the wait.
    pub awaited: Option<usize>,
}

/// What a rank answers to a roll call.
#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    /// Empty if the rank may yet get on by itself: it is at work, or one of its waits is still young.
    pub waits: Vec<LongWait>,
    /// Whether one of its waits has been in a report already.
    pub was_reported: bool,
}

/// What to make of a rank that does not answer, because it is not in a call on this transport.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Silence {
    /// It is computing, and will come.
    MeansSlow,
    /// It may be waiting where this transport cannot see it, as in a barrier of the program's MPI.
    MayMeanStuck,
}

/// The report, if any of the `size` ranks are stuck.
pub(super) fn report(
    answers: &BTreeMap<usize, Answer>,
    size: usize,
    silence: Silence,
    waited: Duration,
) -> Option<String> {
    let is_stuck = find_stuck(answers, size, silence);
    let mut calls = BTreeMap::<&Site, Waiters>::new();
    for (&rank, answer) in answers.iter().filter(|&(&rank, _)| is_stuck[rank]) {
        for wait in &answer.waits {
            let waiters = calls.entry(&wait.site).or_default();
            waiters.ranks.insert(rank);
            waiters.awaited.extend(wait.awaited);
        }
    }
    if calls.is_empty() {
        return None;
    }
    let mut calls = Vec::from_iter(calls);
    calls.sort_by_key(|(_, waiters)| waiters.ranks.first().copied());

    let awaited: BTreeSet<usize> = calls.iter().flat_map(|(_, waiters)| &waiters.awaited).copied().collect();
    let silent: Vec<usize> = awaited.into_iter().filter(|rank| !answers.contains_key(rank)).collect();
    let whom = if silent.is_empty() { " for each other" } else { "" };
    let mut lines = vec![format!("ranks have waited{whom} for {} s, and go on waiting:", waited.as_secs_f64())];
    lines.extend(calls.iter().take(LISTED_CALLS).map(|(site, waiters)| waiters.describe(site)));
    if calls.len() > LISTED_CALLS {
        lines.push(format!("others wait in {} more calls", calls.len() - LISTED_CALLS));
    }
    if !silent.is_empty() {
        lines.push(format!("no answer from {}: slow, or waiting in another call", name_ranks(&silent)));
    }
    Some(lines.join("\n  "))
}

/// For each rank, whether all that it waits for is stuck too.
///
/// This starts from the ranks that can get on by themselves, and frees whoever waits for a rank that is free.
fn find_stuck(answers: &BTreeMap<usize, Answer>, size: usize, silence: Silence) -> Vec<bool> {
    let mut waiters_for = BTreeMap::<Option<usize>, Vec<usize>>::new();
    for (&rank, answer) in answers {
        for wait in &answer.waits {
            waiters_for.entry(wait.awaited).or_default().push(rank);
        }
    }
    let gets_on = |rank: &usize| match answers.get(rank) {
        Some(answer) => answer.waits.is_empty(),
        None => silence == Silence::MeansSlow,
    };
    let mut freed: Vec<usize> = (0..size).filter(gets_on).collect();
    let mut is_stuck = vec![true; size];
    while let Some(rank) = freed.pop() {
        is_stuck[rank] = false;
        freed.extend(waiters_for.remove(&Some(rank)).unwrap_or_default());
        freed.extend(waiters_for.remove(&None).unwrap_or_default());
    }
    is_stuck
}

/// The ranks that wait in one call.
#[derive(Default)]
struct Waiters {
    ranks: BTreeSet<usize>,
    awaited: BTreeSet<usize>,
}

impl Waiters {
    fn describe(&self, site: &Site) -> String {
        // Most ranks of a collective wait for their neighbours in its tree. Those that are missing from it matter.
        let mut awaited: Vec<usize> = self.awaited.difference(&self.ranks).copied().collect();
        if awaited.is_empty() {
            awaited.extend(&self.awaited);
        }
        let whom = if awaited.is_empty() { "any rank".into() } else { name_ranks(&awaited) };
        let who = name_ranks(&Vec::from_iter(self.ranks.iter().copied()));
        let verb = if self.ranks.len() == 1 { "waits" } else { "wait" };
        format!("{who} {verb} for {whom} in `{}` on {}", site.operation, site.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A rank, the context that it waits in, and whom it waits for.
    type Row = (usize, ContextId, Option<usize>);

    fn report_of(size: usize, silence: Silence, rows: &[Row]) -> Option<String> {
        let mut answers = BTreeMap::new();
        for &(rank, context, awaited) in rows {
            let site = Site { context, name: format!("file {context}"), operation: "close".into() };
            let answer = answers.entry(rank).or_insert(Answer { waits: Vec::new(), was_reported: false });
            answer.waits.push(LongWait { site, awaited });
        }
        report(&answers, size, silence, Duration::from_secs(30))
    }

    #[test]
    fn a_cycle_is_reported_with_those_behind_it_and_without_those_behind_a_slow_rank() {
        let rows = [(0, 1, Some(1)), (1, 2, Some(0)), (2, 1, Some(0)), (3, 3, Some(4))];
        let expected = "ranks have waited for each other for 30 s, and go on waiting:\n  \
                        ranks 0, 2 wait for rank 1 in `close` on file 1\n  \
                        rank 1 waits for rank 0 in `close` on file 2";
        assert_eq!(report_of(5, Silence::MeansSlow, &rows).unwrap(), expected);
    }

    #[test]
    fn a_slow_rank_frees_all_that_wait_for_it() {
        let chain = [(0, 1, Some(1)), (1, 2, Some(2))];
        let cycle_with_a_way_out = [(0, 1, Some(1)), (1, 2, Some(0)), (1, 3, Some(2))];
        let any_rank = [(0, 1, Some(1)), (1, 2, None)];
        for rows in [&chain[..], &cycle_with_a_way_out, &any_rank] {
            assert_eq!(report_of(3, Silence::MeansSlow, rows), None);
        }
        assert!(report_of(2, Silence::MeansSlow, &any_rank).unwrap().contains("rank 1 waits for any rank"));
    }

    #[test]
    fn a_silent_rank_is_named_where_it_may_be_stuck() {
        let report = report_of(2, Silence::MayMeanStuck, &[(0, 1, Some(1))]).unwrap();
        assert!(report.ends_with("no answer from rank 1: slow, or waiting in another call"), "{report}");
    }
}
