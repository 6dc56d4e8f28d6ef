//! One writer at a time for a directory's worth of files, whether or not the file system has locks.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rustix::io::Errno;

use super::retry::{read_full_at, write_all_at};
use super::traits::{OpenMode, PathLock, Storage};

type Token = [u8; 8];

/// Where locks work, a second writer is refused. But a lock may be missing, or hold only on its own node, and then
/// nobody can tell a live writer from a dead one. So a writer also signs the lock file when it starts to write, and
/// stops once it finds another's signature there.
pub(crate) struct WriterLock {
    storage: Arc<dyn Storage>,
    path: PathBuf,
    _lock: Option<PathLock>,
    /// False where the lock is enough.
    needs_signature: bool,
    signature: OnceLock<Token>,
}

/// Whether `error` says that the file system has no locks of the kind that was asked for.
pub(crate) fn lacks_locks(error: &io::Error) -> bool {
    let number = Errno::from_io_error(error);
    error.kind() == ErrorKind::Unsupported || matches!(number, Some(Errno::NOLCK | Errno::NOTSUP))
}

impl WriterLock {
    /// Locks the file `path`, which is created if need be. Fails with `WouldBlock` if another writer has it.
    pub(crate) fn acquire(storage: Arc<dyn Storage>, path: &Path) -> io::Result<Self> {
        let lock = match storage.lock(path) {
            Ok(lock) => Some(lock),
            Err(error) if lacks_locks(&error) => None,
            Err(error) => return Err(error),
        };
        let file = storage.open(path, OpenMode { create: true, ..OpenMode::UPDATE })?;
        let geometry = file.geometry();
        // On SMB a lock holds across nodes, and keeps even its owner's other handles from writing.
        let lock_is_enough = lock.is_some() && (geometry.local || geometry.file_system == "smb");
        let path = path.to_owned();
        Ok(Self { storage, path, _lock: lock, needs_signature: !lock_is_enough, signature: OnceLock::new() })
    }

    /// Whether this is still the one writer. The first call makes it so, whoever wrote before.
    pub(crate) fn is_held(&self) -> io::Result<bool> {
        if !self.needs_signature {
            return Ok(true);
        }
        let file = self.storage.open(&self.path, OpenMode { create: true, ..OpenMode::UPDATE })?;
        let Some(signature) = self.signature.get() else {
            let signature = RandomState::new().hash_one(std::process::id()).to_le_bytes();
            write_all_at(&*file, &signature, 0)?;
            file.close()?;
            self.signature.get_or_init(|| signature);
            return Ok(true);
        };
        let mut found = Token::default();
        let found_bytes = read_full_at(&*file, &mut found, 0)?;
        // A file without a signature was tidied away and has just been created again.
        Ok(found_bytes == 0 || found == *signature)
    }
}
