//! What a strategy knows: the call and the machine.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Which way the bytes move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From memory to the file.
    Write,
    /// From the file to memory.
    Read,
}

/// The summary of one collective call, equal on all ranks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// Whether the call writes or reads.
    pub direction: Direction,
    /// The smallest range of the file that holds every piece and every declared region.
    pub range: Range<u64>,
    /// The bytes that all ranks move.
    pub bytes: u64,
    /// An estimate of the contiguous pieces on all ranks.
    pub pieces: u64,
    /// The ranks that move at least one byte.
    pub active_ranks: usize,
    /// The most bytes that one rank moves.
    pub largest_rank_bytes: u64,
    /// It is proved that no two ranks' ranges intersect. A rank's range is usually the hull of its pieces; where it
    /// moves long arrays that interleave in its memory, each of them counts on its own.
    pub disjoint: bool,
    /// Set if a visitor or a fill needs every window once, at one aggregator, with boundaries on multiples of this.
    pub block_bytes: Option<u64>,
}

impl Facts {
    /// The length of [`range`](Self::range).
    pub fn span_bytes(&self) -> u64 {
        crate::ranges::len(&self.range)
    }

    /// The mean length of a contiguous piece.
    pub fn mean_piece_bytes(&self) -> u64 {
        self.bytes / self.pieces.max(1)
    }
}

/// How a parallel file system deals a file to its storage targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stripes {
    /// The length of one stripe.
    pub bytes: u64,
    /// The number of targets: stripe `s` lies on target `s % count`.
    pub count: u32,
}

/// Where the ranks run and what holds the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The node of each rank, numbered densely from 0.
    pub nodes: Vec<usize>,
    /// The cores of one node.
    pub cores: usize,
    /// The file system is attached to this node, not reached over a network.
    pub local: bool,
    /// The file system's block size.
    pub block_bytes: u64,
    /// The file's striping, if it has any.
    pub stripes: Option<Stripes>,
}
