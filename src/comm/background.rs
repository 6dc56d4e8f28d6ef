//! What the layers above tell a communicator about the threads that they run for a rank.

use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use super::Communicator;
use super::endpoint::Endpoint;
use super::leftovers::GiveWay;
use crate::meter;

/// While this lives, its thread makes calls on the rank's behalf. A rank with such a thread at work is not stuck.
pub(crate) struct BackgroundJob(Arc<Endpoint>);

impl Drop for BackgroundJob {
    fn drop(&mut self) {
        self.0.end_job();
        meter::set_in_background(false);
    }
}

impl Communicator {
    /// Declares that this thread works in this context, and in those that it opens, until the result is dropped.
    pub(crate) fn background_job(&self) -> BackgroundJob {
        self.0.endpoint.begin_job(self.0.id);
        meter::set_in_background(true);
        BackgroundJob(Arc::clone(&self.0.endpoint))
    }

    /// Starts a thread for such a job, which has to end by itself or when another rank leaves: `MPI_Finalize` waits
    /// for it.
    pub(crate) fn spawn_job<T: Send + 'static>(
        &self,
        name: &str,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> io::Result<JoinHandle<T>> {
        let comm = self.clone();
        let hold = self.0.endpoint.transport.hold_open();
        thread::Builder::new().name(name.into()).spawn(move || {
            let _hold = hold;
            let _job = comm.background_job();
            job()
        })
    }

    /// Joins a thread that works in this context, and then runs `sequel`. This is for a `Drop`: where other ranks
    /// would be kept waiting, both happen later (see [`leftovers`](super::leftovers)).
    pub(crate) fn see_out<T: 'static>(
        self,
        thread: JoinHandle<T>,
        give_way: GiveWay,
        sequel: impl FnOnce(thread::Result<T>) + Send + 'static,
    ) {
        let endpoint = Arc::clone(&self.0.endpoint);
        let leftovers = Arc::clone(&self.0.leftovers);
        leftovers.see_out(&endpoint, self.0.id, give_way, thread, move |outcome| {
            sequel(outcome);
            drop(self);
        });
    }
}
