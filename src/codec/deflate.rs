//! Deflate, inside a zlib or a gzip wrapper.

use zlib_rs::{DeflateConfig, DeflateFlush, Inflate, InflateFlush, Status};

use super::planes::{Look, look_at};
use super::traits::{Codec, Workspace, damaged};
use crate::{Error, ErrorKind, Result};

/// The largest window, which is also how zlib is asked for its own wrapper.
const ZLIB_WINDOW_BITS: u8 = 15;
/// Adding 16 asks for gzip's wrapper.
const GZIP_WINDOW_BITS: u8 = ZLIB_WINDOW_BITS + 16;
/// Planes are judged in stretches of this length, so that noise in one place does not speak for the rest.
const STRETCH_BYTES: usize = 128 << 10;
/// Shorter planes are compressed as one stream, since each change of level costs a few bytes.
const LEAST_PLANE_BYTES: usize = 8 << 10;

/// Deflate, as Zarr's `gzip` codec or HDF5's deflate filter stores it.
#[derive(Clone, Copy, Debug)]
pub struct Deflate {
    level: i32,
    window_bits: u8,
    planes: usize,
}

impl Deflate {
    /// With a zlib wrapper (RFC 1950), as in HDF5. Levels go from 0, which stores, to 9.
    pub fn zlib(level: u32) -> Self {
        // zlib-rs's level 1 uses fixed codes, and gives a fifth more bytes than zlib's. Its level 2 matches that.
        let level = if level == 1 { 2 } else { level.min(9) as i32 };
        Self { level, window_bits: ZLIB_WINDOW_BITS, planes: 1 }
    }

    /// With a gzip wrapper (RFC 1952), as in Zarr.
    pub fn gzip(level: u32) -> Self {
        Self { window_bits: GZIP_WINDOW_BITS, ..Self::zlib(level) }
    }

    /// Says that the input was [shuffled](super::Shuffle) with this element size. Planes of noise are then stored
    /// without a search, in a stream that any reader takes.
    #[must_use]
    pub fn after_shuffle(self, element_bytes: usize) -> Self {
        Self { planes: element_bytes.max(1), ..self }
    }

    /// Returns `None` if the result does not fit.
    pub(super) fn compress(&self, decoded: &[u8], encoded: &mut [u8]) -> Option<usize> {
        let config = DeflateConfig { level: self.level, window_bits: self.window_bits.into(), ..Default::default() };
        let mut stream = zlib_rs::Deflate::new_with_config(config);
        let plane_bytes = decoded.len() / self.planes;
        if self.planes > 1 && plane_bytes >= LEAST_PLANE_BYTES {
            for stretch in decoded.chunks(plane_bytes).flat_map(|plane| plane.chunks(STRETCH_BYTES)) {
                let is_noise = look_at(stretch) == Look::Noise;
                stream.set_level(if is_noise { 0 } else { self.level }).ok()?;
                // The level can change only at the end of a block.
                let rest = &mut encoded[stream.total_out() as usize..];
                stream.compress(stretch, rest, DeflateFlush::SyncFlush).ok()?;
            }
        }
        let input = &decoded[stream.total_in() as usize..];
        let rest = &mut encoded[stream.total_out() as usize..];
        let status = stream.compress(input, rest, DeflateFlush::Finish).ok()?;
        (status == Status::StreamEnd).then_some(stream.total_out() as usize)
    }

    pub(super) fn decompress(&self, encoded: &[u8], decoded: &mut [u8]) -> Result<usize> {
        let mut stream = Inflate::new(true, self.window_bits);
        match stream.decompress(encoded, decoded, InflateFlush::Finish) {
            Ok(Status::StreamEnd) => Ok(stream.total_out() as usize),
            Ok(_) => Err(damaged("its deflate stream is cut short, or holds too much")),
            Err(error) => {
                let cause = stream.error_message().unwrap_or(error.as_str());
                Err(damaged(format!("deflate cannot decompress it: {cause}")))
            }
        }
    }
}

impl Codec for Deflate {
    fn max_encoded_bytes(&self, decoded_bytes: usize) -> usize {
        // Fixed codes take up to nine bits for a byte, and a gzip header can hold a name.
        decoded_bytes + decoded_bytes / 7 + 1024
    }

    fn encode(&self, decoded: &[u8], encoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        let failed = || Error::new(ErrorKind::Unsupported, "deflate needs more room than its bound allows");
        self.compress(decoded, encoded).ok_or_else(failed)
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        self.decompress(encoded, decoded)
    }
}
