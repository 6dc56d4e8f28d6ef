//! Takes a private duplicate of an MPI communicator, and learns who may use it and where its ranks are.

use std::collections::HashMap;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::thread::{self, ThreadId};

use super::rsmpi::environment::{is_finalized, is_initialized, threading_support};
use super::rsmpi::{Threading, ffi};
use crate::comm::MAX_RANKS;
use crate::{Error, ErrorKind, Result};

/// Which threads may call MPI.
#[derive(Clone, Copy)]
pub(super) enum Access {
    AnyThread,
    Only(ThreadId),
    /// The communicator comes from a session, whose thread level and end MPI does not reveal through it.
    InSession,
}

impl Access {
    /// `calls_are_serial` is a promise that no two threads of the program will be in MPI at once.
    pub fn determine(calls_are_serial: bool) -> Result<Self> {
        if !is_initialized() {
            return Err(Error::invalid("MPI has not been initialised"));
        }
        Self::AnyThread.check()?;
        match threading_support() {
            Threading::Multiple => Ok(Self::AnyThread),
            Threading::Serialized if calls_are_serial => Ok(Self::AnyThread),
            _ if is_main_thread() => Ok(Self::Only(thread::current().id())),
            _ => Err(wrong_thread()),
        }
    }

    /// For a communicator that is null or live, whose owner keeps to the thread level.
    pub fn of_live(comm: ffi::MPI_Comm) -> Result<Self> {
        // SAFETY: the constants are immutable.
        let is_predefined =
            unsafe { [ffi::RSMPI_COMM_WORLD, ffi::RSMPI_COMM_SELF, ffi::RSMPI_COMM_NULL] }.contains(&comm);
        let has_world = is_initialized() && !is_finalized();
        if has_world || is_predefined { Self::determine(true) } else { Ok(Self::InSession) }
    }

    /// Whether this thread may call MPI now.
    pub fn check(self) -> Result<()> {
        if matches!(self, Self::InSession) {
            return Ok(());
        }
        if matches!(self, Self::Only(owner) if owner != thread::current().id()) {
            return Err(wrong_thread());
        }
        if is_finalized() { Err(finalized()) } else { Ok(()) }
    }
}

fn is_main_thread() -> bool {
    let mut is_main = 0;
    // SAFETY: any thread may ask this of an initialised MPI.
    unsafe { ffi::MPI_Is_thread_main(&mut is_main) };
    is_main != 0
}

fn wrong_thread() -> Error {
    Error::new(ErrorKind::Unsupported, "without MPI_THREAD_MULTIPLE, only the thread that initialised MPI may use it")
}

pub(super) fn finalized() -> Error {
    Error::invalid("MPI has been finalised, and cannot be used again in this process")
}

pub(super) struct Duplicate {
    pub handle: ffi::MPI_Comm,
    pub rank: usize,
    pub nodes: Vec<u32>,
    /// Whether every rank has `MPI_THREAD_MULTIPLE`: all must choose alike between a worker and none.
    pub allows_worker_threads: bool,
}

/// # Safety
/// `comm` is null or a live communicator, and this thread may call MPI.
pub(super) unsafe fn duplicate(comm: ffi::MPI_Comm, access: Access) -> Result<Duplicate> {
    let (mut is_inter, mut rank, mut size, mut handle) = (0, 0, 0, comm);
    // SAFETY: the constant is immutable, and the calls get a live communicator and pointers to locals.
    unsafe {
        if comm == ffi::RSMPI_COMM_NULL {
            return Err(Error::invalid("the communicator is MPI_COMM_NULL"));
        }
        succeed("MPI_Comm_test_inter", ffi::MPI_Comm_test_inter(comm, &mut is_inter))?;
        if is_inter != 0 {
            return Err(Error::invalid("an inter-communicator cannot be used: merge it, or pass one of its groups"));
        }
        succeed("MPI_Comm_rank", ffi::MPI_Comm_rank(comm, &mut rank))?;
        succeed("MPI_Comm_size", ffi::MPI_Comm_size(comm, &mut size))?;
        if size as usize > MAX_RANKS {
            return Err(Error::invalid(format!("{size} ranks are over the limit of {MAX_RANKS}")));
        }
        succeed("MPI_Comm_dup", ffi::MPI_Comm_dup(comm, &mut handle))?;
        // After a failed transfer, MPI neither says who owns the buffer nor lets the other ranks know.
        ffi::MPI_Comm_set_errhandler(handle, ffi::RSMPI_ERRORS_ARE_FATAL);
    }
    let is_multiple = !matches!(access, Access::InSession) && threading_support() == Threading::Multiple;
    let mine = [machine_fingerprint(), u64::from(is_multiple)];
    let mut all = vec![[0_u64; 2]; size as usize];
    // SAFETY: `mine` holds two words, and `all` two for each rank.
    unsafe {
        let word = ffi::RSMPI_UINT64_T;
        ffi::MPI_Allgather(mine.as_ptr().cast(), 2, word, all.as_mut_ptr().cast(), 2, word, handle);
    }
    let mut machines = HashMap::new();
    let node = |[machine, _]: &[u64; 2]| {
        let next_node = machines.len() as u32;
        *machines.entry(*machine).or_insert(next_node)
    };
    let allows_worker_threads = all.iter().all(|[_, is_multiple]| *is_multiple != 0);
    Ok(Duplicate { handle, rank: rank as usize, nodes: all.iter().map(node).collect(), allows_worker_threads })
}

/// The host name and, because containers on different machines can share one, the kernel's boot id. Far cheaper than
/// `MPI_Comm_split_type`, which makes another communicator.
fn machine_fingerprint() -> u64 {
    let mut hasher = DefaultHasher::new();
    rustix::system::uname().nodename().hash(&mut hasher);
    std::fs::read("/proc/sys/kernel/random/boot_id").ok().hash(&mut hasher);
    hasher.finish()
}

fn succeed(call: &str, code: c_int) -> Result<()> {
    if code == ffi::MPI_SUCCESS as c_int {
        return Ok(());
    }
    let (mut text, mut len_bytes) = (vec![0_u8; ffi::MPI_MAX_ERROR_STRING as usize + 1], 0);
    // SAFETY: `text` is as long as MPI requires.
    unsafe { ffi::MPI_Error_string(code, text.as_mut_ptr().cast(), &mut len_bytes) };
    text.truncate(len_bytes as usize);
    Err(Error::new(ErrorKind::Io, format!("{call} failed: {}", String::from_utf8_lossy(&text))))
}
