//! Takes a private duplicate of an MPI communicator, and learns who may use it and where its ranks are.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;
use std::thread::{self, ThreadId};

use super::functions::Handle;
use super::library::Library;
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
    pub fn determine(mpi: &Library, calls_are_serial: bool) -> Result<Self> {
        if !mpi.is_initialized() {
            return Err(Error::invalid("MPI has not been initialised"));
        }
        Self::AnyThread.check(mpi)?;
        // SAFETY: MPI is initialised and not finalised.
        let (level, is_main_thread) = unsafe { (mpi.thread_level(), mpi.is_main_thread()) };
        if level == mpi.constants.thread_multiple || (level == mpi.constants.thread_serialized && calls_are_serial) {
            Ok(Self::AnyThread)
        } else if is_main_thread {
            Ok(Self::Only(thread::current().id()))
        } else {
            Err(wrong_thread())
        }
    }

    /// For a communicator that is null or live, whose owner keeps to the thread level.
    pub fn of_live(mpi: &Library, comm: Handle) -> Result<Self> {
        let has_world = mpi.is_initialized() && !mpi.is_finalized();
        if has_world || mpi.constants.is_predefined(comm) { Self::determine(mpi, true) } else { Ok(Self::InSession) }
    }

    /// Whether this thread may call MPI now.
    pub fn check(self, mpi: &Library) -> Result<()> {
        if matches!(self, Self::InSession) {
            return Ok(());
        }
        if matches!(self, Self::Only(owner) if owner != this_thread()) {
            return Err(wrong_thread());
        }
        if mpi.is_finalized() { Err(finalized()) } else { Ok(()) }
    }
}

/// Asking the standard library each time would count a reference up and down, in every poll.
fn this_thread() -> ThreadId {
    thread_local! {
        static ID: ThreadId = thread::current().id();
    }
    ID.with(|id| *id)
}

fn wrong_thread() -> Error {
    Error::new(ErrorKind::Unsupported, "without MPI_THREAD_MULTIPLE, only the thread that initialised MPI may use it")
}

pub(super) fn finalized() -> Error {
    Error::invalid("MPI has been finalised, and cannot be used again in this process")
}

pub(super) struct Duplicate {
    pub handle: Handle,
    pub rank: usize,
    pub nodes: Vec<u32>,
    /// Whether every rank has `MPI_THREAD_MULTIPLE`: all must choose alike between a worker and none.
    pub allows_worker_threads: bool,
}

/// # Safety
/// `comm` is null or a live communicator, and this thread may call MPI.
pub(super) unsafe fn duplicate(mpi: &Library, comm: Handle, access: Access) -> Result<Duplicate> {
    let (mut is_inter, mut rank, mut size, mut handle) = (0, 0, 0, Handle::default());
    // SAFETY: the calls get a live communicator and pointers to locals.
    unsafe {
        if comm == mpi.constants.comm_null {
            return Err(Error::invalid("the communicator is MPI_COMM_NULL"));
        }
        mpi.succeed("MPI_Comm_test_inter", mpi.MPI_Comm_test_inter(comm, &mut is_inter))?;
        if is_inter != 0 {
            return Err(Error::invalid("an inter-communicator cannot be used: merge it, or pass one of its groups"));
        }
        mpi.succeed("MPI_Comm_rank", mpi.MPI_Comm_rank(comm, &mut rank))?;
        mpi.succeed("MPI_Comm_size", mpi.MPI_Comm_size(comm, &mut size))?;
        if size as usize > MAX_RANKS {
            return Err(Error::invalid(format!("{size} ranks are over the limit of {MAX_RANKS}")));
        }
        mpi.succeed("MPI_Comm_dup", mpi.MPI_Comm_dup(comm, &mut handle))?;
        // After a failed transfer, MPI neither says who owns the buffer nor lets the other ranks know.
        mpi.MPI_Comm_set_errhandler(handle, mpi.constants.errors_are_fatal);
    }
    // SAFETY: outside a session, the communicator shows that MPI is initialised.
    let is_multiple =
        !matches!(access, Access::InSession) && unsafe { mpi.thread_level() } == mpi.constants.thread_multiple;
    let mut mine = [*MACHINE_FINGERPRINT, u64::from(is_multiple)];
    let mut all = vec![[0_u64; 2]; size as usize];
    // SAFETY: `mine` holds two words, and `all` two for each rank.
    unsafe {
        let word = mpi.constants.int64;
        mpi.MPI_Allgather(mine.as_mut_ptr().cast(), 2, word, all.as_mut_ptr().cast(), 2, word, handle);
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
static MACHINE_FINGERPRINT: LazyLock<u64> = LazyLock::new(|| {
    let mut hasher = DefaultHasher::new();
    rustix::system::uname().nodename().hash(&mut hasher);
    std::fs::read("/proc/sys/kernel/random/boot_id").ok().hash(&mut hasher);
    hasher.finish()
});
