//! Fixed and extensible arrays: the chunk indexes of HDF5 1.10, with one entry for every possible chunk.

use super::bytes::{CHECKSUM_BYTES, Fields, damaged};
use super::reader::Reader;
use crate::Result;

const STRUCTURE: &str = "a chunk index";
/// A block's signature, version, kind of entry and the address of its array's header.
const PREFIX_BYTES: u64 = 14;

/// Is shown the position and the bytes of each entry.
pub type Visit<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<()>;

/// Reads the blocks of entries of one array.
struct Blocks<'a, 'f> {
    reader: &'a mut Reader<'f>,
    visit: Visit<'a>,
    entry_bytes: u64,
    /// A block with more entries is cut into pages, which are written only when they are needed.
    page_entries: u64,
}

impl<'a, 'f> Blocks<'a, 'f> {
    fn new(reader: &'a mut Reader<'f>, visit: Visit<'a>, entry_bytes: u8, page_bits: u8) -> Result<Self> {
        if entry_bytes < 8 || page_bits >= 32 {
            return Err(damaged(format!("{STRUCTURE} has impossible sizes")));
        }
        Ok(Self { reader, visit, entry_bytes: entry_bytes.into(), page_entries: 1 << page_bits })
    }

    /// 0 if a block of so many entries has no pages.
    fn pages(&self, entries: u64) -> u64 {
        if entries > self.page_entries { entries.div_ceil(self.page_entries) } else { 0 }
    }

    /// Returns what follows the prefix.
    fn read(&mut self, address: u64, signature: &[u8], len_bytes: u64) -> Result<Vec<u8>> {
        let block = self.reader.read_checked(address, len_bytes.saturating_add(PREFIX_BYTES), signature, STRUCTURE)?;
        Ok(block[PREFIX_BYTES as usize - signature.len()..].to_vec())
    }

    fn visit_entries(&mut self, first: u64, entries: &[u8]) -> Result<()> {
        let mut entries = entries.chunks(self.entry_bytes as usize).zip(first..);
        entries.try_for_each(|(entry, position)| (self.visit)(position, entry))
    }

    /// Visits `count` entries in pages from `address` on. Bit `first_bit` of `bitmap` says if the first was written.
    fn visit_pages(&mut self, address: u64, first: u64, count: u64, bitmap: &[u8], first_bit: u64) -> Result<()> {
        let page_bytes = self.page_entries * self.entry_bytes + CHECKSUM_BYTES;
        for page in 0..self.pages(count) {
            let bit = first_bit + page;
            if bitmap[bit as usize / 8] & 0x80 >> (bit % 8) != 0 {
                let before = page * self.page_entries;
                let len_bytes = self.page_entries.min(count - before) * self.entry_bytes;
                let page_address = address.saturating_add(page.saturating_mul(page_bytes));
                let entries = self.reader.read_checked(page_address, len_bytes, b"", STRUCTURE)?;
                self.visit_entries(first + before, &entries)?;
            }
        }
        Ok(())
    }
}

pub fn visit_fixed<'a>(reader: &'a mut Reader<'_>, header_address: u64, visit: Visit<'a>) -> Result<()> {
    let header = reader.read_checked(header_address, 24, b"FAHD", STRUCTURE)?;
    let mut fields = Fields::new(&header, STRUCTURE);
    fields.version(0..=1)?;
    fields.skip(1)?;
    let mut blocks = Blocks::new(reader, visit, fields.byte()?, fields.byte()?)?;
    let count = fields.number(8)?;
    let Some(address) = fields.address()? else { return Ok(()) };
    match blocks.pages(count).div_ceil(8) {
        0 => {
            let entries = blocks.read(address, b"FADB", count * blocks.entry_bytes)?;
            blocks.visit_entries(0, &entries)
        }
        bitmap_bytes => {
            let bitmap = blocks.read(address, b"FADB", bitmap_bytes)?;
            blocks.visit_pages(address + PREFIX_BYTES + bitmap_bytes + CHECKSUM_BYTES, 0, count, &bitmap, 0)
        }
    }
}

/// The first entries lie in the index block. The others lie in tiers of data blocks, each tier twice as large as the
/// one before. The index block lists the data blocks of the first tiers, and for each later tier a block that does.
pub fn visit_extensible<'a>(reader: &'a mut Reader<'_>, header_address: u64, visit: Visit<'a>) -> Result<()> {
    /// libhdf5 uses 32.
    const MAX_POSITION_BITS: u8 = 48;
    let header = reader.read_checked(header_address, 68, b"EAHD", STRUCTURE)?;
    let mut fields = Fields::new(&header, STRUCTURE);
    fields.version(0..=1)?;
    fields.skip(1)?;
    let (entry_bytes, position_bits, own_entries) = (fields.byte()?, fields.byte()?, fields.number(1)?);
    let (least_entries, least_blocks, page_bits) = (fields.number(1)?, fields.number(1)?, fields.byte()?);
    // Six fields of statistics.
    fields.skip(48)?;
    let Some(index_address) = fields.address()? else { return Ok(()) };
    if !least_entries.is_power_of_two() || !least_blocks.is_power_of_two() || position_bits > MAX_POSITION_BITS {
        return Err(damaged(format!("{STRUCTURE} has impossible sizes")));
    }
    let mut blocks = Blocks::new(reader, visit, entry_bytes, page_bits)?;
    let position_bytes = u64::from(position_bits).div_ceil(8);
    let tiers = u64::from(position_bits + 1).saturating_sub(least_entries.ilog2().into());
    let listed_tiers = u64::from(2 * least_blocks.ilog2());

    let addresses = 2 * (least_blocks - 1) + tiers.saturating_sub(listed_tiers);
    let index_block = blocks.read(index_address, b"EAIB", own_entries * blocks.entry_bytes + 8 * addresses)?;
    let mut index_fields = Fields::new(&index_block, STRUCTURE);
    blocks.visit_entries(0, index_fields.take(own_entries * blocks.entry_bytes)?)?;

    let mut first = own_entries;
    for number in 0..tiers {
        let tier = Tier { first, blocks: 1 << (number / 2), block_entries: least_entries << number.div_ceil(2) };
        first += tier.blocks * tier.block_entries;
        let pages = blocks.pages(tier.block_entries);
        if number < listed_tiers {
            let all_written = vec![0xFF; (tier.blocks * pages.div_ceil(8)) as usize];
            tier.visit(&mut blocks, position_bytes, &all_written, &mut index_fields)?;
        } else if let Some(address) = index_fields.address()? {
            let bitmap_bytes = tier.blocks * pages.div_ceil(8);
            let block = blocks.read(address, b"EASB", position_bytes + bitmap_bytes + 8 * tier.blocks)?;
            let mut fields = Fields::new(&block, STRUCTURE);
            fields.skip(position_bytes)?;
            tier.visit(&mut blocks, position_bytes, fields.take(bitmap_bytes)?, &mut fields)?;
        }
    }
    Ok(())
}

struct Tier {
    /// The position of its first entry.
    first: u64,
    blocks: u64,
    block_entries: u64,
}

impl Tier {
    fn visit(
        &self,
        blocks: &mut Blocks<'_, '_>,
        position_bytes: u64,
        bitmap: &[u8],
        addresses: &mut Fields<'_>,
    ) -> Result<()> {
        let pages = blocks.pages(self.block_entries);
        for number in 0..self.blocks {
            let Some(address) = addresses.address()? else { continue };
            let first = self.first + number * self.block_entries;
            if pages == 0 {
                let block = blocks.read(address, b"EADB", position_bytes + self.block_entries * blocks.entry_bytes)?;
                blocks.visit_entries(first, &block[position_bytes as usize..])?;
            } else {
                let pages_address = address.saturating_add(PREFIX_BYTES + position_bytes + CHECKSUM_BYTES);
                blocks.visit_pages(pages_address, first, self.block_entries, bitmap, number * pages)?;
            }
        }
        Ok(())
    }
}
