//! What `report` finds out, in the shape of its JSON.

use std::ops::Range;

use fcoll::profile::Profile;
use serde::Serialize;

use super::figures::Figures;
use crate::diagnosis::{Finding, diagnose, limits_of};
use crate::words::{date, duration, percent, seconds_of};

/// A finding is worth acting on from this share of the time in all files' calls, and of the whole run.
const LEAST_SHARE_OF_CALLS: f64 = 0.1;
const LEAST_SHARE_OF_RUN: f64 = 0.01;
/// Less than this can be one hiccup of the machine.
const LEAST_SECONDS: f64 = 0.02;
/// A file is heavy from this share of the time in all files' calls.
const HEAVY_SHARE: f64 = 0.05;
/// Well-formed calls are at the limit of the device or the network if that takes this share of the time in all calls.
const LIMIT_SHARE: f64 = 0.5;

#[derive(Serialize)]
pub struct Summary<'a> {
    pub program: &'a str,
    pub host: &'a str,
    pub date: String,
    /// From the first open to the end of the last call.
    pub run_seconds: f64,
    /// The files' times, added up.
    pub seconds: f64,
    /// By the time spent, the most first.
    pub files: Vec<Figures<'a>>,
    /// By the time at stake, the most first.
    pub findings: Vec<Ranked<'a>>,
    /// Present if most time goes to the device, or to the network, in calls with nothing to improve.
    pub limit: Option<Ranked<'a>>,
}

#[derive(Serialize)]
pub struct Ranked<'a> {
    #[serde(flatten)]
    pub finding: Finding,
    pub file: &'a str,
    pub seconds: f64,
    /// Of the time in all files' calls.
    pub share: f64,
}

impl<'a> Summary<'a> {
    pub fn of(profile: &'a Profile) -> Self {
        let mut files: Vec<_> = profile.files.iter().map(Figures::of).collect();
        files.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let seconds: f64 = files.iter().map(|file| file.seconds).sum();
        let span = files.iter().filter_map(span_ns).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let run_seconds = span.map_or(0.0, |span| seconds_of(span.end - span.start));

        let least_seconds = LEAST_SECONDS.max(LEAST_SHARE_OF_CALLS * seconds).max(LEAST_SHARE_OF_RUN * run_seconds);
        let (mut findings, mut limits) = (Vec::new(), Vec::new());
        for file in &files {
            let rank = |finding: Finding| {
                let at_stake = finding.seconds.min(file.seconds);
                Ranked { finding, file: file.name, seconds: at_stake, share: at_stake / seconds }
            };
            let mut case = file.case();
            findings.extend(diagnose(&mut case).into_iter().map(rank).filter(|it| it.seconds >= least_seconds));
            limits.extend(limits_of(&case).map(rank));
        }
        findings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        let share_of = |cause| limits.iter().filter(|it| it.finding.cause == cause).map(|it| it.share).sum::<f64>();
        let reached = limits.iter().map(|it| it.finding.cause).find(|&cause| share_of(cause) >= LIMIT_SHARE);
        let reached = limits.into_iter().filter(|it| Some(it.finding.cause) == reached);
        let limit = reached.max_by(|a, b| a.seconds.total_cmp(&b.seconds));

        let date = date(profile.began_unix_ms() / 1000);
        Self { program: &profile.program, host: &profile.host, date, run_seconds, seconds, files, findings, limit }
    }

    /// The file systems, each once.
    pub fn file_systems(&self) -> String {
        let mut names = Vec::new();
        for geometry in self.files.iter().filter_map(|file| file.setting?.geometry.as_ref()) {
            if !names.contains(&&*geometry.file_system) {
                names.push(&*geometry.file_system);
            }
        }
        if names.is_empty() { "unknown".into() } else { names.join(", ") }
    }

    pub fn time_in_words(&self) -> String {
        let run = duration(self.run_seconds.max(self.files[0].seconds));
        format!("{} in fcoll's calls, within about {run} from the first open to the last call", duration(self.seconds))
    }

    /// The files that deserve a closer look.
    pub fn heavy_files(&self, most: usize) -> impl Iterator<Item = &Figures<'a>> {
        let is_heavy = |(place, file): &(usize, &Figures)| *place == 0 || file.seconds >= HEAVY_SHARE * self.seconds;
        self.files.iter().enumerate().filter(is_heavy).map(|(_, file)| file).take(most)
    }
}

impl Ranked<'_> {
    pub fn stake_in_words(&self) -> String {
        format!("{} ({} of the time in calls)", duration(self.seconds), percent(self.share))
    }
}

/// From the file's first call to its last, in nanoseconds since 1970.
fn span_ns(file: &Figures<'_>) -> Option<Range<u64>> {
    let bins = file.profile.by_rank.values().flat_map(|rank| rank.timeline.filled());
    bins.map(|(range, _)| range).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}
