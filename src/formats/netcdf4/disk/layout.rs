//! Where a dataset's elements lie, and what those hold that lie nowhere.

use std::ops::Range;

use super::bytes::{Fields, Put, damaged, unsupported};
use super::header::{Message, kind};
use crate::Result;

const COMPACT: u8 = 0;
const CONTIGUOUS: u8 = 1;
const CHUNKED: u8 = 2;

const HAS_PLAIN_EDGES: u8 = 0x01;
const IS_SINGLE_FILTERED: u8 = 0x02;

/// A chunk in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoredChunk {
    pub address: u64,
    pub len_bytes: u32,
    /// Has a bit set for each filter that the writer left out.
    pub skipped_filters: u32,
}

impl StoredChunk {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.len_bytes.into())
    }
}

#[derive(Clone)]
pub enum Layout {
    /// In one piece, inside the dataset's header.
    Compact { address: u64, bytes: Vec<u8> },
    /// In one piece, which has no address until it is first written.
    Contiguous { address: Option<u64>, len_bytes: u64 },
    Chunked {
        chunk_shape: Vec<u64>,
        /// Whether chunks that stick out of the dataset skip all filters.
        has_plain_edges: bool,
        index: Index,
        /// Of the index. There is none until a chunk is written.
        address: Option<u64>,
    },
    /// Why fcoll cannot reach the elements.
    Other(&'static str),
}

/// How the chunks of a dataset are listed.
#[derive(Clone, Copy)]
pub enum Index {
    BTree1,
    /// The address is that of the only chunk. If it is filtered, it has this length and skipped these filters.
    Single(Option<(u32, u32)>),
    /// All chunks lie one after another, unfiltered.
    Implicit,
    FixedArray,
    ExtensibleArray,
    BTree2,
}

impl Layout {
    pub fn parse(message: &Message) -> Result<Self> {
        let mut fields = Fields::new(&message.body, "a dataset's layout");
        let version = fields.version(1..=5)?;
        if version < 3 {
            return Ok(Self::Other("it has the layout of HDF5 before 1.6.3; `h5repack` makes a newer copy"));
        }
        match fields.byte()? {
            COMPACT => {
                let len_bytes = fields.number(2)?;
                Ok(Self::Compact { address: message.address + 4, bytes: fields.take(len_bytes)?.to_vec() })
            }
            CONTIGUOUS => Ok(Self::Contiguous { address: fields.address()?, len_bytes: fields.number(8)? }),
            CHUNKED if version == 3 => {
                let (axes, address) = (fields.byte()?, fields.address()?);
                let chunk_shape = parse_chunk_shape(&mut fields, axes, 4)?;
                Ok(Self::Chunked { chunk_shape, has_plain_edges: false, index: Index::BTree1, address })
            }
            CHUNKED => {
                let (flags, axes, length_bytes) = (fields.byte()?, fields.byte()?, fields.number(1)?);
                let chunk_shape = parse_chunk_shape(&mut fields, axes, length_bytes)?;
                let index = parse_index(&mut fields, flags)?;
                let has_plain_edges = flags & HAS_PLAIN_EDGES != 0;
                Ok(Self::Chunked { chunk_shape, has_plain_edges, index, address: fields.address()? })
            }
            _ => Ok(Self::Other("it is virtual: its elements lie in other datasets")),
        }
    }

    /// Whether the file may hold elements outside the dataset's header.
    pub fn has_data(&self) -> bool {
        !matches!(self, Self::Contiguous { address: None, .. } | Self::Chunked { address: None, .. })
    }

    /// The message for a layout that fcoll writes, or `None` for one that it can only keep as it was.
    pub fn encode(&self, element_bytes: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![3];
        match self {
            Self::Contiguous { address, len_bytes } => {
                bytes.push(CONTIGUOUS);
                bytes.put_address(*address);
                bytes.put(*len_bytes, 8);
            }
            Self::Chunked { chunk_shape, index: Index::BTree1, address, .. } => {
                bytes.extend([CHUNKED, chunk_shape.len() as u8 + 1]);
                bytes.put_address(*address);
                chunk_shape.iter().for_each(|&length| bytes.put(length, 4));
                bytes.put(element_bytes, 4);
            }
            _ => return None,
        }
        Some(bytes)
    }
}

/// The stored shape has one more axis, for the bytes of an element.
fn parse_chunk_shape(fields: &mut Fields<'_>, axes: u8, length_bytes: u64) -> Result<Vec<u64>> {
    let mut shape = (0..axes).map(|_| fields.number(length_bytes)).collect::<Result<Vec<_>>>()?;
    shape.pop();
    if shape.is_empty() || shape.contains(&0) {
        return Err(damaged(format!("a dataset has chunks of {shape:?}")));
    }
    Ok(shape)
}

/// The settings of an index are skipped, since its header repeats them.
fn parse_index(fields: &mut Fields<'_>, flags: u8) -> Result<Index> {
    match fields.byte()? {
        1 if flags & IS_SINGLE_FILTERED != 0 => {
            let len_bytes = u32::try_from(fields.number(8)?).unwrap_or(u32::MAX);
            Ok(Index::Single(Some((len_bytes, fields.number(4)? as u32))))
        }
        1 => Ok(Index::Single(None)),
        2 => Ok(Index::Implicit),
        3 => fields.skip(1).map(|()| Index::FixedArray),
        4 => fields.skip(5).map(|()| Index::ExtensibleArray),
        5 => fields.skip(6).map(|()| Index::BTree2),
        other => Err(unsupported(format!("a dataset has a chunk index of the unknown type {other}"))),
    }
}

const HAS_FILL_VALUE: u8 = 0x20;

/// One element, or no bytes if the fill value is zero or undefined.
pub fn parse_fill(message: &Message) -> Result<Vec<u8>> {
    let mut fields = Fields::new(&message.body, "a fill value");
    let has_value = match message.kind {
        kind::OLD_FILL => true,
        _ if fields.version(1..=3)? == 3 => fields.byte()? & HAS_FILL_VALUE != 0,
        _ => fields.take(3)?[2] != 0,
    };
    let len_bytes = if has_value { fields.number(4)? } else { 0 };
    Ok(fields.take(len_bytes)?.to_vec())
}

pub fn encode_fill(fill: &[u8], layout: &Layout) -> Vec<u8> {
    const ALLOCATE_LATE: u8 = 0x02;
    const ALLOCATE_BY_CHUNK: u8 = 0x03;
    const FILL_IF_SET: u8 = 0x08;
    let allocation = if matches!(layout, Layout::Chunked { .. }) { ALLOCATE_BY_CHUNK } else { ALLOCATE_LATE };
    let mut bytes = vec![3, allocation | FILL_IF_SET];
    if !fill.is_empty() {
        bytes[1] |= HAS_FILL_VALUE;
        bytes.put(fill.len() as u64, 4);
        bytes.extend(fill);
    }
    bytes
}
