//! The file systems that the operating system has mounted.

mod file;
#[cfg(target_os = "linux")]
mod lustre;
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
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use self::file::LocalFile;
use super::{OpenMode, PathLock, Storage, StorageFile};

/// How [`LocalStorage`] keeps several transfers in flight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Backend {
    /// io_uring where the kernel allows it, otherwise `Pwritev`. Each rank decides for itself.
    #[default]
    Auto,
    /// io_uring. Opening a file fails where it is refused.
    IoUring,
    /// Positioned writes and reads on a few threads.
    Pwritev,
    /// A tokio-uring runtime. Opening a file fails without the `tokio-uring` feature, or where io_uring is refused.
    TokioUring,
}

impl Backend {
    /// Its name in hints and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::IoUring => "io_uring",
            Self::Pwritev => "pwritev",
            Self::TokioUring => "tokio_uring",
        }
    }

    /// Says why this back end cannot run on the calling thread, if it cannot.
    pub fn check(self) -> io::Result<()> {
        let refusal = match self {
            Self::Auto | Self::Pwritev => return Ok(()),
            Self::TokioUring if !cfg!(feature = "tokio-uring") => {
                "fcoll was built without its tokio-uring feature".into()
            }
            #[cfg(target_os = "linux")]
            Self::IoUring | Self::TokioUring => match ring::open(1) {
                Ok(_) => return Ok(()),
                Err(error) => format!("io_uring is refused: {error}"),
            },
            #[cfg(not(target_os = "linux"))]
            Self::IoUring | Self::TokioUring => String::from("io_uring needs Linux"),
        };
        let message = format!("the {} back end was asked for, but {refusal}; `auto` works everywhere", self.name());
        Err(io::Error::new(ErrorKind::Unsupported, message))
    }
}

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
        Ok(Arc::new(LocalFile::adopt(file, self.backend)?))
    }
}

impl Storage for LocalStorage {
    fn name(&self) -> &str {
        self.backend.name()
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        self.backend.check()?;
        let open = |read| {
            let mut options = File::options();
            options.read(read).write(mode.write).create(mode.create).create_new(mode.exclusive).truncate(mode.truncate);
            // Otherwise a named pipe would block here instead of being refused.
            options.custom_flags(libc::O_NONBLOCK).open(path)
        };
        // A shared mapping needs read access too, so a writer takes it where it may.
        let file = match open(mode.read || mode.write) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && !mode.read => open(false),
            // Another program, such as a file server, holds a lease; only a blocking open waits for it.
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                File::options().read(true).write(mode.write).truncate(mode.truncate).open(path)
            }
            opened => opened,
        }?;
        rustix::fs::fcntl_setfl(&file, OFlags::empty())?;
        Ok(Arc::new(LocalFile::new(file, self.backend)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let directory = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(or_current(path))?;
        match directory.sync_all() {
            // File systems that commit names at once, such as SMB, have no such call.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => Ok(()),
            synced => synced,
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        let entries = fs::read_dir(or_current(path))?;
        let mut names = entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?;
        names.sort();
        Ok(names)
    }

    fn lock(&self, path: &Path) -> io::Result<PathLock> {
        let path = or_current(path);
        // NFS grants an exclusive lock only to a writer.
        let is_file = !path.is_dir();
        let file = File::options().read(true).write(is_file).create(is_file).truncate(false).open(path)?;
        file.try_lock()?;
        Ok(Box::new(Locked(file)))
    }
}

/// `Path::parent` of a bare name is empty.
fn or_current(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a forked child still has a copy of the descriptor.
        let _ = self.0.unlock();
    }
}
