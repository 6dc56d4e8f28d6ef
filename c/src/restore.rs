//! The named arrays that a rank wants from one restore or read.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use fcoll::array::{Part, Restore};
use fcoll::{Error, Result, Sink};

use crate::buffer::{
    Blocks, Buffer, FCOLL_ROLE_ARRAY, FCOLL_ROLE_BLOCK, FCOLL_ROLE_PER_RANK, FCOLL_ROLE_RANK_LOCAL,
    FCOLL_ROLE_REPLICATED, fcoll_buffer, fcoll_role, unknown_role,
};
use crate::handles::{self, Object};
use crate::part::{fcoll_part, part_of};
use crate::pointers::{Out, dimensions, naturals, signed, with_name};
use crate::status::{call, fcoll_status};
use crate::types::fcoll_type;

/// What to read, and where to put it. Ranks may want different arrays, or none. The call that reads it uses it up,
/// whether that succeeds or not. After a mistake in adding to it, that call fails on every rank.
#[derive(Default)]
pub struct fcoll_restore {
    wanted: Vec<(String, Target)>,
    /// The place in `wanted` of each array that is given block by block.
    places_of_blocks: HashMap<String, usize>,
    converts: bool,
    first_error: Option<Error>,
}

impl Object for fcoll_restore {
    const NAME: &str = "restore";
}

enum Target {
    Array(Part, Buffer),
    Blocks(Blocks),
    PerRank(List),
    RankLocal(List),
}

/// Room for as many elements as the file turns out to have for this rank.
struct List {
    buffer: Buffer,
    /// Where to say how many those are. If it is null, they must fill the buffer.
    count: *mut i64,
}

// SAFETY: the pointer is the caller's, who may hand a restore to another thread as it may the arrays.
unsafe impl Send for List {}

impl List {
    fn make_room<'a>(&self, count: u64) -> Result<Sink<'a>> {
        // SAFETY: like the buffer, the place for the count stays valid until the restore is used up.
        unsafe { Out::optional(self.count) }.set(signed(count)?);
        let capacity = self.buffer.shape()[0];
        if self.count.is_null() && count != capacity {
            return Err(Error::invalid(format!("this rank gets {count} elements, but expects {capacity}")));
        }
        Ok(self.buffer.first_elements(count)?.sink())
    }
}

impl fcoll_restore {
    /// Takes the restore out of the table. If there is none, the result fails the call on every rank.
    pub(crate) fn use_up(restore: *mut Self) -> Self {
        handles::remove(restore).unwrap_or_else(|error| Self { first_error: Some(error), ..Self::default() })
    }

    /// The first mistake in making it.
    pub(crate) fn verdict(&self) -> Result<()> {
        self.first_error.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn to_request(&self) -> Restore<'_> {
        if let Err(error) = self.verdict() {
            return Restore::failed(error);
        }
        let empty = if self.converts { Restore::new().converting() } else { Restore::new() };
        self.wanted.iter().fold(empty, |request, (name, target)| match target {
            Target::Array(part, buffer) => request.array_into(name, part, buffer.sink()),
            Target::Blocks(Blocks { part, buffers }) => {
                request.blocks_into(name, part, buffers[0].numbers(), buffers.iter().map(Buffer::sink))
            }
            Target::PerRank(list) => request.per_rank_into(name, list.buffer.numbers(), |count| list.make_room(count)),
            Target::RankLocal(list) => {
                request.rank_local_into(name, list.buffer.numbers(), |count| list.make_room(count))
            }
        })
    }

    fn add(
        &mut self,
        name: &str,
        role: fcoll_role,
        part: *const fcoll_part,
        buffer: Buffer,
        count: *mut i64,
    ) -> Result<()> {
        let target = match role {
            FCOLL_ROLE_ARRAY => {
                let part = part_of(part)?;
                buffer.check_fits(&part)?;
                Target::Array(part, buffer)
            }
            FCOLL_ROLE_BLOCK => {
                let earlier = self.places_of_blocks.get(name).map(|&place| &mut self.wanted[place].1);
                if let Some(Target::Blocks(blocks)) = earlier {
                    blocks.buffers.push(buffer);
                    return Ok(());
                }
                let blocks = Blocks { part: part_of(part)?, buffers: vec![buffer] };
                self.places_of_blocks.insert(name.into(), self.wanted.len());
                Target::Blocks(blocks)
            }
            FCOLL_ROLE_PER_RANK => Target::PerRank(List { buffer: buffer.into_list()?, count }),
            FCOLL_ROLE_RANK_LOCAL => Target::RankLocal(List { buffer: buffer.into_list()?, count }),
            FCOLL_ROLE_REPLICATED => Target::Array(Part::all(buffer.shape()), buffer),
            _ => return Err(unknown_role(role)),
        };
        self.wanted.push((name.into(), target));
        Ok(())
    }
}

/// Adds the array `name`, and keeps a failure for the call that uses the restore.
unsafe fn add(
    restore: *mut fcoll_restore,
    name: *const c_char,
    role: fcoll_role,
    part: *const fcoll_part,
    count: *mut i64,
    buffer: impl FnOnce() -> Result<Buffer>,
) -> fcoll_status {
    call(|| {
        handles::with(restore, |restore| {
            let added = with_name(name, |name| restore.add(name, role, part, buffer()?, count));
            added.inspect_err(|error| _ = restore.first_error.get_or_insert(error.clone()))
        })
    })
}

/// A request for nothing.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_restore_new() -> *mut fcoll_restore {
    handles::insert(fcoll_restore::default())
}

/// This rank's `part` of an array, however it was split when it was written.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_restore_array(
    restore: *mut fcoll_restore,
    name: *const c_char,
    part: *const fcoll_part,
    element: fcoll_type,
    data: *mut c_void,
) -> fcoll_status {
    add(restore, name, FCOLL_ROLE_ARRAY, part, ptr::null_mut(), || {
        Buffer::packed(data, element, vec![part_of(part)?.memory_elements()])
    })
}

/// This rank's share of a list: what it saved or, on another number of ranks, an even share. `data` has room for
/// `capacity` elements. The read sets `count`, also if that is too few; if `count` is NULL, the share must fill `data`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_restore_per_rank(
    restore: *mut fcoll_restore,
    name: *const c_char,
    element: fcoll_type,
    capacity: i64,
    data: *mut c_void,
    count: *mut i64,
) -> fcoll_status {
    add(restore, name, FCOLL_ROLE_PER_RANK, ptr::null(), count, || {
        Buffer::packed(data, element, naturals(&capacity, 1, "capacity")?)
    })
}

/// The same for what this very rank saved. On another number of ranks the restore fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_restore_rank_local(
    restore: *mut fcoll_restore,
    name: *const c_char,
    element: fcoll_type,
    capacity: i64,
    data: *mut c_void,
    count: *mut i64,
) -> fcoll_status {
    add(restore, name, FCOLL_ROLE_RANK_LOCAL, ptr::null(), count, || {
        Buffer::packed(data, element, naturals(&capacity, 1, "capacity")?)
    })
}

/// All of an array, which must have this shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_restore_replicated(
    restore: *mut fcoll_restore,
    name: *const c_char,
    element: fcoll_type,
    ndim: c_int,
    shape: *const i64,
    data: *mut c_void,
) -> fcoll_status {
    add(restore, name, FCOLL_ROLE_REPLICATED, ptr::null(), ptr::null_mut(), || {
        Buffer::packed(data, element, naturals(shape, dimensions(ndim)?, "shape")?)
    })
}

/// A single value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_restore_value(
    restore: *mut fcoll_restore,
    name: *const c_char,
    element: fcoll_type,
    data: *mut c_void,
) -> fcoll_status {
    fcoll_restore_replicated(restore, name, element, 0, ptr::null(), data)
}

/// Any kind of array into a buffer of any strides. Only FCOLL_ROLE_ARRAY and FCOLL_ROLE_BLOCK need a `part`, and only
/// lists use `count`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_restore_buffer(
    restore: *mut fcoll_restore,
    name: *const c_char,
    role: fcoll_role,
    part: *const fcoll_part,
    buffer: *const fcoll_buffer,
    count: *mut i64,
) -> fcoll_status {
    add(restore, name, role, part, count, || Buffer::described_by(buffer))
}

/// Lets a checkpoint's numbers be of another type than those in memory, as a dataset's always may.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_restore_converting(restore: *mut fcoll_restore) -> fcoll_status {
    call(|| {
        handles::with(restore, |restore| {
            restore.converts = true;
            Ok(())
        })
    })
}

/// Frees a restore that is not going to be read.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_restore_free(restore: *mut fcoll_restore) -> fcoll_status {
    call(|| handles::remove(restore).map(drop))
}
