//! System calls that the standard library and rustix lack, and what differs between Linux and other Unixes.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};

#[cfg(target_os = "linux")]
pub(super) use self::linux::{DIRECT, change_time_at_server, is_cached, reopen, size_at_server, start_writeback};
#[cfg(not(target_os = "linux"))]
pub(super) use self::portable::{DIRECT, caches_names, change_time_at_server, examine, reopen, size_at_server};
#[cfg(target_os = "linux")]
pub(super) use super::probe::{caches_names, examine};

pub(super) enum RangeLock {
    Shared,
    Exclusive,
    Released,
}

impl RangeLock {
    pub(super) fn new(exclusive: bool) -> Self {
        if exclusive { Self::Exclusive } else { Self::Shared }
    }
}

/// Waits for an open-file-description lock. A classic POSIX lock belongs to the process and would not part thread ranks.
pub(super) fn set_lock(file: &File, range: Range<u64>, lock: RangeLock) -> io::Result<()> {
    lock_command(file, libc::F_OFD_SETLKW, range, lock)
}

/// Takes a lock, unless that would mean waiting.
pub(super) fn try_lock(file: &File, range: Range<u64>, lock: RangeLock) -> io::Result<bool> {
    match lock_command(file, libc::F_OFD_SETLK, range, lock) {
        Ok(()) => Ok(true),
        Err(error) if matches!(error.raw_os_error(), Some(libc::EAGAIN | libc::EACCES)) => Ok(false),
        Err(error) => Err(error),
    }
}

fn lock_command(file: &File, command: libc::c_int, range: Range<u64>, lock: RangeLock) -> io::Result<()> {
    let Some((start, len_bytes)) = signed(range) else { return Ok(()) };
    // SAFETY: `flock` holds only integers, and `l_pid` must be zero.
    let mut request: libc::flock = unsafe { std::mem::zeroed() };
    request.l_type = match lock {
        RangeLock::Shared => libc::F_RDLCK,
        RangeLock::Exclusive => libc::F_WRLCK,
        RangeLock::Released => libc::F_UNLCK,
    } as _;
    request.l_whence = libc::SEEK_SET as _;
    request.l_start = start;
    request.l_len = len_bytes;
    loop {
        // SAFETY: the descriptor is open, and both lock commands read one `flock`.
        match checked(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw const request) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}

/// Closes a file and, unlike dropping it, reports the result.
pub(super) fn close(file: File) -> io::Result<()> {
    // SAFETY: the descriptor is ours and is not used again.
    checked(unsafe { libc::close(file.into_raw_fd()) })
}

/// The start and length of the part of `range` that a file can have. To the kernel a length of zero means "all".
fn signed(range: Range<u64>) -> Option<(i64, i64)> {
    let [start, end] = [range.start, range.end].map(|offset| i64::try_from(offset).unwrap_or(i64::MAX));
    (start < end).then(|| (start, end - start))
}

fn checked(status: libc::c_int) -> io::Result<()> {
    if status == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;
    use std::time::Duration;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, SeekFrom, StatxFlags};
    use rustix::io::{Errno, ReadWriteFlags};
    use rustix::param::page_size;

    use super::{AsRawFd, File, Range, io, signed};
    use crate::storage::local::attributes::path_to;

    pub(crate) const DIRECT: OFlags = OFlags::DIRECT;

    /// Opens the same file afresh with the same access, even if it has been renamed or removed.
    pub(crate) fn reopen(file: &File, direct: bool) -> io::Result<File> {
        let mut flags = rustix::fs::fcntl_getfl(file)? & (OFlags::RWMODE | OFlags::SYNC) | OFlags::CLOEXEC;
        flags.set(DIRECT, direct);
        Ok(rustix::fs::open(path_to(file), flags, Mode::empty())?.into())
    }

    pub(crate) fn size_at_server(file: &File) -> io::Result<u64> {
        match rustix::fs::statx(file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_FORCE_SYNC, StatxFlags::SIZE) {
            Ok(status) => Ok(status.stx_size),
            // Linux before 4.11 lacks the call. There, seeking on a descriptor with `O_DIRECT` makes NFS ask the server.
            Err(Errno::NOSYS) => rustix::fs::seek(file, SeekFrom::End(0)).or_else(|_| Ok(file.metadata()?.len())),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) fn change_time_at_server(path: &Path) -> io::Result<Duration> {
        let time = rustix::fs::statx(CWD, path, AtFlags::STATX_FORCE_SYNC, StatxFlags::CTIME)?.stx_ctime;
        Ok(Duration::new(time.tv_sec.unsigned_abs(), time.tv_nsec))
    }

    pub(crate) fn is_cached(file: &File, offset: u64) -> bool {
        let mut resident = 0;
        // Unlike a read, this never starts the device, and it sees through an overlay.
        if let Ok(page) =
            memmap2::MmapOptions::new().offset(offset - offset % page_size() as u64).len(1).map_raw_read_only(file)
        {
            // SAFETY: the range is one mapped page, for which the call writes one byte.
            unsafe { libc::mincore(page.as_mut_ptr().cast(), 1, &raw mut resident) };
        }
        // For a file that this user may not write, the kernel claims that every page is resident.
        let read = || rustix::io::preadv2(file, &mut [io::IoSliceMut::new(&mut [0])], offset, ReadWriteFlags::NOWAIT);
        resident & 1 == 1 && read() != Err(Errno::AGAIN)
    }

    /// Without a flag that waits, this call consumes no write error: the next sync still reports it.
    pub(crate) fn start_writeback(file: &File, range: Range<u64>) {
        if let Some((start, len_bytes)) = signed(range) {
            // SAFETY: the descriptor is open, and the call touches no memory of ours.
            unsafe { libc::sync_file_range(file.as_raw_fd(), start, len_bytes, libc::SYNC_FILE_RANGE_WRITE) };
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod portable {
    use std::fs::Metadata;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;
    use std::time::Duration;

    use rustix::fs::OFlags;

    use super::{File, io};
    use crate::storage::Geometry;
    use crate::storage::local::findings::Findings;
    use crate::storage::shared::Staleness;

    pub(crate) const DIRECT: OFlags = OFlags::empty();

    pub(crate) fn reopen(_file: &File, _direct: bool) -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn size_at_server(file: &File) -> io::Result<u64> {
        Ok(file.metadata()?.len())
    }

    pub(crate) fn caches_names(_path: &Path) -> bool {
        false
    }

    pub(crate) fn change_time_at_server(_path: &Path) -> io::Result<Duration> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Assumes the least: no direct I/O, no mapping, no shared page cache.
    pub(crate) fn examine(_file: &File, metadata: &Metadata) -> io::Result<Findings> {
        let geometry = Geometry {
            file_system: "unknown".into(),
            local: false,
            direct_by_default: false,
            block_bytes: metadata.blksize().max(512),
            direct_alignment: None,
            stripes: None,
        };
        Ok(Findings { geometry, maps_safely: false, staleness: Staleness::Nothing, identity: None })
    }
}
