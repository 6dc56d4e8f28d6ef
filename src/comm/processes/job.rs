//! Starts a job's processes and sees them to their end.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::ExitStatusExt;
use std::process::{self, Child, Command, ExitStatus};
use std::time::Duration;
use std::{fmt, thread};

use rustix::process::{Pid, Signal, kill_process};

use super::conventions::{LAUNCHER_VARIABLE, VARIABLES, check_size};
use super::rendezvous;
use super::system::{self, Listener};
use crate::comm::deadline::Deadline;
use crate::comm::ranks::name_ranks;
use crate::{Error, ErrorKind, Result};

/// After a rank fails, the others get this long to notice and report it, and as long again to obey SIGTERM.
const GRACE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Running processes that find each other through [`fcoll::run`](crate::run).
///
/// When one fails, those still running five seconds later get SIGTERM, and after five more SIGKILL. Dropping the job
/// kills them all; on Linux so does the end of the thread that started them, even by SIGKILL.
pub struct Job {
    name: String,
    bystander_reports: Listener,
    ranks: Vec<Rank>,
    /// Why a meeting can no longer be complete.
    first_end: Option<Error>,
    next_measure: Option<(Deadline, Signal)>,
}

struct Rank {
    child: Child,
    status: Option<ExitStatus>,
    /// It was told of another rank's failure, or was stopped because of one.
    is_bystander: bool,
}

/// Which ranks of a [`Job`] failed, and how.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The ranks that failed by themselves, grouped by how they ended, the likeliest cause first. Never empty.
    culprits: Vec<(ExitStatus, Vec<usize>)>,
    bystanders: Vec<usize>,
}

/// Tells the launcher that this rank is about to fail only because another did.
pub(super) fn report_bystander(launcher: &str, rank: usize) {
    let _ = system::connect(launcher).and_then(|stream| rendezvous::write_note(&stream, &rank));
}

impl Job {
    /// Starts `ranks` processes, each from the command that `command` makes for its rank.
    pub fn start(ranks: usize, mut command: impl FnMut(usize) -> Command) -> Result<Self> {
        check_size(ranks)?;
        let name = format!("{}-{:016x}", process::id(), RandomState::new().hash_one(()));
        let launcher = format!("{name}-launcher");
        let bystander_reports = Listener::bind(&launcher).map_err(|error| Error::io("make a socket", &error))?;
        let mut job = Self { name, bystander_reports, ranks: Vec::new(), first_end: None, next_measure: None };
        for rank in 0..ranks {
            let mut command = command(rank);
            command.envs(VARIABLES.into_iter().zip([rank.to_string(), ranks.to_string(), job.name.clone()]));
            system::die_with_parent(command.env(LAUNCHER_VARIABLE, &launcher));
            let child = command.spawn().map_err(|error| {
                Error::io(&format!("start {}", command.get_program().display()), &error).on_rank(rank)
            })?;
            job.ranks.push(Rank { child, status: None, is_bystander: false });
        }
        Ok(job)
    }

    /// Sends the signal with this number to every rank that is still running.
    pub fn signal(&self, number: i32) -> Result<()> {
        let signal = Signal::from_named_raw(number).ok_or_else(|| Error::invalid(format!("no signal {number}")))?;
        self.ranks.iter().for_each(|rank| rank.signal(signal));
        Ok(())
    }

    /// Waits for all ranks to end, calling `meanwhile` every few milliseconds. Returns the failure, if there was one.
    pub fn wait(mut self, mut meanwhile: impl FnMut(&Self)) -> Result<Option<Failure>> {
        loop {
            self.reap()?;
            self.read_reports();
            if self.ranks.iter().all(|rank| rank.status.is_some()) {
                return Ok(self.failure());
            }
            if let Some(error) = &self.first_end {
                rendezvous::cancel(&self.name, error);
            }
            if let Some((_, signal)) = self.next_measure.filter(|(due, _)| due.has_passed()) {
                for rank in self.ranks.iter_mut().filter(|rank| rank.status.is_none()) {
                    rank.is_bystander = true;
                    rank.signal(signal);
                }
                self.next_measure = Some((Deadline::after(Some(GRACE)), Signal::KILL));
            }
            meanwhile(&self);
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn reap(&mut self) -> Result<()> {
        for (index, rank) in self.ranks.iter_mut().enumerate().filter(|(_, rank)| rank.status.is_none()) {
            rank.status = rank.child.try_wait().map_err(|error| Error::io("wait for it", &error).on_rank(index))?;
            let Some(status) = rank.status else { continue };
            let cause = format!("its process ended ({status}) without joining the others");
            self.first_end.get_or_insert(Error::new(ErrorKind::PeerFailed, cause).on_rank(index));
            if !status.success() {
                self.next_measure.get_or_insert((Deadline::after(Some(GRACE)), Signal::TERM));
            }
        }
        Ok(())
    }

    fn read_reports(&mut self) {
        while let Ok(Some(stream)) = self.bystander_reports.accept() {
            let report = stream.set_read_timeout(Some(GRACE)).and_then(|()| rendezvous::read_note::<usize>(&stream));
            if let Some(rank) = report.ok().and_then(|index| self.ranks.get_mut(index)) {
                rank.is_bystander = true;
            }
        }
    }

    fn failure(&self) -> Option<Failure> {
        let statuses = self.ranks.iter().enumerate().filter_map(|(index, rank)| Some((index, rank.status?)));
        let failed = statuses.filter(|(_, status)| !status.success());
        let (mut bystanders, mut culprits): (Vec<_>, Vec<_>) = failed.partition(|&(r, _)| self.ranks[r].is_bystander);
        // The rank at fault may have exited with success, by leaving early.
        if culprits.is_empty() {
            culprits.append(&mut bystanders);
        }
        let mut groups = BTreeMap::<i32, Vec<usize>>::new();
        culprits.into_iter().for_each(|(rank, status)| groups.entry(status.into_raw()).or_default().push(rank));
        let mut culprits: Vec<_> = groups.into_iter().map(|(raw, ranks)| (ExitStatus::from_raw(raw), ranks)).collect();
        culprits.sort_by_key(|(status, ranks)| (status.signal().is_none(), ranks.len()));
        let bystanders = bystanders.into_iter().map(|(rank, _)| rank).collect();
        (!culprits.is_empty()).then_some(Failure { culprits, bystanders })
    }
}

impl Rank {
    fn signal(&self, signal: Signal) {
        // Until a child is reaped, its id cannot pass to another process.
        if self.status.is_none() {
            let _ = kill_process(Pid::from_child(&self.child), signal);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.ranks.iter().for_each(|rank| rank.signal(Signal::KILL));
        self.ranks.iter_mut().for_each(|rank| drop(rank.child.wait()));
    }
}

impl Failure {
    /// The rank most likely to be at fault.
    pub fn rank(&self) -> usize {
        self.culprits[0].1[0]
    }

    /// How that rank ended.
    pub fn status(&self) -> ExitStatus {
        self.culprits[0].0
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let culprits = self.culprits.iter().map(|(status, ranks)| format!("{} failed ({status})", name_ranks(ranks)));
        let rest =
            (!self.bystanders.is_empty()).then(|| format!("{} stopped as a result", name_ranks(&self.bystanders)));
        f.write_str(&culprits.chain(rest).collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for Failure {}
