//! What the formats that keep a dataset in one file share: replacing that file in one step, and having one writer.

use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::format::Access;
use crate::storage::{OpenMode, StorageFile, WriterLock, lacks_locks};
use crate::{Error, Result};

/// A writer locks this byte, which lies beyond all data, so that its ranks can still lock what they write.
const LOCKED_BYTE: Range<u64> = i64::MAX as u64 - 1..i64::MAX as u64;

/// Has `build` write and sync a new file under another name, and then durably puts that in the dataset's place. So a
/// crash leaves the old file or the new one. For rank 0.
pub(super) fn replace(access: &Access, build: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let storage = access.storage_or_local()?;
    let path = resolved_path(access);
    let (old_exists, _old_writer) = match storage.open(&path, OpenMode::UPDATE) {
        Ok(old) => (true, Some(Writer::claim(access, &old)?)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => (false, None),
        Err(error) => return Err(Error::io("replace the file", &error)),
    };
    let draft = path.with_file_name(format!(".fcoll-{:016x}.partial", RandomState::new().hash_one(std::process::id())));
    let publish = || {
        if old_exists {
            storage.copy_permissions(&path, &draft, true)?;
        }
        storage.rename(&draft, &path)?;
        storage.sync_directory(path.parent().unwrap_or(Path::new("")))
    };
    let outcome = build(&draft).and_then(|()| publish().map_err(|error| Error::io("create the file", &error)));
    if outcome.is_err() {
        // The first failure is the one to report.
        let _ = storage.remove(&draft);
    }
    outcome
}

/// The file itself rather than a link to it, whatever becomes of the working directory.
fn resolved_path(access: &Access) -> PathBuf {
    let resolved = access.storage.is_none().then(|| std::fs::canonicalize(&access.path).ok()).flatten();
    resolved.unwrap_or_else(|| access.path.clone())
}

/// Keeps other writers out of a file for as long as it lives. Rank 0 has it.
pub(super) enum Writer {
    /// On a local file system, a lock in the file is enough, and leaves nothing behind.
    Locked(Arc<dyn StorageFile>),
    /// Elsewhere a lock may not reach the other writer, so they sign a file beside the dataset. That stays, because
    /// a writer that was taken over must still find its successor's signature after the successor has closed.
    Signed(WriterLock),
}

impl Writer {
    /// `file` is the dataset's file, open for writing.
    pub fn claim(access: &Access, file: &Arc<dyn StorageFile>) -> Result<Self> {
        let taken = || Error::invalid("another writer has the file open");
        if file.geometry().local {
            match file.try_lock_range(LOCKED_BYTE, true) {
                Ok(true) => return Ok(Self::Locked(file.clone())),
                Ok(false) => return Err(taken()),
                Err(error) if lacks_locks(&error) => {}
                Err(error) => return Err(Error::io("lock the file", &error)),
            }
        }
        let storage = access.storage_or_local()?;
        let path = resolved_path(access);
        let name_parts = [".".as_ref(), path.file_name().unwrap_or_default(), ".lock".as_ref()];
        let lock_path = path.with_file_name(name_parts.into_iter().collect::<OsString>());
        let signed = WriterLock::acquire(storage, &lock_path).and_then(|lock| lock.is_held().map(|_| lock));
        match signed {
            Ok(lock) => Ok(Self::Signed(lock)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(taken()),
            Err(error) => Err(Error::io("lock the file", &error).in_file(lock_path)),
        }
    }

    /// Fails if another writer has opened the file meanwhile, which it can where locks do not reach it.
    pub fn check(&self) -> Result<()> {
        let Self::Signed(lock) = self else { return Ok(()) };
        match lock.is_held() {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::invalid("another writer has opened the file meanwhile")),
            Err(error) => Err(Error::io("check the lock", &error)),
        }
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Closing is not enough while a forked child still has a copy of the descriptor.
        if let Self::Locked(file) = self {
            let _ = file.unlock_range(LOCKED_BYTE);
        }
    }
}
