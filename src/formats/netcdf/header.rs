//! The header as the file spells it, and writing it.
//!
//! All numbers are big-endian, and every name and list of values is padded to a multiple of four bytes.

use serde::{Deserialize, Serialize};

use super::types::FileType;

pub(crate) const MAGIC: &[u8; 3] = b"CDF";
/// The number of records follows the magic and the version.
pub(super) const RECORDS_OFFSET: u64 = 4;
pub(super) const DIMENSIONS_TAG: u32 = 10;
pub(super) const VARIABLES_TAG: u32 = 11;
pub(super) const ATTRIBUTES_TAG: u32 = 12;
/// Names, values and variables all begin at a multiple of this.
pub(super) const ALIGNMENT_BYTES: u64 = 4;
/// A header with 100,000 variables and their attributes takes about half of this.
pub(super) const MAX_HEADER_BYTES: u64 = 64 << 20;

/// fcoll puts this right after the header, where the format allows any bytes, and then one byte of [`Origin`].
pub(super) const SIGNATURE: &[u8; 7] = b"fcoll\r\n";
pub(super) const SIGNED_BYTES: u64 = SIGNATURE.len() as u64 + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Version {
    Cdf1 = 1,
    /// With offsets of 64 bits.
    Cdf2 = 2,
    /// With counts of 64 bits too, and with unsigned and 64-bit integers.
    Cdf5 = 5,
}

impl Version {
    pub fn count_bytes(self) -> usize {
        if self == Self::Cdf5 { 8 } else { 4 }
    }

    pub fn offset_bytes(self) -> usize {
        if self == Self::Cdf1 { 4 } else { 8 }
    }

    /// The format has its counts signed.
    pub fn max_records(self) -> u64 {
        if self == Self::Cdf5 { i64::MAX as u64 } else { i32::MAX as u64 }
    }

    pub fn encode_count(self, count: u64) -> Vec<u8> {
        count.to_be_bytes()[8 - self.count_bytes()..].to_vec()
    }
}

/// Who wrote the file, and how far it got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Origin {
    /// Another program, so there is no signature.
    Foreign,
    /// fcoll created the file and has not synced it. Its fixed variables stand for their fill values, whatever they
    /// hold: filling them at once would write a large one twice.
    Created = b'C' as isize,
    /// fcoll has synced the file, so every element holds a value.
    Synced = b'S' as isize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Header {
    pub version: Version,
    /// `None` if the writer was a stream, which leaves the number to the size of the file.
    pub records: Option<u64>,
    pub dimensions: Vec<FileDimension>,
    pub attributes: Vec<FileAttribute>,
    pub variables: Vec<FileVariable>,
    /// Where the header ends, and the signature begins.
    pub end_bytes: u64,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileDimension {
    pub name: String,
    /// `None` for the unlimited dimension, which the file gives the length 0.
    pub length: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileAttribute {
    pub name: String,
    pub file_type: FileType,
    /// Whole values, big-endian.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct FileVariable {
    pub name: String,
    /// Positions in the header's list. Only the first can be that of the unlimited dimension.
    pub dimensions: Vec<usize>,
    pub attributes: Vec<FileAttribute>,
    pub file_type: FileType,
    /// Where its data begins: all of it, or its part of the first record.
    pub offset_bytes: u64,
}

impl Header {
    pub fn has_records(&self, variable: &FileVariable) -> bool {
        variable.dimensions.first().is_some_and(|&first| self.dimensions[first].length.is_none())
    }

    /// The size of a fixed variable, or of a record variable in one record, without padding. It saturates.
    pub fn slab_bytes(&self, variable: &FileVariable) -> u64 {
        let lengths = variable.dimensions.iter().filter_map(|&dimension| self.dimensions[dimension].length);
        lengths.fold(variable.file_type.size_bytes(), u64::saturating_mul)
    }

    /// The bytes of a new header, without the signature.
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Encoder { version: self.version, bytes: MAGIC.to_vec() };
        out.bytes.push(self.version as u8);
        out.count(self.records.unwrap_or(u64::MAX));
        out.list(DIMENSIONS_TAG, self.dimensions.len());
        for dimension in &self.dimensions {
            out.name(&dimension.name);
            out.count(dimension.length.unwrap_or(0));
        }
        out.attributes(&self.attributes);
        out.list(VARIABLES_TAG, self.variables.len());
        for variable in &self.variables {
            out.name(&variable.name);
            out.count(variable.dimensions.len() as u64);
            variable.dimensions.iter().for_each(|&dimension| out.count(dimension as u64));
            out.attributes(&variable.attributes);
            out.tag(variable.file_type as u32);
            out.count(padded(self.slab_bytes(variable)));
            out.bytes.extend(&variable.offset_bytes.to_be_bytes()[8 - self.version.offset_bytes()..]);
        }
        out.bytes
    }
}

/// It saturates.
pub(super) fn padded(bytes: u64) -> u64 {
    bytes.checked_next_multiple_of(ALIGNMENT_BYTES).unwrap_or(u64::MAX)
}

struct Encoder {
    version: Version,
    bytes: Vec<u8>,
}

impl Encoder {
    fn tag(&mut self, tag: u32) {
        self.bytes.extend(tag.to_be_bytes());
    }

    fn count(&mut self, count: u64) {
        self.bytes.extend(self.version.encode_count(count));
    }

    fn list(&mut self, tag: u32, count: usize) {
        self.tag(if count == 0 { 0 } else { tag });
        self.count(count as u64);
    }

    fn values(&mut self, count: u64, bytes: &[u8]) {
        self.count(count);
        self.bytes.extend(bytes);
        self.bytes.resize(padded(self.bytes.len() as u64) as usize, 0);
    }

    fn name(&mut self, name: &str) {
        self.values(name.len() as u64, name.as_bytes());
    }

    fn attributes(&mut self, attributes: &[FileAttribute]) {
        self.list(ATTRIBUTES_TAG, attributes.len());
        for FileAttribute { name, file_type, bytes } in attributes {
            self.name(name);
            self.tag(*file_type as u32);
            self.values(bytes.len() as u64 / file_type.size_bytes(), bytes);
        }
    }
}
