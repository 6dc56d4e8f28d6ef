//! Makes the runs that the search asks for. The search goes on in rank 0 alone, which tells the others each run.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, bail};
use fcoll::Communicator;
use fcoll::strategies::Direction;
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::candidate::Candidate;
use super::findings::Subject;
use super::observer::{Observer, Planned};
use super::session::{Runner, Sample};
use super::watchdog::watch;
use crate::measure::{self, Measurement, Method, Prepared};
use crate::scratch::Scratch;
use crate::simulation::Simulation;
use crate::workload::{Recipe, Workload};

/// The device's speed is measured with as much data as the workload has, within these bounds.
const SEQUENTIAL_BYTES: (u64, u64) = (8 << 20, 512 << 20);
const SEQUENTIAL_BYTES_PER_RANK: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Time the workload, after letting the machine settle.
    WarmUp,
    Time,
    /// Time the workload, then check every byte.
    Verify,
    /// Time one contiguous block per rank.
    Sequential,
}

#[derive(Debug)]
struct WrongBytes(String);

impl fmt::Display for WrongBytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "wrong bytes {}", self.0)
    }
}

/// What one rank needs to take its part in a run.
pub struct Measurer<'a> {
    comm: &'a Communicator,
    workload: &'a Workload,
    scratch: &'a Scratch,
    method: &'a Method,
    prepared: Prepared,
    /// Kept while sequential runs follow one another.
    sequential: Option<Prepared>,
    /// Whether the scratch file holds what the next read expects.
    file_is_ready: bool,
}

/// Rank 0, which starts each run on all ranks and cuts it short if it takes too long.
pub struct Leader<'a> {
    pub measurer: Measurer<'a>,
    pub started: Instant,
    pub interrupted: &'a AtomicBool,
    pub progress: ProgressBar,
    /// Without a budget, progress is counted in runs.
    pub has_budget: bool,
    /// What [`Runner::run`] does.
    pub task: Task,
}

impl<'a> Measurer<'a> {
    pub fn new(
        comm: &'a Communicator,
        workload: &'a Workload,
        scratch: &'a Scratch,
        method: &'a Method,
    ) -> Result<Self> {
        Ok(Self {
            comm,
            workload,
            scratch,
            method,
            prepared: Prepared::together(comm, workload)?,
            sequential: None,
            file_is_ready: false,
        })
    }

    pub fn ranks(&self) -> usize {
        self.comm.size()
    }

    pub fn subject(&self) -> Subject {
        Subject {
            workload: self.workload.name().to_owned(),
            ranks: self.ranks(),
            transport: self.comm.transport_name().to_owned(),
            bytes: self.workload.bytes(),
            read: self.method.read,
            sync: self.method.sync,
            simulated: self.scratch.simulation.as_ref().map(Simulation::machine),
        }
    }

    /// Makes each run that the leader announces, until it announces that there are no more.
    pub fn follow(&mut self) -> Result<()> {
        while let Some((task, candidate)) = self.comm.broadcast(0, None::<(Task, Candidate)>)? {
            let own = self.perform(task, &candidate, &|_| ());
            // Only the leader knows whether a failure was its own doing.
            self.comm.gather(0, own.err().map(|error| format!("{error:#}")))?;
        }
        Ok(())
    }

    fn perform(&mut self, task: Task, candidate: &Candidate, opened: &dyn Fn(&Communicator)) -> Result<Sample> {
        let (comm, ranks) = (self.comm, self.comm.size());
        self.file_is_ready &= self.sequential.is_some() == (task == Task::Sequential);
        if task != Task::Sequential {
            self.sequential = None;
        } else if self.sequential.is_none() {
            let bytes = self.workload.bytes().clamp(SEQUENTIAL_BYTES.0, SEQUENTIAL_BYTES.1);
            let blocks =
                Recipe::contiguous(bytes.next_multiple_of(SEQUENTIAL_BYTES_PER_RANK * ranks as u64)).on(ranks)?;
            self.sequential = Some(Prepared::together(comm, &blocks)?);
        }
        let prepared = self.sequential.as_mut().unwrap_or(&mut self.prepared);
        let method = Method {
            settle: self.method.settle && task == Task::WarmUp,
            interface: self.method.interface.filter(|_| task != Task::Sequential),
            file_is_ready: self.file_is_ready,
            ..self.method.clone()
        };
        let observer = Observer::of(if method.read { Direction::Read } else { Direction::Write });
        let hints = observer.attach(candidate.hints());
        let measurement = measure::measure_watched(comm, prepared, self.scratch, &hints, &method, opened)?;
        self.file_is_ready = true;
        if task == Task::Verify
            && let Some(fault) = measure::verify(comm, self.workload, prepared, self.scratch, &method)?
        {
            bail!(WrongBytes(format!("with {candidate}: {fault}")));
        }
        Ok(sample(&measurement, observer.largest()))
    }
}

/// Lets the other ranks go, also after an error.
impl Drop for Leader<'_> {
    fn drop(&mut self) {
        self.progress.finish_and_clear();
        // The broadcast fails only if the other ranks have failed, and then they are not waiting.
        drop(self.measurer.comm.broadcast(0, None::<(Task, Candidate)>));
    }
}

impl Runner for Leader<'_> {
    fn run(&mut self, candidate: &Candidate, limit_seconds: f64) -> Result<Option<Sample>> {
        let (comm, task) = (self.measurer.comm, self.task);
        self.progress.set_message(candidate.to_string());
        comm.broadcast(0, Some((task, candidate.clone())))?;
        let (own, aborted) =
            watch(limit_seconds, self.interrupted, |opened| self.measurer.perform(task, candidate, opened));
        let failures = comm.gather(0, None::<String>)?;
        match self.has_budget {
            true => self.progress.set_position(self.started.elapsed().as_millis() as u64),
            false => self.progress.inc(1),
        }
        match (own, failures.into_iter().flatten().flatten().next()) {
            (Ok(sample), None) => Ok(Some(sample)),
            // Wrong bytes are an error even if the time ran out while they were being checked.
            (Err(error), _) if !aborted || error.downcast_ref::<WrongBytes>().is_some() => Err(error),
            (_, Some(failure)) if !aborted => bail!(failure),
            _ => Ok(None),
        }
    }

    fn elapsed_seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}

fn sample(measurement: &Measurement, planned: Option<Planned>) -> Sample {
    let ranks = &measurement.ranks;
    let (direct_bytes, stored_bytes) =
        ranks.iter().fold((0, 0), |(direct, stored), rank| (direct + rank.direct_bytes, stored + rank.bytes_stored));
    Sample {
        mib_per_s: measurement.mib_per_s(),
        seconds: measurement.seconds,
        phases: measurement.phases(),
        strategy: planned.map_or(&*ranks[0].strategy, |planned| planned.strategy).to_owned(),
        aggregators: planned.map_or(ranks[0].aggregators, |planned| planned.aggregators),
        direct: direct_bytes > stored_bytes / 2,
        simulated: measurement.simulated,
    }
}
