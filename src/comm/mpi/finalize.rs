//! Runs a closure as `MPI_Finalize` begins, through an attribute of `MPI_COMM_SELF`, as the standard provides.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::link::Permit;
use super::rsmpi::ffi;

type Action = Box<dyn FnOnce() + Send>;

pub(super) struct FinalizeHook {
    key: c_int,
}

unsafe extern "C" fn on_delete(_: ffi::MPI_Comm, _: c_int, attribute: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: the attribute is the box that `install` leaked, and MPI deletes an attribute once.
    let action = unsafe { Box::from_raw(attribute.cast::<Action>()) };
    action();
    ffi::MPI_SUCCESS as c_int
}

unsafe extern "C" fn on_copy(
    _: ffi::MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    is_copied: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes a pointer to its flag.
    unsafe { is_copied.write(0) };
    ffi::MPI_SUCCESS as c_int
}

impl FinalizeHook {
    pub fn install(_permit: &Permit, action: Action) -> Self {
        let mut key = 0;
        // SAFETY: by the permit. The callbacks have the standard's signatures, and `on_delete` takes the box back.
        unsafe {
            ffi::MPI_Comm_create_keyval(Some(on_copy), Some(on_delete), &mut key, ptr::null_mut());
            ffi::MPI_Comm_set_attr(ffi::RSMPI_COMM_SELF, key, Box::into_raw(Box::new(action)).cast());
        }
        Self { key }
    }

    /// Runs the action now instead. Must not be called from the action.
    pub fn remove(mut self, _permit: &Permit) {
        // SAFETY: by the permit; the key is live, and is not used again.
        unsafe {
            ffi::MPI_Comm_delete_attr(ffi::RSMPI_COMM_SELF, self.key);
            ffi::MPI_Comm_free_keyval(&mut self.key);
        }
    }
}
