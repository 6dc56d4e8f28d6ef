//! A file pointer that all ranks share, and that any of them advances without the others' help.
//!
//! The pointer is a base, which the ranks learn in collective calls, plus a counter of the bytes that independent calls
//! have taken since. The counter is eight bytes of a scratch file, under a lock. On one node that file has no name once
//! the ranks have opened it. Across nodes only the data file's directory is known to be shared, so it appears there at
//! the first independent call, and goes at `close`.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use super::File;
use super::batch::{Batch, Memory};
use crate::buffer::{Sink, Source};
use crate::comm::Communicator;
use crate::engine::{Report, Setup};
use crate::mutex::lock;
use crate::storage::{Backend, LocalStorage, OpenMode, Storage, StorageFile, read_full_at, write_all_at};
use crate::{Error, ErrorKind, Result};

/// A [`File`]'s shared pointer, for use from any thread. It counts bytes of the view, which must be the same on all
/// ranks.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("log");
/// fcoll::threads::run(3, |comm| {
///     let mut file = fcoll::File::create(&comm, &path)?;
///     file.share_pointer()?;
///     for _ in 0..comm.rank() {
///         file.write_shared(b"event\n")?;
///     }
///     file.close()
/// })?;
/// assert_eq!(std::fs::read(&path)?, b"event\nevent\nevent\n");
/// # Ok::<(), fcoll::Error>(())
/// ```
#[derive(Clone)]
pub struct SharedPointer {
    /// The lock is for this rank's threads, which share a descriptor and so its range locks.
    state: Arc<Mutex<State>>,
    setup: Setup,
}

struct State {
    base: u64,
    /// Whether this rank has used the counter since the last collective call.
    counted: bool,
    counter: Option<Arc<dyn StorageFile>>,
    /// Where to open the counter, unless it is open from the start; an error once the file is closed.
    beside_file: Result<PathBuf>,
    /// Whether any rank is known to have used the counter.
    ever_counted: bool,
}

impl SharedPointer {
    /// Where the pointer is now.
    pub fn position(&self) -> Result<u64> {
        self.advance(0)
    }

    /// Takes the next `len_bytes` for this rank, and returns where they start. Independent.
    pub fn advance(&self, len_bytes: u64) -> Result<u64> {
        let mut state = self.state();
        let base = state.base;
        let before = state.update_counter(|taken| past(base.saturating_add(taken), len_bytes).map(|end| end - base));
        before.map(|taken| base + taken).map_err(|error| self.setup.own(error))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Once all ranks have come, moves the pointer to `target(its position, their values combined)`, and returns
    /// where it was.
    fn move_together(
        &self,
        comm: &Communicator,
        operation: &'static str,
        value: Result<u64>,
        combine: impl Fn(u64, u64) -> Result<u64>,
        target: impl FnOnce(u64, u64) -> Result<u64>,
    ) -> Result<u64> {
        let mut state = self.state();
        let own = value.map(|value| (value, state.counted));
        let combine = |lower: Result<(u64, bool)>, higher: Result<(u64, bool)>| {
            let (lower, higher) = (lower?, higher?);
            Ok((combine(lower.0, higher.0)?, lower.1 || higher.1))
        };
        let decide = |all: Result<(u64, bool)>| {
            let ((value, counted), base) = (all?, state.base);
            let taken = if counted { state.update_counter(Ok)? } else { 0 };
            let after = target(base + taken, value)?;
            if taken > 0 {
                state.update_counter(|_| Ok(0))?;
            }
            Ok((base + taken, after, counted))
        };
        let verdict: Result<_> = comm.agree(operation, own, combine, decide)?;
        let (before, after, counted) = verdict.map_err(|error| error.in_file(&*self.setup.path))?;
        (state.base, state.counted) = (after, false);
        state.ever_counted |= counted;
        Ok(before)
    }

    /// The agreement of a new view, which rewinds the pointer unless `own` is an error on some rank.
    pub(super) fn rewind(&self, comm: &Communicator, own: Result<()>) -> Result<()> {
        self.move_together(comm, "set_view", own.map(|()| 0), |_, _| Ok(0), |_, _| Ok(0)).map(drop)
    }

    /// Removes the counter's file, if it has a name. Collective.
    pub(super) fn close(&self, comm: &Communicator) -> Result<()> {
        let mut state = self.state();
        // Closed before it is removed, or NFS would keep it under another name.
        state.counter = None;
        let Ok(path) = std::mem::replace(&mut state.beside_file, Err(closed())) else { return Ok(()) };
        let remove = |exists: bool| match exists.then(|| scratch().remove(&path)) {
            Some(Err(error)) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::io("remove the shared pointer's file", &error).in_file(&path))
            }
            _ => Ok(()),
        };
        comm.agree("close", state.counted || state.ever_counted, |lower, higher| lower || higher, remove)?
    }
}

impl State {
    /// Replaces the counter with `change` of it, and returns the old value.
    fn update_counter(&mut self, change: impl FnOnce(u64) -> Result<u64>) -> Result<u64> {
        let counter = match &mut self.counter {
            Some(counter) => counter,
            unopened => {
                let path = self.beside_file.as_ref().map_err(Error::clone)?;
                let opened = scratch().open(path, OpenMode { create: true, ..OpenMode::UPDATE });
                unopened.insert(opened.map_err(|error| Error::io("create a shared pointer beside the file", &error))?)
            }
        };
        self.counted = true;
        let failed = |error| Error::io("update the shared pointer", &error);
        counter.lock_range(0..8, true).map_err(failed)?;
        let mut bytes = [0; 8];
        let updated = read_full_at(&**counter, &mut bytes, 0).map_err(failed).and_then(|_| {
            let old = u64::from_le_bytes(bytes);
            match change(old)? {
                new if new == old => Ok(old),
                new => write_all_at(&**counter, &new.to_le_bytes(), 0).map(|()| old).map_err(failed),
            }
        });
        counter.unlock_range(0..8).map_err(failed).and(updated)
    }
}

impl File {
    /// Gives the file a shared pointer, at the start of the view, or returns the one it has. Collective.
    ///
    /// A new view rewinds it. Across nodes, its independent use needs a writable directory and working file locks.
    pub fn share_pointer(&mut self) -> Result<SharedPointer> {
        if let Some(pointer) = &self.shared_pointer {
            return Ok(pointer.clone());
        }
        self.finish_requests();
        let comm = &self.comm;
        let one_node = (0..comm.size()).all(|rank| comm.node_of(rank) == 0);
        let counter = if one_node { open_nameless(comm)? } else { None };
        let beside_file = match counter {
            Some(_) => Err(closed()),
            None => comm.agree("share_pointer", (), |(), ()| (), |()| name_beside(self.path()))?.map(PathBuf::from),
        };
        let state = State { base: 0, counted: false, counter, beside_file, ever_counted: false };
        let pointer = SharedPointer { state: Arc::new(Mutex::new(state)), setup: self.setup().clone() };
        Ok(self.shared_pointer.insert(pointer).clone())
    }

    /// Appends `data` at the [shared pointer](Self::share_pointer), and returns where it went. Independent: the ranks'
    /// appends follow one another in no set order, with neither gaps nor overlaps.
    pub fn write_shared<'a>(&mut self, data: impl Into<Source<'a>>) -> Result<(u64, Report)> {
        self.run_shared(data.into())
    }

    /// Reads into `data` from the [shared pointer](Self::share_pointer), and returns where it came from. Independent.
    /// The pointer advances by the size of `data`, even past the end of the file.
    pub fn read_shared<'a>(&mut self, data: impl Into<Sink<'a>>) -> Result<(u64, Report)> {
        self.run_shared(data.into())
    }

    /// Moves the [shared pointer](Self::share_pointer). Collective, with one position on all ranks.
    pub fn seek_shared(&mut self, position: u64) -> Result<()> {
        let same = |lower, higher| {
            let cause = format!("ranks differ on the shared pointer's position: {lower} and {higher}");
            if lower == higher { Ok(lower) } else { Err(Error::new(ErrorKind::Mismatch, cause)) }
        };
        self.finish_requests();
        self.pointer()?.move_together(&self.comm, "seek_shared", Ok(position), same, |_, to| past(to, 0)).map(drop)
    }

    /// Takes `len_bytes` at the [shared pointer](Self::share_pointer) for each rank, in rank order and after all their
    /// earlier independent calls, and returns where this rank's start. Collective.
    pub fn advance_shared_in_order(&mut self, len_bytes: u64) -> Result<u64> {
        self.finish_requests();
        let start = self.pointer()?.move_together(&self.comm, "advance_shared_in_order", Ok(len_bytes), past, past)?;
        Ok(start + self.comm.exclusive_scan(len_bytes, |lower, higher| lower + higher)?.unwrap_or(0))
    }

    fn run_shared<'a, M: Memory<'a>>(&mut self, data: M) -> Result<(u64, Report)> {
        // A call that cannot work must leave no gap.
        let len_bytes = self.independent.handle.permits.check(M::DIRECTION).and_then(|()| data.stream_bytes());
        let position = self.pointer()?.advance(len_bytes.map_err(|error| self.setup().own(error))?)?;
        Ok((position, self.independent.handle.run(Batch::<M>::single(&self.view, position, data))?))
    }

    fn pointer(&self) -> Result<&SharedPointer> {
        let missing = || self.setup().own(Error::invalid("the file has no shared pointer: call `share_pointer` first"));
        self.shared_pointer.as_ref().ok_or_else(missing)
    }
}

/// A file in this node's memory that all ranks have open and nobody can find. `None` if they do not see one directory,
/// as in separate containers.
fn open_nameless(comm: &Communicator) -> Result<Option<Arc<dyn StorageFile>>> {
    let mut created = None;
    let create = |()| {
        let directory = if cfg!(target_os = "linux") { "/dev/shm".into() } else { std::env::temp_dir() };
        let path = directory.join(unique_name());
        created = scratch().open(&path, OpenMode { create: true, exclusive: true, ..OpenMode::UPDATE }).ok();
        path.into_os_string()
    };
    let path = PathBuf::from(comm.agree("share_pointer", (), |(), ()| (), create)?);
    let opened = created.clone().or_else(|| scratch().open(&path, OpenMode::UPDATE).ok());
    let opened_by_all = comm.allreduce(opened.is_some(), |lower, higher| lower && higher);
    if created.is_some() {
        // At worst an empty file stays in a temporary directory.
        drop(scratch().remove(&path));
    }
    Ok(if opened_by_all? { opened } else { None })
}

fn name_beside(file: &Path) -> Result<std::ffi::OsString> {
    let file = std::fs::canonicalize(file).map_err(|error| Error::io("find a place for the shared pointer", &error))?;
    Ok(file.with_file_name(unique_name()).into_os_string())
}

fn unique_name() -> String {
    format!(".fcoll-pointer-{:016x}", RandomState::new().hash_one(std::process::id()))
}

fn scratch() -> LocalStorage {
    LocalStorage::new(Backend::Pwritev)
}

fn past(position: u64, len_bytes: u64) -> Result<u64> {
    let end = position.checked_add(len_bytes).filter(|&end| end <= i64::MAX as u64);
    end.ok_or_else(|| Error::invalid("the shared pointer would pass the largest file offset"))
}

fn closed() -> Error {
    Error::invalid("the file is closed")
}
