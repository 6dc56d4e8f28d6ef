//! Where an open file is, for the things that are kept or tried beside it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::storage::{LocalStorage, Storage};

#[derive(Clone)]
pub(super) struct Place {
    pub(super) storage: Arc<dyn Storage>,
    path: PathBuf,
    /// Whether the path is one of the operating system, which may pass through symbolic links.
    is_mounted: bool,
}

impl Place {
    /// In a storage of the user's own.
    pub(super) fn custom(storage: Arc<dyn Storage>, path: &Path) -> Self {
        Self { storage, path: path.into(), is_mounted: false }
    }

    pub(super) fn mounted(storage: LocalStorage, path: &Path) -> Self {
        // Made absolute now, because the working directory can change while the file is open.
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Self { storage: Arc::new(storage), path, is_mounted: true }
    }

    /// Where the system says that `file` is. Of a file without a name, only the directory is right.
    pub(super) fn of_descriptor(storage: LocalStorage, file: &std::fs::File) -> Option<Self> {
        #[cfg(target_vendor = "apple")]
        let path = PathBuf::from(rustix::fs::getpath(file).ok()?.into_string().ok()?);
        #[cfg(not(target_vendor = "apple"))]
        let path =
            std::fs::read_link(format!("/proc/thread-self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file))).ok()?;
        Some(Self::mounted(storage, &path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// The directory that really holds the file.
    pub(super) fn directory(&self) -> PathBuf {
        let resolved = self.is_mounted.then(|| self.path.canonicalize().ok()).flatten();
        let parent = resolved.as_ref().unwrap_or(&self.path).parent();
        parent.filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new(".")).into()
    }
}
