//! Reading a header. Every count is compared with the bytes that are left before anything is allocated for it.

use std::collections::HashSet;
use std::io::{self, Read};

use super::header::{
    ATTRIBUTES_TAG, DIMENSIONS_TAG, FileAttribute, FileDimension, FileVariable, Header, MAGIC, MAX_HEADER_BYTES,
    Origin, SIGNATURE, SIGNED_BYTES, VARIABLES_TAG, Version, padded,
};
use super::types::FileType;
use crate::{Error, ErrorKind, Result};

/// The netCDF library's own limits.
const MAX_NAME_BYTES: u64 = 256;
const MAX_VARIABLE_DIMENSIONS: u64 = 1024;
/// No item of a list is shorter: the length of its name, that name, and one more number.
const LEAST_ITEM_BYTES: u64 = 12;

/// Reads the header from the start of a file of `file_bytes`.
pub(super) fn parse(input: impl Read, file_bytes: u64) -> Result<Header> {
    let mut parser = Parser { input, position: 0, file_bytes, version: Version::Cdf1 };
    parser.header().map_err(|error| error.at_offset(parser.position))
}

pub(super) fn damaged(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, cause)
}

struct Parser<R> {
    input: R,
    position: u64,
    file_bytes: u64,
    version: Version,
}

impl<R: Read> Parser<R> {
    fn header(&mut self) -> Result<Header> {
        self.version = self.magic()?;
        let records = self.records()?;
        let dimensions = self.list(DIMENSIONS_TAG, "dimension", Self::dimension)?;
        if dimensions.iter().filter(|dimension| dimension.length.is_none()).count() > 1 {
            return Err(damaged("more than one dimension is unlimited"));
        }
        let attributes = self.list(ATTRIBUTES_TAG, "attribute", Self::attribute)?;
        let variables = self.list(VARIABLES_TAG, "variable", |parser, name| parser.variable(name, &dimensions))?;
        let end_bytes = self.position;
        let data_start = variables.iter().map(|variable| variable.offset_bytes).fold(self.file_bytes, u64::min);
        let origin = if end_bytes + SIGNED_BYTES <= data_start { self.origin()? } else { Origin::Foreign };
        Ok(Header { version: self.version, records, dimensions, attributes, variables, end_bytes, origin })
    }

    fn magic(&mut self) -> Result<Version> {
        let start = self.bytes(self.file_bytes.min(4))?;
        match start.strip_prefix(MAGIC) {
            Some([1]) => Ok(Version::Cdf1),
            Some([2]) => Ok(Version::Cdf2),
            Some([5]) => Ok(Version::Cdf5),
            Some([other]) => Err(Error::new(ErrorKind::Unsupported, format!("there is no netCDF format CDF-{other}"))),
            _ => Err(damaged("the file does not start as netCDF classic does")),
        }
    }

    fn records(&mut self) -> Result<Option<u64>> {
        let streaming = u64::MAX >> (64 - 8 * self.version.count_bytes());
        Ok(Some(self.count()?).filter(|&records| records != streaming))
    }

    fn origin(&mut self) -> Result<Origin> {
        let mut signed = [0; SIGNED_BYTES as usize];
        self.input.read_exact(&mut signed).map_err(read_failure)?;
        let is_signed = |origin: &Origin| signed.strip_prefix(SIGNATURE) == Some(&[*origin as u8]);
        Ok([Origin::Created, Origin::Synced].into_iter().find(is_signed).unwrap_or(Origin::Foreign))
    }

    /// A list of items that each begin with a name of their own. `item` reads the rest of one.
    fn list<T>(
        &mut self,
        tag: u32,
        noun: &str,
        mut item: impl FnMut(&mut Self, String) -> Result<T>,
    ) -> Result<Vec<T>> {
        let found_tag = self.tag()?;
        let count = self.count()?;
        if found_tag != tag && (found_tag != 0 || count != 0) {
            return Err(damaged(format!("the list of {noun}s has the tag {found_tag}, not {tag}")));
        }
        let room = self.check_room(count.saturating_mul(LEAST_ITEM_BYTES));
        room.map_err(|error| error.context(format_args!("a list of {count} {noun}s")))?;
        let mut names = HashSet::new();
        let mut items = Vec::new();
        for _ in 0..count {
            let name = self.name()?;
            if !names.insert(name.clone()) {
                return Err(damaged(format!("two {noun}s are called {name:?}")));
            }
            items.push(item(self, name.clone()).map_err(|error| error.context(format_args!("{noun} {name:?}")))?);
        }
        Ok(items)
    }

    fn dimension(&mut self, name: String) -> Result<FileDimension> {
        Ok(FileDimension { name, length: Some(self.count()?).filter(|&length| length > 0) })
    }

    fn attribute(&mut self, name: String) -> Result<FileAttribute> {
        let file_type = self.file_type()?;
        let count = self.count()?;
        let bytes = self.padded_bytes(count.saturating_mul(file_type.size_bytes()))?;
        Ok(FileAttribute { name, file_type, bytes })
    }

    fn variable(&mut self, name: String, known: &[FileDimension]) -> Result<FileVariable> {
        let axes = self.count()?;
        if axes > MAX_VARIABLE_DIMENSIONS {
            return Err(damaged(format!("it claims {axes} dimensions; the limit is {MAX_VARIABLE_DIMENSIONS}")));
        }
        let mut dimensions = Vec::new();
        for axis in 0..axes {
            let number = self.count()?;
            if number >= known.len() as u64 {
                return Err(damaged(format!("it has dimension number {number}, but there are {}", known.len())));
            }
            if axis > 0 && known[number as usize].length.is_none() {
                return Err(damaged("the unlimited dimension is not its first"));
            }
            dimensions.push(number as usize);
        }
        let attributes = self.list(ATTRIBUTES_TAG, "attribute", Self::attribute)?;
        let file_type = self.file_type()?;
        // The stated size is redundant, and in CDF-1 and 2 too narrow for a large variable, so readers compute theirs.
        self.count()?;
        let offset_bytes = self.number(self.version.offset_bytes())?;
        Ok(FileVariable { name, dimensions, attributes, file_type, offset_bytes })
    }

    fn file_type(&mut self) -> Result<FileType> {
        let tag = self.tag()?;
        FileType::from_tag(tag).ok_or_else(|| damaged(format!("there is no type number {tag}")))
    }

    fn name(&mut self) -> Result<String> {
        let len_bytes = self.count()?;
        if !(1..=MAX_NAME_BYTES).contains(&len_bytes) {
            return Err(damaged(format!("a name claims {len_bytes} bytes, but must have from 1 to {MAX_NAME_BYTES}")));
        }
        Ok(String::from_utf8_lossy(&self.padded_bytes(len_bytes)?).into_owned())
    }

    fn tag(&mut self) -> Result<u32> {
        Ok(self.number(4)? as u32)
    }

    fn count(&mut self) -> Result<u64> {
        self.number(self.version.count_bytes())
    }

    fn number(&mut self, len_bytes: usize) -> Result<u64> {
        let mut number = [0; 8];
        number[8 - len_bytes..].copy_from_slice(&self.bytes(len_bytes as u64)?);
        Ok(u64::from_be_bytes(number))
    }

    fn padded_bytes(&mut self, len_bytes: u64) -> Result<Vec<u8>> {
        let mut bytes = self.bytes(padded(len_bytes))?;
        bytes.truncate(len_bytes as usize);
        Ok(bytes)
    }

    fn bytes(&mut self, len_bytes: u64) -> Result<Vec<u8>> {
        self.check_room(len_bytes)?;
        let mut bytes = vec![0; len_bytes as usize];
        self.input.read_exact(&mut bytes).map_err(read_failure)?;
        self.position += len_bytes;
        Ok(bytes)
    }

    fn check_room(&self, len_bytes: u64) -> Result<()> {
        let end = self.position.saturating_add(len_bytes);
        if end > self.file_bytes {
            return Err(damaged(format!("the header runs to byte {end}, but the file has {}", self.file_bytes)));
        }
        if end > MAX_HEADER_BYTES {
            let cause = format!("the header runs to byte {end}; the limit is {MAX_HEADER_BYTES}");
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        Ok(())
    }
}

fn read_failure(error: io::Error) -> Error {
    Error::io("read the header", &error)
}
