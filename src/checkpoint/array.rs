//! How an array is described in a checkpoint: its type, its shape and its place in the file.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use crate::datatype::Primitives;
use crate::{Datatype, Element, Error, Primitive, Result};

/// NumPy 1 cannot open an array with more.
pub(super) const MAX_DIMENSIONS: usize = 32;

/// The type and shape of a tensor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Form {
    pub dtype: Dtype,
    /// Includes the last dimension that an element of several numbers adds.
    pub shape: Vec<u64>,
    /// The fields of a struct that mixes types and is therefore stored as bytes, as a NumPy type string.
    pub record: Option<String>,
}

impl Form {
    /// The form in which an array of `T` with this shape is stored.
    pub fn of<T: Element>(shape: &[u64]) -> Result<Self> {
        let element = T::datatype();
        let fields = fields(&element);
        let (dtype, lanes, record) = match fields[..] {
            [] => return Err(Error::invalid("its elements hold no data")),
            [(primitive, count)] if let Some(dtype) = dtype_of(primitive) => (dtype, count, None),
            _ => (Dtype::U8, element.size(), Some(numpy_type(&fields))),
        };
        let mut shape = shape.to_vec();
        shape.extend((lanes > 1).then_some(lanes));
        if shape.len() > MAX_DIMENSIONS {
            return Err(Error::invalid(format!("it has {} dimensions; the limit is {MAX_DIMENSIONS}", shape.len())));
        }
        Ok(Self { dtype, shape, record })
    }

    /// The size of one number.
    pub fn scalar_bytes(&self) -> u64 {
        self.dtype.bitsize() as u64 / 8
    }

    /// The size of one index of the first dimension.
    pub fn row_bytes(&self) -> u64 {
        self.shape.iter().skip(1).fold(self.scalar_bytes(), |bytes, &len| bytes.saturating_mul(len))
    }

    /// The size of the tensor, unless that overflows a file offset.
    pub fn bytes(&self) -> Option<u64> {
        let bytes = self.shape.iter().try_fold(self.scalar_bytes(), |bytes, &len| bytes.checked_mul(len))?;
        i64::try_from(bytes).is_ok().then_some(bytes)
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.shape)?;
        self.record.iter().try_for_each(|record| write!(f, " (records of {})", record.escape_debug()))
    }
}

/// The numbers in one element, in order, with neighbours of one type counted together.
fn fields(element: &Datatype) -> Vec<(Primitive, u64)> {
    fn append(fields: &mut Vec<(Primitive, u64)>, periods: u64, period: &Primitives) {
        match (period, fields.last_mut()) {
            (Primitives::Uniform(primitive), Some((last, count))) if last == primitive => *count += periods,
            (Primitives::Uniform(primitive), _) => fields.push((*primitive, periods)),
            (Primitives::Mixed(pattern), _) => {
                for (count, inner) in (0..periods).flat_map(|_| pattern.runs()) {
                    append(fields, *count, inner);
                }
            }
        }
    }
    let mut fields = Vec::new();
    if element.size() > 0 {
        append(&mut fields, element.size() / element.primitives().period_bytes(), element.primitives());
    }
    fields
}

fn dtype_of(primitive: Primitive) -> Option<Dtype> {
    Some(match primitive {
        Primitive::U8 => Dtype::U8,
        Primitive::U16 => Dtype::U16,
        Primitive::U32 => Dtype::U32,
        Primitive::U64 => Dtype::U64,
        Primitive::I8 => Dtype::I8,
        Primitive::I16 => Dtype::I16,
        Primitive::I32 => Dtype::I32,
        Primitive::I64 => Dtype::I64,
        Primitive::F16 => Dtype::F16,
        Primitive::F32 => Dtype::F32,
        Primitive::F64 => Dtype::F64,
        _ => return None,
    })
}

fn numpy_type(fields: &[(Primitive, u64)]) -> String {
    let field = |&(primitive, count): &(Primitive, u64)| {
        let kind = match primitive {
            Primitive::U8 | Primitive::U16 | Primitive::U32 | Primitive::U64 => 'u',
            Primitive::I8 | Primitive::I16 | Primitive::I32 | Primitive::I64 => 'i',
            Primitive::F16 | Primitive::F32 | Primitive::F64 => 'f',
            _ => 'V',
        };
        let repeat = if count > 1 { count.to_string() } else { String::new() };
        format!("<{repeat}{kind}{}", primitive.size())
    };
    fields.iter().map(field).collect::<Vec<_>>().join(",")
}

/// An array in a checkpoint. It displays as its type and shape, such as `F64 [512, 512]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayInfo {
    pub(super) name: String,
    pub(super) form: Arc<Form>,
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

    /// Where it lies in the file.
    pub fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    /// The index of the number that holds the byte at this file offset, which lies inside the array.
    pub(super) fn index_at(&self, offset: u64) -> Vec<u64> {
        let mut flat = (offset - self.bytes.start) / self.form.scalar_bytes();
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
