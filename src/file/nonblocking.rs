//! Nonblocking collective calls. Each owns its buffers and runs on the file's worker thread.

use std::panic::{self, AssertUnwindSafe};

use super::File;
use super::batch::{Batch, ReadBatch, WriteBatch};
use super::handle::Handle;
use super::request::{self, Request};
use super::worker::Worker;
use crate::buffer::{Element, Source};
use crate::comm::Communicator;
use crate::engine::Report;
use crate::{Error, ErrorKind, Result};

impl File {
    /// Starts [`write_all`](Self::write_all), and advances the pointer at once.
    pub fn start_write_all<T: Element, B: AsRef<[T]> + Send + 'static>(&mut self, data: B) -> Request<B> {
        let position = self.advance_past(data.as_ref());
        self.start_write_at_all(position, data)
    }

    /// Starts [`write_at_all`](Self::write_at_all).
    pub fn start_write_at_all<T: Element, B: AsRef<[T]> + Send + 'static>(
        &mut self,
        position: u64,
        data: B,
    ) -> Request<B> {
        let view = self.view.clone();
        self.start_write_batch_all(data, move |data| Batch::single(&view, position, data.as_ref()))
    }

    /// Starts [`write_batch_all`](Self::write_batch_all) of the batch that `build` makes from `buffers`.
    ///
    /// Requests run in the order in which they were started, while the caller computes; a blocking collective call
    /// waits for them first. In atomic mode, and under an MPI without `MPI_THREAD_MULTIPLE`, the start itself does
    /// the I/O independently: overlaps between ranks then have no set winner, errors are local, and a batch with
    /// fills or a visitor is refused.
    pub fn start_write_batch_all<B: Send + 'static>(
        &mut self,
        buffers: B,
        build: impl for<'a> FnOnce(&'a B) -> WriteBatch<'a> + Send + 'static,
    ) -> Request<B> {
        self.start(buffers, |handle, alone, buffers| handle.run(refuse_regions(build(buffers), alone)))
    }

    /// Starts [`read_all`](Self::read_all), and advances the pointer at once by the size of `data`.
    pub fn start_read_all<T: Element, B: AsMut<[T]> + Send + 'static>(&mut self, mut data: B) -> Request<B> {
        let position = self.advance_past(data.as_mut());
        self.start_read_at_all(position, data)
    }

    /// Starts [`read_at_all`](Self::read_at_all).
    pub fn start_read_at_all<T: Element, B: AsMut<[T]> + Send + 'static>(
        &mut self,
        position: u64,
        data: B,
    ) -> Request<B> {
        let view = self.view.clone();
        self.start_read_batch_all(data, move |data| Batch::single(&view, position, data.as_mut()))
    }

    /// Starts [`read_batch_all`](Self::read_batch_all), as [`start_write_batch_all`](Self::start_write_batch_all) does.
    pub fn start_read_batch_all<B: Send + 'static>(
        &mut self,
        buffers: B,
        build: impl for<'a> FnOnce(&'a mut B) -> ReadBatch<'a> + Send + 'static,
    ) -> Request<B> {
        self.start(buffers, |handle, alone, buffers| handle.run(refuse_regions(build(buffers), alone)))
    }

    fn advance_past<T: Element>(&mut self, data: &[T]) -> u64 {
        let end = self.position.saturating_add(Source::from(data).check().unwrap_or(0));
        std::mem::replace(&mut self.position, end)
    }

    /// `call` learns whether it runs without the other ranks.
    fn start<B: Send + 'static>(
        &mut self,
        mut buffers: B,
        call: impl FnOnce(&Handle, bool, &mut B) -> Result<Report> + Send + 'static,
    ) -> Request<B> {
        let (mut request, completion) = request::pair(self.unclaimed.clone());
        // Without a worker, both blocking here and deferring to the wait can deadlock a correct program. In atomic
        // mode, a worker would share its locks with this rank's independent calls.
        if !self.comm.allows_worker_threads() || self.atomic {
            completion.complete(call(&self.independent.handle, self.comm.size() > 1, &mut buffers), buffers)();
            return request;
        }
        let handle = self.collective.clone();
        let comm = self.comm.clone();
        let setup = self.setup().clone();
        // The other ranks are in this call or on their way to it, and must not wait for a rank that cannot come.
        let give_up = move |comm: &Communicator, error: Error| {
            let error = setup.own(error);
            comm.abort(error.clone());
            Err(error)
        };
        let worker = match self.worker.take().map_or_else(|| Worker::start(comm.clone()), Ok) {
            Ok(worker) => self.worker.insert(worker),
            Err(error) => {
                completion.complete(give_up(&comm, Error::io("start the worker thread", &error)), buffers)();
                return request;
            }
        };
        request.ticket = Some(worker.push(Box::new(move || {
            let _job = comm.background_job();
            let verdict = panic::catch_unwind(AssertUnwindSafe(|| call(&handle, false, &mut buffers)));
            let panicked = |_| give_up(&comm, Error::new(ErrorKind::PeerFailed, "panicked during a nonblocking call"));
            Box::new(completion.complete(verdict.unwrap_or_else(panicked), buffers))
        })));
        request
    }
}

/// One rank's fill would overwrite the others' data, and its visitor would miss it.
fn refuse_regions<M>(mut batch: Batch<'_, M>, alone: bool) -> Batch<'_, M> {
    if alone && (!batch.0.regions.fills.is_empty() || batch.0.regions.visitor.is_some()) {
        let cause = "fills and visitors need a blocking call in atomic mode, or without MPI_THREAD_MULTIPLE";
        batch.0.error.get_or_insert(Error::new(ErrorKind::Unsupported, cause));
    }
    batch
}
