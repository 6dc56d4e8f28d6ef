//! Threads that outlive a call by a moment, because starting one takes longer than a small call does.
#![allow(unsafe_code)]

use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, TryRecvError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};
use std::{io, mem};

use crate::fork::PerProcess;
use crate::mutex::lock;

/// A thread stays awake for about as long as a sleep and its wake-up would take.
const AWAKE: Duration = Duration::from_micros(100);
/// A worker ends after this long without a job. Starting another then costs a hundredth of the pause.
const LINGERING: Duration = Duration::from_millis(10);

pub(super) type Job<'a> = Box<dyn FnOnce() + Send + 'a>;

/// A thread that runs one job at a time, and ends when this is dropped.
struct Worker {
    thread: ThreadId,
    jobs: Sender<Job<'static>>,
    /// Tells that a job has ended and been dropped.
    outcomes: Receiver<thread::Result<()>>,
}

static IDLE: PerProcess<Mutex<Vec<Worker>>> = PerProcess::new();

/// Runs `own` on this thread and each of `jobs` on another, all at once. If a thread cannot be started, nothing runs.
/// A panic of any of them is passed on when all have ended.
pub(super) fn run_all<R>(own: impl FnOnce() -> R, jobs: Vec<Job<'_>>) -> io::Result<R> {
    let mut workers = Vec::with_capacity(jobs.len());
    for _ in &jobs {
        let idle = lock(IDLE.get()).pop();
        workers.push(idle.map_or_else(Worker::start, Ok)?);
    }
    for (worker, job) in workers.iter().zip(jobs) {
        // SAFETY: only the lifetime changes. Nothing below unwinds or returns before every worker has either told that
        // its job is gone, or has ended.
        let job = unsafe { mem::transmute::<Job<'_>, Job<'static>>(job) };
        // A worker takes jobs for as long as it is held.
        let _ = worker.jobs.send(job);
    }
    let own_outcome = panic::catch_unwind(AssertUnwindSafe(own));
    let outcomes: Vec<_> = workers.iter().map(|worker| receive(&worker.outcomes, Duration::MAX)).collect();

    // In reverse, so that the next call gives each thread the same rank, whose memory it has in its cache.
    lock(IDLE.get()).extend(workers.into_iter().rev());
    for outcome in outcomes {
        outcome.expect("a worker answers every job").unwrap_or_else(|payload| panic::resume_unwind(payload));
    }
    Ok(own_outcome.unwrap_or_else(|payload| panic::resume_unwind(payload)))
}

impl Worker {
    fn start() -> io::Result<Self> {
        let (jobs, coming_jobs) = mpsc::channel();
        let (tell, outcomes) = mpsc::channel();
        let thread = thread::Builder::new().name("fcoll".into()).spawn(move || work(&coming_jobs, &tell))?;
        Ok(Self { thread: thread.thread().id(), jobs, outcomes })
    }
}

fn work(jobs: &Receiver<Job<'static>>, outcomes: &Sender<thread::Result<()>>) {
    let this_thread = thread::current().id();
    loop {
        match receive(jobs, LINGERING) {
            Ok(job) => _ = outcomes.send(panic::catch_unwind(AssertUnwindSafe(job))),
            // If a call has taken this worker meanwhile, it is not in the list, and so goes on.
            Err(RecvTimeoutError::Timeout) => lock(IDLE.get()).retain(|worker| worker.thread != this_thread),
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn receive<T>(receiver: &Receiver<T>, timeout: Duration) -> Result<T, RecvTimeoutError> {
    let began = Instant::now();
    loop {
        match receiver.try_recv() {
            Ok(message) => return Ok(message),
            Err(TryRecvError::Empty) if began.elapsed() < AWAKE => thread::yield_now(),
            Err(_) => return receiver.recv_timeout(timeout),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_passed_on_only_when_every_job_has_ended() {
        for is_own_panic in [true, false] {
            let mut has_ended = false;
            let slow_job = || {
                thread::sleep(2 * LINGERING);
                has_ended = true;
            };
            let jobs: Vec<Job<'_>> = vec![Box::new(|| assert!(is_own_panic)), Box::new(slow_job)];
            assert!(panic::catch_unwind(AssertUnwindSafe(|| run_all(|| assert!(!is_own_panic), jobs))).is_err());
            assert!(has_ended);
        }
    }

    #[test]
    fn jobs_run_while_idle_workers_are_ending() {
        for pause in (0..=20).map(|tenths| LINGERING * tenths / 10) {
            let mut has_run = false;
            run_all(|| (), vec![Box::new(|| has_run = true)]).unwrap();
            assert!(has_run);
            thread::sleep(pause);
        }
    }
}
