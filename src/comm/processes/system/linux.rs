//! Linux. Neither the memory nor the socket has a name in any file system, so nothing can be left behind.

use std::fs::{File, Permissions};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags};
use rustix::process::{Signal, geteuid, getpid, getppid, set_parent_process_death_signal};
use rustix::thread::futex;

pub const SEND_FLAGS: SendFlags = SendFlags::NOSIGNAL;
pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::CMSG_CLOEXEC;
/// The length of the sparse file that holds the shared memory.
pub const MEMORY_BYTES: u64 = 1 << 46;

pub fn create_memory() -> io::Result<File> {
    let file = File::from(memfd_create("fcoll", MemfdFlags::CLOEXEC)?);
    file.set_permissions(Permissions::from_mode(0o600))?;
    Ok(file)
}

pub fn reserve(file: &File, range: Range<u64>) -> io::Result<()> {
    Ok(retry_on_intr(|| fallocate(file, FallocateFlags::empty(), range.start, range.end - range.start))?)
}

/// May return early.
pub fn sleep_while(word: &AtomicU32, value: u32, timeout: Duration) {
    let _ = futex::wait(word, futex::Flags::empty(), value, timeout.try_into().ok().as_ref());
}

pub fn wake_all(word: &AtomicU32) {
    let _ = futex::wake(word, futex::Flags::empty(), i32::MAX as u32);
}

/// Has the command's process killed when the thread that starts it ends.
pub fn die_with_parent(command: &mut Command) {
    let parent = getpid();
    let arrange = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    // SAFETY: between fork and exec the closure makes two plain system calls; it neither locks nor allocates.
    unsafe { command.pre_exec(arrange) };
}

fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("fcoll/{}/{name}", geteuid().as_raw()))
}

/// Abstract sockets have no permissions, so each side checks the other.
fn is_same_user(stream: &UnixStream) -> bool {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut len_bytes = size_of_val(&peer) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len_bytes` to `peer`, which is that long and holds only integers.
    let status = unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut len_bytes,
        )
    };
    status == 0 && peer.uid == geteuid().as_raw()
}

pub fn connect(name: &str) -> io::Result<UnixStream> {
    let stream = UnixStream::connect_addr(&address(name)?)?;
    if !is_same_user(&stream) {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "another user holds the name"));
    }
    Ok(stream)
}

pub struct Listener(UnixListener);

impl Listener {
    pub fn bind(name: &str) -> io::Result<Self> {
        let listener = UnixListener::bind_addr(&address(name)?)?;
        listener.set_nonblocking(true)?;
        Ok(Self(listener))
    }

    /// The next waiting connection of this user.
    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        match self.0.accept() {
            Ok((stream, _)) => Ok(Some(stream).filter(is_same_user)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
