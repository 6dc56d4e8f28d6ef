//! What the rules know of one file.

use fcoll::profile::{CallKind, Cause, Coded, StoredVariable, Times};
use fcoll::strategies::Machine;

use crate::words::seconds_of;

/// The calls on one file, and their circumstances.
pub struct Case {
    pub ranks: usize,
    pub site: Site,
    /// The calls that no rule has explained yet.
    pub groups: Vec<Group>,
    /// For each rank that has figures. Those of a plan have no times.
    pub loads: Vec<RankLoad>,
    /// How long the rank that waited longest for late ones did so, outside of the background.
    pub late_seconds: f64,
}

#[derive(Default)]
pub struct Site {
    /// `None` if the file system is not known.
    pub machine: Option<Machine>,
    /// The hints that somebody set: full key, value, and who.
    pub hints: Vec<(String, String, String)>,
    /// Of a dataset, the largest first.
    pub variables: Vec<StoredVariable>,
    /// Whether the program reaches fcoll through MPI-IO, and so needs the cures in those terms.
    pub is_mpi_io: bool,
}

/// Calls that are alike, on all ranks together.
#[derive(Clone)]
pub struct Group {
    pub kind: CallKind,
    pub strategy: String,
    pub exact_holes: bool,
    /// A collective call counts once.
    pub count: u64,
    pub bytes: u64,
    pub pieces: u64,
    pub coded: Coded,
    pub window_bytes: u64,
    pub windows_in_flight: u64,
    pub aggregators: u64,
    /// That of the rank that they took longest, apart from waiting for late ranks.
    pub time: Times,
    pub slowest_rank: usize,
}

/// One rank's part in the file, and what the others made of it.
pub struct RankLoad {
    pub rank: usize,
    pub bytes: u64,
    pub copy_seconds: f64,
    /// The other ranks' time, added up, in which this one had not arrived.
    pub missed_seconds: f64,
    /// The longest that another rank waited for this one's work.
    pub awaited_seconds: f64,
}

/// The totals of some groups.
#[derive(Default)]
pub(super) struct Sum {
    pub count: u64,
    pub bytes: u64,
    pub pieces: u64,
    pub coded: Coded,
    pub time: Times,
    /// The group among them that moved most bytes.
    pub largest: Option<Group>,
}

impl Group {
    /// Without any calls yet.
    pub fn new(kind: CallKind, strategy: &str) -> Self {
        Self {
            kind,
            strategy: strategy.into(),
            exact_holes: false,
            count: 0,
            bytes: 0,
            pieces: 0,
            coded: Coded::default(),
            window_bytes: 0,
            windows_in_flight: 0,
            aggregators: 0,
            time: Times::default(),
            slowest_rank: 0,
        }
    }

    pub fn call_bytes(&self) -> u64 {
        self.bytes / self.count.max(1)
    }

    pub fn piece_bytes(&self) -> u64 {
        self.bytes / self.pieces.max(1)
    }

    pub fn is_collective_transfer(&self) -> bool {
        self.kind.direction().is_some() && !self.kind.is_independent()
    }
}

impl Sum {
    pub fn seconds(&self) -> f64 {
        seconds_of(self.time.total_ns())
    }

    pub fn seconds_in(&self, cause: Cause) -> f64 {
        seconds_of(self.time[cause])
    }

    pub fn call_bytes(&self) -> u64 {
        self.bytes / self.count.max(1)
    }

    pub fn piece_bytes(&self) -> u64 {
        self.bytes / self.pieces.max(1)
    }
}

impl Case {
    pub(super) fn sum(&self, is_wanted: impl Fn(&Group) -> bool) -> Sum {
        let wanted = || self.groups.iter().filter(|group| is_wanted(group));
        let mut sum = Sum { largest: wanted().max_by_key(|group| group.bytes).cloned(), ..Sum::default() };
        for group in wanted() {
            sum.count = sum.count.saturating_add(group.count);
            sum.bytes = sum.bytes.saturating_add(group.bytes);
            sum.pieces = sum.pieces.saturating_add(group.pieces);
            sum.coded.add(&group.coded);
            sum.time.add(&group.time);
        }
        sum
    }

    /// Takes the wanted groups away from later rules, if there are any and their sum `is_enough`.
    pub(super) fn take(&mut self, is_wanted: impl Fn(&Group) -> bool, is_enough: impl Fn(&Sum) -> bool) -> Option<Sum> {
        let sum = Some(self.sum(&is_wanted)).filter(|sum| sum.count > 0 && is_enough(sum))?;
        self.groups.retain(|group| !is_wanted(group));
        Some(sum)
    }
}

impl Site {
    pub(super) fn is_shared(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| !machine.local)
    }

    /// The first of the hints with one of these names, for any strategy, as in "`stripe_size=1000` (FCOLL_STRIPE_SIZE)".
    pub(super) fn quote(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|&name| {
            let (_, value, source) = self.hints.iter().find(|(key, ..)| key.rsplit('.').next() == Some(name))?;
            Some(format!("`{name}={value}` (from {})", if source == "program" { "the program" } else { source }))
        })
    }

    /// `own` words, or those for a program that uses MPI-IO.
    pub(super) fn in_its_terms<'a>(&self, own: &'a str, mpi_io: &'a str) -> &'a str {
        if self.is_mpi_io { mpi_io } else { own }
    }
}
