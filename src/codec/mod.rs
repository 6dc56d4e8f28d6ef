//! Codecs turn the bytes of a chunk into what a file stores, and back. All of them are pure Rust.
//!
//! A format lists them in a [`Pipeline`], and may add a [`Codec`] of its own.
//!
//! ```
//! use fcoll::codec::{Checksum, Pipeline, Shuffle, Workspace, Zstd};
//!
//! let pipeline = Pipeline::new().then(Shuffle::new(4)).then(Zstd::new(1)).then(Checksum::Crc32c);
//! let chunk: Vec<u8> = (0..1000_u32).flat_map(u32::to_le_bytes).collect();
//! let mut workspace = Workspace::default();
//!
//! let mut encoded = vec![0; pipeline.max_encoded_bytes(chunk.len())];
//! let encoded_bytes = pipeline.encode(&chunk, &mut encoded, &mut workspace)?;
//! assert!(encoded_bytes < chunk.len() / 4);
//!
//! let mut decoded = vec![0; chunk.len()];
//! pipeline.decode(&encoded[..encoded_bytes], &mut decoded, &mut workspace)?;
//! assert_eq!(decoded, chunk);
//! # Ok::<(), fcoll::Error>(())
//! ```

mod blosc;
mod checksum;
mod deflate;
mod fletcher;
mod pipeline;
mod planes;
mod shuffle;
#[cfg(test)]
mod tests;
mod traits;
mod zstd;

pub use blosc::{Blosc, BloscCompressor, BloscShuffle};
pub use checksum::Checksum;
pub use deflate::Deflate;
pub use pipeline::Pipeline;
pub use shuffle::Shuffle;
pub use traits::{Codec, Workspace};
pub use zstd::Zstd;
