//! The header of an npy file: a magic string, a version, a length, and a Python dictionary.

use std::fmt;

use py_literal::Value;
use serde::{Deserialize, Serialize};

use super::dtype::{self, lengths};
use crate::formats::StoredArray;
use crate::{Error, ErrorKind, File, Order, ReadBatch, Result};

const MAGIC: &[u8] = b"\x93NUMPY";
/// The magic string, the version, and the length as versions 2 and 3 store it.
const LONG_PREFIX_BYTES: usize = MAGIC.len() + 2 + 4;
const DATA_ALIGNMENT_BYTES: usize = 64;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// Enough for structures seven levels deep.
const MAX_BRACKET_DEPTH: u32 = 16;
/// numpy's own limit.
const MAX_AXES: usize = 64;

/// What an npy file says about its array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// A Python literal.
    descr: String,
    array: StoredArray,
}

impl Header {
    /// An array of `shape` in C order. `dtype` is spelt as in numpy's `dtype.descr`: `"<f8"`, `">i4"`, or a list of
    /// fields such as `"[('id', '<u4'), ('position', '<f8', (3,))]"`.
    pub fn new(dtype: &str, shape: &[u64]) -> Result<Self> {
        let descr = match dtype.trim() {
            fields if fields.starts_with('[') => parse(fields),
            plain => Ok(Value::String(plain.into())),
        };
        descr.and_then(|descr| Self::of(&descr, shape.into(), Order::C, 0)).map_err(|error| match error.kind() {
            ErrorKind::Damaged => Error::invalid(error.cause()),
            _ => error,
        })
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

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.array.shape
    }

    /// How the array is stored. Its offset is known in the header of an [`NpyFile`](super::NpyFile).
    pub fn array(&self) -> &StoredArray {
        &self.array
    }

    fn of(descr: &Value, shape: Vec<u64>, order: Order, offset_bytes: u64) -> Result<Self> {
        if shape.len() > MAX_AXES {
            return Err(malformed(format!("the array has {} axes, and numpy allows {MAX_AXES}", shape.len())));
        }
        let (element, byte_order) = dtype::element(descr)?;
        let array = StoredArray { offset_bytes, shape, element, byte_order, order };
        array.end_bytes().map_err(|error| malformed(error.cause()))?;
        Ok(Self { descr: descr.to_string(), array })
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
            return Err(too_complex());
        }
        let bytes = read_bytes(file, start as u64, len)?;
        if bytes.len() < len {
            return Err(malformed("the file ends inside its npy header"));
        }
        let text = match major {
            3 => String::from_utf8(bytes).map_err(|_| malformed("the npy header is not UTF-8"))?,
            _ => bytes.into_iter().map(char::from).collect(), // Latin-1
        };
        let header = Self::from_dictionary(&parse(text.trim())?, (start + len) as u64)?;
        header.array.check_fits(file.size()?)?;
        Ok(header)
    }

    fn from_dictionary(dictionary: &Value, offset_bytes: u64) -> Result<Self> {
        let entries = dictionary.as_dict().ok_or_else(|| malformed("the npy header is not a dictionary"))?;
        let get = |key: &str| {
            let entry = entries.iter().rfind(|(name, _)| name.as_string().is_some_and(|name| name == key));
            entry.map(|(_, value)| value).ok_or_else(|| malformed(format!("the npy header lacks '{key}'")))
        };
        let order = match get("fortran_order")? {
            Value::Boolean(true) => Order::Fortran,
            Value::Boolean(false) => Order::C,
            other => return Err(malformed(format!("'fortran_order' is {other}, not True or False"))),
        };
        Self::of(get("descr")?, lengths(get("shape")?)?, order, offset_bytes)
    }
}

/// The dictionary, as the file holds it.
impl fmt::Display for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fortran_order = Value::Boolean(self.array.order == Order::Fortran);
        let shape = Value::Tuple(self.shape().iter().map(|&len| Value::Integer(len.into())).collect());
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

fn parse(text: &str) -> Result<Value> {
    // The parser backtracks, reading each level of brackets up to twice. A flat list of fields is three levels deep.
    let (mut budget, mut depth, mut quote, mut escaped) = (MAX_TEXT_BYTES << 3, 0, None, false);
    for byte in text.bytes() {
        match (quote, byte) {
            (Some(_), _) if escaped => escaped = false,
            (Some(_), b'\\') => escaped = true,
            (Some(open), _) if open == byte => quote = None,
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[' | b'{') if depth == MAX_BRACKET_DEPTH => return Err(too_complex()),
            (None, b'{') if depth > 0 => return Err(malformed("the npy header has a nested dictionary")),
            (None, b'(' | b'[' | b'{') => depth += 1,
            (None, b')' | b']' | b'}') if depth > 0 => depth -= 1,
            _ => {}
        }
        budget = budget.checked_sub(1 << depth).ok_or_else(too_complex)?;
    }
    text.parse().map_err(|_| malformed(format!("this is not a Python literal that numpy writes: {text:.200}")))
}

fn too_complex() -> Error {
    Error::new(ErrorKind::Unsupported, "the npy header is too long (1 MiB at most) or too deeply nested")
}

pub(super) fn malformed(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, cause)
}
