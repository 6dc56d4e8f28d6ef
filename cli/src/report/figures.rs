//! One file's figures, added up over its ranks.

use std::collections::BTreeMap;

use fcoll::profile::{CallKind, Calls, Cause, FileProfile, Paths, RankProfile, Setting, Sizes, Times};
use fcoll::strategies::Direction;
use serde::Serialize;

use crate::diagnosis::{Case, Group, RankLoad, Site};
use crate::words::seconds_of;

#[derive(Serialize)]
pub struct Figures<'a> {
    #[serde(skip)]
    pub profile: &'a FileProfile,
    pub name: &'a str,
    pub names: &'a [String],
    pub ranks: usize,
    /// The ranks that were killed before they saved anything.
    pub missing_ranks: usize,
    /// The time in the file's calls, on the rank that spent longest in them.
    pub seconds: f64,
    /// Each cause's share of all ranks' time.
    pub shares: BTreeMap<&'static str, f64>,
    pub written_bytes: u64,
    pub read_bytes: u64,
    pub calls: Vec<Kind>,
    pub piece_sizes: Sizes,
    pub transfer_sizes: Sizes,
    pub paths: Paths,
    /// The ranks that others waited for, the worst first.
    pub awaited: Vec<AwaitedRank>,
    pub setting: Option<&'a Setting>,
}

/// All calls of one kind.
#[derive(Serialize)]
pub struct Kind {
    pub kind: CallKind,
    /// A collective call counts once.
    pub count: u64,
    pub bytes: u64,
    /// On the rank that spent longest in them.
    pub seconds: f64,
    /// The part of that in which the program was free to go on.
    pub background_seconds: f64,
    pub strategies: Vec<String>,
}

/// The shares of all ranks' time in which they waited for one.
#[derive(Serialize)]
pub struct AwaitedRank {
    pub rank: usize,
    pub late_share: f64,
    pub busy_share: f64,
}

/// The most ranks that [`Figures::awaited`] lists.
const LISTED_RANKS: usize = 8;

impl<'a> Figures<'a> {
    pub fn of(profile: &'a FileProfile) -> Self {
        let ranks = || profile.by_rank.values();
        let time = profile.time_ns();
        let share = |nanoseconds: u64| nanoseconds as f64 / time.total_ns().max(1) as f64;
        let calls = kinds(profile);
        let bytes =
            |direction| total(calls.iter().filter(|it| it.kind.direction() == Some(direction)).map(|it| it.bytes));
        let (mut piece_sizes, mut transfer_sizes, mut paths) = (Sizes::default(), Sizes::default(), Paths::default());
        for rank in ranks() {
            piece_sizes.add(&rank.piece_sizes);
            transfer_sizes.add(&rank.transfer_sizes);
            paths.add(&rank.paths);
        }
        let awaited_rank = |(rank, waits): (usize, Waits)| AwaitedRank {
            rank,
            late_share: share(waits.late_ns),
            busy_share: share(waits.busy_ns),
        };
        let mut awaited: Vec<_> = waits_by_awaited_rank(profile).into_iter().map(awaited_rank).collect();
        awaited.sort_by(|a, b| (b.late_share + b.busy_share).total_cmp(&(a.late_share + a.busy_share)));
        awaited.truncate(LISTED_RANKS);
        Self {
            profile,
            name: &profile.name,
            names: &profile.names,
            ranks: profile.ranks,
            missing_ranks: profile.ranks - profile.by_rank.len(),
            seconds: longest_seconds(profile, |_| true),
            shares: Cause::ALL.map(|cause| (cause.name(), share(time[cause]))).into(),
            written_bytes: bytes(Direction::Write),
            read_bytes: bytes(Direction::Read),
            calls,
            piece_sizes,
            transfer_sizes,
            paths,
            awaited,
            setting: profile.setting.as_ref(),
        }
    }

    pub fn share(&self, cause: Cause) -> f64 {
        self.shares[cause.name()]
    }

    /// What the rules need.
    pub fn case(&self) -> Case {
        let profile = self.profile;
        let waits = waits_by_awaited_rank(profile);
        let load = |(&rank, figures): (&usize, &RankProfile)| {
            let waits = waits.get(&rank).copied().unwrap_or_default();
            RankLoad {
                rank,
                bytes: total(figures.calls.iter().map(|calls| calls.bytes)),
                copy_seconds: seconds_of(figures.time_ns()[Cause::Copy]),
                missed_seconds: seconds_of(waits.late_ns),
                awaited_seconds: seconds_of(waits.longest_busy_ns),
            }
        };
        let late_ns = |rank: &RankProfile| {
            total(rank.calls.iter().filter(|calls| !calls.in_background).map(|calls| calls.time_ns[Cause::Late]))
        };
        Case {
            ranks: profile.ranks,
            site: self.setting.map(|setting| site(setting, profile.ranks)).unwrap_or_default(),
            groups: groups(profile),
            loads: profile.by_rank.iter().map(load).collect(),
            late_seconds: seconds_of(profile.by_rank.values().map(late_ns).max().unwrap_or(0)),
        }
    }
}

fn total(amounts: impl Iterator<Item = u64>) -> u64 {
    amounts.fold(0, u64::saturating_add)
}

/// How many programs had the file's figures as their rank 0 at one time. It is 1, unless each rank of a job opened a
/// file of the series for itself.
fn programs_at_once(profile: &FileProfile) -> u64 {
    let Some(only) = profile.by_rank.get(&0).filter(|_| profile.ranks == 1) else { return 1 };
    let busy =
        only.timeline.filled().map(|(range, times)| total(times.into_iter()) as f64 / (range.end - range.start) as f64);
    busy.fold(1.0, f64::max).round() as u64
}

/// The time of the wanted calls, on the rank that spent longest in them.
fn longest_seconds(profile: &FileProfile, is_wanted: impl Fn(&Calls) -> bool) -> f64 {
    let time_ns =
        |rank: &RankProfile| total(rank.calls.iter().filter(|it| is_wanted(it)).map(|it| it.time_ns.total_ns()));
    seconds_of(profile.by_rank.values().map(time_ns).max().unwrap_or(0) / programs_at_once(profile))
}

fn kinds(profile: &FileProfile) -> Vec<Kind> {
    let mut by_kind = BTreeMap::<CallKind, Vec<&Calls>>::new();
    for calls in profile.by_rank.values().flat_map(|rank| &rank.calls) {
        by_kind.entry(calls.kind).or_default().push(calls);
    }
    let kind = |(kind, alike): (CallKind, Vec<&Calls>)| {
        let callers = if kind.is_independent() { 1 } else { profile.by_rank.len() as u64 };
        let named = alike.iter().filter(|calls| !kind.is_independent() && !calls.strategy.is_empty());
        let mut strategies: Vec<_> = named.map(|calls| &*calls.strategy).collect();
        strategies.sort_unstable();
        strategies.dedup();
        Kind {
            kind,
            count: total(alike.iter().map(|calls| calls.count)).div_ceil(callers),
            bytes: total(alike.iter().map(|calls| calls.bytes)),
            seconds: longest_seconds(profile, |calls| calls.kind == kind),
            background_seconds: longest_seconds(profile, |calls| calls.kind == kind && calls.in_background),
            strategies: strategies.into_iter().map(str::to_owned).collect(),
        }
    };
    by_kind.into_iter().map(kind).collect()
}

/// How long the other ranks waited for one.
#[derive(Clone, Copy, Default)]
struct Waits {
    late_ns: u64,
    busy_ns: u64,
    longest_busy_ns: u64,
}

fn waits_by_awaited_rank(profile: &FileProfile) -> BTreeMap<usize, Waits> {
    let mut by_rank = BTreeMap::<_, Waits>::new();
    for wait in profile.by_rank.values().flat_map(|rank| &rank.awaited) {
        let waits = by_rank.entry(wait.rank).or_default();
        waits.late_ns = waits.late_ns.saturating_add(wait.late_ns);
        waits.busy_ns = waits.busy_ns.saturating_add(wait.busy_ns);
        waits.longest_busy_ns = waits.longest_busy_ns.max(wait.busy_ns);
    }
    by_rank
}

fn site(setting: &Setting, ranks: usize) -> Site {
    let nodes = || (0..ranks).map(|rank| rank * setting.nodes.clamp(1, ranks) / ranks).collect();
    Site {
        machine: setting.geometry.as_ref().map(|geometry| geometry.machine(nodes(), setting.cores.max(1))),
        hints: setting.hints.iter().map(|it| (it.key.clone(), it.value.clone(), it.source.clone())).collect(),
        variables: setting.variables.clone(),
        is_mpi_io: setting.is_mpi_io,
    }
}

fn groups(profile: &FileProfile) -> Vec<Group> {
    let mut groups = BTreeMap::<_, Group>::new();
    let programs = programs_at_once(profile);
    for (&rank, figures) in &profile.by_rank {
        for calls in &figures.calls {
            // Only rank 0 knows how it wrote a small call.
            let exact_holes = calls.exact_holes && calls.strategy != "small_call";
            let key = (calls.kind, calls.size_bytes, &calls.strategy, calls.in_background, exact_holes);
            let group = groups.entry(key).or_insert_with(|| Group::new(calls.kind, &calls.strategy));
            group.exact_holes |= calls.exact_holes;
            group.count = group.count.saturating_add(calls.count);
            group.bytes = group.bytes.saturating_add(calls.bytes);
            group.pieces = group.pieces.saturating_add(calls.pieces);
            group.coded.add(&calls.coded);
            group.window_bytes = group.window_bytes.max(calls.window_bytes);
            group.windows_in_flight = group.windows_in_flight.max(calls.windows_in_flight);
            group.aggregators = group.aggregators.max(calls.aggregators);
            let mut time = Times::from_array(calls.time_ns.to_array().map(|nanoseconds| nanoseconds / programs));
            time[Cause::Late] = 0;
            if time.total_ns() > group.time.total_ns() {
                group.time = time;
                group.slowest_rank = rank;
            }
        }
    }
    let count_once = |mut group: Group| {
        if !group.kind.is_independent() {
            group.count = group.count.div_ceil(profile.by_rank.len() as u64);
        }
        group
    };
    groups.into_values().map(count_once).collect()
}
