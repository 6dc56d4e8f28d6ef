//! Blosc's container (format 2, as c-blosc 1 writes it): shuffled blocks, whose planes are compressed one by one.
//!
//! A header of 16 bytes is followed by each block's offset, and then the blocks. A block is one stream, or one for
//! each plane. A stream is its length and its bytes, which are compressed unless that length is the plain one.

use structured_zstd::decoding::FrameDecoder;

use super::deflate::Deflate;
use super::planes::{Look, look_at};
use super::shuffle::{shuffle, unshuffle, unshuffle_bits};
use super::traits::{Codec, Workspace, damaged, output, room};
use super::zstd::{self, Effort};
use crate::{Error, ErrorKind, Result};

const HEADER_BYTES: usize = 16;
const FORMAT_VERSION: u8 = 2;
const COMPRESSOR_VERSION: u8 = 1;

const BYTE_SHUFFLED: u8 = 0x01;
/// The header is followed by the plain bytes.
const COPIED: u8 = 0x02;
const BIT_SHUFFLED: u8 = 0x04;
const NOT_SPLIT: u8 = 0x10;
/// The top three bits of the flags name the compressor.
const COMPRESSOR_SHIFT: u8 = 5;

/// Readers split a block into planes only within these two limits.
const MAX_PLANES: usize = 16;
const LEAST_PLANE_BYTES: usize = 128;
/// A block and its shuffled copy fit the second-level cache together.
const BLOCK_BYTES: usize = 512 << 10;

/// The library that compresses Blosc's streams. The numbers are those of the header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BloscCompressor {
    /// LZ4, which also reads `lz4hc`.
    Lz4 = 1,
    /// Deflate.
    Zlib = 3,
    /// Zstandard.
    Zstd = 4,
}

/// How Blosc regroups a block before compressing it. Every chunk says which it used, and any is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BloscShuffle {
    /// Not at all.
    None,
    /// By bytes.
    Bytes,
}

/// Zarr's `blosc` codec, and HDF5's filter 32001.
#[derive(Clone, Copy, Debug)]
pub struct Blosc {
    compressor: BloscCompressor,
    level: u32,
    shuffle: BloscShuffle,
    element_bytes: usize,
}

struct Header {
    flags: u8,
    element_bytes: usize,
    decoded_bytes: usize,
    block_bytes: usize,
}

impl Header {
    /// The number of streams in a block of `len_bytes`. A last, shorter block is never split.
    fn streams(&self, len_bytes: usize) -> usize {
        let can_split = self.element_bytes <= MAX_PLANES && len_bytes / self.element_bytes >= LEAST_PLANE_BYTES;
        let is_split = self.flags & NOT_SPLIT == 0 && can_split && len_bytes == self.block_bytes;
        if is_split { self.element_bytes } else { 1 }
    }

    fn write(&self, encoded: &mut [u8], encoded_bytes: usize) {
        encoded[..4].copy_from_slice(&[FORMAT_VERSION, COMPRESSOR_VERSION, self.flags, self.element_bytes as u8]);
        put_number(encoded, 4, self.decoded_bytes);
        put_number(encoded, 8, self.block_bytes);
        put_number(encoded, 12, encoded_bytes);
    }

    fn read(encoded: &[u8]) -> Result<Self> {
        if number_at(encoded, 12)? > encoded.len() {
            return Err(cut_short());
        }
        if encoded[0] != FORMAT_VERSION {
            return Err(damaged(format!("its Blosc header has version {}, not {FORMAT_VERSION}", encoded[0])));
        }
        let header = Self {
            flags: encoded[2],
            element_bytes: encoded[3].into(),
            decoded_bytes: number_at(encoded, 4)?,
            block_bytes: number_at(encoded, 8)?,
        };
        if header.element_bytes == 0 || header.block_bytes == 0 {
            return Err(damaged("its Blosc header has a size of zero"));
        }
        Ok(header)
    }
}

impl Blosc {
    /// For elements of `element_bytes`. Levels go from 0, which stores, to 9.
    pub fn new(compressor: BloscCompressor, level: u32, shuffle: BloscShuffle, element_bytes: usize) -> Self {
        // The header has one byte for the size, and Blosc takes larger elements as plain bytes.
        let element_bytes = if (1..=255).contains(&element_bytes) { element_bytes } else { 1 };
        Self { compressor, level: level.min(9), shuffle, element_bytes }
    }

    /// Returns the length, or `None` if the blocks do not fit in `encoded`.
    fn compress(
        &self,
        header: &Header,
        decoded: &[u8],
        encoded: &mut [u8],
        workspace: &mut Workspace,
    ) -> Option<usize> {
        let blocks = decoded.chunks(header.block_bytes);
        let mut end = HEADER_BYTES + 4 * blocks.len();
        for (number, mut block) in blocks.enumerate() {
            encoded.get(..end)?;
            put_number(encoded, HEADER_BYTES + 4 * number, end);
            if header.flags & BYTE_SHUFFLED != 0 {
                let shuffled = room(&mut workspace.block, block.len());
                shuffle(self.element_bytes, block, shuffled);
                block = shuffled;
            }
            for stream in block.chunks(block.len() / header.streams(block.len())) {
                let rest = encoded.get_mut(end + 4..)?;
                let stream_bytes = self.put_stream(stream, rest)?;
                put_number(encoded, end, stream_bytes);
                end += 4 + stream_bytes;
            }
        }
        Some(end)
    }

    /// Writes `stream` compressed if that makes it shorter, and otherwise as it is.
    fn put_stream(&self, stream: &[u8], encoded: &mut [u8]) -> Option<usize> {
        let compressed: &[u8] = match (look_at(stream), self.compressor) {
            (Look::Noise, _) => stream,
            (Look::Constant, BloscCompressor::Zstd) if stream.len() <= zstd::MAX_RUN_BYTES => {
                &zstd::frame_of_run(stream[0], stream.len())
            }
            (Look::Skewed, BloscCompressor::Zstd) => &zstd::compress(stream, Effort::EntropyOnly),
            // Blosc spreads its nine levels over zstd's.
            (_, BloscCompressor::Zstd) => &zstd::compress(stream, Effort::Level(2 * self.level as i32 - 1)),
            (_, BloscCompressor::Lz4) => &lz4_flex::block::compress(stream),
            (_, BloscCompressor::Zlib) => {
                let room_bytes = encoded.len().min(stream.len() - 1);
                match Deflate::zlib(self.level).compress(stream, &mut encoded[..room_bytes]) {
                    Some(len_bytes) => return Some(len_bytes),
                    None => stream,
                }
            }
        };
        let shorter = if compressed.len() < stream.len() { compressed } else { stream };
        encoded.get_mut(..shorter.len())?.copy_from_slice(shorter);
        Some(shorter.len())
    }
}

impl Codec for Blosc {
    fn max_encoded_bytes(&self, decoded_bytes: usize) -> usize {
        decoded_bytes + HEADER_BYTES
    }

    fn encode(&self, decoded: &[u8], encoded: &mut [u8], workspace: &mut Workspace) -> Result<usize> {
        let copied_bytes = self.max_encoded_bytes(decoded.len());
        if i32::try_from(copied_bytes).is_err() {
            return Err(Error::invalid("Blosc takes less than 2 GiB at a time"));
        }
        let is_shuffled = self.shuffle == BloscShuffle::Bytes && self.element_bytes > 1;
        let block_elements = decoded.len().min(BLOCK_BYTES) / self.element_bytes;
        let mut header = Header {
            flags: (self.compressor as u8) << COMPRESSOR_SHIFT | if is_shuffled { BYTE_SHUFFLED } else { NOT_SPLIT },
            element_bytes: self.element_bytes,
            decoded_bytes: decoded.len(),
            block_bytes: (block_elements * self.element_bytes).max(1),
        };
        let encoded = &mut encoded[..copied_bytes];
        let is_worth_trying = self.level > 0 && decoded.len() >= LEAST_PLANE_BYTES.max(self.element_bytes);
        let compressed_bytes = is_worth_trying.then(|| self.compress(&header, decoded, encoded, workspace)).flatten();
        if compressed_bytes.is_none() {
            header.flags |= COPIED;
            encoded[HEADER_BYTES..].copy_from_slice(decoded);
        }
        let encoded_bytes = compressed_bytes.unwrap_or(copied_bytes);
        header.write(encoded, encoded_bytes);
        Ok(encoded_bytes)
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8], workspace: &mut Workspace) -> Result<usize> {
        let header = Header::read(encoded)?;
        let decoded = output(decoded, header.decoded_bytes)?;
        if header.flags & COPIED != 0 {
            decoded.copy_from_slice(bytes_at(encoded, HEADER_BYTES, header.decoded_bytes)?);
            return Ok(header.decoded_bytes);
        }
        for (number, block) in decoded.chunks_mut(header.block_bytes).enumerate() {
            let start = number_at(encoded, HEADER_BYTES + 4 * number)?;
            let streams = encoded.get(start..).ok_or_else(cut_short)?;
            let regroup = match header.flags {
                flags if flags & BYTE_SHUFFLED != 0 && header.element_bytes > 1 => unshuffle,
                flags if flags & BIT_SHUFFLED != 0 => unshuffle_bits,
                _ => {
                    read_streams(&header, streams, block, &mut workspace.zstd_decoder)?;
                    continue;
                }
            };
            let shuffled = room(&mut workspace.block, block.len());
            read_streams(&header, streams, shuffled, &mut workspace.zstd_decoder)?;
            regroup(header.element_bytes, shuffled, block);
        }
        Ok(header.decoded_bytes)
    }
}

fn read_streams(
    header: &Header,
    mut encoded: &[u8],
    block: &mut [u8],
    zstd_decoder: &mut Option<Box<FrameDecoder>>,
) -> Result<()> {
    let streams = header.streams(block.len());
    if !block.len().is_multiple_of(streams) {
        return Err(damaged("its Blosc blocks are not whole elements"));
    }
    for plain in block.chunks_mut(block.len() / streams) {
        let stream = bytes_at(encoded, 4, number_at(encoded, 0)?)?;
        encoded = &encoded[4 + stream.len()..];
        if stream.len() == plain.len() {
            plain.copy_from_slice(stream);
        } else if decompress(header.flags >> COMPRESSOR_SHIFT, stream, plain, zstd_decoder)? != plain.len() {
            return Err(damaged("one of its Blosc streams is too short"));
        }
    }
    Ok(())
}

fn decompress(
    compressor: u8,
    stream: &[u8],
    plain: &mut [u8],
    zstd_decoder: &mut Option<Box<FrameDecoder>>,
) -> Result<usize> {
    const LZ4: u8 = BloscCompressor::Lz4 as u8;
    const ZLIB: u8 = BloscCompressor::Zlib as u8;
    const ZSTD: u8 = BloscCompressor::Zstd as u8;
    match compressor {
        LZ4 => lz4_flex::block::decompress_into(stream, plain)
            .map_err(|error| damaged(format!("LZ4 cannot decompress it: {error}"))),
        ZLIB => Deflate::zlib(0).decompress(stream, plain),
        ZSTD => zstd::decompress(stream, plain, zstd_decoder),
        0 | 2 => {
            let cause = "it uses Blosc with blosclz or snappy; fcoll reads Blosc with zstd, lz4 and zlib";
            Err(Error::new(ErrorKind::Unsupported, cause))
        }
        _ => Err(damaged("its Blosc header names no known compressor")),
    }
}

fn bytes_at(encoded: &[u8], offset: usize, len_bytes: usize) -> Result<&[u8]> {
    encoded.get(offset..).and_then(|rest| rest.get(..len_bytes)).ok_or_else(cut_short)
}

fn number_at(encoded: &[u8], offset: usize) -> Result<usize> {
    let bytes = encoded.get(offset..).and_then(<[u8]>::first_chunk).ok_or_else(cut_short)?;
    Ok(u32::from_le_bytes(*bytes) as usize)
}

fn put_number(encoded: &mut [u8], offset: usize, number: usize) {
    encoded[offset..][..4].copy_from_slice(&(number as u32).to_le_bytes());
}

fn cut_short() -> Error {
    damaged("its Blosc data is cut short")
}
