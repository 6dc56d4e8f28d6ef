//! Fractal heaps, which hold the links or attributes of an object that has many.
//!
//! A heap's space is a table of blocks. The first two rows have blocks of one size, and each further row doubles it.
//! Beyond a certain size, a block is itself such a table.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::btree2;
use super::bytes::{Fields, bytes_for, damaged, unsupported};
use super::checksum::lookup3;
use super::reader::Reader;
use crate::Result;

const STRUCTURE: &str = "a fractal heap";
const HEADER_BYTES: u64 = 142;
/// A block's signature, version and the address of its heap. Its offset in the heap follows.
const BLOCK_PREFIX_BYTES: u64 = 13;
const HAS_BLOCK_CHECKSUMS: u8 = 0x02;

// Where an object is, by the upper half of its identifier's first byte.
const IN_A_BLOCK: u8 = 0;
const ON_ITS_OWN: u8 = 1;
const IN_ITS_IDENTIFIER: u8 = 2;

pub struct FractalHeap {
    has_block_checksums: bool,
    offset_bytes: u64,
    length_bytes: u64,
    columns: u64,
    first_block_bytes: u64,
    max_direct_bytes: u64,
    root_address: u64,
    /// 0 if the root holds objects and not a table.
    root_rows: u64,
    /// The address and length of each object that is too large for a block, by its number.
    large_objects: HashMap<u64, (u64, u64)>,
    /// The tables and the blocks of objects that have been read, by address.
    tables: HashMap<u64, Vec<u8>>,
    blocks: HashMap<u64, Vec<u8>>,
}

impl FractalHeap {
    pub fn read(reader: &mut Reader<'_>, address: u64) -> Result<Self> {
        let start = reader.read_signed(address, 9, b"FRHP", STRUCTURE)?;
        if start[3..] != [0, 0] {
            return Err(unsupported("a group's links are compressed"));
        }
        let header = reader.read_checked(address, HEADER_BYTES, b"FRHP", STRUCTURE)?;
        let mut fields = Fields::new(&header, STRUCTURE);
        fields.version(0..=0)?;
        fields.skip(4)?;
        let has_block_checksums = fields.byte()? & HAS_BLOCK_CHECKSUMS != 0;
        let max_object_bytes = fields.number(4)?;
        fields.skip(8)?;
        let large_objects = fields.address()?;
        // Ten fields of free space and statistics.
        fields.skip(80)?;
        let (columns, first_block_bytes, max_direct_bytes) = (fields.number(2)?, fields.number(8)?, fields.number(8)?);
        let offset_bytes = fields.number(2)?.div_ceil(8);
        fields.skip(2)?;
        let (root_address, root_rows) = (fields.number(8)?, fields.number(2)?);
        let sizes = [columns, first_block_bytes, max_direct_bytes];
        if !sizes.iter().all(|size| size.is_power_of_two() && *size <= u32::MAX.into()) || offset_bytes > 8 {
            return Err(damaged(format!("{STRUCTURE} has impossible sizes")));
        }
        Ok(Self {
            has_block_checksums,
            offset_bytes,
            length_bytes: u64::from(max_direct_bytes.ilog2().div_ceil(8)).min(bytes_for(max_object_bytes)),
            columns,
            first_block_bytes,
            max_direct_bytes,
            root_address,
            root_rows,
            large_objects: large_objects.map_or(Ok(HashMap::new()), |tree| list_large_objects(reader, tree))?,
            tables: HashMap::new(),
            blocks: HashMap::new(),
        })
    }

    pub fn fetch(&mut self, reader: &mut Reader<'_>, identifier: &[u8]) -> Result<Vec<u8>> {
        let mut fields = Fields::new(identifier, STRUCTURE);
        let first_byte = fields.byte()?;
        let missing = || damaged(format!("{STRUCTURE} lacks an object"));
        match first_byte >> 4 {
            IN_A_BLOCK => {
                let (offset, len_bytes) = (fields.number(self.offset_bytes)?, fields.number(self.length_bytes)?);
                reader.charge(len_bytes)?;
                Ok(self.bytes_from(reader, offset)?.take(len_bytes)?.to_vec())
            }
            ON_ITS_OWN => {
                let number = fields.number(fields.rest().len().min(8) as u64)?;
                let &(address, len_bytes) = self.large_objects.get(&number).ok_or_else(missing)?;
                reader.read(address, len_bytes, STRUCTURE)
            }
            IN_ITS_IDENTIFIER => Ok(fields.take(u64::from(first_byte & 0x0F) + 1)?.to_vec()),
            _ => Err(missing()),
        }
    }

    /// The bytes from an offset in the heap's space to the end of their block.
    fn bytes_from(&mut self, reader: &mut Reader<'_>, mut offset: u64) -> Result<Fields<'_>> {
        let first_row_bytes = self.columns * self.first_block_bytes;
        let (mut address, mut rows, mut block_bytes) = (self.root_address, self.root_rows, self.first_block_bytes);
        while rows > 0 {
            let row = (offset / first_row_bytes).checked_ilog2().map_or(0, |doublings| doublings + 1);
            if u64::from(row) >= rows {
                return Err(damaged(format!("{STRUCTURE} lacks a block")));
            }
            block_bytes = self.first_block_bytes << row.saturating_sub(1);
            offset -= if row == 0 { 0 } else { self.columns * block_bytes };
            address = self.table_entry(reader, address, rows, u64::from(row) * self.columns + offset / block_bytes)?;
            offset %= block_bytes;
            let inner_rows = (block_bytes / first_row_bytes).checked_ilog2().map_or(0, |doublings| doublings + 1);
            rows = if block_bytes > self.max_direct_bytes { u64::from(inner_rows).min(rows - 1) } else { 0 };
        }
        let checksum_at = self.has_block_checksums.then_some(BLOCK_PREFIX_BYTES + self.offset_bytes);
        let block = match self.blocks.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(read_block(reader, address, block_bytes, checksum_at)?),
        };
        let mut fields = Fields::new(block, STRUCTURE);
        fields.skip(offset)?;
        Ok(fields)
    }

    fn table_entry(&mut self, reader: &mut Reader<'_>, address: u64, rows: u64, position: u64) -> Result<u64> {
        let prefix_bytes = BLOCK_PREFIX_BYTES + self.offset_bytes;
        let len_bytes = prefix_bytes + 8 * rows * self.columns;
        let table = match self.tables.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(reader.read_checked(address, len_bytes, b"FHIB", STRUCTURE)?),
        };
        let mut fields = Fields::new(table, STRUCTURE);
        fields.skip(prefix_bytes - 4 + 8 * position)?;
        fields.number(8)
    }
}

fn list_large_objects(reader: &mut Reader<'_>, tree_address: u64) -> Result<HashMap<u64, (u64, u64)>> {
    let mut objects = HashMap::new();
    btree2::for_each_record(reader, tree_address, |_, record| {
        let mut fields = Fields::new(record, STRUCTURE);
        let place = (fields.number(8)?, fields.number(8)?);
        objects.insert(fields.number(8)?, place);
        Ok(())
    })?;
    Ok(objects)
}

/// A block's checksum lies inside it, and is computed with zeros in its place.
fn read_block(reader: &mut Reader<'_>, address: u64, len_bytes: u64, checksum_at: Option<u64>) -> Result<Vec<u8>> {
    let mut block = reader.read(address, len_bytes, STRUCTURE)?;
    let mut is_intact = block.starts_with(b"FHDB");
    if let Some(position) = checksum_at {
        let field = block.get_mut(position as usize..).and_then(<[u8]>::first_chunk_mut);
        let checksum = field.map(|field| u32::from_le_bytes(std::mem::take(field)));
        is_intact &= checksum == Some(lookup3(&block));
    }
    if is_intact { Ok(block) } else { Err(damaged(format!("a block of {STRUCTURE} does not match its checksum"))) }
}
