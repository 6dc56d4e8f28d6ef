//! The one error type. It is cloneable and serialisable so that every rank can return the same value.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs that react to errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument cannot work: a short buffer, a backward view, an overflow, a size past a limit.
    InvalidInput,
    /// A hint is misspelt or impossible.
    InvalidHint,
    /// Ranks disagree on the call or on its hints.
    Mismatch,
    /// A rank panicked, died or left while others needed it.
    PeerFailed,
    /// The operating system or the MPI library reported a failure; see [`Error::io_kind`].
    Io,
    /// Stored data is malformed or fails its checksum.
    Damaged,
    /// The request is valid, but not possible here.
    Unsupported,
}

/// A failure with its cause and, where they are known, the rank, path and file offset.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    cause: String,
    rank: Option<usize>,
    // An `OsString` serialises whatever its encoding; a `PathBuf` fails unless it is UTF-8.
    path: Option<std::ffi::OsString>,
    offset: Option<u64>,
    os_code: Option<i32>,
    /// The place in [`IO_KINDS`] of the kind of the `io::Error` that this came from.
    io_kind_index: Option<u8>,
}

/// The kinds that a storage back end can give an error that has no number. They cannot be serialised themselves.
const IO_KINDS: &[io::ErrorKind] = {
    use io::ErrorKind::*;
    &[
        Other,
        AddrInUse,
        AddrNotAvailable,
        AlreadyExists,
        ArgumentListTooLong,
        BrokenPipe,
        ConnectionAborted,
        ConnectionRefused,
        ConnectionReset,
        CrossesDevices,
        Deadlock,
        DirectoryNotEmpty,
        ExecutableFileBusy,
        FileTooLarge,
        HostUnreachable,
        Interrupted,
        InvalidData,
        InvalidFilename,
        InvalidInput,
        IsADirectory,
        NetworkDown,
        NetworkUnreachable,
        NotADirectory,
        NotConnected,
        NotFound,
        NotSeekable,
        OutOfMemory,
        PermissionDenied,
        QuotaExceeded,
        ReadOnlyFilesystem,
        ResourceBusy,
        StaleNetworkFileHandle,
        StorageFull,
        TimedOut,
        TooManyLinks,
        UnexpectedEof,
        Unsupported,
        WouldBlock,
        WriteZero,
    ]
};

impl Error {
    /// An error of `kind` that `cause` explains.
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        let cause = cause.into();
        Self(Box::new(Details {
            kind,
            cause,
            rank: None,
            path: None,
            offset: None,
            os_code: None,
            io_kind_index: None,
        }))
    }

    /// Shorthand for an [`ErrorKind::InvalidInput`] error.
    pub fn invalid(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, cause)
    }

    /// The failure of `action`, a verb phrase such as `"open"` or `"sync the directory"`.
    pub fn io(action: &str, source: &io::Error) -> Self {
        Self::caused_by(source, format!("cannot {action}: {source}"))
    }

    fn caused_by(source: &io::Error, cause: String) -> Self {
        let mut error = Self::new(ErrorKind::Io, cause);
        let index = IO_KINDS.iter().position(|&kind| kind == source.kind());
        error.0.io_kind_index = Some(index.unwrap_or(0) as u8);
        error.0.os_code = source.raw_os_error();
        error
    }

    /// Names the rank that failed, unless one is already named.
    #[must_use]
    pub fn on_rank(mut self, rank: usize) -> Self {
        self.0.rank.get_or_insert(rank);
        self
    }

    /// Names the file, unless one is already named.
    #[must_use]
    pub fn in_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.0.path.get_or_insert_with(|| path.into().into_os_string());
        self
    }

    /// Names this file instead of any other.
    #[must_use]
    pub(crate) fn in_other_file(mut self, path: &Path) -> Self {
        self.0.path = Some(path.into());
        self
    }

    /// Names the file offset, unless one is already named.
    #[must_use]
    pub fn at_offset(mut self, offset: u64) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    /// Puts `prefix` before the cause.
    #[must_use]
    pub(crate) fn context(mut self, prefix: impl fmt::Display) -> Self {
        self.0.cause = format!("{prefix}: {}", self.0.cause);
        self
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The explanation, without rank, path and offset.
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The rank on which the failure arose.
    pub fn rank(&self) -> Option<usize> {
        self.0.rank
    }

    /// The file concerned.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref().map(Path::new)
    }

    /// The file offset concerned, in bytes.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// The operating system's error number.
    pub fn os_code(&self) -> Option<i32> {
        self.0.os_code
    }

    /// The kind of the I/O error behind this one, such as `StorageFull`, whether or not that had a number.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self.0.os_code {
            Some(code) => Some(io::Error::from_raw_os_error(code).kind()),
            None => IO_KINDS.get(usize::from(self.0.io_kind_index?)).copied(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(rank) = self.rank() {
            write!(f, "rank {rank}: ")?;
        }
        if let Some(path) = self.path() {
            write!(f, "{}: ", path.display())?;
        }
        if let Some(offset) = self.offset() {
            write!(f, "offset {offset}: ")?;
        }
        f.write_str(self.cause())
    }
}

// `main` and `unwrap` print the `Debug` form, so it reads as a sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        Self::caused_by(&source, source.to_string())
    }
}
