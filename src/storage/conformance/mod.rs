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
mod site;

use std::path::Path;

use self::site::Site;
use super::Storage;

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
