//! The machine's cores.
#![allow(unsafe_code)]

/// All of the machine's cores. An MPI launcher binds each rank to one, so this process's own share would mislead.
pub(crate) fn machine_cores() -> usize {
    // SAFETY: `sysconf` takes no pointer and may be called from any thread.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}

/// Moves this thread to another of the cores that it may use, if there is one, and leaves it free to move again.
pub(super) fn move_to_another_core() {
    #[cfg(target_os = "linux")]
    if let Ok(allowed) = rustix::thread::sched_getaffinity(None) {
        let mut others = allowed;
        others.unset(rustix::thread::sched_getcpu());
        if rustix::thread::sched_setaffinity(None, &others).is_ok() {
            let _ = rustix::thread::sched_setaffinity(None, &allowed);
        }
    }
}
