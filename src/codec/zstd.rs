//! Zstandard.

use super::contexts::{Contexts, Effort};
use super::traits::{Codec, Workspace, damaged};
use crate::Result;

/// A Zstandard frame (RFC 8878), as Zarr's `zstd` codec and HDF5's filter 32015 store it.
#[derive(Clone, Copy, Debug)]
pub struct Zstd {
    level: i32,
    with_checksum: bool,
}

impl Zstd {
    /// Compresses at `level`: 1 is fast, 22 is thorough, and 0 means 3.
    pub fn new(level: i32) -> Self {
        Self { level, with_checksum: false }
    }

    /// Whether frames end in a checksum of their contents. One that is there is always verified.
    #[must_use]
    pub fn with_checksum(self, with_checksum: bool) -> Self {
        Self { with_checksum, ..self }
    }
}

impl Codec for Zstd {
    fn max_encoded_bytes(&self, decoded_bytes: usize) -> usize {
        // The reference library's bound is a 256th more, and 64 bytes.
        decoded_bytes + decoded_bytes / 128 + 1024
    }

    fn encode(&self, decoded: &[u8], encoded: &mut [u8], workspace: &mut Workspace) -> Result<usize> {
        let frame = workspace.contexts.zstd_frame(decoded, Effort::Level(self.level), self.with_checksum);
        encoded[..frame.len()].copy_from_slice(frame);
        Ok(frame.len())
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8], workspace: &mut Workspace) -> Result<usize> {
        decompress(encoded, decoded, &mut workspace.contexts)
    }
}

pub(super) fn decompress(encoded: &[u8], decoded: &mut [u8], contexts: &mut Contexts) -> Result<usize> {
    let decoder = contexts.zstd_decoder();
    decoder.decode_all(encoded, decoded).map_err(|error| damaged(format!("zstd cannot decompress it: {error}")))
}

/// The most that one block of a frame holds.
pub(super) const MAX_RUN_BYTES: usize = 128 << 10;

/// The frame for `len_bytes` copies of `byte`. The library takes as long over this as over a plane with real contents.
pub(super) fn frame_of_run(byte: u8, len_bytes: usize) -> [u8; 13] {
    const MAGIC: u32 = 0xFD2F_B528;
    /// A single segment, whose length follows in four bytes.
    const DESCRIPTOR: u8 = 0xA0;
    /// The frame's last block, which repeats one byte.
    const LAST_RUN_BLOCK: u32 = 0b011;
    let len_bytes = len_bytes as u32;
    let mut frame = [0; 13];
    frame[..4].copy_from_slice(&MAGIC.to_le_bytes());
    frame[4] = DESCRIPTOR;
    frame[5..9].copy_from_slice(&len_bytes.to_le_bytes());
    frame[9..12].copy_from_slice(&(len_bytes << 3 | LAST_RUN_BLOCK).to_le_bytes()[..3]);
    frame[12] = byte;
    frame
}
