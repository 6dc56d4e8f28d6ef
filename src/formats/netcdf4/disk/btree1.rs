//! Version 1 B-trees, which list the chunks of a dataset or the entries of an old-style group.

use super::bytes::{Fields, Put, damaged};
use super::reader::Reader;
use crate::Result;

const STRUCTURE: &str = "a B-tree node";
const SIGNATURE: &[u8] = b"TREE";
const HEADER_BYTES: u64 = 24;
pub const GROUP_TREE: u8 = 0;
pub const CHUNK_TREE: u8 = 1;

/// A node of chunks has room for 2 to this power of children, unless the superblock says otherwise.
pub const CHUNK_NODE_BITS: u32 = 6;

/// Shows `visit` the key before each child of each leaf, with that child's address, in the order of the keys.
pub fn for_each_entry(
    reader: &mut Reader<'_>,
    root_address: u64,
    tree_type: u8,
    key_bytes: u64,
    mut visit: impl FnMut(&mut Reader<'_>, &[u8], u64) -> Result<()>,
) -> Result<()> {
    // Each node comes with the level that its parent gives it.
    let mut unvisited = vec![(root_address, None)];
    while let Some((address, expected_level)) = unvisited.pop() {
        let header = reader.read_signed(address, HEADER_BYTES, SIGNATURE, STRUCTURE)?;
        let mut fields = Fields::new(&header, STRUCTURE);
        let (node_type, level, count) = (fields.byte()?, fields.byte()?, fields.number(2)?);
        if node_type != tree_type || expected_level.is_some_and(|expected| expected != level) {
            return Err(damaged(format!("{STRUCTURE} at {address} does not belong to its tree")));
        }
        let entries = reader.read(address + HEADER_BYTES, count * (key_bytes + 8), STRUCTURE)?;
        let mut fields = Fields::new(&entries, STRUCTURE);
        let first_child = unvisited.len();
        for _ in 0..count {
            let (key, child_address) = (fields.take(key_bytes)?, fields.number(8)?);
            match level {
                0 => visit(reader, key, child_address)?,
                _ => unvisited.push((child_address, Some(level - 1))),
            }
        }
        unvisited[first_child..].reverse();
    }
    Ok(())
}

/// Describes the first chunk below a child.
pub struct ChunkKey {
    pub len_bytes: u32,
    pub skipped_filters: u32,
    /// The index of the chunk's first element.
    pub start: Vec<u64>,
}

impl ChunkKey {
    /// A key has one axis more than its dataset, for the bytes of an element.
    pub fn encoded_bytes(axes: usize) -> u64 {
        8 + 8 * (axes as u64 + 1)
    }

    pub fn parse(bytes: &[u8], axes: usize) -> Result<Self> {
        let mut fields = Fields::new(bytes, STRUCTURE);
        let (len_bytes, skipped_filters) = (fields.number(4)? as u32, fields.number(4)? as u32);
        let start = (0..axes).map(|_| fields.number(8)).collect::<Result<_>>()?;
        Ok(Self { len_bytes, skipped_filters, start })
    }

    fn encode(&self, bytes: &mut Vec<u8>) {
        bytes.put(self.len_bytes.into(), 4);
        bytes.put(self.skipped_filters.into(), 4);
        self.start.iter().for_each(|&coordinate| bytes.put(coordinate, 8));
        bytes.put(0, 8);
    }
}

pub struct ChunkNode {
    /// 0 for a leaf, whose children are chunks.
    pub level: u8,
    pub left_sibling: Option<u64>,
    pub right_sibling: Option<u64>,
    /// Each child's key and address.
    pub children: Vec<(ChunkKey, u64)>,
    /// The first key of the right sibling or, without one, any key past the last chunk.
    pub end: ChunkKey,
}

impl ChunkNode {
    /// A node takes the same space however many children it has.
    pub fn encoded_bytes(axes: usize) -> u64 {
        let key_bytes = ChunkKey::encoded_bytes(axes);
        HEADER_BYTES + ((key_bytes + 8) << CHUNK_NODE_BITS) + key_bytes
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = SIGNATURE.to_vec();
        bytes.extend([CHUNK_TREE, self.level]);
        bytes.put(self.children.len() as u64, 2);
        bytes.put_address(self.left_sibling);
        bytes.put_address(self.right_sibling);
        for (key, address) in &self.children {
            key.encode(&mut bytes);
            bytes.put(*address, 8);
        }
        self.end.encode(&mut bytes);
        bytes.resize(Self::encoded_bytes(self.end.start.len()) as usize, 0);
        bytes
    }
}
