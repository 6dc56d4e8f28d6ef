//! Calls that move no data: size, durability, settings and closing.

use std::io;
use std::sync::Arc;
use std::time::Instant;

use super::File;
use super::lock_probe::LockProbe;
use super::open::hint_listing;
use crate::comm::Listing;
use crate::engine::Engine;
use crate::hints::Hints;
use crate::meter;
use crate::profile::{CallKind, Cause};
use crate::storage::StorageFile;
use crate::strategies::Direction;
use crate::{Error, ErrorKind, Result};

impl File {
    /// The size of the file in bytes, as this rank sees it now.
    pub fn size(&self) -> Result<u64> {
        self.independent.size()
    }

    /// Truncates the file to `size_bytes`, or extends it with zeros. Collective, with one size on all ranks.
    pub fn set_size(&mut self, size_bytes: u64) -> Result<()> {
        self.resize("set_size", size_bytes, "set the size", |file| file.set_size(size_bytes))
    }

    /// Allocates the first `size_bytes` of the file, extending it with zeros if it is shorter. A file system that
    /// cannot allocate ahead is only extended. Collective, with one size on all ranks.
    pub fn preallocate(&mut self, size_bytes: u64) -> Result<()> {
        self.resize("preallocate", size_bytes, "allocate space", |file| {
            if size_bytes > 0 && !file.allocate(0..size_bytes)? && file.size()? < size_bytes {
                file.set_size(size_bytes)?;
            }
            Ok(())
        })
    }

    /// Makes everything that any rank wrote so far survive a power cut, along with a new file's name. Collective.
    ///
    /// # Errors
    /// If the device reports a failure, after which the handle refuses to write or sync; or with the failure of a
    /// [`Request`](super::Request) that nobody has waited for.
    pub fn sync(&mut self) -> Result<()> {
        self.finish_requests();
        self.collective.profiling.clone().measure(CallKind::Sync, Cause::Sync, || self.sync_together())
    }

    /// Says that the writes from now on will be synced, so that none gains by stopping in the page cache.
    pub(crate) fn expect_sync(&mut self) {
        self.for_each_engine(Engine::expect_sync);
    }

    fn sync_together(&mut self) -> Result<()> {
        self.expect_sync();
        self.for_each_engine(Engine::start_writeback);
        let began = Instant::now();
        let permits = self.collective.permits.clone();
        // Nobody syncs before everybody's independent writes have returned.
        self.settle("sync", permits.check_sync())?;
        let synced = self.sync_storage().map_err(|error| self.setup().own(error));
        let verdict = self.settle("synced", synced);
        self.collective.engine().count_sync(began);
        verdict.inspect_err(|error| drop(permits.failed_sync.set(error.clone())))?;
        self.settle("synced", self.unclaimed.take())
    }

    /// Turns atomic mode on or off. In it, each call locks its range, so that the calls of ranks and of other atomic
    /// handles on the file take effect whole and one after another. Collective, with one value on all ranks.
    ///
    /// # Errors
    /// [`ErrorKind::Unsupported`] if the file system has no locks, or if they hold only within one of the ranks' nodes.
    pub fn set_atomic(&mut self, atomic: bool) -> Result<()> {
        self.finish_requests();
        self.agree_on("set_atomic", Ok(vec![("atomic mode".into(), atomic.to_string())]), || Ok(()))?;
        if atomic {
            self.check_locks().map_err(|error| error.context("cannot use atomic mode"))?;
        }
        self.atomic = atomic;
        self.for_each_engine(|engine| engine.set_atomic(atomic));
        Ok(())
    }

    /// Whether the file is in [atomic mode](Self::set_atomic).
    pub fn is_atomic(&self) -> bool {
        self.atomic
    }

    /// Replaces the hints. Collective, with the same hints on all ranks.
    ///
    /// # Errors
    /// If a hint is wrong, differs between ranks, or changes the back end, which is fixed at opening.
    pub fn set_hints(&mut self, hints: Hints) -> Result<()> {
        self.finish_requests();
        let resolved =
            hints.for_file(self.path()).resolve().and_then(|resolved| match resolved.backend == self.hints().backend {
                true => Ok(resolved),
                false => {
                    Err(Error::new(ErrorKind::InvalidHint, "the hint `backend` cannot change while the file is open"))
                }
            });
        let resolved = resolved.map_err(|error| self.setup().own(error));
        self.agree_on("set_hints", hint_listing(&resolved), || Ok(()))?;
        let resolved = Arc::new(resolved?);
        self.for_each_engine(|engine| engine.set_hints(resolved.clone()));
        self.collective.profiling.describe(|setting| setting.set_hints(&resolved));
        self.independent.setup.hints = resolved;
        Ok(())
    }

    /// Closes the file without syncing it. Collective. Dropping a file closes it too, but reports nothing.
    ///
    /// # Errors
    /// With a failure that the file system delayed until now, as NFS does; if a sync has failed; or with the failure
    /// of a [`Request`](super::Request) that nobody has waited for.
    pub fn close(self) -> Result<()> {
        self.finish_requests();
        let profiling = &self.collective.profiling;
        profiling.measure(CallKind::Close, Cause::Storage, || self.close_together())?;
        profiling.close(&self.comm);
        Ok(())
    }

    fn close_together(&self) -> Result<()> {
        self.closer.close();
        let closed = self.storage_file().close().map_err(|error| self.setup().own(Error::io("close the file", &error)));
        let recorded = self.collective.recorder().map_or(Ok(()), |mut recorder| recorder.save());
        let own = self.collective.permits.check_sync().and(self.unclaimed.take()).and(closed).and(recorded);
        let verdict = self.settle("close", own);
        verdict.and(self.shared_pointer.as_ref().map_or(Ok(()), |pointer| pointer.close(&self.comm)))
    }

    /// Lets collective writes return before their bytes are stored; see [`Engine::start_writing_behind`]. No other call
    /// may come until [`finish_writing_behind`](Self::finish_writing_behind).
    pub(crate) fn start_writing_behind(&mut self) {
        self.collective.engine().start_writing_behind();
    }

    /// Waits for every rank's writes. Collective.
    pub(crate) fn finish_writing_behind(&mut self) -> Result<()> {
        let finished = meter::charge(Cause::Storage, || self.collective.engine().finish_writing_behind());
        self.settle("finish writes", finished.map_err(|error| self.setup().own(error)))
    }

    /// Fails unless locks work, and hold on all the ranks' nodes. Collective.
    pub(super) fn check_locks(&mut self) -> Result<()> {
        if let Some(verdict) = &self.lock_verdict {
            return verdict.clone();
        }
        let probe = LockProbe {
            comm: &self.comm,
            file: &**self.storage_file(),
            place: self.place.as_ref(),
            is_writable: self.collective.permits.write,
        };
        let verdict = probe.run().map_err(|error| error.in_file(self.path()));
        // Only a verdict on the locks is kept. Any other failure may be gone by the next try.
        if verdict.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Unsupported) {
            self.lock_verdict = Some(verdict.clone());
        }
        verdict
    }

    fn sync_storage(&mut self) -> Result<()> {
        if self.syncs_for_node {
            self.storage_file().sync().map_err(|error| Error::io("sync the file", &error))?;
        }
        let (Some(place), Some(directory)) = (&self.place, self.unsynced_directory.take()) else { return Ok(()) };
        place.storage.sync_directory(&directory).map_err(|error| Error::io("sync the file's directory", &error))
    }

    fn resize(
        &mut self,
        operation: &'static str,
        size_bytes: u64,
        action: &str,
        resize: impl FnOnce(&dyn StorageFile) -> io::Result<()>,
    ) -> Result<()> {
        self.finish_requests();
        let own = |error| self.setup().own(error);
        let allowed = match i64::try_from(size_bytes) {
            Ok(_) => self.collective.permits.check(Direction::Write),
            Err(_) => Err(Error::invalid(format!("a size of {size_bytes} bytes overflows the largest file offset"))),
        };
        let listing = allowed.map(|()| vec![("the size".into(), size_bytes.to_string())]).map_err(own);
        self.agree_on(operation, listing, || {
            resize(&**self.storage_file()).map_err(|error| own(Error::io(action, &error)))
        })
    }

    /// Gives every rank the lowest rank's error.
    pub(super) fn settle(&self, operation: &'static str, own: Result<()>) -> Result<()> {
        self.comm.all_succeed(operation, own).map_err(|error| error.in_file(self.path()))
    }

    fn agree_on(&self, operation: &'static str, own: Result<Listing>, then: impl FnOnce() -> Result<()>) -> Result<()> {
        self.comm.settle_alike(operation, own, then).map_err(|error| error.in_file(self.path()))
    }

    fn for_each_engine(&self, mut change: impl FnMut(&mut Engine)) {
        self.finish_requests();
        change(&mut self.collective.engine());
        change(&mut self.independent.handle.engine());
    }
}
