//! How an array of any element type becomes a safetensors tensor, and which elements a tensor can be read as.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::dtype::Dtype;
use crate::buffer::{NumberRun, pair};
use crate::formats::npy::{self, Literal, NumpyType};
use crate::{Datatype, ElementType, Error, ErrorKind, Primitive, Result};

/// NumPy 1 cannot open an array with more.
pub(super) const MAX_DIMENSIONS: usize = 32;

/// A level of records takes two levels of brackets, and the shape of the innermost field one more.
const MAX_BRACKET_DEPTH: usize = 2 * Datatype::MAX_NESTING + 1;

/// The type and shape of a tensor, and what the header's metadata says about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Form {
    pub dtype: Dtype,
    /// Includes the last dimension that an element of several numbers adds.
    pub shape: Vec<u64>,
    /// The numbers of a struct that mixes types and is therefore stored as bytes, as a NumPy type string.
    pub record: Option<String>,
    /// NumPy's description of the structs or complex numbers that it holds, with the names of their fields.
    pub element: Option<String>,
    /// Whether only the ranks that saved it can use it.
    pub is_rank_local: bool,
}

/// A tensor taken as an array of some elements.
pub(super) struct Reading {
    /// The type of an element in the file.
    pub stored: ElementType,
    pub shape: Vec<u64>,
}

impl Form {
    pub fn plain(dtype: Dtype, shape: Vec<u64>) -> Self {
        Self { dtype, shape, record: None, element: None, is_rank_local: false }
    }

    /// The form in which an array of this type and shape is stored.
    pub fn of(element_type: &ElementType, shape: &[u64]) -> Result<Self> {
        let runs = element_type.number_runs();
        let mut form = Self::plain(Dtype::U8, shape.to_vec());
        let mut lanes = element_type.size_bytes();
        match runs[..] {
            [] => return Err(Error::invalid("its elements hold no data")),
            [only] if let Some(dtype) = Dtype::of(only.primitive) => {
                form.dtype = dtype;
                lanes = only.count;
            }
            _ => form.record = Some(runs.iter().map(record_field).collect::<Vec<_>>().join(",")),
        }
        form.shape.extend((lanes > 1).then_some(lanes));
        if form.shape.len() > MAX_DIMENSIONS {
            return Err(Error::invalid(format!(
                "it has {} dimensions; the limit is {MAX_DIMENSIONS}",
                form.shape.len()
            )));
        }
        let innermost = element_type.innermost();
        if form.record.is_some() || !matches!(innermost, ElementType::Number(_)) {
            form.element = npy::describe(innermost).map(|descr| descr.to_string());
        }
        Ok(form)
    }

    /// The size of one index of the first dimension of a list.
    pub fn row_bytes(&self) -> u64 {
        self.shape.iter().skip(1).fold(self.dtype.bits(), |bits, &len| bits.saturating_mul(len)) / 8
    }

    /// The size of the tensor, unless that overflows a file offset or is no whole number of bytes.
    pub fn bytes(&self) -> Option<u64> {
        let bits =
            self.shape.iter().try_fold(u128::from(self.dtype.bits()), |bits, &len| bits.checked_mul(len.into()))?;
        let bytes = i64::try_from(bits / 8).ok()?;
        bits.is_multiple_of(8).then_some(bytes.cast_unsigned())
    }

    /// The tensor as it was saved, as far as the file tells.
    pub fn own_reading(&self) -> Result<Reading> {
        let item = self.item_type()?;
        let lanes = self.shape.last().copied().unwrap_or(1);
        let items = if self.record.is_some() {
            lanes.checked_div(item.size_bytes()).unwrap_or(0)
        } else if self.element.is_some() && item.numbers() > 1 {
            lanes / item.numbers()
        } else {
            1
        };
        let stored = item.repeated(items);
        let mut shape = self.shape.clone();
        let mut element_bits = self.dtype.bits();
        if self.record.is_some() || (self.element.is_some() && stored.numbers() > 1) {
            element_bits = element_bits.saturating_mul(shape.pop().unwrap_or(1));
        }
        if stored.size_bytes().checked_mul(8) != Some(element_bits) || element_bits == 0 {
            return Err(self.contradiction());
        }
        Ok(Reading { stored, shape })
    }

    /// The tensor as elements that go with `wanted`, or `None` if their numbers differ. Unless `converts`, they must
    /// be of the same types too. Fields with other names are an error.
    pub fn reading_as(&self, wanted: &ElementType, converts: bool) -> Result<Option<Reading>> {
        let mut item = self.item_type()?;
        let is_split = !wanted.numbers().is_multiple_of(item.numbers());
        if is_split && self.record.is_none() {
            // Structs and complex numbers of one type can be read number by number, along the last dimension.
            item = ElementType::Number(self.number_type());
        }
        let items = wanted.numbers().checked_div(item.numbers()).filter(|&items| items > 0).unwrap_or(1);
        let stored = item.repeated(items);
        let by_name = wanted.innermost().named_fields().is_some() && stored.innermost().named_fields().is_some();
        let pairings = match pair(wanted, &stored) {
            Ok(pairings) => pairings,
            Err(error) if by_name => return Err(error),
            Err(_) => return Ok(None),
        };
        if pairings.iter().all(|pairing| pairing.native == pairing.stored) || (converts && self.knows_its_numbers()) {
            return Ok(self.shape_as(&stored).map(|shape| Reading { stored, shape }));
        }
        // Without names, a record's string cannot tell some types apart, such as `i128` from `u128`.
        let shape = self.shape_as(wanted).filter(|_| self.element.is_none());
        Ok(shape.map(|shape| Reading { stored: wanted.clone(), shape }))
    }

    /// Whether its numbers can be converted. Floats of 8 bits are read as the bytes that they are.
    fn knows_its_numbers(&self) -> bool {
        self.dtype == Dtype::C64 || self.dtype.primitive().is_some()
    }

    /// The struct or number of which each element holds one or more.
    fn item_type(&self) -> Result<ElementType> {
        let unknown = |error: Error| {
            Error::new(
                ErrorKind::Unsupported,
                format!("the description of its elements is not understood: {}", error.cause()),
            )
        };
        if let Some(element) = &self.element {
            let descr = Literal::parse(element, MAX_BRACKET_DEPTH).map_err(unknown)?;
            return Ok(NumpyType::parse(&descr).map_err(unknown)?.element_type);
        }
        if let Some(record) = &self.record {
            let fields = record.split(',').map(|field| Some((String::new(), parse_record_field(field)?)));
            return fields.collect::<Option<_>>().map(ElementType::Record).ok_or_else(|| self.contradiction());
        }
        match self.dtype {
            Dtype::C64 => Ok(ElementType::Complex(Primitive::F32)),
            dtype if dtype.bits() >= 8 => Ok(ElementType::Number(self.number_type())),
            dtype => Err(Error::new(ErrorKind::Unsupported, format!("its numbers, {dtype}, are not whole bytes"))),
        }
    }

    fn number_type(&self) -> Primitive {
        match self.dtype {
            Dtype::C64 => Primitive::F32,
            dtype => dtype.primitive().unwrap_or(Primitive::U8),
        }
    }

    /// The shape of the tensor without the dimension that elements of this type add, if it holds such elements.
    fn shape_as(&self, element_type: &ElementType) -> Option<Vec<u64>> {
        let element = Self::of(element_type, &[]).ok()?;
        let mut shape = self.shape.clone();
        shape.extend((self.dtype == Dtype::C64).then_some(2));
        let is_same_type = Dtype::of(self.number_type()) == Some(element.dtype) && self.record == element.record;
        shape.strip_suffix(&element.shape[..]).filter(|_| is_same_type).map(<[u64]>::to_vec)
    }

    fn contradiction(&self) -> Error {
        Error::new(ErrorKind::Unsupported, "the description of its elements contradicts its type and shape")
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.dtype, self.shape)?;
        self.record.iter().try_for_each(|record| write!(f, " (records of {})", record.escape_debug()))
    }
}

/// One field of a record's string, such as `<3f8`.
fn record_field(run: &NumberRun) -> String {
    let kind = match run.primitive {
        Primitive::U8 | Primitive::U16 | Primitive::U32 | Primitive::U64 => 'u',
        Primitive::I8 | Primitive::I16 | Primitive::I32 | Primitive::I64 => 'i',
        Primitive::F16 | Primitive::F32 | Primitive::F64 => 'f',
        Primitive::Bool => 'b',
        _ => 'V',
    };
    let repeat = if run.count > 1 { run.count.to_string() } else { String::new() };
    format!("<{repeat}{kind}{}", run.primitive.size())
}

fn parse_record_field(field: &str) -> Option<ElementType> {
    let field = field.strip_prefix('<')?;
    let (repeat, code) = field.split_at(field.find(|char: char| !char.is_ascii_digit())?);
    let count = if repeat.is_empty() { 1 } else { repeat.parse().ok()? };
    let number = match code {
        "V2" => ElementType::Number(Primitive::BF16),
        "V4" => ElementType::Number(Primitive::WideChar),
        "V8" => ElementType::Number(Primitive::Long),
        "V16" => ElementType::Number(Primitive::U128),
        _ => NumpyType::parse(&Literal::String(format!("<{code}"))).ok()?.element_type,
    };
    Some(number.repeated(count))
}
