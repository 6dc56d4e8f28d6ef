//! Plain Unix: an unlinked temporary file, a socket in a private directory, and short naps in place of futexes.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{io, thread};

use rustix::net::{RecvFlags, SendFlags};

pub const SEND_FLAGS: SendFlags = SendFlags::empty();
pub const RECEIVE_FLAGS: RecvFlags = RecvFlags::empty();
/// The length of the sparse file that holds the shared memory.
pub const MEMORY_BYTES: u64 = 1 << 40;
const NAP: Duration = Duration::from_micros(200);

fn private_directory() -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let path = std::env::temp_dir().join(format!("fcoll-{user}"));
    DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    let found = fs::symlink_metadata(&path)?;
    if !found.is_dir() || found.uid() != user || found.mode() & 0o077 != 0 {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, format!("{} is not private", path.display())));
    }
    Ok(path)
}

pub fn create_memory() -> io::Result<File> {
    let path = private_directory()?.join(format!("memory-{:x}", RandomState::new().hash_one(())));
    let file = File::create_new(&path)?;
    fs::remove_file(path)?;
    Ok(file)
}

pub fn reserve(_file: &File, _range: Range<u64>) -> io::Result<()> {
    Ok(())
}

pub fn sleep_while(word: &AtomicU32, value: u32, timeout: Duration) {
    if word.load(Ordering::SeqCst) == value {
        thread::sleep(timeout.min(NAP));
    }
}

pub fn wake_all(_word: &AtomicU32) {}

pub fn die_with_parent(_command: &mut Command) {}

/// Hashed, because a socket's path is limited to about 100 bytes.
fn address(name: &str) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    Ok(private_directory()?.join(format!("{:x}", hasher.finish())))
}

pub fn connect(name: &str) -> io::Result<UnixStream> {
    UnixStream::connect(address(name)?)
}

pub struct Listener {
    socket: UnixListener,
    path: PathBuf,
    /// Locked while the socket is in use, which tells it from one that a killed process left.
    _lock: File,
}

impl Listener {
    pub fn bind(name: &str) -> io::Result<Self> {
        let path = address(name)?;
        let lock = File::create(path.with_extension("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::ErrorKind::AddrInUse.into(),
            TryLockError::Error(error) => error,
        })?;
        if lock.metadata()?.nlink() == 0 {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        let _ = fs::remove_file(&path);
        let socket = UnixListener::bind(&path)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, path, _lock: lock })
    }

    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        match self.socket.accept() {
            Ok((stream, _)) => stream.set_nonblocking(false).map(|()| Some(stream)),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        let _ = fs::remove_file(self.path.with_extension("lock"));
    }
}
