//! One way into the simulated disk, and the directories as they look from there.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, MutexGuard};
use std::time::Duration;

use rustix::io::Errno;

use super::disk::{Disk, SharedDisk};
use super::faults::Dice;
use super::tree::{ClientId, NodeId, Tree};
use crate::storage::shared::names::{Directories, Stamp};
use crate::storage::{Geometry, OpenMode};

/// How far the locks of a simulated disk reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Locks {
    /// Every client sees them.
    #[default]
    Global,
    /// Only the client that took one sees it, as with NFS's `nolock`.
    PerClient,
    /// Asking for one fails with `ENOSYS`, as with Lustre's `noflock`.
    Missing,
}

#[derive(Clone)]
pub(super) struct Client {
    pub(super) disk: Arc<SharedDisk>,
    pub(super) dice: Arc<Dice>,
    pub(super) geometry: Geometry,
    pub(super) locks: Locks,
    /// `None` on the machine that has the disk, where there is no cache to go stale.
    pub(super) remote: Option<ClientId>,
}

impl Client {
    pub(super) fn begin(&self, operation: &'static str) -> io::Result<MutexGuard<'_, Disk>> {
        let mut disk = self.disk.lock();
        disk.count_operation()?;
        disk.inject(operation, self.dice.roll(|faults| faults.io_error), Errno::IO)?;
        Ok(disk)
    }

    /// Locks meet only those of the same scope.
    pub(super) fn lock_scope(&self) -> io::Result<Option<ClientId>> {
        match self.locks {
            Locks::Global => Ok(None),
            Locks::PerClient => Ok(self.remote),
            Locks::Missing => Err(Errno::NOSYS.into()),
        }
    }

    /// Fails as NFS does if this client's idea of `path` is out of date.
    pub(super) fn check_name(&self, disk: &mut Disk, path: &Path) -> io::Result<()> {
        let Some(remote) = self.remote else { return Ok(()) };
        let cached = disk.name_caches.entry(remote).or_default().find(&mut disk.tree, path);
        match (cached, disk.tree.find(path)) {
            (Ok(cached), at_server) if at_server.as_ref().ok() != Some(&cached) => Err(Errno::STALE.into()),
            (Err(error), Ok(_)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Runs `change`, which adds, removes or replaces each of `paths`.
    pub(super) fn change_names<T>(
        &self,
        disk: &mut Disk,
        paths: &[&Path],
        change: impl FnOnce(&mut Tree) -> io::Result<T>,
    ) -> io::Result<T> {
        for path in paths {
            self.check_name(disk, path)?;
        }
        let outcome = change(&mut disk.tree)?;
        // A local caller does nothing to make its change show, so it is made to come at a time of its own.
        disk.clock += u64::from(self.remote.is_none());
        for path in paths {
            disk.stamp_parent(path);
            if let Some(cache) = self.remote.and_then(|remote| disk.name_caches.get_mut(&remote)) {
                cache.forget(&mut disk.tree, path);
            }
        }
        Ok(outcome)
    }

    pub(super) fn open_node(&self, disk: &mut Disk, path: &Path, mode: OpenMode) -> io::Result<NodeId> {
        if disk.tree.find(path).is_err() {
            return self.change_names(disk, &[path], |tree| tree.open(path, mode));
        }
        self.check_name(disk, path)?;
        disk.tree.open(path, mode)
    }

    pub(super) fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let disk = &mut *self.begin("list")?;
        match self.remote {
            Some(remote) => disk.name_caches.entry(remote).or_default().list(&mut disk.tree, path),
            None => disk.tree.list(path),
        }
    }
}

impl Directories for Client {
    fn caches_names(&self, _path: &Path) -> bool {
        self.remote.is_some()
    }

    fn refresh(&self, directory: &Path) -> io::Result<Stamp> {
        let remote = self.remote.ok_or(io::ErrorKind::Unsupported)?;
        let disk = &mut *self.disk.lock();
        let stamp = disk.name_caches.entry(remote).or_default().refresh(&mut disk.tree, directory)?;
        Ok(Duration::from_millis(stamp))
    }

    fn touch(&self, directory: &Path) -> io::Result<()> {
        let mut disk = self.disk.lock();
        // Callers pause first, and nothing else moves this clock.
        disk.clock += 1;
        let clock = disk.clock;
        disk.tree.set_stamp(directory, clock)
    }

    fn exists(&self, path: &Path) -> bool {
        self.disk.lock().tree.find(path).is_ok()
    }

    fn link_target(&self, _path: &Path) -> Option<PathBuf> {
        None
    }
}
