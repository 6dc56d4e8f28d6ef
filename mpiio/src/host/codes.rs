//! Error codes that have one of MPI's classes and our message.

use std::collections::VecDeque;
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::Mutex;

use fcoll::Error;

use super::{SUCCESS, lock};
use crate::class::Class;

/// MPICH has 8,192 codes in all and never takes one back, so a class's oldest code gets the newest message.
const CODES_PER_CLASS: usize = 32;

// SAFETY: macros.c defines it as a constant of this type.
unsafe extern "C" {
    safe static fcoll_MAX_ERROR_STRING: c_int;
}

struct Issued {
    class: Class,
    code: c_int,
    message: CString,
}

/// Oldest first.
static ISSUED: Mutex<VecDeque<Issued>> = Mutex::new(VecDeque::new());

/// A code for which `MPI_Error_class` gives the error's class and `MPI_Error_string` its text.
pub fn error_code(error: &Error) -> c_int {
    let class = Class::of(error);
    let message = fit(&format!("fcoll: {error}"));
    let mut issued = lock(&ISSUED);
    let mut of_class = issued.iter().enumerate().filter(|(_, entry)| entry.class == class).map(|(index, _)| index);
    let oldest = of_class.next().filter(|_| 1 + of_class.count() >= CODES_PER_CLASS);
    let mut code = class.number;
    if let Some(reused) = oldest.and_then(|index| issued.remove(index)) {
        code = reused.code;
    // SAFETY: the pointer is to a local.
    } else if unsafe { mpi_sys::PMPI_Add_error_code(class.number, &mut code) } != SUCCESS {
        return class.number;
    }
    // SAFETY: the code is one that the host issued, and it copies the string.
    unsafe { mpi_sys::PMPI_Add_error_string(code, message.as_ptr()) };
    issued.push_back(Issued { class, code, message });
    code
}

/// The message behind a code of ours. With its terminator it fits `MPI_MAX_ERROR_STRING`.
pub fn error_message(code: c_int) -> Option<CString> {
    lock(&ISSUED).iter().find(|entry| entry.code == code).map(|entry| entry.message.clone())
}

/// The host's `MPI_Error_string`, which ours hides.
///
/// # Safety
/// As MPI demands of that call.
pub unsafe fn host_error_string(code: c_int, string: *mut c_char, length: *mut c_int) -> c_int {
    type ErrorString = unsafe extern "C" fn(c_int, *mut c_char, *mut c_int) -> c_int;
    // SAFETY: the symbol is null or has this type, and the caller vouches for the arguments.
    unsafe {
        let address = libc::dlsym(libc::RTLD_NEXT, c"PMPI_Error_string".as_ptr());
        let function = std::mem::transmute::<*mut c_void, Option<ErrorString>>(address);
        function.map_or(Class::INTERN.number, |function| function(code, string, length))
    }
}

/// Shortens a message in the middle, where the path is: the rank comes first and the cause last.
fn fit(message: &str) -> CString {
    const GAP: &str = "...";
    let room_bytes = fcoll_MAX_ERROR_STRING as usize - 1;
    let mut message = message.replace('\0', " ");
    if message.len() > room_bytes {
        let head_end = message.floor_char_boundary(room_bytes / 4);
        let tail_start = message.ceil_char_boundary(message.len() - (room_bytes - head_end - GAP.len()));
        message.replace_range(head_end..tail_start, GAP);
    }
    CString::new(message).expect("NUL bytes were replaced")
}
