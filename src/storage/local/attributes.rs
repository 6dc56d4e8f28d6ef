//! Extended attributes, and the path by which a descriptor's file can always be reached.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// `XATTR_SIZE_MAX`.
const LARGEST_ATTRIBUTE_BYTES: usize = 64 << 10;

/// The attribute's value, if the file has it and it can be read.
pub(super) fn read(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = vec![0; LARGEST_ATTRIBUTE_BYTES];
    let len_bytes = rustix::fs::getxattr(path, name, &mut value[..]).ok()?;
    value.truncate(len_bytes);
    Some(value)
}

/// Leads to the file even if it has been renamed or removed, and even if `file` was opened with `O_PATH`.
pub(super) fn path_to(file: &File) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}
