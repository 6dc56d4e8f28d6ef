//! Makes the runs that the search asks for. The search goes on in rank 0 alone, which tells the others each run.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Result, bail};
use fcoll::Communicator;
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::candidate::{Axis, CHUNKS, Candidate};
use super::dataset::DatasetSample;
use super::findings::{Origin, Subject};
use super::session::{Runner, Sample};
use super::watchdog::watch;
use crate::measure::{self, Measurement, Method, Phases, Prepared};
use crate::scratch::Scratch;
use crate::simulation::Simulation;
use crate::workload::{Recipe, Workload};

/// The device's speed is measured with as much data as the workload has, within these bounds.
const MIN_SEQUENTIAL_BYTES: u64 = 8 << 20;
const MAX_SEQUENTIAL_BYTES: u64 = 512 << 20;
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

/// What is timed, with this rank's data for it.
pub enum Work {
    Calls { workload: Workload, prepared: Prepared },
    Dataset(Box<DatasetSample>),
}

/// What one rank needs to take its part in a run.
pub struct Measurer<'a> {
    comm: &'a Communicator,
    work: Work,
    scratch: &'a Scratch,
    method: &'a Method,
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

impl Work {
    pub fn of_calls(comm: &Communicator, workload: Workload) -> Result<Self> {
        Ok(Self::Calls { prepared: Prepared::together(comm, &workload)?, workload })
    }

    fn name(&self) -> &str {
        match self {
            Self::Calls { workload, .. } => workload.name(),
            Self::Dataset(sample) => &sample.name,
        }
    }

    fn bytes(&self) -> u64 {
        match self {
            Self::Calls { workload, .. } => workload.bytes(),
            Self::Dataset(sample) => sample.bytes(),
        }
    }
}

impl<'a> Measurer<'a> {
    pub fn new(comm: &'a Communicator, work: Work, scratch: &'a Scratch, method: &'a Method) -> Self {
        Self { comm, work, scratch, method, sequential: None, file_is_ready: false }
    }

    pub fn is_of_dataset(&self) -> bool {
        matches!(self.work, Work::Dataset(_))
    }

    pub fn ranks(&self) -> usize {
        self.comm.size()
    }

    pub fn subject(&self) -> Subject {
        Subject {
            workload: self.work.name().to_owned(),
            ranks: self.ranks(),
            transport: self.comm.transport_name().to_owned(),
            bytes: self.work.bytes(),
            read: self.method.read,
            sync: self.method.sync || self.is_of_dataset(),
            origin: Origin::of(self.scratch),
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
            let bytes = self.work.bytes().clamp(MIN_SEQUENTIAL_BYTES, MAX_SEQUENTIAL_BYTES);
            // Many ranks get shorter blocks, so that the bound holds.
            let block_bytes =
                SEQUENTIAL_BYTES_PER_RANK.min((MAX_SEQUENTIAL_BYTES / ranks as u64 / 2).next_power_of_two());
            let blocks = Recipe::contiguous(bytes.next_multiple_of(block_bytes * ranks as u64)).on(ranks)?;
            self.sequential = Some(Prepared::together(comm, &blocks)?);
        }
        let method = Method {
            settle: self.method.settle && task == Task::WarmUp,
            interface: self.method.interface.filter(|_| task != Task::Sequential),
            file_is_ready: self.file_is_ready,
            ..self.method.clone()
        };
        let (hints, scratch) = (candidate.hints(), self.scratch);
        let mut fault = None;
        let sample = match (&mut self.sequential, &mut self.work) {
            (Some(blocks), _) => sample(&measure::measure_watched(comm, blocks, scratch, &hints, &method, opened)?),
            (None, Work::Calls { workload, prepared }) => {
                let measurement = measure::measure_watched(comm, prepared, scratch, &hints, &method, opened)?;
                if task == Task::Verify {
                    fault = measure::verify(comm, workload, prepared, scratch, &method)?;
                }
                sample(&measurement)
            }
            (None, Work::Dataset(dataset)) => {
                let sample = run_dataset(comm, dataset, scratch, candidate, &method)?;
                if task == Task::Verify {
                    fault = dataset.fault(comm, scratch, &hints)?;
                }
                sample
            }
        };
        self.file_is_ready = true;
        fault.map_or(Ok(sample), |fault| bail!(WrongBytes(format!("with {candidate}: {fault}"))))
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

    fn values(&self, axis: Axis) -> Vec<String> {
        if let Work::Dataset(dataset) = &self.measurer.work { dataset.values(axis) } else { Vec::new() }
    }
}

fn sample(measurement: &Measurement) -> Sample {
    let direct_bytes: u64 = measurement.ranks.iter().map(|rank| rank.direct_bytes).sum();
    let stored_bytes: u64 = measurement.ranks.iter().map(|rank| rank.bytes_stored).sum();
    let largest_call = &measurement.storing_rank().largest_call;
    Sample {
        mib_per_s: measurement.mib_per_s(),
        seconds: measurement.seconds,
        phases: measurement.phases(),
        strategy: largest_call.strategy.to_string(),
        aggregators: largest_call.aggregators,
        direct: direct_bytes > stored_bytes / 2,
        stored_bytes: None,
        simulated: measurement.simulated,
    }
}

fn run_dataset(
    comm: &Communicator,
    dataset: &DatasetSample,
    scratch: &Scratch,
    candidate: &Candidate,
    method: &Method,
) -> Result<Sample> {
    let run = dataset.run(comm, scratch, &candidate.hints(), method)?;
    let simulation = scratch.simulation.as_ref();
    let seconds = run.seconds / f64::from(simulation.map_or(1, Simulation::slowdown));
    Ok(Sample {
        mib_per_s: dataset.bytes() as f64 / f64::from(1 << 20) / seconds,
        seconds,
        phases: Phases::default(),
        strategy: CHUNKS.into(),
        aggregators: candidate.value(Axis::Aggregators)?.parse().unwrap_or(comm.size()),
        direct: false,
        stored_bytes: Some(run.stored_bytes),
        simulated: simulation.map(|simulation| simulation.run(dataset.bytes(), run.seconds)),
    })
}
