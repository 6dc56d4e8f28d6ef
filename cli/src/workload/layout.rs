//! Datatypes written down but not yet built, so that building can be timed and the same tree can be given to MPI.

use fcoll::{Datatype, Distribution, Order, Primitive};

/// Bytes in one of the `u64` words that most workloads consist of.
pub const WORD_BYTES: u64 = 8;

/// A tree of datatype constructors. Offsets and strides are in bytes, and arrays are in C order.
#[derive(Clone)]
pub enum Layout {
    Byte,
    Word,
    Contiguous {
        count: u64,
        of: Box<Layout>,
    },
    Strided {
        count: u64,
        block_len: u64,
        stride_bytes: u64,
        of: Box<Layout>,
    },
    /// Runs of words.
    Indexed {
        lens: Vec<u64>,
        offsets_bytes: Vec<i64>,
    },
    /// Members with their offsets.
    Struct(Vec<(u64, Layout)>),
    Resized {
        extent_bytes: u64,
        of: Box<Layout>,
    },
    /// A box within an array of words.
    Subarray {
        whole: Vec<u64>,
        part: Vec<u64>,
        start: Vec<u64>,
    },
    /// One rank's square tiles of a matrix of words.
    BlockCyclic {
        rank: usize,
        side: u64,
        tile_side: u64,
        grid: [u64; 2],
    },
    /// A datatype from a recorded pattern.
    Recorded(Datatype),
}

impl Layout {
    /// Consecutive bytes: whole words if the length allows it.
    pub fn run(len_bytes: u64) -> Self {
        if len_bytes.is_multiple_of(WORD_BYTES) {
            Self::Word.times(len_bytes / WORD_BYTES)
        } else {
            Self::Byte.times(len_bytes)
        }
    }

    pub fn times(self, count: u64) -> Self {
        Self::Contiguous { count, of: Box::new(self) }
    }

    pub fn strided(self, count: u64, block_len: u64, stride_bytes: u64) -> Self {
        Self::Strided { count, block_len, stride_bytes, of: Box::new(self) }
    }

    /// The same bytes, repeating every `extent_bytes`.
    pub fn every(self, extent_bytes: u64) -> Self {
        Self::Resized { extent_bytes, of: Box::new(self) }
    }

    pub fn subarray(whole: &[u64], part: &[u64], start: &[u64]) -> Self {
        Self::Subarray { whole: whole.to_vec(), part: part.to_vec(), start: start.to_vec() }
    }

    pub fn build(&self) -> fcoll::Result<Datatype> {
        let word = || Datatype::primitive(Primitive::U64);
        match self {
            Self::Byte => Ok(Datatype::byte()),
            Self::Word => Ok(word()),
            Self::Contiguous { count, of } => of.build()?.contiguous(*count),
            Self::Strided { count, block_len, stride_bytes, of } => {
                of.build()?.hvector(*count, *block_len, stride_bytes.cast_signed())
            }
            Self::Indexed { lens, offsets_bytes } => word().hindexed(lens, offsets_bytes),
            Self::Struct(members) => {
                let built = members.iter().map(|(offset, member)| Ok((1, offset.cast_signed(), member.build()?)));
                Datatype::structure(&built.collect::<fcoll::Result<Vec<_>>>()?)
            }
            Self::Resized { extent_bytes, of } => of.build()?.resized(0, extent_bytes.cast_signed()),
            Self::Subarray { whole, part, start } => word().subarray(whole, part, start),
            Self::BlockCyclic { rank, side, tile_side, grid } => {
                word().darray(*rank, &[*side; 2], &[Distribution::Cyclic(*tile_side); 2], grid, Order::C)
            }
            Self::Recorded(datatype) => Ok(datatype.clone()),
        }
    }
}
