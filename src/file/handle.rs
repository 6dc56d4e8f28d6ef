//! A shared way to one engine, which refuses what the open file may not do.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

use super::View;
use super::batch::{Batch, Memory, ReadBatch, WriteBatch};
use super::record::{self, Recorder};
use crate::engine::{Engine, Report, Setup};
use crate::meter;
use crate::mutex::lock;
use crate::profile::{CallKind, Profiling};
use crate::strategies::Direction;
use crate::{Error, Result, Sink, Source};

/// What an open file may do.
pub(super) struct Permits {
    pub(super) read: bool,
    pub(super) write: bool,
    /// The kernel reports a failed write-back once, and a second sync would falsely succeed.
    pub(super) failed_sync: OnceLock<Error>,
}

impl Permits {
    #[inline]
    pub(super) fn check(&self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read if !self.read => Err(Error::invalid("the file is not open for reading")),
            Direction::Read => Ok(()),
            Direction::Write if !self.write => Err(Error::invalid("the file is not open for writing")),
            Direction::Write => self.check_sync(),
        }
    }

    pub(super) fn check_sync(&self) -> Result<()> {
        self.failed_sync.get().map_or(Ok(()), |error| Err(error.clone().context("an earlier sync failed")))
    }
}

#[derive(Clone)]
pub(super) struct Handle {
    engine: Arc<Mutex<Engine>>,
    pub(super) permits: Arc<Permits>,
    is_closed: Arc<AtomicBool>,
    recorder: Option<Arc<Mutex<Recorder>>>,
    pub(super) profiling: Profiling,
}

impl Handle {
    pub(super) fn new(engine: Engine, permits: Arc<Permits>, profiling: Profiling) -> Self {
        Self { engine: Arc::new(Mutex::new(engine)), permits, is_closed: Arc::default(), recorder: None, profiling }
    }

    pub(super) fn recorded_by(self, recorder: Option<Recorder>) -> Self {
        Self { recorder: recorder.map(|recorder| Arc::new(Mutex::new(recorder))), ..self }
    }

    pub(super) fn recorder(&self) -> Option<MutexGuard<'_, Recorder>> {
        self.recorder.as_ref().map(|recorder| lock(recorder))
    }

    pub(super) fn engine(&self) -> MutexGuard<'_, Engine> {
        // A call that panics has drained its transfers. A collective one has also failed its context.
        lock(&self.engine)
    }

    fn check_open(&self) -> Result<()> {
        if self.is_closed.load(Ordering::Relaxed) { Err(Error::invalid("the file has been closed")) } else { Ok(()) }
    }

    /// Runs an independent call of one entry. If that is one short piece, it takes no batch and no plan.
    #[inline]
    fn run_one<'a, M: Memory<'a>>(&self, view: &View, position: u64, mut memory: M) -> Result<Report> {
        // The call of a dataset or series that this one is a part of counts it as any other.
        if !meter::is_running()
            && let Ok(len_bytes) = memory.stream_bytes()
            && let Some(offset) = view.piece_at(position, len_bytes)
        {
            let mut engine = self.engine();
            if self.check_open().is_ok()
                && self.permits.check(M::DIRECTION).is_ok()
                && let Some(verdict) = memory.run_piece(&mut engine, offset, len_bytes)
            {
                if let (Some(profiler), Ok(report)) = (self.profiling.profiler(), &verdict) {
                    let (took, ended) = engine.latest_lap();
                    profiler.count_piece(M::DIRECTION, offset..offset + report.bytes, took, ended);
                }
                return verdict;
            }
        }
        self.run(Batch::<M>::single(view, position, memory))
    }

    pub(super) fn run<'a, M: Memory<'a>>(&self, mut batch: Batch<'a, M>) -> Result<Report> {
        let recorder = self.recorder();
        // The check comes under the engine's lock, so that no call slips in after the file has been closed.
        let mut engine = self.engine();
        if let Err(error) = self.check_open().and_then(|()| self.permits.check(M::DIRECTION)) {
            batch.fail(error);
        }
        let profiler = self.profiling.profiler();
        if recorder.is_none() && profiler.is_none() {
            return M::run(&mut engine, batch.0);
        }

        let kind = CallKind::of_transfer(M::DIRECTION, engine.is_collective());
        let _measured = profiler.and_then(|profiler| profiler.measure_engine(kind));
        let note = || record::note(M::DIRECTION, &batch.0);
        let for_recorder = recorder.as_ref().filter(|recorder| recorder.wants_layouts()).map(|_| note());
        let for_profiler = profiler.filter(|profiler| !kind.is_independent() && profiler.wants_layouts(engine.ranks()));
        let for_profiler = for_profiler.map(|profiler| (profiler, note(), Instant::now()));
        let report = M::run(&mut engine, batch.0)?;
        if let Some((profiler, noted, began)) = for_profiler {
            profiler.record(noted, began.elapsed());
        }
        recorder.map_or(Ok(()), |mut recorder| recorder.commit(for_recorder)).map(|()| report)
    }
}

/// Ends a file's independent calls when the file goes, since nobody would hear of their delayed errors.
pub(super) struct Closer(pub(super) Handle);

impl Closer {
    /// Waits for the call that is running, and refuses all later ones.
    pub(super) fn close(&self) {
        let _engine = self.0.engine();
        self.0.is_closed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        // Nothing is waited for, because a rank that leaves must tell the others first.
        self.0.is_closed.store(true, Ordering::Relaxed);
    }
}

/// A handle for independent calls on a [`File`](super::File), for use from other threads. Its calls wait for each
/// other, but for a collective call only in atomic mode, while that holds the lock on their bytes. Once the
/// file has been closed or dropped, they fail.
#[derive(Clone)]
pub struct Independent {
    pub(super) handle: Handle,
    pub(super) setup: Setup,
}

impl Independent {
    #[cfg(feature = "netcdf4")]
    pub(crate) fn storage_file(&self) -> &dyn crate::storage::StorageFile {
        &*self.setup.file
    }

    /// Like [`File::write_at`](super::File::write_at), in a view of the caller's.
    pub fn write_at<'a>(&self, view: &View, position: u64, data: impl Into<Source<'a>>) -> Result<Report> {
        self.handle.run_one(view, position, data.into())
    }

    /// Like [`File::read_at`](super::File::read_at), in a view of the caller's.
    pub fn read_at<'a>(&self, view: &View, position: u64, data: impl Into<Sink<'a>>) -> Result<Report> {
        self.handle.run_one(view, position, data.into())
    }

    /// Like [`File::write_batch`](super::File::write_batch).
    pub fn write_batch(&self, batch: WriteBatch<'_>) -> Result<Report> {
        self.handle.run(batch)
    }

    /// Like [`File::read_batch`](super::File::read_batch).
    pub fn read_batch(&self, batch: ReadBatch<'_>) -> Result<Report> {
        self.handle.run(batch)
    }

    /// Like [`File::size`](super::File::size).
    pub fn size(&self) -> Result<u64> {
        self.handle.check_open().map_err(|error| self.setup.own(error))?;
        self.setup.file.size().map_err(|error| self.setup.own(Error::io("get the size", &error)))
    }
}
