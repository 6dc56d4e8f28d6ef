//! Chunked arrays, for authors of formats.
//!
//! [`Chunks`] takes every rank's part of some arrays, and assembles each chunk at one rank, its aggregator. That rank
//! encodes the chunk while it is in cache and hands it to a [`ChunkStore`]. So parts need not meet the edges of
//! chunks, no two ranks ever share a chunk, and a partly written chunk keeps its other values.
//!
//! For a format that keeps all chunks in one file, [`SharedFile`] is such a store, and the format supplies only a
//! [`ChunkIndex`]. The manual's page on embedding has an example.

mod array;
mod batch;
mod cache;
mod deal;
mod decoder;
mod depth;
mod encoder;
mod foresight;
mod fragments;
mod grid;
mod mapped;
mod read_ahead;
mod shared_file;
mod space;
mod store;
mod transfer;

pub use array::ChunkedArray;
pub(crate) use batch::Piece;
pub use batch::{ChunkReads, ChunkWrites};
pub(crate) use depth::{MAX_TRANSFERS, QUEUED_WRITE_BYTES, has_room_for_write, write_depth_bytes};
pub use grid::ChunkGrid;
pub(crate) use read_ahead::{Location, ReadAhead};
pub use shared_file::{ChunkIndex, SharedFile};
pub use store::{Chunk, ChunkStore, Encode, Encoded, Place};
pub use transfer::Chunks;
