//! The thread that runs one file's nonblocking calls, first in, first out.

use std::io;
use std::sync::{Arc, Condvar, Mutex, mpsc};
use std::thread::JoinHandle;

use crate::mutex::lock;

/// Runs a call, and returns the step that tells its caller.
pub(super) type Job = Box<dyn FnOnce() -> Box<dyn FnOnce()> + Send>;

pub(super) struct Worker {
    jobs: Option<mpsc::Sender<Job>>,
    unfinished: Arc<(Mutex<usize>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub(super) fn start() -> io::Result<Self> {
        let (jobs, queue) = mpsc::channel::<Job>();
        let unfinished = Arc::<(Mutex<usize>, Condvar)>::default();
        let shared = unfinished.clone();
        let thread = std::thread::Builder::new().name("fcoll-worker".into()).spawn(move || {
            for job in queue {
                let announce = job();
                *lock(&shared.0) -= 1;
                shared.1.notify_all();
                // Last, because it runs the caller's waker, which may use the file at once.
                announce();
            }
        })?;
        Ok(Self { jobs: Some(jobs), unfinished, thread: Some(thread) })
    }

    /// `job` must not panic.
    pub(super) fn push(&self, job: Job) {
        *lock(&self.unfinished.0) += 1;
        let sent = self.jobs.as_ref().is_some_and(|jobs| jobs.send(job).is_ok());
        assert!(sent, "the worker lives as long as its file");
    }

    pub(super) fn wait_until_idle(&self) {
        let (count, changed) = &*self.unfinished;
        drop(changed.wait_while(lock(count), |count| *count > 0));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(thread) = self.thread.take().filter(|thread| thread.thread().id() != std::thread::current().id()) {
            // Jobs catch their own panics.
            drop(thread.join());
        }
    }
}
