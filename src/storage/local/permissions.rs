//! Gives a file the permissions of the one that it is about to replace.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use rustix::io::Errno;

const OWNER_READS_AND_WRITES: u32 = 0o600;
const GROUP_BITS: u32 = 0o070;
const PERMISSION_BITS: u32 = 0o777;

pub(super) fn copy(from: &Path, to: &Path, stays_writable: bool) -> io::Result<()> {
    let model = fs::metadata(from)?;
    let mut mode = model.mode() & PERMISSION_BITS;
    if stays_writable {
        mode |= OWNER_READS_AND_WRITES;
    }
    // What one group was allowed must not pass to another.
    let has_same_group = fs::metadata(to)?.gid() == model.gid() || chown(to, None, Some(model.gid())).is_ok();
    if !has_same_group {
        mode &= !GROUP_BITS;
    }
    #[cfg(target_os = "linux")]
    copy_access_list(from, to)?;
    match fs::set_permissions(to, Permissions::from_mode(mode)) {
        // Some file systems, such as FAT and SMB, have one mode for the whole mount.
        Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::PERM | Errno::OPNOTSUPP | Errno::NOSYS)) => {
            if fs::metadata(to)?.mode() == model.mode() {
                Ok(())
            } else {
                Err(error)
            }
        }
        changed => changed,
    }
}

/// With an access control list, the mode's group bits are the most that any entry gets, and not the group's own.
#[cfg(target_os = "linux")]
fn copy_access_list(from: &Path, to: &Path) -> io::Result<()> {
    const NAME: &str = "system.posix_acl_access";
    let Some(list) = super::attributes::read(from, NAME) else {
        // The new file may have inherited a list that the old one had been rid of.
        if super::attributes::read(to, NAME).is_some() {
            rustix::fs::removexattr(to, NAME)?;
        }
        return Ok(());
    };
    Ok(rustix::fs::setxattr(to, NAME, &list, rustix::fs::XattrFlags::empty())?)
}
