//! Version 2 B-trees, which list many links or attributes, or the chunks of a dataset with several unlimited axes.

use super::bytes::{CHECKSUM_BYTES, Fields, bytes_for, damaged};
use super::reader::Reader;
use crate::Result;

const STRUCTURE: &str = "a version 2 B-tree";
const HEADER_BYTES: u64 = 34;
/// A node's signature, version and type.
const PREFIX_BYTES: u64 = 6;
/// Even with two children for each node, a deeper tree would have more records than can be counted.
const MAX_DEPTH: u64 = 64;

/// Shows `visit` every record, in no particular order.
pub fn for_each_record(
    reader: &mut Reader<'_>,
    header_address: u64,
    mut visit: impl FnMut(&mut Reader<'_>, &[u8]) -> Result<()>,
) -> Result<()> {
    let header = reader.read_checked(header_address, HEADER_BYTES, b"BTHD", STRUCTURE)?;
    let mut fields = Fields::new(&header, STRUCTURE);
    fields.version(0..=0)?;
    fields.skip(1)?;
    let (node_bytes, record_bytes, root_depth) = (fields.number(4)?, fields.number(2)?, fields.number(2)?);
    fields.skip(2)?;
    let Some(root_address) = fields.address()? else { return Ok(()) };
    if record_bytes == 0 || root_depth > MAX_DEPTH {
        return Err(damaged(format!("{STRUCTURE} has records of {record_bytes} bytes at depth {root_depth}")));
    }
    let widths = PointerWidths::new(node_bytes, record_bytes, root_depth);

    let mut unvisited = vec![(root_address, fields.number(2)?, root_depth as usize)];
    while let Some((address, count, depth)) = unvisited.pop() {
        let (signature, children) = if depth == 0 { (b"BTLF", 0) } else { (b"BTIN", count + 1) };
        let total_bytes = depth.checked_sub(1).map_or(0, |below| widths.total_bytes[below]);
        let len_bytes = PREFIX_BYTES + count * record_bytes + children * (8 + widths.count_bytes + total_bytes);
        let node = reader.read_checked(address, len_bytes, signature, STRUCTURE)?;
        let mut fields = Fields::new(&node, STRUCTURE);
        fields.skip(2)?;
        for _ in 0..count {
            visit(reader, fields.take(record_bytes)?)?;
        }
        for _ in 0..children {
            unvisited.push((fields.number(8)?, fields.number(widths.count_bytes)?, depth - 1));
            fields.skip(total_bytes)?;
        }
    }
    Ok(())
}

/// A pointer to a child has two counts, each just wide enough for the most records that there can be.
struct PointerWidths {
    /// For the records in the child.
    count_bytes: u64,
    /// For the records in and below a child at each depth. A pointer to a leaf has no such count.
    total_bytes: Vec<u64>,
}

impl PointerWidths {
    fn new(node_bytes: u64, record_bytes: u64, root_depth: u64) -> Self {
        let room_bytes = node_bytes.saturating_sub(PREFIX_BYTES + CHECKSUM_BYTES);
        let mut most_below = room_bytes / record_bytes;
        let count_bytes = bytes_for(most_below);
        let mut total_bytes = vec![0];
        for depth in 1..root_depth as usize {
            let pointer_bytes = 8 + count_bytes + total_bytes[depth - 1];
            let most_records = room_bytes.saturating_sub(pointer_bytes) / (record_bytes + pointer_bytes);
            most_below = most_below.saturating_mul(most_records + 1).saturating_add(most_records);
            total_bytes.push(bytes_for(most_below));
        }
        Self { count_bytes, total_bytes }
    }
}
