//! The machine's cores.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::OnceLock;
use std::thread;

thread_local! {
    /// Whether fcoll started this thread as a rank. The affinity of any other thread is its program's business.
    static IS_OWN_THREAD: Cell<bool> = const { Cell::new(false) };
}

/// All of the machine's cores. An MPI launcher binds each rank to one, so this process's own share would mislead.
pub(crate) fn machine_cores() -> usize {
    // The C library reads a file each time that it is asked.
    static CORES: OnceLock<usize> = OnceLock::new();
    // SAFETY: `sysconf` takes no pointer and may be called from any thread.
    *CORES.get_or_init(|| unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize)
}

/// The cores that this process may use.
pub(super) fn usable_cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Declares that fcoll itself started this thread, or its process, as a rank.
pub(super) fn allow_moving_this_thread() {
    IS_OWN_THREAD.set(true);
}

/// Moves a rank that fcoll started to another of the cores that it may use, and leaves it free to move again. Returns
/// whether it did.
pub(super) fn move_to_another_core() -> bool {
    #[cfg(target_os = "linux")]
    if IS_OWN_THREAD.get()
        && let Ok(allowed) = rustix::thread::sched_getaffinity(None)
    {
        let mut others = allowed;
        others.unset(rustix::thread::sched_getcpu());
        if rustix::thread::sched_setaffinity(None, &others).is_ok() {
            let _ = rustix::thread::sched_setaffinity(None, &allowed);
            return true;
        }
    }
    false
}
