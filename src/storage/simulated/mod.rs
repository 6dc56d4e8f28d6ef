//! A disk in memory that fails on purpose, for testing code that must survive real ones.
//!
//! It injects seeded [`Faults`], notes misuse that a kernel would punish only now and then, and loses power.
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

mod contents;
mod disk;
mod faults;
mod file;
mod queue;
mod striped;
mod tree;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::{Arc, MutexGuard};

use rustix::io::Errno;

use self::disk::{Disk, SharedDisk};
use self::faults::Dice;
pub use self::faults::Faults;
use self::file::SimulatedFile;
pub use self::striped::{Cluster, StripedStorage, Usage};
use self::tree::NodeId;
use super::{Geometry, OpenMode, PathLock, Storage, StorageFile};

/// A way into a simulated disk. Clones share the disk, and each may have faults and a geometry of its own.
///
/// The disk starts with one empty directory, which `/`, `.` and the empty path all name.
#[derive(Clone)]
pub struct SimulatedStorage {
    disk: Arc<SharedDisk>,
    dice: Arc<Dice>,
    geometry: Geometry,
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
        Self { disk: Arc::new(SharedDisk::new(seed)), dice: Arc::new(Dice::new(Faults::default())), geometry }
    }

    /// The same disk, seen through `faults`. Give each rank its own, so that no rank uses up another's luck.
    #[must_use]
    pub fn with_faults(&self, faults: Faults) -> Self {
        Self { dice: Arc::new(Dice::new(faults)), ..self.clone() }
    }

    /// The same disk, with files that report `geometry`.
    #[must_use]
    pub fn with_geometry(&self, geometry: Geometry) -> Self {
        Self { geometry, ..self.clone() }
    }

    /// The geometry that files report.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// Sets the most space that one file may take, 4 GiB at first. Beyond it, writes fail with `ENOSPC`.
    pub fn set_quota(&self, bytes: u64) {
        self.disk.lock().quota_bytes = bytes;
    }

    /// The number of operations so far: every call that can fail, and every attempt at a transfer.
    pub fn operations(&self) -> u64 {
        self.disk.lock().operations
    }

    /// Lets this many more operations through. All later ones fail with `EIO` until [`restart`](Self::restart).
    pub fn cut_power_after(&self, operations: u64) {
        let mut disk = self.disk.lock();
        disk.last_operation = disk.operations.saturating_add(operations);
    }

    /// Cuts the power, if it is still on, and brings it back. Open files are dead and locks are free.
    ///
    /// What was synced is intact. Each unsynced sector of 512 bytes, change of length, creation, rename and removal
    /// has either happened or not, whatever their order was.
    pub fn restart(&self) {
        self.disk.lock().restart();
        self.disk.wake_lock_waiters();
    }

    /// Creates or replaces a file, durably, without faults and without counting an operation.
    pub fn put(&self, path: impl AsRef<Path>, bytes: &[u8]) -> io::Result<()> {
        let tree = &mut self.disk.lock().tree;
        let node = tree.open(path.as_ref(), OpenMode::CREATE)?;
        let contents = &mut tree.file(node)?.contents;
        contents.write(bytes, 0);
        contents.sync();
        tree.sync_directory(path.as_ref().parent().unwrap_or(path.as_ref()))
    }

    /// A file's bytes as a reader would see them now, without faults and without counting an operation.
    pub fn contents(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let tree = &mut self.disk.lock().tree;
        let node = tree.find(path.as_ref())?;
        let contents = &tree.file(node)?.contents;
        let mut bytes = vec![0; contents.size() as usize];
        contents.read(&mut bytes, 0);
        Ok(bytes)
    }

    /// The operations, such as `"write"` or `"sync"`, that [`Faults`] have failed for good so far.
    pub fn failures(&self) -> Vec<&'static str> {
        self.disk.lock().failures.clone()
    }

    /// Misuse so far: misaligned direct transfers, writes to pages with a direct write in flight, a sync that
    /// overtakes its handle's writes, a queue filled beyond its depth. A test should insist that there is none.
    pub fn violations(&self) -> Vec<String> {
        self.disk.lock().violations.clone()
    }

    fn begin(&self, operation: &'static str) -> io::Result<MutexGuard<'_, Disk>> {
        let mut disk = self.disk.lock();
        disk.count_operation()?;
        disk.inject(operation, self.dice.roll(|faults| faults.io_error), Errno::IO)?;
        Ok(disk)
    }
}

impl Storage for SimulatedStorage {
    fn name(&self) -> &str {
        "simulated"
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        let mut disk = self.begin("open")?;
        let node = disk.tree.open(path, mode)?;
        Ok(Arc::new(SimulatedFile::new(self.clone(), &disk, node, mode)))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.begin("rename")?.tree.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.begin("remove")?.tree.remove(path)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.begin("create_directory")?.tree.create_directory(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let mut disk = self.begin("sync_directory")?;
        disk.inject("sync_directory", self.dice.roll(|faults| faults.failed_sync), Errno::IO)?;
        disk.tree.sync_directory(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.begin("list")?.tree.list(path)
    }

    fn lock(&self, path: &Path) -> io::Result<PathLock> {
        let mut disk = self.begin("lock")?;
        let node = disk.tree.find(path).or_else(|_| disk.tree.open(path, OpenMode::CREATE))?;
        if !disk.locked.insert(node) {
            return Err(Errno::WOULDBLOCK.into());
        }
        Ok(Box::new(Locked { disk: self.disk.clone(), node, boot: disk.boot }))
    }
}

struct Locked {
    disk: Arc<SharedDisk>,
    node: NodeId,
    boot: u64,
}

impl Drop for Locked {
    fn drop(&mut self) {
        let mut disk = self.disk.lock();
        if disk.boot == self.boot {
            disk.locked.remove(&self.node);
        }
    }
}
