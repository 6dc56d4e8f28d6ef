//! The header of an npy file: a magic string, a version, a length, and a Python dictionary.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::dtype::{NumpyType, describe};
use super::literal::{Literal, malformed};
use crate::formats::StoredArray;
use crate::{ByteOrder, ElementType, Error, ErrorKind, File, Order, ReadBatch, Result};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The magic string, the version, and the length as versions 2 and 3 store it.
const LONG_PREFIX_BYTES: usize = MAGIC.len() + 2 + 4;
const DATA_ALIGNMENT_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// Enough for structures seven levels deep.
const MAX_BRACKET_DEPTH: usize = 16;
/// numpy's own limit.
const MAX_AXES: usize = 64;

/// What an npy file says about its array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// A Python literal.
    descr: String,
    element_type: ElementType,
    array: StoredArray,
}

impl Header {
    /// An array of `shape` in C order. `dtype` is spelt as in numpy's `dtype.descr`: `"<f8"`, `">i4"`, or a list of
    /// fields such as `"[('id', '<u4'), ('position', '<f8', (3,))]"`.
    pub fn new(dtype: &str, shape: &[u64]) -> Result<Self> {
        let descr = match dtype.trim() {
            fields if fields.starts_with('[') => Literal::parse(fields, MAX_BRACKET_DEPTH),
            plain => Ok(Literal::String(plain.into())),
        };
        descr.and_then(|descr| Self::of(&descr, shape.into(), Order::C, 0)).map_err(blame_caller)
    }

    /// An array of `shape` in C order, whose elements are little-endian and have no padding. An element such as
    /// `[f64; 3]` adds axes to the shape, as it does in numpy.
    pub fn of_type(mut element_type: &ElementType, shape: &[u64]) -> Result<Self> {
        let mut shape = shape.to_vec();
        while let ElementType::Array(item, count) = element_type {
            shape.push(*count);
            element_type = item;
        }
        let descr =
            describe(element_type).ok_or_else(|| Error::invalid(format!("numpy has no type {element_type}")))?;
        Self::of(&descr, shape, Order::C, 0).map_err(blame_caller)
    }

    /// The same array, stored in `order`.
    #[must_use]
    pub fn with_order(mut self, order: Order) -> Self {
        self.array.order = order;
        self
    }

    /// The type of an element, as [`new`](Self::new) takes it.
    pub fn dtype(&self) -> &str {
        self.descr.trim_matches('\'')
    }

    /// The type of an element.
    pub fn element_type(&self) -> &ElementType {
        &self.element_type
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.array.shape
    }

    /// How the array is stored. Its offset is known in the header of an [`NpyFile`](super::NpyFile).
    pub fn array(&self) -> &StoredArray {
        &self.array
    }

    fn of(descr: &Literal, shape: Vec<u64>, order: Order, offset_bytes: u64) -> Result<Self> {
        if shape.len() > MAX_AXES {
            return Err(malformed(format!("the array has {} axes, and numpy allows {MAX_AXES}", shape.len())));
        }
        let NumpyType { element_type, layout: element, byte_order } = NumpyType::parse(descr)?;
        if element_type.widest_number_bytes() > size_of::<u64>() as u64 {
            return Err(malformed("numpy has no integers of 128 bits"));
        }
        let byte_order = byte_order.unwrap_or(ByteOrder::NATIVE);
        let array = StoredArray { offset_bytes, shape, element, byte_order, order };
        array.end_bytes().map_err(|error| malformed(error.cause()))?;
        Ok(Self { descr: descr.to_string(), element_type, array })
    }

    /// The start of a file, and the header with the data's offset in it.
    pub(super) fn encode(&self) -> (Vec<u8>, Self) {
        // The text is ASCII, with escapes in names, so version 3 is never needed.
        let text = self.to_string();
        let fits_version_1 = text.len() + DATA_ALIGNMENT_BYTES <= usize::from(u16::MAX);
        let (version, length_bytes) = if fits_version_1 { (1, 2) } else { (2, 4) };
        let prefix_bytes = MAGIC.len() + 2 + length_bytes;
        let total_bytes = (prefix_bytes + text.len() + 1).next_multiple_of(DATA_ALIGNMENT_BYTES);
        let length = ((total_bytes - prefix_bytes) as u32).to_le_bytes();
        let mut bytes = [MAGIC, &[version, 0], &length[..length_bytes], text.as_bytes()].concat();
        bytes.resize(total_bytes - 1, b' ');
        bytes.push(b'\n');
        let mut placed = self.clone();
        placed.array.offset_bytes = total_bytes as u64;
        (bytes, placed)
    }

    /// Reads the header, on this rank alone.
    pub(super) fn read(file: &File) -> Result<Self> {
        let prefix = read_bytes(file, 0, LONG_PREFIX_BYTES)?;
        let (major, start, len) = match prefix.strip_prefix(MAGIC) {
            Some(&[1, 0, a, b, _, _]) => (1, LONG_PREFIX_BYTES - 2, usize::from(u16::from_le_bytes([a, b]))),
            Some(&[major @ (2 | 3), 0, a, b, c, d]) => {
                (major, LONG_PREFIX_BYTES, u32::from_le_bytes([a, b, c, d]) as usize)
            }
            Some(&[major, minor, _, _, _, _]) => {
                return Err(Error::new(ErrorKind::Unsupported, format!("npy version {major}.{minor} is not known")));
            }
            _ if prefix.starts_with(b"PK") => return Err(malformed("this is a zip archive (.npz), not an npy file")),
            _ => return Err(malformed("this is not an npy file: it does not start with numpy's magic string")),
        };
        if len > MAX_TEXT_BYTES {
            return Err(Error::new(ErrorKind::Unsupported, "the npy header is too long (1 MiB at most)"));
        }
        let bytes = read_bytes(file, start as u64, len)?;
        if bytes.len() < len {
            return Err(malformed("the file ends inside its npy header"));
        }
        let text = match major {
            3 => String::from_utf8(bytes).map_err(|_| malformed("the npy header is not UTF-8"))?,
            _ => bytes.into_iter().map(char::from).collect(), // Latin-1
        };
        let header = Self::from_dictionary(&Literal::parse(text.trim(), MAX_BRACKET_DEPTH)?, (start + len) as u64)?;
        header.array.check_fits(file.size()?)?;
        Ok(header)
    }

    fn from_dictionary(dictionary: &Literal, offset_bytes: u64) -> Result<Self> {
        let Literal::Dictionary(entries) = dictionary else {
            return Err(malformed("the npy header is not a dictionary"));
        };
        let get = |key: &str| {
            let entry = entries.iter().rfind(|(name, _)| name.as_str() == Some(key));
            entry.map(|(_, value)| value).ok_or_else(|| malformed(format!("the npy header lacks '{key}'")))
        };
        let order = match get("fortran_order")? {
            Literal::Boolean(true) => Order::Fortran,
            Literal::Boolean(false) => Order::C,
            other => return Err(malformed(format!("'fortran_order' is {}, not True or False", other.abridged()))),
        };
        Self::of(get("descr")?, get("shape")?.to_shape()?, order, offset_bytes)
    }
}

/// The dictionary, as the file holds it.
impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fortran_order = Literal::Boolean(self.array.order == Order::Fortran);
        let shape = Literal::shape(self.shape());
        write!(f, "{{'descr': {}, 'fortran_order': {fortran_order}, 'shape': {shape}, }}", self.descr)
    }
}

fn read_bytes(file: &File, offset: u64, len: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    let mut batch = ReadBatch::new();
    batch.push_at(offset, &mut bytes);
    let read = file.independent().read_batch(batch)?.bytes;
    bytes.truncate(read as usize);
    Ok(bytes)
}

/// A description that comes from the program is a mistake, where one from a file would be damage.
fn blame_caller(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Damaged => Error::invalid(error.cause()),
        _ => error,
    }
}
