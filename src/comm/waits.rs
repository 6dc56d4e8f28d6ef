//! What the threads of one rank are doing: which have been waiting for a while, and which work in the background.
//!
//! Only a wait that outlasts [`BRIEF_WAIT`] is entered here, so calls that run smoothly pay nothing.

use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::deadlock::{Answer, LongWait, Site};
use super::label::ContextId;

pub(super) const BRIEF_WAIT: Duration = Duration::from_millis(100);
/// A caller of `Communicator::wait` that has not come back within this time has stopped waiting.
const RETURN_TIME: Duration = Duration::from_secs(1);
/// With short names, this many waits fit a message that no transport holds back.
const ANSWERED_WAITS: usize = 8;

pub(super) struct Wait {
    pub site: Site,
    /// The transport's rank, or `None` for any.
    pub awaited: Option<usize>,
    pub since: Instant,
    pub was_reported: bool,
    thread: ThreadId,
    /// When the thread left `Communicator::wait` to look at what had arrived, which may have been nothing for it.
    interrupted: Option<Instant>,
}

/// A thread that makes calls on the rank's behalf.
struct Job {
    thread: ThreadId,
    context: ContextId,
    /// How many of the context's collectives were done when it began.
    collectives_before: u64,
}

#[derive(Default)]
pub(super) struct Waits {
    waits: Vec<Wait>,
    jobs: Vec<Job>,
}

impl Waits {
    /// This thread's wait, if it has been entered.
    pub fn own(&mut self) -> Option<&mut Wait> {
        let thread = thread::current().id();
        self.waits.iter_mut().find(|wait| wait.thread == thread)
    }

    /// Notes that this thread goes on with its wait. Returns false if it had no such wait.
    pub fn resume(&mut self, context: ContextId, awaited: Option<usize>) -> bool {
        self.forget_abandoned();
        let same = self.own().filter(|wait| wait.site.context == context && wait.awaited == awaited);
        same.map(|wait| wait.interrupted = None).is_some()
    }

    pub fn begin(&mut self, site: Site, awaited: Option<usize>, since: Instant) {
        self.end();
        let thread = thread::current().id();
        self.waits.push(Wait { site, awaited, since, was_reported: false, thread, interrupted: None });
    }

    pub fn interrupt(&mut self) {
        if let Some(wait) = self.own() {
            wait.interrupted = Some(Instant::now());
        }
    }

    /// Ends this thread's wait, if it has one.
    pub fn end(&mut self) {
        if !self.waits.is_empty() {
            let thread = thread::current().id();
            self.waits.retain(|wait| wait.thread != thread);
        }
    }

    fn forget_abandoned(&mut self) {
        self.waits.retain(|wait| wait.interrupted.is_none_or(|since| since.elapsed() < RETURN_TIME));
    }

    pub fn begin_job(&mut self, context: ContextId, collectives_before: u64) {
        self.jobs.push(Job { thread: thread::current().id(), context, collectives_before });
    }

    pub fn end_job(&mut self) {
        let thread = thread::current().id();
        self.jobs.retain(|job| job.thread != thread);
    }

    pub fn is_in_job(&self) -> bool {
        !self.jobs.is_empty() && self.jobs.iter().any(|job| job.thread == thread::current().id())
    }

    pub fn has_job_in(&self, context: ContextId) -> bool {
        self.jobs.iter().any(|job| job.context == context)
    }

    /// Whether a job in `context` still waits in its first collective, which some rank has therefore not reached.
    pub fn has_job_held_up(&self, context: ContextId, collectives_done: u64) -> bool {
        let is_at_start = |job: &&Job| job.context == context && job.collectives_before == collectives_done;
        self.jobs.iter().filter(is_at_start).any(|job| self.is_waiting(job))
    }

    fn is_waiting(&self, job: &Job) -> bool {
        self.waits.iter().any(|wait| wait.thread == job.thread)
    }

    pub fn answer(&mut self, suspicious_wait: Duration) -> Answer {
        self.forget_abandoned();
        let was_reported = self.waits.iter().any(|wait| wait.was_reported);
        let is_working = self.jobs.iter().any(|job| !self.is_waiting(job));
        // The first rank to wait the full time calls the roll. Those that began a little later are just as stuck.
        let has_young_wait = self.waits.iter().any(|wait| wait.since.elapsed() < suspicious_wait / 2);
        if is_working || has_young_wait {
            return Answer { waits: Vec::new(), was_reported };
        }
        let describe = |wait: &Wait| LongWait { site: wait.site.clone(), awaited: wait.awaited };
        Answer { waits: self.waits.iter().take(ANSWERED_WAITS).map(describe).collect(), was_reported }
    }
}
