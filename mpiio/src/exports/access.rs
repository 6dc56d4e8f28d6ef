//! Entry points that read and write: a table of place, direction and manner.

use std::ffi::{c_int, c_void};

use fcoll::Result;
use fcoll::strategies::Direction::{Read, Write};

use super::{Out, on_file, on_file_together};
use crate::access::Place::{Offset, Ordered, Pointer, Shared};
use crate::access::{Access, Started};
use crate::host::{Completion, FileId, set_status};
use crate::memory::Memory;
use crate::sys::{self, MPI_Datatype, MPI_File, MPI_Offset, MPI_Request, MPI_Status};
use crate::table;

/// Each row gives a call, its large-count form, its offset parameter if any, its place, and the function that finishes
/// it with the remaining parameter or the name of the call that ends it.
macro_rules! accesses {
    ($direction:ident, $buffer:ty; $($name:ident $large:ident $offset:tt $place:expr => $manner:ident $last:tt;)*) => {$(
        accesses!(@one [] $name c_int, $direction, $buffer, $offset $place => $manner $last);
        accesses!(@one [#[cfg(large_counts)]] $large crate::sys::MPI_Count, $direction, $buffer, $offset $place => $manner $last);
    )*};
    (@one [$($attribute:tt)*] $name:ident $count:ty, $direction:ident, $buffer:ty, ($($offset:ident)?) $place:expr
        => $manner:ident ($($result:ident: $result_type:ty)? $(=> $end:ident)?)) => {
        export! {
            $($attribute)*
            fn $name(
                handle: MPI_File,
                $($offset: MPI_Offset,)?
                buffer: $buffer,
                count: $count,
                datatype: MPI_Datatype,
                $($result: *mut $result_type)?
            ) -> c_int {
                // SAFETY: MPI's contract, which lends the buffer until the access is complete.
                let memory = || unsafe { Memory::new($direction, buffer, count.into(), datatype) };
                let access = || Access { direction: $direction, place: $place, memory: memory() };
                // SAFETY: MPI's contract.
                unsafe { $manner(handle, access, $($result)? $(stringify!($end))?) }
            }
        }
    };
}

accesses! {
    Read, *mut c_void;
    MPI_File_read MPI_File_read_c () Pointer => independent(status: MPI_Status);
    MPI_File_read_at MPI_File_read_at_c (offset) Offset(offset) => independent(status: MPI_Status);
    MPI_File_read_shared MPI_File_read_shared_c () Shared => independent(status: MPI_Status);
    MPI_File_read_all MPI_File_read_all_c () Pointer => collective(status: MPI_Status);
    MPI_File_read_at_all MPI_File_read_at_all_c (offset) Offset(offset) => collective(status: MPI_Status);
    MPI_File_read_ordered MPI_File_read_ordered_c () Ordered => collective(status: MPI_Status);
    MPI_File_iread MPI_File_iread_c () Pointer => start_independent(request: MPI_Request);
    MPI_File_iread_at MPI_File_iread_at_c (offset) Offset(offset) => start_independent(request: MPI_Request);
    MPI_File_iread_shared MPI_File_iread_shared_c () Shared => start_independent(request: MPI_Request);
    MPI_File_iread_all MPI_File_iread_all_c () Pointer => start_collective(request: MPI_Request);
    MPI_File_iread_at_all MPI_File_iread_at_all_c (offset) Offset(offset) => start_collective(request: MPI_Request);
    MPI_File_read_all_begin MPI_File_read_all_begin_c () Pointer => begin(=> MPI_File_read_all_end);
    MPI_File_read_at_all_begin MPI_File_read_at_all_begin_c (offset) Offset(offset) => begin(=> MPI_File_read_at_all_end);
    MPI_File_read_ordered_begin MPI_File_read_ordered_begin_c () Ordered => begin(=> MPI_File_read_ordered_end);
}

accesses! {
    Write, *const c_void;
    MPI_File_write MPI_File_write_c () Pointer => independent(status: MPI_Status);
    MPI_File_write_at MPI_File_write_at_c (offset) Offset(offset) => independent(status: MPI_Status);
    MPI_File_write_shared MPI_File_write_shared_c () Shared => independent(status: MPI_Status);
    MPI_File_write_all MPI_File_write_all_c () Pointer => collective(status: MPI_Status);
    MPI_File_write_at_all MPI_File_write_at_all_c (offset) Offset(offset) => collective(status: MPI_Status);
    MPI_File_write_ordered MPI_File_write_ordered_c () Ordered => collective(status: MPI_Status);
    MPI_File_iwrite MPI_File_iwrite_c () Pointer => start_independent(request: MPI_Request);
    MPI_File_iwrite_at MPI_File_iwrite_at_c (offset) Offset(offset) => start_independent(request: MPI_Request);
    MPI_File_iwrite_shared MPI_File_iwrite_shared_c () Shared => start_independent(request: MPI_Request);
    MPI_File_iwrite_all MPI_File_iwrite_all_c () Pointer => start_collective(request: MPI_Request);
    MPI_File_iwrite_at_all MPI_File_iwrite_at_all_c (offset) Offset(offset) => start_collective(request: MPI_Request);
    MPI_File_write_all_begin MPI_File_write_all_begin_c () Pointer => begin(=> MPI_File_write_all_end);
    MPI_File_write_at_all_begin MPI_File_write_at_all_begin_c (offset) Offset(offset) => begin(=> MPI_File_write_at_all_end);
    MPI_File_write_ordered_begin MPI_File_write_ordered_begin_c () Ordered => begin(=> MPI_File_write_ordered_end);
}

macro_rules! ends {
    ($buffer:ty; $($name:ident)*) => {
        export! {$(
            fn $name(handle: MPI_File, _buffer: $buffer, status: *mut MPI_Status) -> c_int {
                // SAFETY: MPI's contract.
                on_file(handle, |file| unsafe { report(status, file.end_split(stringify!($name))) })
            }
        )*}
    };
}

ends!(*mut c_void; MPI_File_read_all_end MPI_File_read_at_all_end MPI_File_read_ordered_end);
ends!(*const c_void; MPI_File_write_all_end MPI_File_write_at_all_end MPI_File_write_ordered_end);

// Each of the functions below asks that `status` be as `set_status` needs it, and that `request` be null or writable.

unsafe fn report(status: *mut MPI_Status, outcome: Result<u64>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { set_status(status, *outcome.as_ref().unwrap_or(&0)) };
    outcome.map(drop)
}

unsafe fn independent(handle: MPI_File, access: impl FnOnce() -> Access, status: *mut MPI_Status) -> c_int {
    // SAFETY: the caller's promise.
    on_file(handle, |file| unsafe { report(status, file.independent_access(&mut access())) })
}

unsafe fn collective(handle: MPI_File, access: impl FnOnce() -> Access, status: *mut MPI_Status) -> c_int {
    // SAFETY: the caller's promise.
    on_file_together(handle, |file| unsafe { report(status, file.collective_access(access())) })
}

unsafe fn begin(handle: MPI_File, access: impl FnOnce() -> Access, end: &'static str) -> c_int {
    on_file_together(handle, |file| file.begin_split(access(), end))
}

unsafe fn start_independent(handle: MPI_File, access: impl FnOnce() -> Access, request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller's promise.
    on_file(handle, |file| unsafe {
        start(handle, access(), request, |mut access| file.independent_access(&mut access).map(Started::Done))
    })
}

unsafe fn start_collective(handle: MPI_File, access: impl FnOnce() -> Access, request: *mut MPI_Request) -> c_int {
    // SAFETY: the caller's promise.
    on_file(handle, |file| unsafe { start(handle, access(), request, |access| file.start_collective_access(access)) })
}

/// Gives the application a request for the access, or `MPI_REQUEST_NULL` with an error.
unsafe fn start(
    handle: MPI_File,
    mut access: Access,
    request: *mut MPI_Request,
    run: impl FnOnce(Access) -> Result<Started>,
) -> Result<()> {
    // SAFETY: the caller's promise, and a constant.
    let request = unsafe { Out::new(request).inspect(|request| request.set(sys::fcoll_REQUEST_NULL)) };
    if let Err(error) = &request {
        access.memory = Err(error.clone());
    }
    let started = run(access)?;
    let (host_request, completion) = Completion::start(FileId::of(handle), table::raise)?;
    started.then(completion);
    request?.set(host_request);
    Ok(())
}
