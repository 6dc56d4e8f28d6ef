//! What the process transport needs from the operating system.
#![allow(unsafe_code)]

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "unix.rs")]
mod platform;
mod shared_memory;
#[cfg(target_os = "linux")]
mod system_v;

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;

pub(super) use platform::{Listener, connect, die_with_parent, sleep_while, wake_all};
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage};
pub(super) use shared_memory::{FIRST_EXTENT_BYTES, SharedMemory, extent_at};

/// Applies a record-lock command to the byte that stands for `rank`, and returns the kind of lock reported.
///
/// These locks belong to a process: the kernel drops them when it dies, and no child inherits them.
fn lock_command(file: &File, command: libc::c_int, rank: usize) -> io::Result<libc::c_short> {
    // SAFETY: `flock` holds only integers, for which zero is valid.
    let mut lock: libc::flock = unsafe { mem::zeroed() };
    (lock.l_type, lock.l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    (lock.l_start, lock.l_len) = (rank as _, 1);
    // SAFETY: both commands used here take a pointer to one `flock`, and keep no hold on it.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type),
    }
}

/// Marks `rank` as alive until this process ends or closes `file`.
pub(super) fn claim_rank(file: &File, rank: usize) -> io::Result<()> {
    lock_command(file, libc::F_SETLK, rank).map(drop)
}

/// Whether no other process claims `rank`.
pub(super) fn is_unclaimed(file: &File, rank: usize) -> bool {
    lock_command(file, libc::F_GETLK, rank).is_ok_and(|kind| kind == libc::F_UNLCK as libc::c_short)
}

pub(super) fn send_file(stream: &UnixStream, file: &File) -> io::Result<()> {
    let (mut space, files) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [file.as_fd()]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    retry_on_intr(|| net::sendmsg(stream, &[IoSlice::new(&[0])], &mut control, platform::SEND_FLAGS))?;
    Ok(())
}

pub(super) fn receive_file(stream: &UnixStream) -> io::Result<File> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| net::recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, platform::RECEIVE_FLAGS))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let file = file.ok_or_else(|| io::Error::other("no descriptor arrived"))?;
    fcntl_setfd(&file, FdFlags::CLOEXEC)?;
    Ok(file.into())
}
