//! An array of a checkpoint with its place in the file, and damage to such arrays.

use std::fmt;
use std::ops::Range;

use super::form::Form;
use crate::{ElementType, Result};

/// An array in a checkpoint. It displays as its type and shape, such as `F64 [512, 512]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayInfo {
    pub(super) name: String,
    pub(super) form: Form,
    pub(super) bytes: Range<u64>,
}

impl ArrayInfo {
    /// The name under which it was saved.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The safetensors name of its numbers' type, such as `F64`.
    pub fn dtype(&self) -> String {
        self.form.dtype.to_string()
    }

    /// Its stored shape. An element of several numbers, such as `[f64; 3]` or a struct, adds a last dimension.
    pub fn shape(&self) -> &[u64] {
        &self.form.shape
    }

    /// For structs that mix types, which are stored as bytes: their fields as a NumPy type, such as `<3f8,<u4`.
    pub fn record(&self) -> Option<&str> {
        self.form.record.as_deref()
    }

    /// The type of its elements: structs with the names of their fields, complex numbers, or else single numbers.
    pub fn element_type(&self) -> Result<ElementType> {
        self.form.own_reading().map(|reading| reading.stored)
    }

    /// Its shape in elements of [`element_type`](Self::element_type).
    pub fn shape_in_elements(&self) -> Result<Vec<u64>> {
        self.form.own_reading().map(|reading| reading.shape)
    }

    /// Whether it was saved with [`State::rank_local`](super::State::rank_local).
    pub fn is_rank_local(&self) -> bool {
        self.form.is_rank_local
    }

    /// Where it lies in the file.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// The index of the number that holds the byte at this file offset, which lies inside the array.
    pub(super) fn index_at(&self, offset: u64) -> Vec<u64> {
        let mut flat = (u128::from(offset - self.bytes.start) * 8 / u128::from(self.form.dtype.bits())) as u64;
        let mut index = self.form.shape.clone();
        for position in index.iter_mut().rev() {
            (flat, *position) = (flat / *position, flat % *position);
        }
        index
    }
}

impl fmt::Display for ArrayInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.form.fmt(f)
    }
}

/// Those of `arrays`, which are in file order, that have a byte in this range of the file.
pub(super) fn overlapping(arrays: &[ArrayInfo], bytes: Range<u64>) -> impl Iterator<Item = &ArrayInfo> {
    let first = arrays.partition_point(|array| array.bytes.end <= bytes.start);
    arrays[first..]
        .iter()
        .take_while(move |array| array.bytes.start < bytes.end)
        .filter(|array| !array.bytes.is_empty())
}

/// Joins the first few items, so that a message stays readable when there are thousands.
pub(super) fn short_list(items: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 6;
    let mut items = items.fuse();
    let shown = items.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 if shown.is_empty() => "none".into(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Adjacent blocks that fail their checksums. It displays as a sentence that names the arrays and indices in them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Damage {
    bytes: Range<u64>,
    arrays: Vec<ArrayInfo>,
}

impl Damage {
    pub(super) fn new(bytes: Range<u64>, arrays: &[ArrayInfo]) -> Self {
        Self { arrays: overlapping(arrays, bytes.clone()).cloned().collect(), bytes }
    }

    /// The blocks' place in the file.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// The arrays that have a byte in these blocks.
    pub fn arrays(&self) -> &[ArrayInfo] {
        &self.arrays
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Range { start, end } = self.bytes;
        write!(f, "bytes {start}..{end} do not match their checksums; they hold ")?;
        let describe = |array: &ArrayInfo| {
            let (first, last) = (start.max(array.bytes.start), end.min(array.bytes.end) - 1);
            format!("array {:?} from {:?} to {:?}", array.name, array.index_at(first), array.index_at(last))
        };
        match self.arrays.is_empty() {
            true => f.write_str("only the header"),
            false => f.write_str(&short_list(self.arrays.iter().map(describe))),
        }
    }
}
