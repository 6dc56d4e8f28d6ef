//! The names in a group, and what they lead to.

use super::btree1::{self, GROUP_TREE};
use super::bytes::{Fields, Put, bytes_for};
use super::reader::Reader;
use crate::Result;

// The flags of a link message. The lowest two bits give the width of the name's length.
const HAS_ORDER: u8 = 0x04;
const HAS_TYPE: u8 = 0x08;
const HAS_CHARACTER_SET: u8 = 0x10;

const HARD: u8 = 0;
const SOFT: u8 = 1;

#[derive(Clone)]
pub struct Link {
    pub name: Vec<u8>,
    pub target: Target,
}

#[derive(Clone)]
pub enum Target {
    /// In a link that was just parsed, an address. Once the objects are loaded, a position in their list.
    Object(u64),
    /// A path in this file or in another, as the message has it.
    Path { link_type: u8, value: Vec<u8> },
}

impl Link {
    /// Also returns the link's position in the order of creation, or 0 if the group does not track that.
    pub fn parse(body: &[u8]) -> Result<(u64, Self)> {
        let mut fields = Fields::new(body, "a link");
        fields.version(1..=1)?;
        let flags = fields.byte()?;
        let link_type = if flags & HAS_TYPE != 0 { fields.byte()? } else { HARD };
        let order = if flags & HAS_ORDER != 0 { fields.number(8)? } else { 0 };
        fields.skip((flags & HAS_CHARACTER_SET != 0).into())?;
        let name_bytes = fields.number(1 << (flags & 3))?;
        let name = fields.take(name_bytes)?.to_vec();
        if link_type == HARD {
            return Ok((order, Self { name, target: Target::Object(fields.number(8)?) }));
        }
        let value_bytes = fields.number(2)?;
        Ok((order, Self { name, target: Target::Path { link_type, value: fields.take(value_bytes)?.to_vec() } }))
    }

    /// `addresses` has the address of each object.
    pub fn encode(&self, order: u64, addresses: &[u64]) -> Vec<u8> {
        let length_bytes = bytes_for(self.name.len() as u64).next_power_of_two();
        let mut bytes = vec![1, length_bytes.ilog2() as u8 | HAS_ORDER | HAS_TYPE | HAS_CHARACTER_SET];
        bytes.push(match self.target {
            Target::Object(_) => HARD,
            Target::Path { link_type, .. } => link_type,
        });
        bytes.put(order, 8);
        bytes.push((!self.name.is_ascii()).into());
        bytes.put(self.name.len() as u64, length_bytes as usize);
        bytes.extend(&self.name);
        match &self.target {
            Target::Object(object) => bytes.put(addresses[*object as usize], 8),
            Target::Path { value, .. } => {
                bytes.put(value.len() as u64, 2);
                bytes.extend(value);
            }
        }
        bytes
    }
}

/// The links of an old-style group, from its symbol table message.
pub fn read_symbol_table(reader: &mut Reader<'_>, body: &[u8]) -> Result<Vec<Link>> {
    const STRUCTURE: &str = "a symbol table";
    const NODE_HEADER_BYTES: u64 = 8;
    const ENTRY_BYTES: u64 = 40;
    const IS_SOFT_LINK: u64 = 2;

    let mut fields = Fields::new(body, STRUCTURE);
    let (tree_address, heap_address) = (fields.number(8)?, fields.number(8)?);
    let names = read_local_heap(reader, heap_address)?;
    let name_at = |reader: &mut Reader<'_>, offset: u64| {
        let mut fields = Fields::new(&names, STRUCTURE);
        fields.skip(offset)?;
        let name = fields.name(1)?;
        reader.charge(name.len() as u64).map(|()| name.to_vec())
    };
    let mut links = Vec::new();
    btree1::for_each_entry(reader, tree_address, GROUP_TREE, 8, |reader, _, node_address| {
        let header = reader.read_signed(node_address, NODE_HEADER_BYTES, b"SNOD\x01\0", STRUCTURE)?;
        let count = Fields::new(&header, STRUCTURE).number(2)?;
        let entries = reader.read(node_address + NODE_HEADER_BYTES, count * ENTRY_BYTES, STRUCTURE)?;
        for entry in entries.chunks(ENTRY_BYTES as usize) {
            let mut fields = Fields::new(entry, STRUCTURE);
            let name = name_at(reader, fields.number(8)?)?;
            let (address, cache_type) = (fields.number(8)?, fields.number(4)?);
            fields.skip(4)?;
            let target = match cache_type {
                IS_SOFT_LINK => Target::Path { link_type: SOFT, value: name_at(reader, fields.number(4)?)? },
                _ => Target::Object(address),
            };
            links.push(Link { name, target });
        }
        Ok(())
    })?;
    Ok(links)
}

fn read_local_heap(reader: &mut Reader<'_>, address: u64) -> Result<Vec<u8>> {
    const STRUCTURE: &str = "a local heap";
    let header = reader.read_signed(address, 32, b"HEAP\0", STRUCTURE)?;
    let mut fields = Fields::new(&header, STRUCTURE);
    fields.skip(3)?;
    let len_bytes = fields.number(8)?;
    fields.skip(8)?;
    reader.read(fields.number(8)?, len_bytes, STRUCTURE)
}
