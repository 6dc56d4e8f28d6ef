//! Object headers: the list of messages that describes a group, a dataset or a named type.

use std::collections::VecDeque;

use super::bytes::{CHECKSUM_BYTES, Fields, Put, damaged, unsupported};
use super::reader::Reader;
use crate::Result;

/// The types of messages.
pub mod kind {
    pub const NIL: u16 = 0x00;
    pub const DATASPACE: u16 = 0x01;
    pub const LINK_INFO: u16 = 0x02;
    pub const DATATYPE: u16 = 0x03;
    pub const OLD_FILL: u16 = 0x04;
    pub const FILL: u16 = 0x05;
    pub const LINK: u16 = 0x06;
    pub const EXTERNAL_FILES: u16 = 0x07;
    pub const LAYOUT: u16 = 0x08;
    pub const GROUP_INFO: u16 = 0x0A;
    pub const FILTERS: u16 = 0x0B;
    pub const ATTRIBUTE: u16 = 0x0C;
    pub const COMMENT: u16 = 0x0D;
    pub const OLD_MODIFICATION_TIME: u16 = 0x0E;
    pub const CONTINUATION: u16 = 0x10;
    pub const SYMBOL_TABLE: u16 = 0x11;
    pub const MODIFICATION_TIME: u16 = 0x12;
    pub const ATTRIBUTE_INFO: u16 = 0x15;
    pub const REFERENCE_COUNT: u16 = 0x16;
}

/// A message's length is a field of two bytes.
pub const MAX_MESSAGE_BYTES: usize = u16::MAX as usize;

const STRUCTURE: &str = "an object header";
const SIGNATURE: &[u8] = b"OHDR";
/// A message with this flag holds only the address of its contents.
pub const IS_SHARED: u8 = 0x02;

// The flags of a version 2 header. The lowest two bits give the width of its length.
const HAS_4_BYTE_LENGTH: u8 = 0x02;
const TRACKS_ORDER: u8 = 0x04;
const INDEXES_ORDER: u8 = 0x08;
const HAS_THRESHOLDS: u8 = 0x10;
const HAS_TIMES: u8 = 0x20;

#[derive(Clone)]
pub struct Message {
    pub kind: u16,
    pub flags: u8,
    /// Of an attribute, its position in the order of creation, if the header tracks that.
    pub order: u16,
    pub body: Vec<u8>,
    /// Where the body was read.
    pub address: u64,
}

impl Message {
    pub fn new(kind: u16, body: Vec<u8>) -> Self {
        Self { kind, flags: 0, order: 0, body, address: 0 }
    }
}

/// How the messages of one header are framed.
#[derive(Clone, Copy)]
struct Framing {
    is_version_1: bool,
    has_order: bool,
}

/// The messages of the header at `address`, and of its continuations.
pub fn read(reader: &mut Reader<'_>, address: u64) -> Result<Vec<Message>> {
    let (framing, first_block) = read_first_block(reader, address)?;
    let mut blocks = VecDeque::from([first_block]);
    let mut messages = Vec::new();
    while let Some((block_address, block)) = blocks.pop_front() {
        for message in split_block(&block, block_address, framing)? {
            match message.kind {
                kind::NIL => {}
                kind::CONTINUATION => blocks.push_back(read_continuation(reader, &message, framing)?),
                _ => messages.push(message),
            }
        }
    }
    Ok(messages)
}

/// Returns the block of messages with its address.
fn read_first_block(reader: &mut Reader<'_>, address: u64) -> Result<(Framing, (u64, Vec<u8>))> {
    const VERSION_1_PREFIX_BYTES: u64 = 16;
    let start = reader.read(address, 6, STRUCTURE)?;
    if start[0] == 1 {
        let prefix = reader.read(address, VERSION_1_PREFIX_BYTES, STRUCTURE)?;
        let len_bytes = Fields::new(&prefix[8..], STRUCTURE).number(4)?;
        let block_address = address + VERSION_1_PREFIX_BYTES;
        let block = reader.read(block_address, len_bytes, STRUCTURE)?;
        return Ok((Framing { is_version_1: true, has_order: false }, (block_address, block)));
    }
    let flags = start[5];
    let times_bytes = if flags & HAS_TIMES != 0 { 16 } else { 0 };
    let thresholds_bytes = if flags & HAS_THRESHOLDS != 0 { 4 } else { 0 };
    let length_bytes = 1 << (flags & 3);
    let prefix_bytes = 6 + times_bytes + thresholds_bytes + length_bytes;
    let prefix = reader.read_signed(address, prefix_bytes, SIGNATURE, STRUCTURE)?;
    let mut fields = Fields::new(&prefix, STRUCTURE);
    fields.version(2..=2)?;
    fields.skip(1 + times_bytes + thresholds_bytes)?;
    let len_bytes = fields.number(length_bytes)?;
    let whole = reader.read_checked(address, prefix_bytes.saturating_add(len_bytes), SIGNATURE, STRUCTURE)?;
    let framing = Framing { is_version_1: false, has_order: flags & TRACKS_ORDER != 0 };
    Ok((framing, (address + prefix_bytes, whole[prefix.len()..].to_vec())))
}

fn read_continuation(reader: &mut Reader<'_>, message: &Message, framing: Framing) -> Result<(u64, Vec<u8>)> {
    let mut fields = Fields::new(&message.body, STRUCTURE);
    let (address, len_bytes) = (fields.number(8)?, fields.number(8)?);
    if framing.is_version_1 {
        return Ok((address, reader.read(address, len_bytes, STRUCTURE)?));
    }
    let block = reader.read_checked(address, len_bytes.saturating_sub(CHECKSUM_BYTES), b"OCHK", STRUCTURE)?;
    Ok((address + 4, block))
}

fn split_block(block: &[u8], block_address: u64, framing: Framing) -> Result<Vec<Message>> {
    let (kind_bytes, reserved_bytes) = if framing.is_version_1 { (2, 3) } else { (1, 0) };
    let order_bytes = if framing.has_order { 2 } else { 0 };
    let mut fields = Fields::new(block, STRUCTURE);
    let mut messages = Vec::new();
    // A block may end in a gap that is too short for a message.
    while fields.rest().len() as u64 >= kind_bytes + 3 + reserved_bytes + order_bytes {
        let kind = fields.number(kind_bytes)? as u16;
        let len_bytes = fields.number(2)?;
        let flags = fields.byte()?;
        fields.skip(reserved_bytes)?;
        let order = fields.number(order_bytes)? as u16;
        let address = block_address + (block.len() - fields.rest().len()) as u64;
        messages.push(Message { kind, flags, order, body: fields.take(len_bytes)?.to_vec(), address });
    }
    Ok(messages)
}

/// The address of the named type that a shared message stands for.
pub fn shared_address(body: &[u8]) -> Result<u64> {
    const IN_SHARED_HEAP: u8 = 1;
    let mut fields = Fields::new(body, "a shared message");
    let version = fields.version(1..=3)?;
    if fields.byte()? == IN_SHARED_HEAP && version == 3 {
        return Err(unsupported("it was created with a table of shared messages; `h5repack` makes a plain copy"));
    }
    fields.skip(if version == 1 { 14 } else { 0 })?;
    fields.address()?.ok_or_else(|| damaged("a shared message has no address"))
}

/// A version 2 header. netCDF writes only to files that track the order of their attributes.
pub fn encode(messages: &[Message]) -> Result<Vec<u8>> {
    let mut block = Vec::new();
    for message in messages {
        if message.body.len() > MAX_MESSAGE_BYTES {
            return Err(unsupported("it has an attribute or a link of more than 64 KiB"));
        }
        block.put(message.kind.into(), 1);
        block.put(message.body.len() as u64, 2);
        block.push(message.flags);
        block.put(message.order.into(), 2);
        block.extend(&message.body);
    }
    let mut bytes = SIGNATURE.to_vec();
    bytes.extend([2, HAS_4_BYTE_LENGTH | TRACKS_ORDER | INDEXES_ORDER]);
    bytes.put(block.len() as u64, 4);
    bytes.extend(block);
    bytes.put_checksum();
    Ok(bytes)
}
