//! What the checks share.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::storage::{OpenMode, Storage, StorageFile, read_full_at, write_all_at};

pub(super) type Check = (&'static str, fn(&Site<'_>) -> io::Result<()>);

/// Where one check runs.
pub(super) struct Site<'a> {
    pub storage: &'a dyn Storage,
    pub directory: PathBuf,
}

impl Site<'_> {
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub fn open(&self, name: &str, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        self.storage.open(&self.path(name), mode)
    }

    pub fn create(&self, name: &str, bytes: &[u8]) -> io::Result<Arc<dyn StorageFile>> {
        let file = self.open(name, OpenMode::CREATE)?;
        write_all_at(&*file, bytes, 0)?;
        Ok(file)
    }

    /// The whole file, through a handle of its own.
    pub fn contents(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = self.open(name, OpenMode::READ)?;
        let size = file.size()? as usize;
        let mut bytes = vec![0xEE; size + 1];
        assert_eq!(read_full_at(&*file, &mut bytes, 0)?, size, "reading must end where the size says");
        bytes.truncate(size);
        Ok(bytes)
    }
}

#[track_caller]
pub(super) fn assert_fails<T>(result: io::Result<T>, kind: io::ErrorKind) {
    assert_eq!(result.err().map(|error| error.kind()), Some(kind));
}

pub(super) fn noise(len_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; len_bytes];
    fastrand::Rng::with_seed(len_bytes as u64).fill(&mut bytes);
    bytes
}
