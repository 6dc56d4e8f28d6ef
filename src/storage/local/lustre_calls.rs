//! The two `ioctl`s of Lustre's `lustre_user.h` that fcoll makes.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_long};
use std::fs::File;
use std::io;

use rustix::ioctl::{Opcode, Updater, ioctl, opcode};

/// `O_LOV_DELAY_CREATE`: a file created with these flags has no layout until one is set.
pub(super) const DELAY_LAYOUT: c_int = libc::O_NOCTTY | libc::O_ASYNC;
/// The size of `lov_user_md_v1`, without its list of objects.
pub(super) const LAYOUT_BYTES: usize = 32;

/// `LL_IOC_LOV_SETSTRIPE`.
const SET_LAYOUT: Opcode = opcode::write::<c_long>(b'f', 154);
/// `LL_IOC_GETOBDCOUNT`.
const COUNT_TARGETS: Opcode = opcode::read::<c_long>(b'f', 168);
/// The kernel writes the resulting layout back over the request. None is longer than an extended attribute.
const REPLY_BYTES: usize = 64 << 10;

/// Gives a file that was created with [`DELAY_LAYOUT`] the layout in a `lov_user_md_v1`.
pub(super) fn set_layout(file: &File, layout: &[u8; LAYOUT_BYTES]) -> io::Result<()> {
    let mut message = Box::new([0; REPLY_BYTES]);
    message[..LAYOUT_BYTES].copy_from_slice(layout);
    // SAFETY: the call reads one layout from the message and writes one back, for which there is room.
    Ok(unsafe { ioctl(file, Updater::<SET_LAYOUT, _>::new(&mut *message)) }?)
}

/// The number of storage targets of the file system that holds `directory`.
pub(super) fn count_targets(directory: &File) -> io::Result<u32> {
    // Zero asks for storage targets, and anything else for metadata servers.
    let mut count = [0_u32; 2];
    // SAFETY: the call reads and writes one `int`. There is room for the `long` that its number declares.
    unsafe { ioctl(directory, Updater::<COUNT_TARGETS, _>::new(&mut count)) }?;
    Ok(count[0])
}
