//! Borrowed memory of which only the bytes that a layout names may be touched.
//!
//! A slice would claim too much: the bytes between the named ones can be uninitialised padding, or another thread's
//! part of an array.
#![allow(unsafe_code)]

use std::marker::PhantomData;

/// Memory to copy from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region<'a> {
    start: *const u8,
    len_bytes: usize,
    borrow: PhantomData<&'a [u8]>,
}

/// Memory to copy into.
#[derive(Debug)]
pub(crate) struct RegionMut<'a> {
    start: *mut u8,
    len_bytes: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: a `Region` stands for a shared borrow of plain bytes.
unsafe impl Send for Region<'_> {}
// SAFETY: as above.
unsafe impl Sync for Region<'_> {}
// SAFETY: a `RegionMut` stands for an exclusive borrow of plain bytes.
unsafe impl Send for RegionMut<'_> {}

impl Region<'_> {
    /// # Safety
    /// Every byte that a layout used with this region names must be initialised, readable and unchanged while the
    /// region lives.
    pub(crate) unsafe fn from_raw(start: *const u8, len_bytes: usize) -> Self {
        Self { start, len_bytes, borrow: PhantomData }
    }

    pub(crate) fn start(&self) -> *const u8 {
        self.start
    }

    pub(crate) fn len_bytes(&self) -> usize {
        self.len_bytes
    }
}

impl RegionMut<'_> {
    /// # Safety
    /// Every byte that a layout used with this region names must be writable with any value, and no Rust reference
    /// to it may be used while the region lives.
    pub(crate) unsafe fn from_raw(start: *mut u8, len_bytes: usize) -> Self {
        Self { start, len_bytes, borrow: PhantomData }
    }

    pub(crate) fn start(&mut self) -> *mut u8 {
        self.start
    }

    pub(crate) fn len_bytes(&self) -> usize {
        self.len_bytes
    }
}

impl<'a> From<&'a [u8]> for Region<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self { start: bytes.as_ptr(), len_bytes: bytes.len(), borrow: PhantomData }
    }
}

impl<'a> From<&'a mut [u8]> for RegionMut<'a> {
    fn from(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len_bytes: bytes.len(), borrow: PhantomData }
    }
}
