//! The thread that runs one file's nonblocking calls, first in, first out.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::comm::{Communicator, GiveWay};
use crate::mutex::lock;

/// While callers keep running their jobs themselves, the worker looks for new ones this often instead of being woken
/// for each: a wake-up takes as long as a small call.
const DOZE: Duration = Duration::from_micros(250);

/// Runs a call, and returns the step that tells its caller.
pub(super) type Job = Box<dyn FnOnce() -> Box<dyn FnOnce()> + Send>;

pub(super) struct Worker {
    queue: Arc<Queue>,
    /// `None` only on the way out.
    thread: Option<JoinHandle<()>>,
    /// The context that the jobs work in.
    comm: Communicator,
}

/// A job's place in the queue.
pub(super) struct Ticket {
    queue: Arc<Queue>,
    number: u64,
}

#[derive(Default)]
struct Queue {
    state: Mutex<State>,
    /// For the worker.
    has_work: Condvar,
    /// For those who wait until all jobs are done.
    drained: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Job>,
    /// How many jobs have left `waiting`.
    started: u64,
    is_running: bool,
    /// Whether a caller has wanted its job at once since the worker last looked.
    callers_are_eager: bool,
    /// Whether the worker will look again without being woken.
    dozes: bool,
    drain_watchers: usize,
    is_closing: bool,
}

impl State {
    fn is_drained(&self) -> bool {
        self.waiting.is_empty() && !self.is_running
    }
}

impl Queue {
    /// Runs the first job, which there is, while none is running.
    fn run_first(&self, mut state: MutexGuard<'_, State>) {
        let job = state.waiting.pop_front().expect("a job is waiting");
        (state.started, state.is_running) = (state.started + 1, true);
        drop(state);
        let announce = job();
        let mut state = lock(&self.state);
        state.is_running = false;
        if !state.waiting.is_empty() || state.is_closing {
            self.has_work.notify_one();
        }
        if state.drain_watchers > 0 {
            self.drained.notify_all();
        }
        drop(state);
        // Last, because it runs the caller's waker, which may use the file at once.
        announce();
    }

    fn serve(&self) {
        let mut state = lock(&self.state);
        while !(state.is_closing && state.is_drained()) {
            if !state.waiting.is_empty() && !state.is_running {
                self.run_first(state);
                state = lock(&self.state);
                continue;
            }
            state.dozes = std::mem::take(&mut state.callers_are_eager);
            let timeout = if state.dozes { DOZE } else { Duration::MAX };
            state = self.has_work.wait_timeout(state, timeout).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Worker {
    pub(super) fn start(comm: Communicator) -> io::Result<Self> {
        let queue = Arc::<Queue>::default();
        let served = queue.clone();
        let thread = thread::Builder::new().name("fcoll-worker".into()).spawn(move || served.serve())?;
        Ok(Self { queue, thread: Some(thread), comm })
    }

    /// `job` must not panic.
    pub(super) fn push(&self, job: Job) -> Ticket {
        let mut state = lock(&self.queue.state);
        let (number, dozes) = (state.started + state.waiting.len() as u64, state.dozes);
        state.waiting.push_back(job);
        drop(state);
        if !dozes {
            self.queue.has_work.notify_one();
        }
        Ticket { queue: self.queue.clone(), number }
    }

    pub(super) fn wait_until_idle(&self) {
        let mut state = lock(&self.queue.state);
        if !state.is_drained() {
            state.drain_watchers += 1;
            self.queue.has_work.notify_one();
            let drained = self.queue.drained.wait_while(state, |state| !state.is_drained());
            drained.unwrap_or_else(PoisonError::into_inner).drain_watchers -= 1;
        }
    }
}

impl Ticket {
    /// Runs the job on this thread if it is next and nothing is running, which saves two switches of thread.
    pub(super) fn hurry(&self) {
        let mut state = lock(&self.queue.state);
        if state.started == self.number && !state.is_running {
            state.callers_are_eager = true;
            self.queue.run_first(state);
        } else if !state.is_running && !state.waiting.is_empty() {
            self.queue.has_work.notify_one();
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let mut state = lock(&self.queue.state);
        state.is_closing = true;
        let is_drained = state.is_drained();
        drop(state);
        self.queue.has_work.notify_one();
        // The abort comes before the join, because a request that waits for other ranks ends only when it fails.
        self.comm.abort_if_panicking();
        // A request's waker runs on the worker, and may drop the file there.
        let Some(thread) = self.thread.take().filter(|thread| thread.thread().id() != thread::current().id()) else {
            return;
        };
        // Jobs catch their own panics, so the thread has no outcome to look at.
        if is_drained {
            drop(thread.join());
        } else {
            self.comm.clone().see_out(thread, GiveWay::BeforeAllHaveBegun, drop);
        }
    }
}
