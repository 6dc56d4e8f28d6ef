//! Finds out whether a lock on one node holds on the others.
//!
//! Many do not, and say nothing: BeeGFS by default, Lustre with `localflock`, NFS with `nolock` or `local_lock`.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::Range;

use super::place::Place;
use crate::comm::Communicator;
use crate::storage::{CEPH, PathLock, StorageFile, lacks_locks};
use crate::{Error, ErrorKind, Result};

pub(super) struct LockProbe<'a> {
    pub(super) comm: &'a Communicator,
    pub(super) file: &'a dyn StorageFile,
    pub(super) place: Option<&'a Place>,
    pub(super) is_writable: bool,
}

/// How an attempt to take the lock ended.
enum Attempt {
    TookRange,
    TookPath(#[expect(dead_code, reason = "it is held until it is dropped")] PathLock),
    Refused,
    /// The storage has no way to try a lock without waiting.
    Inconclusive,
}

impl LockProbe<'_> {
    /// Collective. An [`ErrorKind::Unsupported`] error says what is wrong with the locks.
    ///
    /// Readers cannot lock each other out, so on a file that is only read, it only checks that there are locks.
    pub(super) fn run(&self) -> Result<()> {
        // Ceph has no setting that weakens its locks, and a probe would make every node open the file.
        if self.file.geometry().file_system == CEPH {
            return Ok(());
        }
        let comm = self.comm;
        let mut first_attempt = None;
        let offset = comm.on_first_rank("probe the locks", || {
            // A byte beyond any data, and another for each probe, so that it is in nobody's way.
            let offset = i64::MAX as u64 - 1 - (RandomState::new().hash_one(std::process::id()) >> 32);
            first_attempt = Some(self.attempt(offset)?);
            Ok(offset)
        })?;

        // If rank 0 was refused, somebody else has the lock, which serves as well.
        let node = comm.node_of(comm.rank());
        let leads_other_node = node != 0 && (0..comm.rank()).all(|lower| comm.node_of(lower) != node);
        let own = if leads_other_node && self.is_writable { self.expect_refusal(offset) } else { Ok(()) };
        let verdict = comm.all_succeed("probe the locks", own);
        if let Some(attempt) = first_attempt {
            self.release(attempt, offset);
        }
        verdict
    }

    fn expect_refusal(&self, offset: u64) -> Result<()> {
        match self.attempt(offset)? {
            Attempt::Refused | Attempt::Inconclusive => Ok(()),
            taken => {
                self.release(taken, offset);
                Err(locks_are_local().on_rank(self.comm.rank()))
            }
        }
    }

    fn attempt(&self, offset: u64) -> Result<Attempt> {
        match self.file.try_lock_range(byte_at(offset), self.is_writable) {
            Ok(true) => Ok(Attempt::TookRange),
            Ok(false) => Ok(Attempt::Refused),
            Err(error) if is_not_implemented(&error) => Ok(self.attempt_on_path()),
            Err(error) => Err(lock_failure(&error).on_rank(self.comm.rank())),
        }
    }

    /// Every storage can try to lock a path, and few file systems treat the two kinds of lock differently.
    fn attempt_on_path(&self) -> Attempt {
        let Some(place) = self.place.filter(|_| self.is_writable) else { return Attempt::Inconclusive };
        match place.storage.lock(place.path()) {
            Ok(lock) => Attempt::TookPath(lock),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Attempt::Refused,
            Err(_) => Attempt::Inconclusive,
        }
    }

    fn release(&self, attempt: Attempt, offset: u64) {
        if matches!(attempt, Attempt::TookRange) {
            // At worst a byte that no file has stays locked until the close.
            let _ = self.file.unlock_range(byte_at(offset));
        }
    }
}

fn byte_at(offset: u64) -> Range<u64> {
    offset..offset + 1
}

/// Whether this is the answer of a storage that has no [`StorageFile::try_lock_range`] of its own.
pub(super) fn is_not_implemented(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::Unsupported && error.raw_os_error().is_none()
}

pub(super) fn lock_failure(error: &io::Error) -> Error {
    if !lacks_locks(error) {
        return Error::io("lock the file", error);
    }
    let cause = format!("this file system has no locks ({error}); on Lustre, mount it with `flock`");
    Error::new(ErrorKind::Unsupported, cause)
}

pub(super) fn locks_are_local() -> Error {
    let cause = "a lock on one node is not seen on another; see NFS's `nolock` and `local_lock`, \
                 Lustre's `localflock` and BeeGFS's `tuneUseGlobalFileLocks`";
    Error::new(ErrorKind::Unsupported, cause)
}
