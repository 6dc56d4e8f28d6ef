//! Keeping other writers, and programs that use libhdf5, out of a file that is being written.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::formats::format::Access;
use crate::formats::single_file::Writer;
use crate::storage::{PathLock, StorageFile, lacks_locks};
use crate::{Error, Result};

/// It lies beyond all data, so that the ranks can still lock what they write.
const LOCKED_BYTE: Range<u64> = i64::MAX as u64 - 2..i64::MAX as u64 - 1;

/// libhdf5 takes `flock` on any file that it opens, and assumes from then on that nobody else changes it.
pub(super) struct Exclusion {
    writer: Writer,
    _library_lock: Option<PathLock>,
}

impl Exclusion {
    /// `file` is the dataset's file, open for writing.
    pub fn claim(access: &Access, file: &Arc<dyn StorageFile>) -> Result<Self> {
        let writer = Writer::claim(access, file)?;
        let lock = match file.geometry().local {
            true => access.storage_or_local()?.lock(&access.path),
            // NFS turns `flock` into a lock on every byte, which would shut out this writer's own ranks.
            false => ByteLock::take(file),
        };
        match lock {
            Ok(lock) => Ok(Self { writer, _library_lock: Some(lock) }),
            Err(error) if lacks_locks(&error) => Ok(Self { writer, _library_lock: None }),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(Error::invalid("another program has the file open through libhdf5, and must close it first"))
            }
            Err(error) => Err(Error::io("lock the file", &error)),
        }
    }

    /// See [`Writer::check`].
    pub fn check(&self) -> Result<()> {
        self.writer.check()
    }
}

struct ByteLock(Arc<dyn StorageFile>);

impl ByteLock {
    fn take(file: &Arc<dyn StorageFile>) -> io::Result<PathLock> {
        match file.try_lock_range(LOCKED_BYTE, true)? {
            true => Ok(Box::new(Self(file.clone()))),
            false => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

impl Drop for ByteLock {
    fn drop(&mut self) {
        // If this fails, the lock goes with the file's last handle.
        let _ = self.0.unlock_range(LOCKED_BYTE);
    }
}
