//! Dataspaces: the shape of a dataset or an attribute.

use super::bytes::{Fields, Put, damaged};
use crate::Result;

/// The largest length of an axis that has no limit.
pub const UNLIMITED: u64 = u64::MAX;
/// HDF5's own limit.
const MAX_AXES: u8 = 32;

const HAS_MAX_SHAPE: u8 = 1;
const SCALAR: u8 = 0;
const SIMPLE: u8 = 1;
const NULL: u8 = 2;

#[derive(Clone, Default)]
pub struct Dataspace {
    pub shape: Vec<u64>,
    pub max_shape: Vec<u64>,
    /// Without axes there is one element, unless this says that there is none.
    pub is_null: bool,
}

impl Dataspace {
    pub fn fixed(shape: &[u64]) -> Self {
        Self { shape: shape.into(), max_shape: shape.into(), is_null: false }
    }

    pub fn null() -> Self {
        Self { is_null: true, ..Self::default() }
    }

    /// The number of elements, or `u64::MAX` if there are more.
    pub fn elements(&self) -> u64 {
        self.shape.iter().copied().fold((!self.is_null).into(), u64::saturating_mul)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut fields = Fields::new(bytes, "a dataspace");
        let version = fields.version(1..=2)?;
        let axes = fields.byte()?;
        let flags = fields.byte()?;
        let is_null = fields.byte()? == NULL && version == 2;
        fields.skip(if version == 1 { 4 } else { 0 })?;
        if axes > MAX_AXES {
            return Err(damaged(format!("a dataspace has {axes} axes; the limit is {MAX_AXES}")));
        }
        let mut lengths = || (0..axes).map(|_| fields.number(8)).collect::<Result<Vec<_>>>();
        let shape = lengths()?;
        let max_shape = if flags & HAS_MAX_SHAPE != 0 { lengths()? } else { shape.clone() };
        if shape.iter().zip(&max_shape).any(|(length, max_length)| length > max_length) {
            return Err(damaged(format!("a shape of {shape:?} exceeds its limit of {max_shape:?}")));
        }
        Ok(Self { shape, max_shape, is_null })
    }

    pub fn encode(&self) -> Vec<u8> {
        let (flags, class) = match (self.is_null, self.shape.is_empty()) {
            (true, _) => (0, NULL),
            (false, true) => (0, SCALAR),
            (false, false) => (HAS_MAX_SHAPE, SIMPLE),
        };
        let mut bytes = vec![2, self.shape.len() as u8, flags, class];
        for &length in self.shape.iter().chain(&self.max_shape) {
            bytes.put(length, 8);
        }
        bytes
    }
}
