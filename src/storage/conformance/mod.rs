//! The checks that every [`Storage`] must pass. Run them on yours:
//!
//! ```
//! use fcoll::storage::{LocalStorage, conformance};
//!
//! let directory = tempfile::tempdir()?;
//! conformance::run(&LocalStorage::default(), directory.path());
//! # std::io::Result::Ok(())
//! ```

mod bytes;
mod locks;
mod names;
mod queues;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{OpenMode, Storage, StorageFile, read_full_at, write_all_at};

type Check = (&'static str, fn(&Site<'_>) -> io::Result<()>);

/// Runs every check, each in a new directory of its own below `directory`, which must exist. They write about 20 MiB.
///
/// # Panics
///
/// At the first check that fails, like a test.
pub fn run(storage: &dyn Storage, directory: &Path) {
    for (name, check) in [names::CHECKS, bytes::CHECKS, queues::CHECKS, locks::CHECKS].concat() {
        let site = Site { storage, directory: directory.join(name) };
        if let Err(error) = storage.create_directory(&site.directory).and_then(|()| check(&site)) {
            panic!("storage `{}` fails the check `{name}`: {error}", storage.name());
        }
    }
}

/// Where one check runs.
struct Site<'a> {
    storage: &'a dyn Storage,
    directory: PathBuf,
}

impl Site<'_> {
    fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        self.storage.open(&self.path(name), mode)
    }

    fn create(&self, name: &str, bytes: &[u8]) -> io::Result<Arc<dyn StorageFile>> {
        let file = self.open(name, OpenMode::CREATE)?;
        write_all_at(&*file, bytes, 0)?;
        Ok(file)
    }

    /// The whole file, through a handle of its own.
    fn contents(&self, name: &str) -> io::Result<Vec<u8>> {
        let file = self.open(name, OpenMode::READ)?;
        let size = file.size()? as usize;
        let mut bytes = vec![0xEE; size + 1];
        assert_eq!(read_full_at(&*file, &mut bytes, 0)?, size, "reading must end where the size says");
        bytes.truncate(size);
        Ok(bytes)
    }
}

#[track_caller]
fn assert_fails<T>(result: io::Result<T>, kind: io::ErrorKind) {
    assert_eq!(result.err().map(|error| error.kind()), Some(kind));
}

fn noise(len_bytes: usize) -> Vec<u8> {
    let mut bytes = vec![0; len_bytes];
    fastrand::Rng::with_seed(len_bytes as u64).fill(&mut bytes);
    bytes
}
