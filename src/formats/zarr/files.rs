//! The steps with files and directories that a store is made of.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::index::read_exactly;
use super::json::damaged;
use super::keys::DRAFT_SUFFIX;
use crate::storage::{OpenMode, Storage, StorageFile, write_all_at};
use crate::{Error, Result};

/// The consolidated metadata of 50,000 arrays is about this long.
const MAX_DOCUMENT_BYTES: u64 = 64 << 20;

/// On NFS, a file that a writer on another node has replaced can no longer be read through its old handle. A reader
/// then opens it again, up to so many times in all.
pub(super) const MAX_ATTEMPTS: usize = 10;

/// The storage of a store. Errors name the file.
#[derive(Clone)]
pub(super) struct Files {
    pub storage: Arc<dyn Storage>,
    /// The hint `direct`.
    pub direct: Option<bool>,
}

pub(super) fn failure(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::io(action, &error).in_file(path)
}

pub(super) fn draft_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(DRAFT_SUFFIX);
    name.into()
}

pub(super) fn is_stale(error: &Error) -> bool {
    error.io_kind() == Some(ErrorKind::StaleNetworkFileHandle)
}

/// A missing file is no failure.
fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Files {
    pub fn open_if_there(&self, path: &Path, mode: OpenMode) -> Result<Option<Arc<dyn StorageFile>>> {
        unless_missing(self.storage.open(path, mode)).map_err(failure("open the file", path))
    }

    /// The entries of `path`, which are none if it is no directory.
    pub fn list(&self, path: &Path) -> Result<Vec<OsString>> {
        Ok(unless_missing(self.storage.list(path)).map_err(failure("list the directory", path))?.unwrap_or_default())
    }

    pub fn read_text(&self, path: &Path) -> Result<Option<String>> {
        for _ in 1..MAX_ATTEMPTS {
            match self.read_text_once(path) {
                Err(error) if is_stale(&error) => {}
                outcome => return outcome,
            }
        }
        self.read_text_once(path)
    }

    fn read_text_once(&self, path: &Path) -> Result<Option<String>> {
        let Some(file) = self.open_if_there(path, OpenMode::READ)? else { return Ok(None) };
        let len_bytes = file.size().map_err(failure("get the size", path))?;
        if len_bytes > MAX_DOCUMENT_BYTES {
            return Err(damaged(format!("it has {len_bytes} bytes; the limit is {MAX_DOCUMENT_BYTES}")).in_file(path));
        }
        let mut bytes = vec![0; len_bytes as usize];
        read_exactly(&*file, &mut bytes, 0).map_err(|error| error.in_file(path))?;
        String::from_utf8(bytes).map(Some).map_err(|error| damaged(format!("it is not UTF-8: {error}")).in_file(path))
    }

    /// Durably gives `path` these contents. Until then it has its old ones.
    pub fn replace_text(&self, path: &Path, text: &str) -> Result<()> {
        let draft = draft_of(path);
        self.write_text(&draft, text)?;
        self.rename(&draft, path)?;
        self.sync_directory(path.parent().expect("a document lies in its node's directory"))
    }

    /// Writes and syncs a file that nobody is reading. Its name is not yet durable.
    pub fn write_text(&self, path: &Path, text: &str) -> Result<()> {
        if text.len() as u64 > MAX_DOCUMENT_BYTES {
            let cause = format!("the metadata has {} bytes; the limit is {MAX_DOCUMENT_BYTES}", text.len());
            return Err(Error::invalid(cause).in_file(path));
        }
        let file = self.storage.open(path, OpenMode::CREATE).map_err(failure("create the file", path))?;
        write_all_at(&*file, text.as_bytes(), 0).map_err(failure("write", path))?;
        file.sync().map_err(failure("sync", path))?;
        file.close().map_err(failure("close", path))
    }

    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.storage.rename(from, to).map_err(failure("put it in place", to))
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        unless_missing(self.storage.remove(path)).map(drop).map_err(failure("remove the file", path))
    }

    /// It is no failure if the directory exists.
    pub fn create_directory(&self, path: &Path) -> Result<()> {
        match self.storage.create_directory(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome.map_err(failure("create the directory", path)),
        }
    }

    pub fn sync_directory(&self, path: &Path) -> Result<()> {
        self.storage.sync_directory(path).map_err(failure("sync the directory", path))
    }
}
