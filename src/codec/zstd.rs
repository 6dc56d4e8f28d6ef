//! Zstandard.

use structured_zstd::decoding::{ContentChecksum, FrameDecoder};
use structured_zstd::encoding::{
    CompressionLevel, CompressionParameters, LiteralCompressionMode, compress_with_parameters,
};

use super::traits::{Codec, Workspace, damaged};
use crate::Result;

const MAGIC: u32 = 0xFD2F_B528;
/// In the descriptor, which follows the magic number.
const HAS_CHECKSUM: u8 = 0x04;
/// A level at which zstd tries for a repeat only about once in this many bytes.
const SKIPPING_LEVEL: i32 = -4096;
/// The most that one block of a frame holds.
pub(super) const MAX_RUN_BYTES: usize = 128 << 10;

/// A Zstandard frame (RFC 8878), as Zarr's `zstd` codec and HDF5's filter 32015 store it.
#[derive(Clone, Copy, Debug)]
pub struct Zstd {
    level: i32,
    with_checksum: bool,
}

/// How hard zstd works on some bytes.
#[derive(Clone, Copy)]
pub(super) enum Effort {
    /// As zstd defines this level.
    Level(i32),
    /// It hardly looks for repeats, and gives frequent bytes short codes.
    EntropyOnly,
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

    fn encode(&self, decoded: &[u8], encoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        let mut frame = compress(decoded, Effort::Level(self.level));
        if self.with_checksum {
            frame[size_of_val(&MAGIC)] |= HAS_CHECKSUM;
            frame.extend((twox_hash::XxHash64::oneshot(0, decoded) as u32).to_le_bytes());
        }
        encoded[..frame.len()].copy_from_slice(&frame);
        Ok(frame.len())
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8], workspace: &mut Workspace) -> Result<usize> {
        decompress(encoded, decoded, &mut workspace.zstd_decoder)
    }
}

/// One frame, without a checksum. The library's reusable compressor is a little faster, but it is generic, and would
/// add most of a minute to every optimised build of this crate.
pub(super) fn compress(bytes: &[u8], effort: Effort) -> Vec<u8> {
    let parameters = match effort {
        Effort::Level(level) => CompressionParameters::builder(CompressionLevel::from_level(level)),
        Effort::EntropyOnly => CompressionParameters::builder(CompressionLevel::from_level(SKIPPING_LEVEL))
            .literal_compression(LiteralCompressionMode::Enable),
    };
    compress_with_parameters(bytes, &parameters.build().expect("no parameter with bounds is set"))
}

/// The `decoder` is made on first use, which takes longer than a small chunk does.
pub(super) fn decompress(encoded: &[u8], decoded: &mut [u8], decoder: &mut Option<Box<FrameDecoder>>) -> Result<usize> {
    let decoder = decoder.get_or_insert_with(|| {
        let mut decoder = Box::new(FrameDecoder::new());
        decoder.set_content_checksum(ContentChecksum::Verify);
        decoder
    });
    decoder.decode_all(encoded, decoded).map_err(|error| damaged(format!("zstd cannot decompress it: {error}")))
}

/// The frame for `len_bytes` copies of `byte`. The library takes as long over this as over a plane with real contents.
pub(super) fn frame_of_run(byte: u8, len_bytes: usize) -> [u8; 13] {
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
