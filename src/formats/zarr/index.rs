//! The index of a shard: an offset and a length for each of its chunks.

use std::io;
use std::ops::Range;

use super::json::damaged;
use crate::formats::in_place;
use crate::storage::{StorageFile, read_full_at};
use crate::{Error, Result};

const ENTRY_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
/// Both numbers of the entry of a chunk that is not stored.
const ABSENT: u64 = u64::MAX;

/// Where in a file each chunk lies, if it is stored.
pub(super) type Index = Vec<Option<Range<u64>>>;

#[derive(Clone, Copy, Debug)]
pub(super) struct IndexFormat {
    pub is_at_start: bool,
    pub has_checksum: bool,
}

impl IndexFormat {
    /// Whether chunks can be added to a shard in place. Each entry of such an index lies within one sector, so after a
    /// power cut it is either old or new. A checksum of the whole index would match neither.
    pub fn is_updatable(self) -> bool {
        self.is_at_start && !self.has_checksum
    }

    pub fn len_bytes(self, chunks: usize) -> u64 {
        (chunks * ENTRY_BYTES + if self.has_checksum { CHECKSUM_BYTES } else { 0 }) as u64
    }

    pub fn encode(self, index: &Index) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.len_bytes(index.len()) as usize);
        for entry in index {
            let numbers = entry.as_ref().map_or([ABSENT; 2], |range| [range.start, range.end - range.start]);
            bytes.extend(numbers.map(u64::to_le_bytes).as_flattened());
        }
        if self.has_checksum {
            bytes.extend(crc_fast::crc32_iscsi(&bytes).to_le_bytes());
        }
        bytes
    }

    fn read(self, file: &dyn StorageFile, file_bytes: u64, chunks: usize) -> Result<Index> {
        let len_bytes = self.len_bytes(chunks);
        let too_short = || damaged(format!("its shard has {file_bytes} bytes, but the index alone takes {len_bytes}"));
        let data_bytes = file_bytes.checked_sub(len_bytes).ok_or_else(too_short)?;
        let mut bytes = vec![0; len_bytes as usize];
        let offset = if self.is_at_start { 0 } else { data_bytes };
        let read = if self.is_updatable() { in_place::read } else { read_full_at };
        check_whole(read(file, &mut bytes, offset), bytes.len(), offset)?;
        let (entries, checksum) = bytes.split_at(chunks * ENTRY_BYTES);
        if self.has_checksum && checksum != crc_fast::crc32_iscsi(entries).to_le_bytes() {
            return Err(damaged("the index of its shard does not match its checksum"));
        }
        let numbers = entries.as_chunks::<8>().0.as_chunks::<2>().0;
        let entry = |pair: &[[u8; 8]; 2]| match pair.map(u64::from_le_bytes) {
            [ABSENT, ABSENT] => None,
            // An absurd entry fails only the reads of its own chunk.
            [offset, len_bytes] => Some(offset..offset.saturating_add(len_bytes)),
        };
        Ok(numbers.iter().map(entry).collect())
    }
}

/// A file of chunks, as it was found.
pub(super) struct Contents {
    pub index: Index,
    pub file_bytes: u64,
}

impl Contents {
    /// Without a `format`, the file is one plain chunk.
    pub fn read(file: &dyn StorageFile, format: Option<IndexFormat>, chunks: usize) -> Result<Self> {
        let size = || file.size().map_err(|error| Error::io("get the size", &error));
        let file_bytes = size()?;
        let Some(format) = format else { return Ok(Self { index: vec![Some(0..file_bytes)], file_bytes }) };
        let index = format.read(file, file_bytes, chunks)?;
        // A writer may have added chunks between the two looks, and it lengthens the file first.
        let is_outgrown = index.iter().flatten().any(|range| range.end > file_bytes);
        Ok(Self { index, file_bytes: if is_outgrown { size()? } else { file_bytes } })
    }
}

/// Checks an entry before any memory is taken for it, and returns its length.
pub(super) fn checked_len(entry: &Range<u64>, file_bytes: u64, max_bytes: usize) -> Result<usize> {
    let len_bytes = entry.end - entry.start;
    if len_bytes > max_bytes as u64 {
        return Err(damaged(format!("it is stored in {len_bytes} bytes, where at most {max_bytes} belong")));
    }
    if entry.end > file_bytes {
        return Err(damaged(format!("it ends at byte {} of a file that has {file_bytes}", entry.end)));
    }
    Ok(len_bytes as usize)
}

pub(super) fn read_exactly(file: &dyn StorageFile, bytes: &mut [u8], offset: u64) -> Result<()> {
    check_whole(read_full_at(file, bytes, offset), bytes.len(), offset)
}

fn check_whole(read: io::Result<usize>, wanted_bytes: usize, offset: u64) -> Result<()> {
    match read {
        Ok(read_bytes) if read_bytes == wanted_bytes => Ok(()),
        Ok(read_bytes) => Err(damaged("the file ends too early").at_offset(offset + read_bytes as u64)),
        Err(error) => Err(Error::io("read", &error).at_offset(offset)),
    }
}
