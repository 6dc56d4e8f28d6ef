//! Shared memory for processes whose files are limited in size, as by `ulimit -f`.
//!
//! That limit counts a memfd as a file, and the kernel kills a process that grows one beyond it. It does not count a
//! System V segment. Such a segment cannot grow, so it is made huge at once, and gets its pages as they are touched.

use std::io;
use std::ptr::{self, NonNull};

use rustix::mm::{Advice, madvise};
use rustix::process::{Resource, getrlimit};

const LARGEST_BYTES: u64 = 1 << 40;
/// Where address space is limited too, the segment leaves the program the rest of it.
const ADDRESS_SPACE_DIVISOR: u64 = 4;

/// A segment, mapped into this process. It ends with the last process that has it mapped.
pub struct Attached {
    pub id: libc::c_int,
    pub start: NonNull<u8>,
    pub len_bytes: u64,
}

// SAFETY: this holds only the address of a mapping, which belongs to the whole process.
unsafe impl Send for Attached {}
// SAFETY: as above.
unsafe impl Sync for Attached {}

impl Attached {
    /// The largest segment that the system grants: a power of two, and no less than `least_bytes`, which is one too.
    pub fn create(least_bytes: u64) -> io::Result<Self> {
        let address_space_bytes = getrlimit(Resource::As).current.unwrap_or(usize::MAX as u64);
        let most_bytes = (address_space_bytes / ADDRESS_SPACE_DIVISOR).clamp(least_bytes, LARGEST_BYTES);
        let mut len_bytes = 1 << most_bytes.ilog2();
        loop {
            match Self::create_exactly(len_bytes) {
                Err(_) if len_bytes > least_bytes => len_bytes /= 2,
                outcome => return outcome,
            }
        }
    }

    fn create_exactly(len_bytes: u64) -> io::Result<Self> {
        // SAFETY: this takes no pointer.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, len_bytes as usize, libc::SHM_NORESERVE | 0o600) };
        if id == -1 {
            return Err(io::Error::last_os_error());
        }
        let attached = Self::attach(id);
        // Removing it now means that nothing is left behind. Linux still lets the other ranks attach it.
        // SAFETY: this command does not use the pointer.
        unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
        attached
    }

    pub fn attach(id: libc::c_int) -> io::Result<Self> {
        // SAFETY: `shmid_ds` holds only integers, for which zero is valid.
        let mut status: libc::shmid_ds = unsafe { std::mem::zeroed() };
        // SAFETY: this command fills one `shmid_ds`.
        if unsafe { libc::shmctl(id, libc::IPC_STAT, &mut status) } == -1 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the kernel picks an address that is not in use.
        let address = unsafe { libc::shmat(id, ptr::null(), 0) };
        if address.addr() == usize::MAX {
            return Err(io::Error::last_os_error());
        }
        // A core dump would otherwise walk through all of it.
        // SAFETY: the range is the new mapping, and this advice changes none of its bytes.
        let _ = unsafe { madvise(address, status.shm_segsz, Advice::LinuxDontDump) };
        let start = NonNull::new(address.cast()).expect("mappings are not null");
        Ok(Self { id, start, len_bytes: status.shm_segsz as u64 })
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        // SAFETY: this is the address that `shmat` gave, and whoever uses the memory holds `self`.
        unsafe { libc::shmdt(self.start.as_ptr().cast()) };
    }
}
