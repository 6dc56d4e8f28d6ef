//! Rust types whose bytes may travel: numbers, arrays, records, and single fields of any struct.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;

use half::{bf16, f16};
use num_complex::Complex;

use super::element_type::ElementType;
use crate::datatype::{Datatype, Primitive};

/// A type that can be written from and read into a slice: a number (also a half-precision or a complex one), a `bool`,
/// an array of elements, or a struct declared with [`record!`](crate::record).
///
/// # Safety
/// [`datatype`](Self::datatype) must have lower bound 0 and extent `size_of::<Self>()`. Every byte that it names must
/// lie inside the value, be initialised in every value, and be allowed to hold any bits, or 0 and 1 if it is a
/// [`Primitive::Bool`]. [`DENSE`](Self::DENSE) may be true only if it names all the bytes, in ascending order, and no
/// boolean. [`element_type`](Self::element_type) must list the same numbers in the same order.
pub unsafe trait Element: Copy + Send + Sync + 'static {
    /// Whether the type has no padding and no booleans, so that a slice of it can be copied as it is.
    const DENSE: bool = false;

    /// Where the numbers of one value lie.
    fn datatype() -> Datatype;

    /// What those numbers are and, in a record, what they are called.
    fn element_type() -> ElementType {
        ElementType::of_datatype(&Self::datatype())
    }
}

impl ElementType {
    /// The type of a `T`.
    pub fn of<T: Element>() -> Self {
        T::element_type()
    }
}

impl Datatype {
    /// The datatype of one `T`. Its size leaves out padding; its extent is `size_of::<T>()`.
    pub fn of<T: Element>() -> Self {
        T::datatype()
    }
}

macro_rules! numbers {
    ($($number:ty => $primitive:ident),*) => {$(
        // SAFETY: a number has no padding and no invalid bit pattern, and the primitive has its size.
        unsafe impl Element for $number {
            const DENSE: bool = true;

            fn datatype() -> Datatype {
                Datatype::primitive(Primitive::$primitive)
            }
        }
    )*};
}

numbers!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, u128 => U128, f32 => F32, f64 => F64);
numbers!(f16 => F16, bf16 => BF16);
numbers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, i128 => I128);
#[cfg(target_pointer_width = "64")]
numbers!(usize => U64, isize => I64);

// SAFETY: a `bool` is one byte that is 0 or 1, and is not declared dense.
unsafe impl Element for bool {
    fn datatype() -> Datatype {
        Datatype::primitive(Primitive::Bool)
    }
}

macro_rules! complex_numbers {
    ($($part:ty => $primitive:ident),*) => {$(
        // SAFETY: `Complex` is `repr(C)`, with the real part and then the imaginary part.
        unsafe impl Element for Complex<$part> {
            const DENSE: bool = true;

            fn datatype() -> Datatype {
                <[$part; 2]>::datatype()
            }

            fn element_type() -> ElementType {
                ElementType::Complex(Primitive::$primitive)
            }
        }
    )*};
}

complex_numbers!(f32 => F32, f64 => F64);

// SAFETY: an array is its elements side by side, `size_of::<T>()` apart.
unsafe impl<T: Element, const N: usize> Element for [T; N] {
    const DENSE: bool = T::DENSE;

    fn datatype() -> Datatype {
        T::datatype().contiguous(N as u64).expect("a Rust array fits the limits of a datatype")
    }

    fn element_type() -> ElementType {
        T::element_type().array_of(N as u64)
    }
}

/// One field of the struct `S`, of type `F`. Made by [`field!`](crate::field).
pub struct Field<S, F> {
    offset_bytes: usize,
    types: PhantomData<(Invariant<S>, Invariant<F>)>,
}

/// Rules out subtyping, which could change what a field's associated type is.
type Invariant<T> = fn(T) -> T;

impl<S, F: Element> Field<S, F> {
    /// # Safety
    /// Every `S` must hold an `F` at `offset_bytes`, which the caller could assign in safe code.
    #[doc(hidden)]
    pub const unsafe fn new(offset_bytes: usize, _names_the_type: fn(&S) -> F) -> Self {
        Self { offset_bytes, types: PhantomData }
    }

    /// Where the next field must start for the record to stay dense, if this one starts at `expected` and is dense.
    #[doc(hidden)]
    pub const fn continues(self, expected: Option<usize>) -> Option<usize> {
        match expected {
            Some(offset) if F::DENSE && offset == self.offset_bytes => Some(offset + size_of::<F>()),
            _ => None,
        }
    }

    /// The datatype of an `S` of which only these fields count.
    #[doc(hidden)]
    pub fn record(self, others: &[(u64, i64, Datatype)]) -> Datatype {
        Datatype::structure(&[&[self.member()], others].concat())
            .and_then(|fields| fields.resized(0, size_of::<S>() as i64))
            .expect("a Rust struct fits the limits of a datatype")
    }

    #[doc(hidden)]
    pub fn member(self) -> (u64, i64, Datatype) {
        (1, self.offset_bytes as i64, F::datatype())
    }

    /// The field as one of an [`ElementType::Record`]. `name` is as the source spells it.
    #[doc(hidden)]
    pub fn named(self, name: &str) -> (String, ElementType) {
        (name.trim_start_matches("r#").into(), F::element_type())
    }

    pub(super) fn offset_bytes(self) -> usize {
        self.offset_bytes
    }

    /// The datatype that names this field in one `S`. As a file type, it selects the field in a file of such structs.
    pub fn datatype(self) -> Datatype {
        self.record(&[])
    }
}

impl<S, F> Clone for Field<S, F> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S, F> Copy for Field<S, F> {}

impl<S, F> fmt::Debug for Field<S, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Field").field("offset_bytes", &self.offset_bytes).finish()
    }
}

/// Names one field of a struct, for [`Source::field`](crate::Source::field) and [`Sink::field`](crate::Sink::field).
///
/// The field must be an [`Element`]; the struct can be anything. Nested fields are written `field!(Body, orbit.mass)`.
///
/// ```
/// #![forbid(unsafe_code)]
/// struct Station { name: String, pressure: f32 }
///
/// let stations = [Station { name: "north".into(), pressure: 1013.0 }];
/// let pressures = fcoll::Source::field(&stations, fcoll::field!(Station, pressure));
/// assert_eq!(pressures.stored_bytes()?, 4);
/// # Ok::<(), fcoll::Error>(())
/// ```
///
/// A field of a union could be uninitialised, and is refused:
///
/// ```compile_fail,E0133
/// union Either { small: u8, large: u64 }
/// fcoll::field!(Either, large);
/// ```
#[macro_export]
macro_rules! field {
    ($record:ty, $($name:tt).+) => {{
        // Both stay outside the unsafe block, so that the compiler refuses unions.
        let offset_bytes = ::core::mem::offset_of!($record, $($name).+);
        let read = |record: &$record| record.$($name).+;
        // SAFETY: `offset_of!` checks that the field is visible here and follows no pointer; `read` gives its type.
        unsafe { $crate::Field::new(offset_bytes, read) }
    }};
}

/// Makes a struct an [`Element`], given the names of all its fields, which must be elements too.
///
/// The fields travel in the order listed, without the padding between them.
///
/// ```
/// #![forbid(unsafe_code)]
/// #[derive(Clone, Copy)]
/// #[repr(C)]
/// struct Particle { id: u32, position: [f64; 3] }
/// fcoll::record!(Particle { id, position });
///
/// let particle = fcoll::Datatype::of::<Particle>();
/// assert_eq!((particle.size(), particle.extent()), (28, 32));
/// ```
///
/// A field that is left out does not compile:
///
/// ```compile_fail,E0063
/// #[derive(Clone, Copy)]
/// struct Sample { time: f64, value: f32 }
/// fcoll::record!(Sample { time });
/// ```
///
/// Nor does one that some bit patterns would make invalid:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy)]
/// struct Sample { time: f64, grade: char }
/// fcoll::record!(Sample { time, grade });
/// ```
#[macro_export]
macro_rules! record {
    ($record:ty { $first:tt $(, $other:tt)* $(,)? }) => {
        // SAFETY: the datatype names exactly the struct's fields, each of which is an element.
        unsafe impl $crate::Element for $record {
            const DENSE: bool = {
                let end = $crate::field!($record, $first).continues(::core::option::Option::Some(0));
                $(let end = $crate::field!($record, $other).continues(end);)*
                ::core::matches!(end, ::core::option::Option::Some(end) if end == ::core::mem::size_of::<$record>())
            };

            fn datatype() -> $crate::Datatype {
                // Compiles only if every field is listed once.
                #[allow(clippy::init_numbered_fields)]
                let _ = |record: Self| Self { $first: record.$first, $($other: record.$other),* };
                $crate::field!($record, $first).record(&[$($crate::field!($record, $other).member()),*])
            }

            fn element_type() -> $crate::ElementType {
                $crate::ElementType::Record(::core::convert::From::from([
                    $crate::field!($record, $first).named(::core::stringify!($first)),
                    $($crate::field!($record, $other).named(::core::stringify!($other))),*
                ]))
            }
        }
    };
}
