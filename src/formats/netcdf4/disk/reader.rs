//! Fetching structures from a file whose sizes and addresses may be anything.

use super::bytes::{CHECKSUM_BYTES, damaged};
use super::checksum::lookup3;
use crate::{Independent, ReadBatch, Result};

/// Structures that are read one after another usually lie close together.
const READ_AHEAD_BYTES: u64 = 32 << 10;
/// The largest structures of real files are heaps that hold one long string, and attributes of a few megabytes.
const MAX_STRUCTURE_BYTES: u64 = 64 << 20;
/// A sound file has each structure read about once. One that leads to more than this has a cycle.
const MAX_PASSES: u64 = 4;
/// Keeps a sparse file, whose size says nothing, from taking all memory.
const MAX_TOTAL_BYTES: u64 = 4 << 30;

/// Reads the structures of one state of a file. Addresses count from the superblock.
pub struct Reader<'f> {
    file: &'f Independent,
    base_offset: u64,
    end_address: u64,
    allowance_bytes: u64,
    cached_address: u64,
    cached: Vec<u8>,
}

impl<'f> Reader<'f> {
    pub fn new(file: &'f Independent, base_offset: u64, end_address: u64) -> Self {
        let allowance_bytes = end_address.saturating_mul(MAX_PASSES).clamp(MAX_STRUCTURE_BYTES, MAX_TOTAL_BYTES);
        Self { file, base_offset, end_address, allowance_bytes, cached_address: 0, cached: Vec::new() }
    }

    /// Counts bytes that a caller is about to make of the file's contents.
    pub fn charge(&mut self, len_bytes: u64) -> Result<()> {
        let left_bytes = self.allowance_bytes.checked_sub(len_bytes);
        self.allowance_bytes = left_bytes.ok_or_else(|| damaged("its metadata has a cycle, or is absurdly large"))?;
        Ok(())
    }

    /// Refuses a range that leaves the file.
    pub fn check_range(&self, address: u64, len_bytes: u64, structure: &str) -> Result<()> {
        if address.saturating_add(len_bytes) > self.end_address {
            return Err(damaged(format!(
                "{structure} of {len_bytes} bytes at {address} lies past the end of the file"
            )));
        }
        Ok(())
    }

    pub fn read(&mut self, address: u64, len_bytes: u64, structure: &str) -> Result<Vec<u8>> {
        self.check_range(address, len_bytes, structure)?;
        if len_bytes > MAX_STRUCTURE_BYTES {
            return Err(damaged(format!("{structure} claims {len_bytes} bytes; the limit is {MAX_STRUCTURE_BYTES}")));
        }
        self.charge(len_bytes)?;
        if address < self.cached_address || address + len_bytes > self.cached_address + self.cached.len() as u64 {
            let mut bytes = vec![0; len_bytes.max(READ_AHEAD_BYTES).min(self.end_address - address) as usize];
            let read_bytes = read_at(self.file, self.base_offset + address, &mut bytes)?;
            if read_bytes < len_bytes {
                return Err(damaged(format!("the file ends inside {structure}")));
            }
            bytes.truncate(read_bytes as usize);
            self.cached = bytes;
            self.cached_address = address;
        }
        Ok(self.cached[(address - self.cached_address) as usize..][..len_bytes as usize].to_vec())
    }

    /// Reads a structure that starts with `signature`, and returns the rest of its `len_bytes`.
    pub fn read_signed(&mut self, address: u64, len_bytes: u64, signature: &[u8], structure: &str) -> Result<Vec<u8>> {
        let bytes = self.read(address, len_bytes, structure)?;
        self.strip_signature(&bytes, address, signature, structure)
    }

    /// Like [`read_signed`](Self::read_signed), where a checksum follows the `len_bytes`.
    pub fn read_checked(&mut self, address: u64, len_bytes: u64, signature: &[u8], structure: &str) -> Result<Vec<u8>> {
        let bytes = self.read(address, len_bytes.saturating_add(CHECKSUM_BYTES), structure)?;
        let (contents, checksum) = bytes.split_at(len_bytes as usize);
        let rest = self.strip_signature(contents, address, signature, structure)?;
        if lookup3(contents).to_le_bytes() != checksum {
            let error = damaged(format!("{structure} does not match its checksum"));
            return Err(error.at_offset(self.base_offset + address));
        }
        Ok(rest)
    }

    fn strip_signature(&self, bytes: &[u8], address: u64, signature: &[u8], structure: &str) -> Result<Vec<u8>> {
        let missing = || damaged(format!("{structure} lacks its signature")).at_offset(self.base_offset + address);
        bytes.strip_prefix(signature).map(<[u8]>::to_vec).ok_or_else(missing)
    }
}

/// Returns how many bytes the file has there.
fn read_at(file: &Independent, offset: u64, bytes: &mut [u8]) -> Result<u64> {
    let mut batch = ReadBatch::new();
    batch.push_at(offset, bytes);
    Ok(file.read_batch(batch)?.bytes)
}
