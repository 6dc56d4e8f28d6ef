//! The superblock: the one structure with a fixed place, from which all others are reached.

use super::bytes::{Fields, Put, damaged, unsupported};
use super::checksum::lookup3;
use super::reader::Reader;
use crate::formats::in_place;
use crate::storage::read_full_at;
use crate::{Error, Independent, Result};

const SIGNATURE: &[u8; 8] = b"\x89HDF\r\n\x1a\n";
/// After a user block, the superblock lies at this offset or at a doubling of it.
const LEAST_USER_BLOCK_BYTES: u64 = 512;
/// Enough for the longest version, up to the address of the root group.
const LONGEST_BYTES: usize = 76;
/// Versions 2 and 3, without their checksum.
const CHECKED_BYTES: usize = 44;
const STAMP_BYTES: usize = 64;

/// The bytes at the superblock's place. They change with every commit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp([u8; STAMP_BYTES]);

impl Stamp {
    pub fn read(file: &Independent, base_offset: u64) -> Result<Self> {
        let mut bytes = [0; STAMP_BYTES];
        read_full_at(file.storage_file(), &mut bytes, base_offset).map_err(read_failure)?;
        Ok(Self(bytes))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// fcoll keeps two counters after the superblock, where HDF5 does not look. In the files of other programs they
    /// start from whatever lies there.
    fn commits(&self) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[6])
    }

    /// Counts the commits that have replaced or removed a chunk of whole steps.
    pub fn overwrites(&self) -> u64 {
        u64::from_le_bytes(self.0.as_chunks().0[7])
    }
}

#[derive(Clone)]
pub struct Superblock {
    /// Where it lies in the file. All addresses count from here.
    pub base_offset: u64,
    pub end_address: u64,
    pub root_address: u64,
    pub stamp: Stamp,
    /// Why fcoll must not write to the file, if it must not.
    pub obstacle: Option<&'static str>,
    version: u8,
}

impl Superblock {
    /// The bytes that a commit writes. They lie within one sector, which a device stores whole or not at all.
    pub const WRITTEN_BYTES: u64 = STAMP_BYTES as u64;

    /// The state before a new file's first commit.
    pub fn blank() -> Self {
        let stamp = Stamp([0; STAMP_BYTES]);
        Self { base_offset: 0, end_address: 0, root_address: 0, stamp, obstacle: None, version: 2 }
    }

    /// The offset of the superblock.
    pub fn find(file: &Independent) -> Result<u64> {
        let size_bytes = file.size()?;
        let after_user_block = std::iter::successors(Some(LEAST_USER_BLOCK_BYTES), |offset| offset.checked_mul(2));
        for offset in [0].into_iter().chain(after_user_block).take_while(|&offset| offset < size_bytes) {
            if Stamp::read(file, offset)?.0.starts_with(SIGNATURE) {
                return Ok(offset);
            }
        }
        Err(damaged("it is not an HDF5 or netCDF-4 file"))
    }

    pub fn read(file: &Independent, base_offset: u64) -> Result<Self> {
        let mut bytes = [0; LONGEST_BYTES];
        in_place::read(file.storage_file(), &mut bytes, base_offset).map_err(read_failure)?;
        let stamp = Stamp(*bytes.first_chunk().expect("a stamp is the shorter"));
        let mut fields = Fields::new(&bytes[SIGNATURE.len()..], "the superblock");
        let version = fields.version(0..=3)?;
        if version >= 2 && !bytes[CHECKED_BYTES..].starts_with(&lookup3(&bytes[..CHECKED_BYTES]).to_le_bytes()) {
            return Err(damaged("the superblock does not match its checksum"));
        }
        // The first two versions list the versions of other structures here.
        fields.skip(if version < 2 { 4 } else { 0 })?;
        if fields.take(2)? != [8, 8] {
            return Err(unsupported("its addresses or lengths do not have the usual 8 bytes"));
        }
        let flags = fields.byte()?;
        fields.skip([8, 12, 0, 0][usize::from(version)])?;
        let stored_base_offset = fields.number(8)?;
        let extension = fields.address()?;
        let end_address = fields.number(8)?.saturating_sub(stored_base_offset);
        if version < 2 {
            if fields.address()?.is_some() {
                return Err(unsupported("it is one of several files, from libhdf5's family or multi driver"));
            }
            // The root's entry starts with the offset of its name.
            fields.skip(8)?;
        }
        let root_address = fields.number(8)?;

        let (size_bytes, end_offset) = (file.size()?, base_offset.saturating_add(end_address));
        if size_bytes < end_offset {
            return Err(damaged(format!("the file is cut short: it has {size_bytes} of its {end_offset} bytes")));
        }
        let obstacle = if version == 1 || extension.is_some() {
            Some("it was created with special settings for its B-trees, shared messages or free space")
        } else if version == 3 && flags != 0 {
            Some("it is marked as open for writing; if that program has ended, `h5clear -s` removes the mark")
        } else {
            None
        };
        Ok(Self { base_offset, end_address, root_address, stamp, obstacle, version })
    }

    pub fn reader<'f>(&self, file: &'f Independent) -> Reader<'f> {
        Reader::new(file, self.base_offset, self.end_address)
    }

    /// The superblock of the next commit. Its stamp is what to write.
    pub fn next(&self, root_address: u64, end_address: u64, has_overwritten: bool) -> Self {
        let version = self.version.max(2);
        let mut bytes = SIGNATURE.to_vec();
        bytes.extend([version, 8, 8, 0]);
        bytes.put(self.base_offset, 8);
        bytes.put_address(None);
        bytes.put(self.base_offset + end_address, 8);
        bytes.put(root_address, 8);
        bytes.put_checksum();
        bytes.put(self.stamp.commits().wrapping_add(1), 8);
        bytes.put(self.stamp.overwrites().wrapping_add(has_overwritten.into()), 8);
        let stamp = Stamp(bytes.try_into().expect("the counters fill the stamp"));
        Self { base_offset: self.base_offset, end_address, root_address, stamp, obstacle: None, version }
    }
}

fn read_failure(error: std::io::Error) -> Error {
    Error::io("read the superblock", &error)
}
