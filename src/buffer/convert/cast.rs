//! From any number type to any other, noticing values that do not fit.
//!
//! An integer fits if the other type holds it exactly. A float fits an integer type if it is a whole number in range.
//! Between floats a value is rounded, and fits unless a finite one would become infinite. Booleans are 0 and 1.

use std::fmt;

use half::{bf16, f16};

use crate::datatype::Primitive;

/// How many numbers are checked at a time. Their results fill 1 KiB of stack at most.
const CHECKED_NUMBERS: usize = 128;

/// A number type, and whether its bytes are in the opposite of this machine's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Encoding {
    pub primitive: Primitive,
    pub is_swapped: bool,
}

/// Any number, exactly. The compiler sees which variant each loop uses, so this costs nothing.
#[derive(Clone, Copy)]
pub(super) enum Value {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(value) => value.fmt(f),
            Self::Unsigned(value) => value.fmt(f),
            Self::Float(value) => write!(f, "{value:?}"),
        }
    }
}

trait Number: Copy {
    fn load(bytes: &[u8], is_swapped: bool) -> Self;
    fn store(self, bytes: &mut [u8], is_swapped: bool);
    fn value(self) -> Value;
    /// The nearest number of this type, and whether `value` fits it.
    fn nearest(value: Value) -> (Self, bool);
}

macro_rules! load_and_store {
    ($bits:ty) => {
        #[inline(always)]
        fn load(bytes: &[u8], is_swapped: bool) -> Self {
            let bits: $bits = bytemuck::pod_read_unaligned(bytes);
            let bits = if is_swapped { bits.swap_bytes() } else { bits };
            Self::from_ne_bytes(bits.to_ne_bytes())
        }

        #[inline(always)]
        fn store(self, bytes: &mut [u8], is_swapped: bool) {
            let bits = <$bits>::from_ne_bytes(self.to_ne_bytes());
            let bits = if is_swapped { bits.swap_bytes() } else { bits };
            bytes.copy_from_slice(&bits.to_ne_bytes());
        }
    };
}

macro_rules! integers {
    ($variant:ident: $($integer:ty),*) => {$(
        impl Number for $integer {
            load_and_store!($integer);

            #[inline(always)]
            fn value(self) -> Value {
                Value::$variant(self.into())
            }

            #[inline(always)]
            fn nearest(value: Value) -> (Self, bool) {
                match value {
                    Value::Signed(value) => (value as Self, Self::try_from(value).is_ok()),
                    Value::Unsigned(value) => (value as Self, Self::try_from(value).is_ok()),
                    Value::Float(value) => {
                        // The largest 64-bit integer rounds up as a float, so equality alone would let that pass.
                        let is_below_limit = value < Self::MAX as f64 + 1.0;
                        (value as Self, value as Self as f64 == value && is_below_limit)
                    }
                }
            }
        }
    )*};
}

integers!(Signed: i8, i16, i32, i64);
integers!(Unsigned: u8, u16, u32, u64);

macro_rules! floats {
    ($($float:ty: $bits:ty, $round:expr;)*) => {$(
        impl Number for $float {
            load_and_store!($bits);

            #[inline(always)]
            fn value(self) -> Value {
                Value::Float(self.into())
            }

            #[inline(always)]
            fn nearest(value: Value) -> (Self, bool) {
                let round: fn(f64) -> Self = $round;
                match value {
                    Value::Signed(value) => {
                        let rounded = round(value as f64);
                        (rounded, i64::nearest(rounded.value()) == (value, true))
                    }
                    Value::Unsigned(value) => {
                        let rounded = round(value as f64);
                        (rounded, u64::nearest(rounded.value()) == (value, true))
                    }
                    Value::Float(value) => {
                        let rounded = round(value);
                        (rounded, rounded.is_finite() | !value.is_finite())
                    }
                }
            }
        }
    )*};
}

floats! {
    f16: u16, f16::from_f64;
    bf16: u16, bf16::from_f64;
    f32: u32, |value| value as f32;
    f64: u64, |value| value;
}

impl Number for bool {
    #[inline(always)]
    fn load(bytes: &[u8], _: bool) -> Self {
        bytes[0] != 0
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8], _: bool) {
        bytes[0] = self.into();
    }

    #[inline(always)]
    fn value(self) -> Value {
        Value::Unsigned(self.into())
    }

    #[inline(always)]
    fn nearest(value: Value) -> (Self, bool) {
        let (byte, fits) = u8::nearest(value);
        (byte != 0, fits && byte <= 1)
    }
}

/// Evaluates `$body` with `$T` as the Rust type of a primitive, or gives `None` if it cannot be cast.
macro_rules! with_number {
    ($primitive:expr, $T:ident => $body:expr) => {
        with_number!($primitive, $T => $body;
            Bool bool, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64,
            F16 f16, BF16 bf16, F32 f32, F64 f64)
    };
    ($primitive:expr, $T:ident => $body:expr; $($variant:ident $number:ty),*) => {
        match $primitive {
            $(Primitive::$variant => {
                type $T = $number;
                Some($body)
            })*
            _ => None,
        }
    };
}

/// Casts adjacent numbers, and says whether all of them fit.
type Loop = fn(Cast, &[u8], &mut [u8]) -> bool;

fn cast_all<From: Number, To: Number>(cast: Cast, from: &[u8], to: &mut [u8]) -> bool {
    let mut all_fit = true;
    for (from, to) in from.chunks_exact(size_of::<From>()).zip(to.chunks_exact_mut(size_of::<To>())) {
        let (number, fits) = To::nearest(From::load(from, cast.from.is_swapped).value());
        number.store(to, cast.to.is_swapped);
        all_fit &= fits;
    }
    all_fit
}

/// One direction of a change of type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cast {
    pub from: Encoding,
    pub to: Encoding,
}

impl Cast {
    /// With both sides in this machine's byte order.
    pub(super) fn between(from: Primitive, to: Primitive) -> Self {
        Self {
            from: Encoding { primitive: from, is_swapped: false },
            to: Encoding { primitive: to, is_swapped: false },
        }
    }

    pub(super) fn reversed(self) -> Self {
        Self { from: self.to, to: self.from }
    }

    pub(super) fn is_possible(self) -> bool {
        self.find_loop().is_some()
    }

    /// Whether some value of the one type does not fit the other.
    pub(super) fn can_misfit(self) -> bool {
        use Primitive::*;
        let holders: &[Primitive] = match self.from.primitive {
            Bool => return false,
            U8 => &[U16, U32, U64, I16, I32, I64, F16, BF16, F32, F64],
            I8 => &[I16, I32, I64, F16, BF16, F32, F64],
            U16 => &[U32, U64, I32, I64, F32, F64],
            I16 => &[I32, I64, F32, F64],
            U32 => &[U64, I64, F64],
            I32 => &[I64, F64],
            F16 => &[BF16, F32, F64],
            BF16 => &[F32, F64],
            F32 => &[F64],
            _ => &[],
        };
        !holders.contains(&self.to.primitive)
    }

    /// Casts all of `from` into the start of `to`, and says whether every number fits. One that does not becomes
    /// some other valid value.
    pub(super) fn apply(self, from: &[u8], to: &mut [u8]) -> bool {
        self.find_loop().expect("only possible casts become rules")(self, from, to)
    }

    pub(super) fn first_misfit(self, numbers: &[u8]) -> Option<Value> {
        let number_bytes = self.from.primitive.size() as usize;
        let mut results = [0; CHECKED_NUMBERS * size_of::<u64>()];
        let bad_block =
            numbers.chunks(CHECKED_NUMBERS * number_bytes).find(|block| !self.apply(block, &mut results))?;
        let misfit = bad_block.chunks(number_bytes).find(|number| !self.apply(number, &mut results))?;
        with_number!(self.from.primitive, From => From::load(misfit, self.from.is_swapped).value())
    }

    fn find_loop(self) -> Option<Loop> {
        with_number!(self.from.primitive, From => with_number!(self.to.primitive, To => cast_all::<From, To> as Loop))?
    }
}
