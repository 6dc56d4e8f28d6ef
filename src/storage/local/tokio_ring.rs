//! The tokio-uring queue.
//!
//! Its runtime has a thread of its own: collective calls block, which they could not do inside the caller's runtime.
#![allow(unsafe_code)]

use std::cell::OnceCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::io::Errno;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio_uring::buf::{IoBuf, IoBufMut};
use tokio_uring::fs::File;

use super::descriptors::Descriptors;
use super::ring::{LARGEST_TRANSFER_BYTES, MOST_ENTRIES};
use crate::storage::{Completion, Direction, Queue, Transfer};

pub(super) struct TokioQueue {
    /// Taken on drop, which tells the runtime to finish.
    jobs: Option<UnboundedSender<Transfer>>,
    completions: Receiver<Completion>,
    thread: Option<JoinHandle<()>>,
}

impl TokioQueue {
    pub(super) fn new(descriptors: Arc<Descriptors>, depth: usize) -> io::Result<Self> {
        let (jobs, job_receiver) = unbounded_channel();
        let (completion_sender, completions) = mpsc::channel();
        let (report_start, started) = mpsc::channel();
        let thread = thread::Builder::new().name("fcoll-tokio".into()).spawn(move || {
            // `tokio_uring::start` would panic if the ring were refused.
            match tokio_uring::Runtime::new(tokio_uring::builder().entries(depth.clamp(1, MOST_ENTRIES) as u32)) {
                Ok(runtime) => {
                    let _ = report_start.send(Ok(()));
                    runtime.block_on(serve(descriptors, job_receiver, completion_sender));
                }
                Err(error) => drop(report_start.send(Err(error))),
            }
        })?;
        started.recv().map_err(|_| io::Error::other("the tokio-uring runtime did not start"))??;
        Ok(Self { jobs: Some(jobs), completions, thread: Some(thread) })
    }
}

impl Queue for TokioQueue {
    fn name(&self) -> &str {
        "tokio_uring"
    }

    fn start(&mut self, transfer: Transfer) {
        let sent = self.jobs.as_ref().is_some_and(|jobs| jobs.send(transfer).is_ok());
        assert!(sent, "the tokio-uring runtime panicked");
    }

    fn reap(&mut self, wait: Option<Duration>) -> Option<Completion> {
        let received = self.completions.recv_timeout(wait.unwrap_or_default());
        // The buffers went down with it, so there is nothing to hand back; a panic at least ends the job.
        assert!(!matches!(received, Err(RecvTimeoutError::Disconnected)), "the tokio-uring runtime panicked");
        received.ok()
    }
}

impl Drop for TokioQueue {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

async fn serve(descriptors: Arc<Descriptors>, mut jobs: UnboundedReceiver<Transfer>, completions: Sender<Completion>) {
    let files = Rc::new(Files { descriptors, copies: Default::default() });
    let mut tasks = JoinSet::new();
    while let Some(transfer) = jobs.recv().await {
        let (files, completions) = (files.clone(), completions.clone());
        tasks.spawn_local(async move { drop(completions.send(files.perform(transfer).await)) });
        while let Some(ended) = tasks.try_join_next() {
            ended.expect("a transfer does not panic");
        }
    }
    tasks.join_all().await;
}

struct Files {
    descriptors: Arc<Descriptors>,
    /// The buffered and the direct descriptor, duplicated because tokio-uring closes what it is given.
    copies: [OnceCell<File>; 2],
}

impl Files {
    fn choose(&self, direct: bool) -> io::Result<&File> {
        let cell = &self.copies[usize::from(direct)];
        if let Some(file) = cell.get() {
            return Ok(file);
        }
        let copy = self.descriptors.choose(direct).try_clone()?;
        Ok(cell.get_or_init(|| File::from_std(copy)))
    }

    async fn perform(&self, transfer: Transfer) -> Completion {
        let offset = transfer.offset;
        let file = match self.choose(transfer.direct) {
            // To io_uring an offset of -1 means the file's own position.
            Ok(_) if i64::try_from(offset).is_err() => return (transfer, Err(Errno::INVAL.into())),
            Ok(file) => file,
            Err(error) => return (transfer, Err(error)),
        };
        let (result, Lent(transfer)) = match transfer.direction {
            Direction::Write => file.write_at(Lent(transfer), offset).submit().await,
            Direction::Read => file.read_at(Lent(transfer), offset).await,
        };
        (transfer, result)
    }
}

/// A transfer's bytes while the runtime owns them.
struct Lent(Transfer);

// SAFETY: an `AlignedBuffer`'s bytes are all initialised and stay in place when it moves.
unsafe impl IoBuf for Lent {
    fn stable_ptr(&self) -> *const u8 {
        self.0.bytes().as_ptr()
    }

    fn bytes_init(&self) -> usize {
        self.0.bytes().len().min(LARGEST_TRANSFER_BYTES)
    }

    fn bytes_total(&self) -> usize {
        self.bytes_init()
    }
}

// SAFETY: as above, and the transfer owns its buffer.
unsafe impl IoBufMut for Lent {
    fn stable_mut_ptr(&mut self) -> *mut u8 {
        self.0.bytes_mut().as_mut_ptr()
    }

    unsafe fn set_init(&mut self, _len_bytes: usize) {}
}
