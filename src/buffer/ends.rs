//! [`Source`] and [`Sink`]: memory that is borrowed for a write or for a read. They are made in the same ways.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;

use bytemuck::Pod;

use super::memory::{Memory, Typing};
use super::misfits::Misfits;
use super::split::SplitNumbers;
use super::{Conversion, Element, ElementType, Field, Hyperslab, IndexMap};
use crate::datatype::Datatype;
use crate::error::{Error, Result};

/// The data of a write: which bytes of which buffer, in which order, and how they are converted.
///
/// Slices, vectors and arrays of [`Element`]s convert into it, and with the `ndarray` feature so do views of any
/// strides. Making one never fails: a mistake is kept, and fails the call on every rank.
pub struct Source<'a> {
    pub(super) memory: Result<Memory>,
    pub(super) borrow: PhantomData<&'a [u8]>,
}

/// The destination of a read; the counterpart of [`Source`]. Bytes that it does not name, or that the file is too
/// short to supply, stay as they are.
pub struct Sink<'a> {
    pub(super) memory: Result<Memory>,
    pub(super) split: SplitNumbers,
    /// Where to note a number of the file that does not fit, if there can be one.
    pub(super) misfits: Option<Misfits>,
    pub(super) borrow: PhantomData<&'a mut [u8]>,
}

impl Source<'_> {
    /// # Safety
    /// The bytes that `memory` names must be initialised and unchanged while the source lives.
    #[inline]
    pub(super) unsafe fn new(memory: Result<Memory>) -> Self {
        Self { memory, borrow: PhantomData }
    }

    /// Stores the numbers differently, without changing the buffer. [`Conversion::F64AsF32`] combines with a byte
    /// order. File positions and byte counts refer to the converted data.
    #[must_use]
    pub fn converted(mut self, conversion: Conversion) -> Self {
        self.memory = self.memory.and_then(|memory| memory.converted(conversion));
        self.check_numbers_fit().map_or_else(Self::failed, |()| self)
    }
}

impl Sink<'_> {
    /// # Safety
    /// The bytes that `memory` names must be writable with any value, except those of the booleans of typed
    /// elements, and used by nobody else while the sink lives.
    #[inline]
    pub(super) unsafe fn new(memory: Result<Memory>) -> Self {
        let memory = memory.and_then(Memory::guarding_booleans);
        Self { memory, split: SplitNumbers::default(), misfits: None, borrow: PhantomData }
    }

    /// Says that the file holds what [`Source::converted`] writes; the numbers are converted back. One that the end
    /// of the file cuts in two is not stored.
    #[must_use]
    pub fn converted(mut self, conversion: Conversion) -> Self {
        self.memory = self.memory.and_then(|memory| memory.converted(conversion));
        self
    }
}

macro_rules! constructors {
    ($End:ident, $raw:ty, $bytes:ty $(, $mut:tt)?) => {
        // SAFETY: the pointer stands for a borrow of plain bytes, which `&self` can at most read.
        unsafe impl Send for $End<'_> {}
        // SAFETY: as above.
        unsafe impl Sync for $End<'_> {}

        impl<'a> $End<'a> {
            /// `count` copies of `datatype`, laid over the bytes of `data`.
            pub fn with_layout<T: Pod>(data: &'a $($mut)? [T], datatype: &Datatype, count: u64) -> Self {
                Self::with_origin(data, 0, datatype, count)
            }

            /// Like [`with_layout`](Self::with_layout), with the datatype's offset 0 at `origin_bytes` into `data`,
            /// which leaves room for negative offsets.
            pub fn with_origin<T: Pod>(
                data: &'a $($mut)? [T],
                origin_bytes: u64,
                datatype: &Datatype,
                count: u64,
            ) -> Self {
                // SAFETY: the layout is checked to stay inside `data`, whose bytes are all plain.
                unsafe { Self::new(Memory::within(data as $raw, origin_bytes, datatype, count)) }
            }

            /// The elements that `slab` selects from `data`, an array of `shape` in C order.
            pub fn hyperslab<T: Element>(data: &'a $($mut)? [T], shape: &[u64], slab: &Hyperslab) -> Self {
                // SAFETY: only the datatypes of elements of `data` are named.
                unsafe { Self::new(Memory::hyperslab(data as $raw, shape, slab)) }
            }

            /// The slots of `map`, in the order of [`IndexMap::datatype`]. `data` has one element per slot.
            pub fn mapped<T: Element>(data: &'a $($mut)? [T], map: &IndexMap) -> Self {
                // SAFETY: only the datatypes of elements of `data` are named.
                unsafe { Self::new(Memory::elements(data as $raw).and_then(|slots| slots.mapped(map))) }
            }

            /// One field, named by [`field!`](crate::field), of every struct in `data`.
            pub fn field<T, F: Element>(data: &'a $($mut)? [T], field: Field<T, F>) -> Self {
                // SAFETY: `Field` guarantees that an element lies at this place in each struct.
                unsafe { Self::new(Memory::field(data as $raw, field)) }
            }

            /// `count` copies of `datatype` at `base`, as in a C interface. If `base` is null, the datatype's offsets
            /// are addresses.
            ///
            /// The bytes may be the device memory of an NVIDIA GPU. Work on them that is queued in the default stream
            /// is waited for; work in other streams must have ended.
            ///
            /// # Safety
            /// For `'a`, every byte that the copies name must be valid as if it were borrowed: initialised and
            /// unchanged for a source, writable and otherwise unused for a sink.
            #[inline]
            pub unsafe fn from_raw(base: *const u8, datatype: &Datatype, count: u64) -> Self {
                // SAFETY: the caller's promise.
                unsafe { Self::new(Memory::around(base, datatype, count)) }
            }

            /// Elements of a type that is known only at run time. They fill `bytes`, without padding.
            pub fn of_type(bytes: &'a $($mut)? [u8], element_type: &ElementType) -> Self {
                // SAFETY: the layout is checked to stay inside `bytes`.
                unsafe { Self::new(Memory::of_type(bytes as $bytes, element_type)) }
            }

            /// An array of any strides whose type is known only at run time, as NumPy or Fortran describe one. `first`
            /// points to its first element, and `element` says where the numbers of `element_type` lie in each.
            ///
            /// # Safety
            /// As for [`from_raw`](Self::from_raw), for every element of the array.
            pub unsafe fn from_raw_strided(
                first: *const u8,
                element_type: &ElementType,
                element: &Datatype,
                shape: &[u64],
                strides_bytes: &[i64],
            ) -> Self {
                let typing = Typing::Given(element_type.clone());
                // SAFETY: the caller's promise.
                unsafe { Self::new(Memory::strided_around(first, element, typing, shape, strides_bytes)) }
            }

            /// Insists that memory from [`from_raw`](Self::from_raw) or [`from_raw_strided`](Self::from_raw_strided) is
            /// on a GPU. If the CUDA driver does not say so, the call fails and the CPU does not touch it.
            #[must_use]
            pub fn on_gpu(mut self) -> Self {
                self.memory = self.memory.and_then(Memory::required_on_gpu);
                self
            }

            /// The type of the elements, once converted. For a bare datatype, an element is the shortest sequence of
            /// numbers that it repeats.
            pub fn element_type(&self) -> Result<ElementType> {
                self.memory.as_ref().map(Memory::converted_type).map_err(Error::clone)
            }

            /// Stands in for data that this rank could not prepare: the call fails with `error` on every rank.
            pub fn failed(error: Error) -> Self {
                // SAFETY: no memory is named.
                unsafe { Self::new(Err(error)) }
            }

            /// How many bytes the data takes in the file, or the mistake that will fail the call.
            #[inline]
            pub fn stored_bytes(&self) -> Result<u64> {
                self.memory.as_ref().map(Memory::stored_bytes).map_err(Error::clone)
            }

            /// The same as [`stored_bytes`](Self::stored_bytes). Data may be moved only if this succeeds.
            #[inline]
            pub(crate) fn check(&self) -> Result<u64> {
                self.stored_bytes()
            }

            /// If stretches of the file's stream share cache lines with each other or with other data, their length.
            pub(crate) fn field_array_bytes(&self) -> Option<u64> {
                self.memory.as_ref().ok()?.field_array_bytes()
            }

            /// Takes the data as an array of `shape` in C order, which the file holds in Fortran order. It works for
            /// slices, hyperslabs, fields and `ndarray` views.
            #[must_use]
            pub fn transposed(mut self, shape: &[u64]) -> Self {
                // The same bytes are named, in another order.
                self.memory = self.memory.and_then(|memory| memory.transposed(shape));
                self
            }

            /// Checks that the data, once converted, is the same sequence of numbers as an array of `stored`, byte
            /// order and padding aside. Plain calls move bytes whatever their type; a format knows better.
            pub fn check_numbers(&self, stored: &Datatype) -> Result<()> {
                self.memory.as_ref().map_err(Error::clone)?.check_numbers(stored)
            }
        }

        impl<'a, T: Element> From<&'a $($mut)? [T]> for $End<'a> {
            #[inline]
            fn from(data: &'a $($mut)? [T]) -> Self {
                // SAFETY: only the datatypes of the elements of `data` are named.
                unsafe { Self::new(Memory::elements(data as $raw)) }
            }
        }

        impl<'a, T: Element> From<&'a $($mut)? Vec<T>> for $End<'a> {
            #[inline]
            fn from(data: &'a $($mut)? Vec<T>) -> Self {
                Self::from(&$($mut)? data[..])
            }
        }

        impl<'a, T: Element> From<&'a $($mut)? Box<[T]>> for $End<'a> {
            #[inline]
            fn from(data: &'a $($mut)? Box<[T]>) -> Self {
                Self::from(&$($mut)? data[..])
            }
        }

        impl<'a, T: Element, const N: usize> From<&'a $($mut)? [T; N]> for $End<'a> {
            #[inline]
            fn from(data: &'a $($mut)? [T; N]) -> Self {
                Self::from(&$($mut)? data[..])
            }
        }

        impl fmt::Debug for $End<'_> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($End)).field("stored_bytes", &self.stored_bytes()).finish()
            }
        }
    };
}

constructors!(Source, *const [T], *const [u8]);
constructors!(Sink, *mut [T], *mut [u8], mut);
