//! Which file holds which chunk.

use std::path::{Path, PathBuf};

use super::array::Array;
use super::index::IndexFormat;
use super::keys::KeyEncoding;
use crate::chunks::{Chunk, ChunkGrid};

/// Names a file of chunks: a shard, or a plain chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ShardId {
    pub array: usize,
    pub number: u64,
}

/// How one array lies in its directory.
pub(super) struct Layout {
    pub directory: PathBuf,
    /// Its length along the first axis may be out of date, which changes no chunk's number or place.
    pub grid: ChunkGrid,
    pub keys: KeyEncoding,
    pub index: Option<IndexFormat>,
    pub max_encoded_bytes: usize,
}

impl Layout {
    pub fn new(root: &Path, node: &str, array: &Array) -> Self {
        Self {
            directory: root.join(node),
            grid: array.chunked.grid().clone(),
            keys: array.keys,
            index: array.index,
            max_encoded_bytes: array.chunked.max_encoded_bytes(),
        }
    }

    pub fn chunks_per_shard(&self) -> usize {
        self.grid.chunks_per_shard() as usize
    }

    pub fn shard_of(&self, chunk: Chunk) -> ShardId {
        ShardId { array: chunk.array, number: chunk.number / self.grid.chunks_per_shard() }
    }

    /// The position of a chunk in its shard's index.
    pub fn entry_of(&self, chunk: Chunk) -> usize {
        (chunk.number % self.grid.chunks_per_shard()) as usize
    }

    pub fn path_of(&self, shard: ShardId) -> PathBuf {
        self.directory.join(self.keys.key(&self.grid.shard_position(shard.number)))
    }
}
