//! The numbers that datatypes are made of.

use std::ffi::c_long;

use serde::{Deserialize, Serialize};

/// A machine number. A complex number is two contiguous floats; characters and raw bytes are [`U8`](Self::U8).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs, reason = "most variants are named after the Rust type")]
pub enum Primitive {
    U8,
    U16,
    U32,
    U64,
    U128,
    I8,
    I16,
    I32,
    I64,
    I128,
    /// IEEE 754 half precision.
    F16,
    F32,
    F64,
    /// IEEE 754 quadruple precision.
    F128,
    /// This platform's C `long double`, with its padding: 16 bytes on x86-64.
    LongDouble,
    /// This platform's C `long`. It differs from the integer of its size in `external32`, where it has 4 bytes.
    Long,
    /// C's `unsigned long`, likewise.
    UnsignedLong,
    /// C's `wchar_t`: 4 bytes, but 2 in `external32`.
    WideChar,
    /// The upper half of an `f32`, known as bfloat16.
    BF16,
    /// One byte that is 0 for false and 1 for true. Any other value in a file is read as true.
    Bool,
}

/// Size and alignment of C's `long double`, which Rust cannot name.
const LONG_DOUBLE_BYTES: (usize, usize) = if cfg!(all(target_vendor = "apple", target_arch = "aarch64")) {
    (8, 8)
} else if cfg!(target_arch = "x86") {
    (12, 4)
} else if cfg!(target_arch = "arm") {
    (8, 8)
} else {
    (16, 16)
};

impl Primitive {
    /// The size in bytes.
    pub const fn size(self) -> u64 {
        self.size_and_alignment().0 as u64
    }

    /// The alignment in bytes that this platform gives it in a struct.
    pub const fn alignment(self) -> u64 {
        self.size_and_alignment().1 as u64
    }

    const fn size_and_alignment(self) -> (usize, usize) {
        match self {
            Self::U8 | Self::I8 | Self::Bool => (1, 1),
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => (2, align_of::<u16>()),
            Self::U32 | Self::I32 | Self::F32 | Self::WideChar => (4, align_of::<u32>()),
            Self::U64 | Self::I64 | Self::F64 => (8, align_of::<u64>()),
            Self::U128 | Self::I128 | Self::F128 => (16, align_of::<u128>()),
            Self::LongDouble => LONG_DOUBLE_BYTES,
            Self::Long | Self::UnsignedLong => (size_of::<c_long>(), align_of::<c_long>()),
        }
    }
}

/// A C struct of a value and an `int`, as MPI's `MINLOC` and `MAXLOC` use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pair {
    /// `struct { float; int; }`
    FloatInt,
    /// `struct { double; int; }`
    DoubleInt,
    /// `struct { long; int; }`
    LongInt,
    /// `struct { short; int; }`
    ShortInt,
    /// `struct { long double; int; }`
    LongDoubleInt,
    /// `struct { int; int; }`
    TwoInt,
}

impl Pair {
    /// The two fields with their offsets in bytes.
    pub(super) fn fields(self) -> [(Primitive, u64); 2] {
        let index = Primitive::I32;
        let value = match self {
            Self::FloatInt => Primitive::F32,
            Self::DoubleInt => Primitive::F64,
            Self::LongInt => Primitive::Long,
            Self::ShortInt => Primitive::I16,
            Self::LongDoubleInt => Primitive::LongDouble,
            Self::TwoInt => index,
        };
        [(value, 0), (index, value.size().next_multiple_of(index.alignment()))]
    }
}
