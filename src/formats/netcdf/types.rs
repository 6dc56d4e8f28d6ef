//! The types of netCDF classic, and the conventions by which it holds those that it lacks.

use serde::{Deserialize, Serialize};

use crate::{ElementType, Error, ErrorKind, Primitive, Result};

/// xarray stores booleans as bytes, with this attribute and value.
pub(super) const BOOL_ATTRIBUTE: (&str, &str) = ("dtype", "bool");
/// netCDF4's `auto_complex` stores a complex number along a last dimension of this name and of length 2.
pub(super) const COMPLEX_DIMENSION: &str = "_pfnc_complex";

/// Each has the number by which the file names it. Those after `Double` came with CDF-5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum FileType {
    Byte = 1,
    Char,
    Short,
    Int,
    Float,
    Double,
    UnsignedByte,
    UnsignedShort,
    UnsignedInt,
    Int64,
    UnsignedInt64,
}

use FileType::*;

impl FileType {
    pub fn from_tag(tag: u32) -> Option<Self> {
        let all =
            [Byte, Char, Short, Int, Float, Double, UnsignedByte, UnsignedShort, UnsignedInt, Int64, UnsignedInt64];
        all.into_iter().find(|file_type| *file_type as u32 == tag)
    }

    /// The narrowest type that holds every number of `element`.
    pub fn holding(element: &ElementType) -> Result<Self> {
        let lacking = || Error::new(ErrorKind::Unsupported, format!("netCDF has no type that holds {element}"));
        let (ElementType::Number(primitive) | ElementType::Complex(primitive)) = element else { return Err(lacking()) };
        Ok(match primitive {
            Primitive::I8 | Primitive::Bool => Byte,
            Primitive::I16 => Short,
            Primitive::I32 => Int,
            Primitive::I64 | Primitive::Long => Int64,
            Primitive::U8 => UnsignedByte,
            Primitive::U16 => UnsignedShort,
            Primitive::U32 | Primitive::WideChar => UnsignedInt,
            Primitive::U64 | Primitive::UnsignedLong => UnsignedInt64,
            Primitive::F16 | Primitive::BF16 | Primitive::F32 => Float,
            Primitive::F64 => Double,
            Primitive::I128 | Primitive::U128 | Primitive::F128 | Primitive::LongDouble => return Err(lacking()),
        })
    }

    pub fn primitive(self) -> Primitive {
        match self {
            Byte => Primitive::I8,
            Char | UnsignedByte => Primitive::U8,
            Short => Primitive::I16,
            Int => Primitive::I32,
            Float => Primitive::F32,
            Double => Primitive::F64,
            UnsignedShort => Primitive::U16,
            UnsignedInt => Primitive::U32,
            Int64 => Primitive::I64,
            UnsignedInt64 => Primitive::U64,
        }
    }

    pub fn size_bytes(self) -> u64 {
        self.primitive().size()
    }

    /// What the netCDF library fills a variable with if that has no `_FillValue`, big-endian.
    pub fn library_fill(self) -> Vec<u8> {
        /// 1.875 x 2^122, which both types of float hold exactly.
        const FLOAT_FILL: f64 = 9.969_209_968_386_869e36;
        match self {
            Byte => (-i8::MAX).to_be_bytes().into(),
            Char => vec![0],
            Short => (-i16::MAX).to_be_bytes().into(),
            Int => (-i32::MAX).to_be_bytes().into(),
            Int64 => (1 - i64::MAX).to_be_bytes().into(),
            Float => (FLOAT_FILL as f32).to_be_bytes().into(),
            Double => FLOAT_FILL.to_be_bytes().into(),
            UnsignedByte | UnsignedShort | UnsignedInt => vec![u8::MAX; self.size_bytes() as usize],
            UnsignedInt64 => (u64::MAX - 1).to_be_bytes().into(),
        }
    }
}
