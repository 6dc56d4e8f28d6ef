//! The file systems that the operating system has mounted.

#[cfg(target_os = "linux")]
mod attributes;
mod backend;
#[cfg(target_os = "linux")]
mod ceph;
#[cfg(target_os = "linux")]
mod deferred;
mod descriptors;
mod directories;
mod file;
mod findings;
#[cfg(target_os = "linux")]
mod lustre;
#[cfg(target_os = "linux")]
mod lustre_calls;
mod open;
mod permissions;
#[cfg(target_os = "linux")]
mod probe;
#[cfg(target_os = "linux")]
mod ring;
mod system;
#[cfg(all(target_os = "linux", feature = "tokio-uring"))]
mod tokio_ring;
#[cfg(target_os = "linux")]
mod writeback;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use rustix::io::Errno;

pub use self::backend::Backend;
use self::directories::{MountedDirectories, or_current};
use self::file::LocalFile;
use super::shared::names;
use super::{OpenMode, PathLock, Storage, StorageFile, Striping};

/// The file systems that the operating system has mounted, network ones included.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalStorage {
    backend: Backend,
}

impl LocalStorage {
    /// Storage that runs its transfers on `backend`.
    pub fn new(backend: Backend) -> Self {
        Self { backend }
    }

    /// Takes over a file that is already open. One opened for appending is refused: it ignores offsets.
    pub fn adopt(&self, file: File) -> io::Result<Arc<dyn StorageFile>> {
        self.backend.check()?;
        LocalFile::adopt(file, self.backend)?.into_coherent()
    }
}

impl Storage for LocalStorage {
    fn name(&self) -> &str {
        self.backend.name()
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        self.open_striped(path, mode, &Striping::default())
    }

    fn open_striped(&self, path: &Path, mode: OpenMode, striping: &Striping) -> io::Result<Arc<dyn StorageFile>> {
        self.backend.check()?;
        names::open(&MountedDirectories, path, mode, || open::open(path, mode, striping, self.backend))
    }

    fn copy_permissions(&self, from: &Path, to: &Path, stays_writable: bool) -> io::Result<()> {
        names::refresh(&MountedDirectories, from);
        permissions::copy(from, to, stays_writable)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        names::change(&MountedDirectories, &[from, to], || fs::rename(from, to))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        names::change(&MountedDirectories, &[path], || fs::remove_file(path))
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        names::change(&MountedDirectories, &[path], || fs::create_dir(path))
    }

    fn remove_directory(&self, path: &Path) -> io::Result<()> {
        names::change(&MountedDirectories, &[path], || fs::remove_dir(path))
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        names::refresh(&MountedDirectories, path);
        let directory = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(or_current(path))?;
        match directory.sync_all() {
            // File systems that commit names at once, such as SMB, have no such call.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => Ok(()),
            synced => synced,
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        names::refresh(&MountedDirectories, path);
        let entries = fs::read_dir(or_current(path))?;
        let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    fn lock(&self, path: &Path) -> io::Result<PathLock> {
        names::refresh(&MountedDirectories, path);
        let path = or_current(path);
        // NFS grants an exclusive lock only to a writer.
        let is_file = !path.is_dir();
        let file = File::options().read(true).write(is_file).create(is_file).truncate(false).open(path)?;
        file.try_lock()?;
        Ok(Box::new(Locked(file)))
    }
}

struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a forked child still has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}
