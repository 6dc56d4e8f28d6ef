//! The directories of the operating system, as its NFS client caches them.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW};

use super::system;
use crate::storage::shared::names::{Directories, Stamp};

pub(super) struct MountedDirectories;

impl Directories for MountedDirectories {
    fn caches_names(&self, path: &Path) -> bool {
        system::caches_names(path)
    }

    fn refresh(&self, directory: &Path) -> io::Result<Stamp> {
        system::change_time_at_server(or_current(directory))
    }

    fn touch(&self, directory: &Path) -> io::Result<()> {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        Ok(rustix::fs::utimensat(CWD, or_current(directory), &times, AtFlags::empty())?)
    }

    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(path).ok()
    }
}

/// `Path::parent` of a bare name is empty.
pub(super) fn or_current(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}
