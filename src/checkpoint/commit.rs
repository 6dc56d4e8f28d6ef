//! Turning a plan into a durable checkpoint, at once or on a thread of its own.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread::JoinHandle;

use super::directory::{Directory, random_tag};
use super::plan::Plan;
use crate::profile::{CallKind, Cause, Profiling};
use crate::storage::{BufferPool, WriterLock};
use crate::{Communicator, Error, OpenOptions, Result, Source};

/// Everything that saving needs. A background save takes a clone.
#[derive(Clone)]
pub(super) struct Committer {
    pub comm: Communicator,
    pub directory: Arc<Directory>,
    /// On rank 0 of a writer.
    pub lock: Option<Arc<WriterLock>>,
    pub file_options: OpenOptions,
    pub keep: Option<NonZeroUsize>,
    /// Steps whose files were found damaged. They do not count as kept.
    pub damaged: BTreeSet<u64>,
    pub profiling: Profiling,
}

impl Committer {
    pub fn save<'a>(&self, step: u64, plan: &'a Plan, sources: impl IntoIterator<Item = Source<'a>>) -> Result<()> {
        let Self { comm, directory, .. } = self;
        let tag = comm.on_first_rank("name a new checkpoint", || self.check_writer().map(|()| random_tag()))?;
        let partial = directory.partial(step, tag);
        let write = || {
            let options = self.file_options.clone().recorded_as(directory.checkpoint(step));
            let mut file = options.write(true).create_new(true).open(comm, &partial)?;
            file.expect_sync();
            comm.on_first_rank("protect a checkpoint", || directory.inherit_permissions(step, tag, true))?;
            plan.write(&mut file, sources)?;
            file.sync()?;
            file.close()
        };
        let commit = || self.check_writer().and_then(|()| directory.commit(step, tag));
        let committed = write().and_then(|()| comm.on_first_rank("commit a checkpoint", commit));
        if committed.is_err() && comm.rank() == 0 {
            // Should this fail too, the next writer to open the series removes it.
            _ = directory.remove(&partial);
        }
        committed.map_err(|error| error.context(format_args!("saving step {step}")))?;

        let Some(keep) = self.keep else { return Ok(()) };
        comm.on_first_rank("remove old checkpoints", || directory.prune(step, keep, &self.damaged))
            .map_err(|error| error.context(format_args!("step {step} is saved, but older ones remain")))
    }

    fn check_writer(&self) -> Result<()> {
        self.lock.as_ref().map_or(Ok(()), |lock| self.directory.check_writer(lock))
    }

    /// Copies the sources, then saves the copy on a new thread.
    pub fn start(&self, step: u64, plan: Plan, sources: &[Source<'_>]) -> Result<JoinHandle<Result<()>>> {
        let lengths: Vec<usize> = sources.iter().map(|source| Ok(source.check()? as usize)).collect::<Result<_>>()?;
        let mut copy = BufferPool::default().take(lengths.iter().sum());
        let mut rest = &mut copy[..];
        for (source, &len) in sources.iter().zip(&lengths) {
            source.pack(0..len as u64, rest.split_off_mut(..len).expect("the copy holds all sources"))?;
        }
        let committer = self.clone();
        let save = move || {
            let mut rest = &copy[..];
            let copies = lengths.iter().filter_map(|&len| rest.split_off(..len));
            measure_save(&committer.profiling, &committer.comm, || {
                committer.save(step, &plan, copies.map(Source::from))
            })
        };
        let thread = self.comm.spawn_job("fcoll-checkpoint", save);
        thread.map_err(|error| Error::io("start the thread of a background save", &error))
    }
}

/// Runs `save` as one call of the profile. Few programs close their series, so the figures are gathered each time.
pub(super) fn measure_save(
    profiling: &Profiling,
    comm: &Communicator,
    save: impl FnOnce() -> Result<()>,
) -> Result<()> {
    profiling.measure(CallKind::CollectiveWrite, Cause::Copy, save)?;
    profiling.gather(comm);
    Ok(())
}
