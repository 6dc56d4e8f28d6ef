//! The little-endian fields of a structure.

use super::checksum::lookup3;
use crate::{Error, ErrorKind, Result};

/// The address of something that has none.
const UNDEFINED: u64 = u64::MAX;
pub const CHECKSUM_BYTES: u64 = 4;

pub fn damaged(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, cause)
}

pub fn unsupported(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

/// Takes fields from the front of a structure. Running out of bytes is damage.
pub struct Fields<'a> {
    rest: &'a [u8],
    /// What is being read, with its article.
    structure: &'static str,
}

impl<'a> Fields<'a> {
    pub fn new(bytes: &'a [u8], structure: &'static str) -> Self {
        Self { rest: bytes, structure }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn take(&mut self, len_bytes: u64) -> Result<&'a [u8]> {
        let taken = usize::try_from(len_bytes).ok().and_then(|len_bytes| self.rest.split_off(..len_bytes));
        taken.ok_or_else(|| damaged(format!("{} is shorter than its contents", self.structure)))
    }

    pub fn skip(&mut self, len_bytes: u64) -> Result<()> {
        self.take(len_bytes).map(drop)
    }

    /// An unsigned number of up to eight bytes.
    pub fn number(&mut self, len_bytes: u64) -> Result<u64> {
        if len_bytes > 8 {
            return Err(damaged(format!("{} has a number of {len_bytes} bytes", self.structure)));
        }
        Ok(self.take(len_bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn address(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.number(8)?).filter(|&address| address != UNDEFINED))
    }

    /// The bytes up to the next zero. With it they fill a multiple of `padding_bytes`.
    pub fn name(&mut self, padding_bytes: u64) -> Result<&'a [u8]> {
        let len_bytes = self.rest.iter().position(|&byte| byte == 0).unwrap_or(self.rest.len());
        let padded = self.take((len_bytes as u64 + 1).next_multiple_of(padding_bytes))?;
        Ok(&padded[..len_bytes])
    }

    /// The version of the structure, which must be among those `known`.
    pub fn version(&mut self, known: std::ops::RangeInclusive<u8>) -> Result<u8> {
        let version = self.byte()?;
        if !known.contains(&version) {
            return Err(unsupported(format!("{} has the unknown version {version}", self.structure)));
        }
        Ok(version)
    }
}

/// Appends fields to a structure.
pub trait Put {
    /// The low `len_bytes` of `number`.
    fn put(&mut self, number: u64, len_bytes: usize);
    fn put_address(&mut self, address: Option<u64>);
    /// The checksum of all bytes so far.
    fn put_checksum(&mut self);
}

impl Put for Vec<u8> {
    fn put(&mut self, number: u64, len_bytes: usize) {
        self.extend_from_slice(&number.to_le_bytes()[..len_bytes]);
    }

    fn put_address(&mut self, address: Option<u64>) {
        self.put(address.unwrap_or(UNDEFINED), 8);
    }

    fn put_checksum(&mut self) {
        self.put(lookup3(self).into(), CHECKSUM_BYTES as usize);
    }
}

/// How many bytes the format gives a field that holds numbers up to `largest`.
pub fn bytes_for(largest: u64) -> u64 {
    u64::from(largest.max(1).ilog2() / 8 + 1)
}
