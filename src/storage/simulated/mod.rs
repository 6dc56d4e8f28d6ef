//! A disk in memory that fails on purpose, for testing code that must survive real ones.
//!
//! It injects seeded [`Faults`], notes misuse that a kernel would punish only now and then, and loses power. Its
//! [clients](SimulatedStorage::new_client) stand for the nodes of a cluster.
//! [`StripedStorage`] is another simulation: that of a cluster's file system, for its speed.
//!
//! ```
//! use fcoll::storage::simulated::SimulatedStorage;
//! use fcoll::storage::{OpenMode, Storage};
//!
//! let disk = SimulatedStorage::new(7);
//! let file = disk.open("log".as_ref(), OpenMode::CREATE)?;
//! file.write_at(b"kept", 0)?;
//! file.sync()?;
//! disk.sync_directory(".".as_ref())?;
//! file.write_at(b", at risk", 4)?;
//!
//! disk.restart();
//! assert!(disk.contents("log")?.starts_with(b"kept"));
//! assert!(file.size().is_err());
//! # std::io::Result::Ok(())
//! ```

mod client;
mod contents;
mod disk;
mod faults;
mod file;
mod handle;
mod name_cache;
mod page_cache;
mod queue;
mod striped;
#[cfg(test)]
mod tests;
mod tree;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;

use self::client::Client;
pub use self::client::Locks;
use self::disk::{PathClaim, SharedDisk};
use self::faults::Dice;
pub use self::faults::Faults;
use self::file::SimulatedFile;
use self::handle::Handle;
pub use self::striped::{Cluster, StripedStorage, Usage};
use self::tree::Tree;
use super::shared::{Staleness, keep_coherent, names};
use super::{Geometry, OpenMode, PathLock, Storage, StorageFile};

/// A way into a simulated disk. Clones share the disk, and each may have faults and a geometry of its own.
///
/// The disk starts with one empty directory, which `/`, `.` and the empty path all name.
#[derive(Clone)]
pub struct SimulatedStorage {
    client: Client,
}

impl SimulatedStorage {
    /// A new disk without faults that looks like a local one with direct I/O. `seed` decides what power cuts destroy.
    pub fn new(seed: u64) -> Self {
        let geometry = Geometry {
            file_system: "simulated".into(),
            local: true,
            direct_by_default: true,
            block_bytes: 4096,
            direct_alignment: Some(4096),
            stripes: None,
        };
        let disk = Arc::new(SharedDisk::new(seed));
        let dice = Arc::new(Dice::new(Faults::default()));
        Self { client: Client { disk, dice, geometry, locks: Locks::Global, remote: None } }
    }

    /// The same disk, mounted on one more node. Give the ranks of each node clones of one client.
    ///
    /// It caches as an NFS client does: it trusts the sizes, pages and names that it has seen, and writes back whole
    /// pages. The code that guards real NFS files against that guards these too.
    #[must_use]
    pub fn new_client(&self) -> Self {
        let mut disk = self.client.disk.lock();
        disk.clients += 1;
        let geometry = Geometry { local: false, direct_by_default: false, ..self.geometry().clone() };
        Self { client: Client { geometry, remote: Some(disk.clients), ..self.client.clone() } }
    }

    /// The same disk, with locks that reach as far as `locks` says.
    #[must_use]
    pub fn with_locks(&self, locks: Locks) -> Self {
        Self { client: Client { locks, ..self.client.clone() } }
    }

    /// The same disk, seen through `faults`. Give each rank its own, so that no rank uses up another's luck.
    #[must_use]
    pub fn with_faults(&self, faults: Faults) -> Self {
        Self { client: Client { dice: Arc::new(Dice::new(faults)), ..self.client.clone() } }
    }

    /// The same disk, with files that report `geometry`.
    #[must_use]
    pub fn with_geometry(&self, geometry: Geometry) -> Self {
        Self { client: Client { geometry, ..self.client.clone() } }
    }

    /// The geometry that files report.
    pub fn geometry(&self) -> &Geometry {
        &self.client.geometry
    }

    /// Sets the most space that one file may take, 4 GiB at first. Beyond it, writes fail with `ENOSPC`.
    pub fn set_quota(&self, bytes: u64) {
        self.client.disk.lock().quota_bytes = bytes;
    }

    /// The number of operations so far: every call that can fail, and every attempt at a transfer.
    pub fn operations(&self) -> u64 {
        self.client.disk.lock().operations
    }

    /// Lets this many more operations through. All later ones fail with `EIO` until [`restart`](Self::restart).
    pub fn cut_power_after(&self, operations: u64) {
        let mut disk = self.client.disk.lock();
        disk.last_operation = disk.operations.saturating_add(operations);
    }

    /// Cuts the power, if it is still on, and brings it back. Open files are dead and locks are free.
    ///
    /// What was synced is intact. Each unsynced sector of 512 bytes, change of length, creation, rename and removal
    /// has either happened or not, whatever their order was.
    pub fn restart(&self) {
        self.client.disk.lock().restart();
        self.client.disk.wake_lock_waiters();
    }

    /// Creates or replaces a file, durably, without faults and without counting an operation.
    pub fn put(&self, path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        let mut disk = self.client.disk.lock();
        disk.clock += 1;
        disk.stamp_parent(path.as_ref());
        let tree = &mut disk.tree;
        let node = tree.open(path.as_ref(), OpenMode::CREATE)?;
        let contents = &mut tree.file(node)?.contents;
        contents.write(bytes, 0);
        contents.sync();
        tree.sync_directory(path.as_ref().parent().unwrap_or(path.as_ref()))
    }

    /// A file's bytes as a reader would see them now, without faults and without counting an operation.
    pub fn contents(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let tree = &mut self.client.disk.lock().tree;
        let node = tree.find(path.as_ref())?;
        let contents = &tree.file(node)?.contents;
        let mut bytes = vec![0; contents.size() as usize];
        contents.read(&mut bytes, 0);
        Ok(bytes)
    }

    /// The operations, such as `"write"` or `"sync"`, that [`Faults`] have failed for good so far.
    pub fn failures(&self) -> Vec<&'static str> {
        self.client.disk.lock().failures.clone()
    }

    /// Misuse so far: misaligned direct transfers, writes to pages with a direct write in flight, a sync that
    /// overtakes its handle's writes, a queue filled beyond its depth. A test should insist that there is none.
    pub fn violations(&self) -> Vec<String> {
        self.client.disk.lock().violations.clone()
    }

    /// Opens a file as the client's kernel would, with caches that may be stale.
    fn open_cached(&self, path: &Path, mode: OpenMode) -> io::Result<SimulatedFile> {
        let mut disk = self.client.begin("open")?;
        let node = self.client.open_node(&mut disk, path, mode)?;
        Ok(SimulatedFile(Arc::new(Handle::new(self.client.clone(), &mut disk, node, mode))))
    }

    /// Runs `change`, which adds, removes or replaces each of `paths`.
    fn change_names(
        &self,
        operation: &'static str,
        paths: &[&Path],
        change: impl FnOnce(&mut Tree) -> io::Result<()>,
    ) -> io::Result<()> {
        let client = &self.client;
        names::change(client, paths, || client.change_names(&mut *client.begin(operation)?, paths, change))
    }
}

impl Storage for SimulatedStorage {
    fn name(&self) -> &str {
        "simulated"
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        let file = names::open(&self.client, path, mode, || self.open_cached(path, mode))?;
        keep_coherent(file, if self.client.remote.is_some() { Staleness::Pages } else { Staleness::Nothing })
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.change_names("rename", &[from, to], |tree| tree.rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.change_names("remove", &[path], |tree| tree.remove(path))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.change_names("create_directory", &[path], |tree| tree.create_directory(path))
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        self.change_names("remove_directory", &[path], |tree| tree.remove_directory(path))
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        names::refresh(&self.client, path);
        let mut disk = self.client.begin("sync_directory")?;
        self.client.check_name(&mut disk, path)?;
        disk.inject("sync_directory", self.client.dice.roll(|faults| faults.failed_sync), Errno::IO)?;
        disk.tree.sync_directory(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        names::refresh(&self.client, path);
        self.client.list(path)
    }

    fn lock(&self, path: &Path) -> io::Result<PathLock> {
        let client = &self.client;
        let node = names::open(client, path, OpenMode::CREATE, || {
            let mut disk = client.begin("lock")?;
            disk.tree.find(path).or_else(|_| client.open_node(&mut disk, path, OpenMode::CREATE))
        })?;
        let claim = PathClaim { node, scope: client.lock_scope()? };
        let mut disk = client.disk.lock();
        if !disk.locked.insert(claim) {
            return Err(Errno::WOULDBLOCK.into());
        }
        Ok(Box::new(Locked { disk: client.disk.clone(), claim, boot: disk.boot }))
    }
}

struct Locked {
    disk: Arc<SharedDisk>,
    claim: PathClaim,
    boot: u64,
}

impl Drop for Locked {
    fn drop(&mut self) {
        let mut disk = self.disk.lock();
        if disk.boot == self.boot {
            disk.locked.remove(&self.claim);
        }
    }
}
