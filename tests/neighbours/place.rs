//! Where the tests' files lie, and how a lone rank opens them.

use std::path::{Path, PathBuf};

use fcoll::{Communicator, Datatype, File, Hints, OpenOptions};

pub const MIB: usize = 1 << 20;

pub struct Place {
    pub path: PathBuf,
    _directory: tempfile::TempDir,
}

impl Place {
    /// A file that does not exist yet.
    pub fn new() -> Self {
        let parent = std::env::var_os("FCOLL_TEST_DIRECTORY").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
        let directory = tempfile::tempdir_in(parent).unwrap();
        Self { path: directory.path().join("file"), _directory: directory }
    }
}

pub fn default_options() -> OpenOptions {
    File::options().hints(Hints::new().ignoring_environment())
}

pub fn open_alone(path: &Path) -> fcoll::Result<File> {
    default_options().read(true).write(true).create(true).open(&Communicator::solo(), path)
}

/// A piece of `len_bytes` in every `stride_bytes`.
pub fn every(len_bytes: usize, stride_bytes: usize) -> Datatype {
    Datatype::byte().contiguous(len_bytes as u64).unwrap().resized(0, stride_bytes as i64).unwrap()
}
