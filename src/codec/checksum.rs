//! Checksums that follow the bytes which they protect.

use super::fletcher::fletcher32;
use super::traits::{Codec, Workspace, damaged, output};
use crate::Result;

const CHECKSUM_BYTES: usize = 4;

/// Appends a checksum of four bytes, and verifies it when decoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checksum {
    /// Zarr's `crc32c` codec.
    Crc32c,
    /// HDF5's Fletcher-32 filter.
    Fletcher32,
}

impl Checksum {
    fn function(self) -> fn(&[u8]) -> u32 {
        match self {
            Self::Crc32c => crc_fast::crc32_iscsi,
            Self::Fletcher32 => fletcher32,
        }
    }
}

impl Codec for Checksum {
    fn max_encoded_bytes(&self, decoded_bytes: usize) -> usize {
        decoded_bytes + CHECKSUM_BYTES
    }

    fn encode(&self, decoded: &[u8], encoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        encoded[..decoded.len()].copy_from_slice(decoded);
        Ok(append(self.function(), encoded, decoded.len()))
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        let contents = verify(self.function(), encoded)?;
        output(decoded, contents.len())?.copy_from_slice(contents);
        Ok(contents.len())
    }

    fn checksum(&self) -> Option<fn(&[u8]) -> u32> {
        Some(self.function())
    }
}

/// Puts the checksum of the first `len_bytes` after them, and returns the new length.
pub(super) fn append(function: fn(&[u8]) -> u32, buffer: &mut [u8], len_bytes: usize) -> usize {
    let checksum = function(&buffer[..len_bytes]);
    buffer[len_bytes..][..CHECKSUM_BYTES].copy_from_slice(&checksum.to_le_bytes());
    len_bytes + CHECKSUM_BYTES
}

/// The bytes before the checksum, if they match it.
pub(super) fn verify(function: fn(&[u8]) -> u32, encoded: &[u8]) -> Result<&[u8]> {
    match encoded.split_last_chunk::<CHECKSUM_BYTES>() {
        Some((contents, stored)) if function(contents) == u32::from_le_bytes(*stored) => Ok(contents),
        Some(_) => Err(damaged("it does not match its checksum")),
        None => Err(damaged("it is too short to have its checksum")),
    }
}
