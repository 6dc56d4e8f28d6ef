//! What the library needs from a file system.

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;

use super::{Direction, Geometry, Queue, Striping};

/// How to open a file. The last three fields need `write`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpenMode {
    /// The file will be read.
    pub read: bool,
    /// The file will be written.
    pub write: bool,
    /// Create the file if it is missing.
    pub create: bool,
    /// Create the file, and fail with `AlreadyExists` if there is one.
    pub exclusive: bool,
    /// Empty the file.
    pub truncate: bool,
}

impl OpenMode {
    /// Reads an existing file.
    pub const READ: Self = Self { read: true, write: false, create: false, exclusive: false, truncate: false };
    /// Reads and writes an existing file.
    pub const UPDATE: Self = Self { write: true, ..Self::READ };
    /// Reads and writes a file that starts empty, whether or not it existed.
    pub const CREATE: Self = Self { create: true, truncate: true, ..Self::UPDATE };
}

/// Holds a lock from [`Storage::lock`] until it is dropped.
pub type PathLock = Box<dyn Send + Sync>;

/// A tree of directories and files.
///
/// Once a creation, rename or removal has returned, every node sees it. It survives a power cut only once its
/// directory has been synced.
pub trait Storage: Send + Sync {
    /// A short name for reports.
    fn name(&self) -> &str;

    /// Opens a file. Each rank opens its own handle.
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>>;

    /// Like [`open`](Self::open), but a file that this call creates gets the layout `striping`, where there are layouts.
    fn open_striped(&self, path: &Path, mode: OpenMode, _striping: &Striping) -> io::Result<Arc<dyn StorageFile>> {
        self.open(path, mode)
    }

    /// Allows the file `to` to those who may use `from`, where there are permissions. With `stays_writable`, its owner
    /// may read and write it in any case.
    fn copy_permissions(&self, _from: &Path, _to: &Path, _stays_writable: bool) -> io::Result<()> {
        Ok(())
    }

    /// Gives a file another name in one step, replacing any file of that name, or a directory a name that is free.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file's name. Open handles keep working.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Creates one directory: `AlreadyExists` if the name is taken, `NotFound` if the parent is missing.
    fn create_directory(&self, path: &Path) -> io::Result<()>;

    /// Removes an empty directory: `DirectoryNotEmpty` if it has entries. Only replacing a Zarr store needs it.
    fn remove_directory(&self, _path: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Makes the directory's entries durable. The empty path is the current directory.
    fn sync_directory(&self, path: &Path) -> io::Result<()>;

    /// The names in a directory, sorted. The empty path is the current directory.
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;

    /// Takes an exclusive advisory lock on a directory, or on a file, which is created if it is missing.
    ///
    /// Fails at once with `WouldBlock` if the lock is held, even by this process. A process's death releases it.
    /// Fails with `Unsupported` where there are no locks.
    fn lock(&self, path: &Path) -> io::Result<PathLock>;
}

/// One handle on an open file.
///
/// A write changes only the bytes that it names. Once it has returned or completed, every handle on every node reads
/// those bytes, and [`size`](Self::size) counts them. That holds for blocking and queued transfers alike.
pub trait StorageFile: Send + Sync {
    /// What the file system prefers.
    fn geometry(&self) -> &Geometry;

    /// A number that handles on this file have on every node, and handles on the files beside it do not, if one is known.
    fn identity(&self) -> Option<u64> {
        None
    }

    /// The file's length in bytes.
    fn size(&self) -> io::Result<u64>;

    /// Cuts the file, or extends it with zeros.
    fn set_size(&self, bytes: u64) -> io::Result<()>;

    /// Makes the contents and length durable. After a failure, a later success proves nothing.
    fn sync(&self) -> io::Result<()>;

    /// Reports errors that a network file system delays until a close. Dropping the handle frees it.
    fn close(&self) -> io::Result<()>;

    /// Reserves disk space for `range`, extending the file to its end if it is shorter. Changes no existing byte.
    /// Returns `false`, having done nothing, if the file system cannot.
    fn allocate(&self, _range: Range<u64>) -> io::Result<bool> {
        Ok(false)
    }

    /// Suggests that `range` be sent to the device now, without waiting for it.
    fn start_writeback(&self, _range: Range<u64>) {}

    /// Suggests that `range` be read ahead.
    fn will_need(&self, _range: Range<u64>) {}

    /// Whether the byte at `offset` is known to be in the page cache.
    fn is_cached(&self, _offset: u64) -> bool {
        false
    }

    /// Whether the file system's client will read far ahead of blocking reads that follow each other from `offset` on, so
    /// that they are faster than several at once. Only large reads ask, and finding out may take a round trip or two.
    fn reads_ahead_from(&self, _offset: u64) -> bool {
        false
    }

    /// Writes some of `bytes`, with no need for alignment, and returns how many.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;

    /// Reads some bytes, with no need for alignment, and returns how many: zero only at the end of the file.
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize>;

    /// Waits for an advisory lock on `range`. It belongs to this handle, so it also excludes other threads' handles.
    fn lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<()>;

    /// Releases this handle's locks within `range`.
    fn unlock_range(&self, range: Range<u64>) -> io::Result<()>;

    /// Like [`lock_range`](Self::lock_range), but returns `false` instead of waiting.
    fn try_lock_range(&self, _range: Range<u64>, _exclusive: bool) -> io::Result<bool> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// A queue for up to `depth` transfers at once. [`ThreadQueue`](super::ThreadQueue) makes one from a function.
    fn queue(&self, depth: usize) -> io::Result<Box<dyn Queue>>;

    /// A descriptor that can be mapped for `direction`, if using a shared mapping of it is as good as a system call
    /// and leaves other writers' bytes alone. On a network file system it does not.
    fn mappable(&self, _direction: Direction) -> Option<BorrowedFd<'_>> {
        None
    }
}
