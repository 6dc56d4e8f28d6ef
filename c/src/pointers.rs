//! Reads and writes through the caller's pointers. `what` is the argument's name in the header.
//!
//! # Safety
//! In every function here, a pointer is null or valid for as many items as are named, for as long as the result lives.

use std::cell::RefCell;
use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

use fcoll::{Error, Hints, Result};

/// The most dimensions that an array can have.
pub const FCOLL_MAX_DIMS: c_int = 32;

pub(crate) fn null(what: &str) -> Error {
    Error::invalid(format!("`{what}` is null"))
}

unsafe fn c_text<'a>(pointer: *const c_char, what: &str) -> Result<&'a CStr> {
    // SAFETY: by the contract above, a string ends in a zero.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }).ok_or_else(|| null(what))
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Result<&'a str> {
    let text = c_text(pointer, what)?;
    text.to_str().map_err(|_| Error::invalid(format!("`{what}` is not UTF-8: {text:?}")))
}

/// A path may have any encoding.
pub(crate) unsafe fn path<'a>(pointer: *const c_char, what: &str) -> Result<&'a Path> {
    c_text(pointer, what).map(|text| Path::new(OsStr::from_bytes(text.to_bytes())))
}

/// Hints as `key=value`, separated by commas. Null means none.
pub(crate) unsafe fn hints(pointer: *const c_char) -> Result<Hints> {
    let list = if pointer.is_null() { "" } else { text(pointer, "hints")? };
    list.split(',').filter(|pair| !pair.trim().is_empty()).try_fold(Hints::new(), |hints, pair| {
        let malformed = || Error::new(fcoll::ErrorKind::InvalidHint, format!("the hint {pair:?} is not `key=value`"));
        let (key, value) = pair.split_once('=').ok_or_else(malformed)?;
        Ok(hints.set(key.trim(), value.trim()))
    })
}

/// No items need no pointer.
pub(crate) unsafe fn items<'a, T>(pointer: *const T, count: usize, what: &str) -> Result<&'a [T]> {
    match count {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null(what)),
        _ if count > isize::MAX as usize / size_of::<T>() => Err(Error::invalid(format!("`{what}` is too long"))),
        // SAFETY: by the contract above.
        _ => Ok(unsafe { slice::from_raw_parts(pointer, count) }),
    }
}

/// Lengths or positions, none of which may be negative.
pub(crate) unsafe fn naturals(pointer: *const i64, count: usize, what: &str) -> Result<Vec<u64>> {
    items(pointer, count, what)?.iter().map(|&number| natural(number, what)).collect()
}

/// Runs `action` on the name of an array, and puts that name before its error.
pub(crate) unsafe fn with_name(name: *const c_char, action: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let name = text(name, "name")?;
    action(name).map_err(|error| Error::new(error.kind(), format!("{name:?}: {error}")))
}

pub(crate) fn natural(number: i64, what: &str) -> Result<u64> {
    u64::try_from(number).map_err(|_| Error::invalid(format!("`{what}` must not be negative, but has {number}")))
}

pub(crate) fn signed(number: u64) -> Result<i64> {
    i64::try_from(number).map_err(|_| Error::invalid(format!("{number} does not fit in an int64_t")))
}

pub(crate) fn dimensions(ndim: c_int) -> Result<usize> {
    if !(0..=FCOLL_MAX_DIMS).contains(&ndim) {
        return Err(Error::invalid(format!("an array has 0 to {FCOLL_MAX_DIMS} dimensions, not {ndim}")));
    }
    Ok(ndim as usize)
}

/// Null stands for a struct of zeros.
pub(crate) unsafe fn or_default<T: Copy + Default>(pointer: *const T) -> T {
    // SAFETY: by the contract above.
    unsafe { pointer.as_ref() }.copied().unwrap_or_default()
}

/// Where a result goes.
pub(crate) struct Out<T>(*mut T);

impl<T> Out<T> {
    pub unsafe fn required(pointer: *mut T, what: &str) -> Result<Self> {
        if pointer.is_null() { Err(null(what)) } else { Ok(Self(pointer)) }
    }

    /// The result is dropped if the pointer is null.
    pub unsafe fn optional(pointer: *mut T) -> Self {
        Self(pointer)
    }

    pub fn set(&self, value: T) {
        if !self.0.is_null() {
            // SAFETY: the pointer was valid when this was made, within the same call.
            unsafe { self.0.write(value) };
        }
    }

    /// The pointer must have room for all of `values`.
    pub unsafe fn set_all(&self, values: &[T]) {
        if !self.0.is_null() {
            // SAFETY: by the contract above.
            unsafe { ptr::copy(values.as_ptr(), self.0, values.len()) };
        }
    }
}

impl<T> Out<*mut T> {
    /// For a handle, which is null unless the call succeeds.
    pub unsafe fn for_handle(pointer: *mut *mut T, what: &str) -> Result<Self> {
        Self::required(pointer, what).inspect(|out| out.set(ptr::null_mut()))
    }
}

impl Out<i64> {
    /// The pointer must have room for all of `numbers`.
    pub unsafe fn set_naturals(&self, numbers: &[u64]) -> Result<()> {
        self.set_all(&numbers.iter().copied().map(signed).collect::<Result<Vec<_>>>()?);
        Ok(())
    }
}

impl Out<*const c_char> {
    /// The text stays valid until this thread's next call that gives one.
    pub fn set_text(&self, text: &str) {
        thread_local! {
            static LAST_TEXT: RefCell<CString> = RefCell::default();
        }
        LAST_TEXT.with_borrow_mut(|last| {
            *last = c_string(text);
            self.set(last.as_ptr());
        });
    }
}

/// `shape` has room for [`FCOLL_MAX_DIMS`] lengths. Either pointer may be null.
pub(crate) unsafe fn give_shape(lengths: &[u64], ndim: *mut c_int, shape: *mut i64) -> Result<()> {
    let count = c_int::try_from(lengths.len()).unwrap_or(c_int::MAX);
    dimensions(count)?;
    Out::optional(ndim).set(count);
    Out::optional(shape).set_naturals(lengths)
}

/// C's strings cannot hold a zero, so one is spelt `\0`.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no zero is left")
}
