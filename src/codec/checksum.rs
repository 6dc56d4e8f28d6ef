//! Checksums that follow the bytes which they protect.

use super::traits::{Codec, Workspace, damaged, output};
use crate::Result;

const CHECKSUM_BYTES: usize = 4;

/// Appends a checksum of four bytes, and verifies it when decoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Checksum {
    /// Zarr's `crc32c` codec.
    Crc32c,
    /// HDF5's Fletcher-32 filter.
    Fletcher32,
}

impl Checksum {
    fn function(self) -> fn(&[u8]) -> u32 {
        match self {
            Self::Crc32c => crc_fast::crc32_iscsi,
            Self::Fletcher32 => fletcher32,
        }
    }
}

impl Codec for Checksum {
    fn max_encoded_bytes(&self, decoded_bytes: usize) -> usize {
        decoded_bytes + CHECKSUM_BYTES
    }

    fn encode(&self, decoded: &[u8], encoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        encoded[..decoded.len()].copy_from_slice(decoded);
        Ok(append(self.function(), encoded, decoded.len()))
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        let contents = verify(self.function(), encoded)?;
        output(decoded, contents.len())?.copy_from_slice(contents);
        Ok(contents.len())
    }

    fn checksum(&self) -> Option<fn(&[u8]) -> u32> {
        Some(self.function())
    }
}

/// Puts the checksum of the first `len_bytes` after them, and returns the new length.
pub(super) fn append(function: fn(&[u8]) -> u32, buffer: &mut [u8], len_bytes: usize) -> usize {
    let checksum = function(&buffer[..len_bytes]);
    buffer[len_bytes..][..CHECKSUM_BYTES].copy_from_slice(&checksum.to_le_bytes());
    len_bytes + CHECKSUM_BYTES
}

/// The bytes before the checksum, if they match it.
pub(super) fn verify(function: fn(&[u8]) -> u32, encoded: &[u8]) -> Result<&[u8]> {
    match encoded.split_last_chunk::<CHECKSUM_BYTES>() {
        Some((contents, stored)) if function(contents) == u32::from_le_bytes(*stored) => Ok(contents),
        Some(_) => Err(damaged("it does not match its checksum")),
        None => Err(damaged("it is too short to have its checksum")),
    }
}

/// HDF5's variant: big-endian words, an odd last byte padded with zero, and sums that are 0 only for all zeros.
fn fletcher32(bytes: &[u8]) -> u32 {
    /// Words are summed in this many independent lanes, which the compiler turns into vector instructions.
    const LANES: usize = 16;
    /// After more rows of lanes, a lane's sum of sums could overflow 32 bits.
    const ROWS: usize = 256;
    let reduce = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65535 + 1 };
    let word = |pair: &[u8]| u16::from_be_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]);

    let (mut sum, mut sum_of_sums) = (0_u64, 0_u64);
    let (rows, rest) = bytes.as_chunks::<{ 2 * LANES }>();
    for block in rows.chunks(ROWS) {
        let (mut lane_sums, mut lane_sums_of_sums) = ([0_u32; LANES], [0_u32; LANES]);
        for row in block {
            for lane in 0..LANES {
                lane_sums[lane] += u32::from(word(&row[2 * lane..][..2]));
                lane_sums_of_sums[lane] += lane_sums[lane];
            }
        }
        sum_of_sums += sum * (block.len() * LANES) as u64;
        for lane in 0..LANES {
            // A word counts once for each word from it to the block's end.
            let lane_sum = u64::from(lane_sums[lane]);
            sum_of_sums += u64::from(lane_sums_of_sums[lane]) * LANES as u64 - lane_sum * lane as u64;
            sum += lane_sum;
        }
        sum = reduce(sum);
        sum_of_sums = reduce(sum_of_sums);
    }
    for pair in rest.chunks(2) {
        sum += u64::from(word(pair));
        sum_of_sums += sum;
    }
    (reduce(sum_of_sums) << 16 | reduce(sum)) as u32
}
