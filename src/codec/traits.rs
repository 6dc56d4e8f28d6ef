//! What a codec is, and the memory that it works in.

use structured_zstd::decoding::FrameDecoder;

use crate::{Error, ErrorKind, Result};

/// One reversible step from bytes to bytes.
///
/// The caller provides the output, so a chunk that claims an absurd size can never make a codec take memory.
pub trait Codec: Send + Sync {
    /// The most bytes that any writer of this codec makes of `decoded_bytes`. A longer chunk counts as damaged.
    fn max_encoded_bytes(&self, decoded_bytes: usize) -> usize;

    /// Encodes into the start of `encoded`, which has room for [`max_encoded_bytes`](Self::max_encoded_bytes), and
    /// returns the length.
    fn encode(&self, decoded: &[u8], encoded: &mut [u8], workspace: &mut Workspace) -> Result<usize>;

    /// Decodes into the start of `decoded`, and returns the length. `encoded` may hold anything at all.
    ///
    /// # Errors
    /// [`ErrorKind::Damaged`] if the input is malformed, or holds more than fits.
    fn decode(&self, encoded: &[u8], decoded: &mut [u8], workspace: &mut Workspace) -> Result<usize>;

    /// For a codec that does nothing but append a 32-bit checksum in little-endian order: the function that computes
    /// it. A pipeline then spares the copy.
    fn checksum(&self) -> Option<fn(&[u8]) -> u32> {
        None
    }
}

/// The buffers and decoders that one thread reuses from chunk to chunk. They are made on first use.
#[derive(Default)]
pub struct Workspace {
    pub(super) zstd_decoder: Option<Box<FrameDecoder>>,
    /// Holds a shuffled block inside a codec.
    pub(super) block: Vec<u8>,
    /// Hold what passes from one codec of a pipeline to the next.
    pub(super) between: [Vec<u8>; 2],
}

/// The first `len_bytes` of a buffer that is reused, and so holds anything.
pub(super) fn room(buffer: &mut Vec<u8>, len_bytes: usize) -> &mut [u8] {
    if buffer.len() < len_bytes {
        *buffer = vec![0; len_bytes];
    }
    &mut buffer[..len_bytes]
}

/// The start of `decoded` that takes `len_bytes` of output.
pub(super) fn output(decoded: &mut [u8], len_bytes: usize) -> Result<&mut [u8]> {
    let room_bytes = decoded.len();
    let too_long = || damaged(format!("it holds {len_bytes} bytes, where at most {room_bytes} belong"));
    decoded.get_mut(..len_bytes).ok_or_else(too_long)
}

pub(super) fn damaged(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Damaged, cause)
}
