//! The number types of the safetensors format.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Primitive;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "these are the names in the file")]
pub(super) enum Dtype {
    BOOL,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    BF16,
    F32,
    F64,
    // Only other programs write those from here on.
    /// Two `F32`.
    C64,
    F8_E4M3,
    F8_E4M3FNUZ,
    F8_E5M2,
    F8_E5M2FNUZ,
    F8_E8M0,
    F6_E2M3,
    F6_E3M2,
    F4,
}

const PRIMITIVES: [(Dtype, Primitive); 13] = [
    (Dtype::BOOL, Primitive::Bool),
    (Dtype::U8, Primitive::U8),
    (Dtype::U16, Primitive::U16),
    (Dtype::U32, Primitive::U32),
    (Dtype::U64, Primitive::U64),
    (Dtype::I8, Primitive::I8),
    (Dtype::I16, Primitive::I16),
    (Dtype::I32, Primitive::I32),
    (Dtype::I64, Primitive::I64),
    (Dtype::F16, Primitive::F16),
    (Dtype::BF16, Primitive::BF16),
    (Dtype::F32, Primitive::F32),
    (Dtype::F64, Primitive::F64),
];

impl Dtype {
    pub fn of(primitive: Primitive) -> Option<Self> {
        PRIMITIVES.iter().find(|(_, known)| *known == primitive).map(|(dtype, _)| *dtype)
    }

    pub fn primitive(self) -> Option<Primitive> {
        PRIMITIVES.iter().find(|(known, _)| *known == self).map(|(_, primitive)| *primitive)
    }

    pub fn bits(self) -> u64 {
        match self {
            Self::C64 => 64,
            Self::F6_E2M3 | Self::F6_E3M2 => 6,
            Self::F4 => 4,
            other => other.primitive().map_or(8, |primitive| 8 * primitive.size()),
        }
    }
}

impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
