//! A chunked array, and the way of one of its chunks to and from a store.

use super::grid::ChunkGrid;
use super::store::{Chunk, ChunkStore};
use crate::codec::{Pipeline, Workspace};
use crate::pages::PAGE_BYTES;
use crate::storage::AlignedBuffer;
use crate::{Error, Result};

/// What must be known of an array to write and read its chunks.
#[derive(Clone, Debug)]
pub struct ChunkedArray {
    pub(super) name: String,
    pub(super) grid: ChunkGrid,
    /// Copies of the fill value, so many that filling is a few long copies.
    fills: Vec<u8>,
    codecs: Pipeline,
}

impl ChunkedArray {
    /// `name` is for error messages. `fill` is one element as the file holds it: what no rank has written reads as it.
    pub fn new(name: impl Into<String>, grid: ChunkGrid, fill: &[u8], codecs: Pipeline) -> Result<Self> {
        const FILLS_BYTES: usize = 512;
        if fill.len() as u64 != grid.element_bytes() {
            let cause = format!("the fill value has {} bytes, but an element has {}", fill.len(), grid.element_bytes());
            return Err(Error::invalid(cause));
        }
        Ok(Self { name: name.into(), grid, fills: fill.repeat(FILLS_BYTES.div_ceil(fill.len())), codecs })
    }

    /// How it is cut into chunks.
    pub fn grid(&self) -> &ChunkGrid {
        &self.grid
    }

    /// The most bytes that one of its chunks takes in a store.
    pub fn max_encoded_bytes(&self) -> usize {
        self.codecs.max_encoded_bytes(self.grid.chunk_bytes())
    }

    /// Sets whole elements to the fill value.
    pub(super) fn fill(&self, elements: &mut [u8]) {
        for stretch in elements.chunks_mut(self.fills.len()) {
            stretch.copy_from_slice(&self.fills[..stretch.len()]);
        }
    }

    pub(super) fn is_filled(&self, elements: &[u8]) -> bool {
        elements.chunks(self.fills.len()).all(|stretch| self.fills.starts_with(stretch))
    }

    /// Decodes what `store` has of `chunk` into `decoded`. Returns `false`, and leaves that alone, if it has nothing.
    pub(super) fn load(
        &self,
        chunk: Chunk,
        decoded: &mut [u8],
        store: &mut dyn ChunkStore,
        workspace: &mut Workspace,
    ) -> Result<bool> {
        let named = |error| self.name_chunk(chunk, error);
        let Some(encoded) = store.load(chunk, self.max_encoded_bytes()).map_err(named)? else { return Ok(false) };
        let outcome = match encoded.skipped_codecs {
            0 => self.codecs.decode(encoded.bytes, decoded, workspace),
            mask => self.codecs.skipping(mask).decode(encoded.bytes, decoded, workspace),
        };
        outcome.map(|()| true).map_err(named)
    }

    pub(super) fn store(
        &self,
        chunk: Chunk,
        decoded: &[u8],
        store: &mut dyn ChunkStore,
        workspace: &mut Workspace,
    ) -> Result<()> {
        let mut encode = |encoded: &mut [u8]| self.codecs.encode(decoded, encoded, workspace);
        store.store(chunk, self.max_encoded_bytes(), &mut encode).map_err(|error| self.name_chunk(chunk, error))
    }

    /// Whether a chunk is long enough for a write of its own, and can be stored from the buffer that it was assembled in.
    pub(super) fn is_stored_in_place(&self) -> bool {
        const LEAST_BYTES: usize = 512 << 10;
        self.codecs.keeps_bytes() && self.grid.chunk_bytes() > LEAST_BYTES
    }

    /// Stores the chunk at the start of `buffer`, and returns a buffer that is at least as long.
    pub(super) fn store_in_place(
        &self,
        chunk: Chunk,
        mut buffer: AlignedBuffer,
        store: &mut dyn ChunkStore,
    ) -> Result<AlignedBuffer> {
        let (chunk_bytes, room_bytes) =
            (self.grid.chunk_bytes(), self.max_encoded_bytes().next_multiple_of(PAGE_BYTES));
        if buffer.len() < room_bytes {
            // The longer buffer then goes round in place of this one.
            let mut longer = AlignedBuffer::zeroed(room_bytes);
            longer[..chunk_bytes].copy_from_slice(&buffer[..chunk_bytes]);
            buffer = longer;
        }
        let len_bytes = self.codecs.encode_in_place(&mut buffer, chunk_bytes);
        store.store_buffer(chunk, buffer, len_bytes).map_err(|error| self.name_chunk(chunk, error))
    }

    fn name_chunk(&self, chunk: Chunk, error: Error) -> Error {
        error.context(format_args!("the chunk of {:?} at {:?}", self.name, self.grid.chunk_start(chunk.number)))
    }
}
