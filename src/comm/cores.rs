//! How many cores the machine has.
#![allow(unsafe_code)]

/// All of the machine's cores. An MPI launcher binds each rank to one, so this process's own share would mislead.
pub(crate) fn machine_cores() -> usize {
    // SAFETY: `sysconf` takes no pointer and may be called from any thread.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize
}
