//! Regrouping the bytes or bits of an array, so that those of like significance lie together.

use super::traits::{Codec, Workspace, output};
use crate::Result;

/// HDF5's shuffle filter: the first byte of every element, then the second of every element, and so on.
#[derive(Clone, Copy, Debug)]
pub struct Shuffle {
    element_bytes: usize,
}

impl Shuffle {
    /// For elements of this size. Bytes after the last whole element stay where they are.
    pub fn new(element_bytes: usize) -> Self {
        Self { element_bytes: element_bytes.max(1) }
    }
}

impl Codec for Shuffle {
    fn max_encoded_bytes(&self, decoded_bytes: usize) -> usize {
        decoded_bytes
    }

    fn encode(&self, decoded: &[u8], encoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        shuffle(self.element_bytes, decoded, &mut encoded[..decoded.len()]);
        Ok(decoded.len())
    }

    fn decode(&self, encoded: &[u8], decoded: &mut [u8], _: &mut Workspace) -> Result<usize> {
        unshuffle(self.element_bytes, encoded, output(decoded, encoded.len())?);
        Ok(encoded.len())
    }
}

/// The elements that are regrouped at a time, in the first-level cache.
const TILE_ELEMENTS: usize = 256;
/// The largest element that goes by tiles: a complex number of two `f64`.
const MAX_TILED_BYTES: usize = 16;

type Tile = [u8; TILE_ELEMENTS * MAX_TILED_BYTES];

/// The elements at the start of an array of `count` that go by tiles.
fn tiled_elements(element_bytes: usize, count: usize) -> usize {
    let is_tiled = element_bytes.is_power_of_two() && (2..=MAX_TILED_BYTES).contains(&element_bytes);
    if is_tiled { count - count % TILE_ELEMENTS } else { 0 }
}

/// Parting the even bytes from the odd ones, once for each doubling of the element size, is a shuffle. Unlike the
/// plain loop, the compiler turns that into vector instructions on every processor.
pub(super) fn shuffle(element_bytes: usize, elements: &[u8], planes: &mut [u8]) {
    let count = elements.len() / element_bytes;
    let tiled = tiled_elements(element_bytes, count);
    let tile_bytes = TILE_ELEMENTS * element_bytes;
    let (mut tile, mut spare): (&mut Tile, &mut Tile) = (&mut [0; _], &mut [0; _]);
    for first in (0..tiled).step_by(TILE_ELEMENTS) {
        part_even_from_odd(&elements[first * element_bytes..][..tile_bytes], &mut tile[..tile_bytes]);
        for _ in 1..element_bytes.ilog2() {
            part_even_from_odd(&tile[..tile_bytes], &mut spare[..tile_bytes]);
            std::mem::swap(&mut tile, &mut spare);
        }
        for (plane, bytes) in tile[..tile_bytes].as_chunks::<TILE_ELEMENTS>().0.iter().enumerate() {
            planes[plane * count + first..][..TILE_ELEMENTS].copy_from_slice(bytes);
        }
    }
    for element in tiled..count {
        for plane in 0..element_bytes {
            planes[plane * count + element] = elements[element * element_bytes + plane];
        }
    }
    planes[count * element_bytes..].copy_from_slice(&elements[count * element_bytes..]);
}

/// The reverse of [`shuffle`].
pub(super) fn unshuffle(element_bytes: usize, planes: &[u8], elements: &mut [u8]) {
    let count = planes.len() / element_bytes;
    let tiled = tiled_elements(element_bytes, count);
    let tile_bytes = TILE_ELEMENTS * element_bytes;
    let (mut tile, mut spare): (&mut Tile, &mut Tile) = (&mut [0; _], &mut [0; _]);
    for first in (0..tiled).step_by(TILE_ELEMENTS) {
        for (plane, bytes) in tile[..tile_bytes].as_chunks_mut::<TILE_ELEMENTS>().0.iter_mut().enumerate() {
            bytes.copy_from_slice(&planes[plane * count + first..][..TILE_ELEMENTS]);
        }
        for _ in 1..element_bytes.ilog2() {
            interleave_halves(&tile[..tile_bytes], &mut spare[..tile_bytes]);
            std::mem::swap(&mut tile, &mut spare);
        }
        interleave_halves(&tile[..tile_bytes], &mut elements[first * element_bytes..][..tile_bytes]);
    }
    for element in tiled..count {
        for plane in 0..element_bytes {
            elements[element * element_bytes + plane] = planes[plane * count + element];
        }
    }
    elements[count * element_bytes..].copy_from_slice(&planes[count * element_bytes..]);
}

/// This and its reverse go through `u16`, because moving single bytes compiles to code that is five times as slow.
fn part_even_from_odd(pairs: &[u8], halves: &mut [u8]) {
    let (evens, odds) = halves.split_at_mut(pairs.len() / 2);
    for ((pair, even), odd) in pairs.as_chunks::<2>().0.iter().zip(evens).zip(odds) {
        let pair = u16::from_le_bytes(*pair);
        *even = pair as u8;
        *odd = (pair >> 8) as u8;
    }
}

fn interleave_halves(halves: &[u8], pairs: &mut [u8]) {
    let (evens, odds) = halves.split_at(pairs.len() / 2);
    for ((pair, even), odd) in pairs.as_chunks_mut::<2>().0.iter_mut().zip(evens).zip(odds) {
        *pair = (u16::from(*even) | u16::from(*odd) << 8).to_le_bytes();
    }
}

/// Undoes Blosc's bit shuffle, which stores the lowest bit of every element's first byte, then the next bit, and so
/// on. Blosc leaves a block as it is unless its number of elements is a multiple of 8.
pub(super) fn unshuffle_bits(element_bytes: usize, rows: &[u8], elements: &mut [u8]) {
    let count = rows.len() / element_bytes;
    let shuffled = if count.is_multiple_of(8) { count } else { 0 };
    let row_bytes = shuffled / 8;
    for plane in 0..element_bytes {
        for group in 0..row_bytes {
            let bits = std::array::from_fn(|bit| rows[(plane * 8 + bit) * row_bytes + group]);
            let bytes = transpose_bits(u64::from_le_bytes(bits)).to_le_bytes();
            for (member, byte) in bytes.into_iter().enumerate() {
                elements[(group * 8 + member) * element_bytes + plane] = byte;
            }
        }
    }
    elements[shuffled * element_bytes..].copy_from_slice(&rows[shuffled * element_bytes..]);
}

/// Transposes a matrix of 8 x 8 bits by swapping the off-diagonal quarters of its squares of 2, 4 and 8.
fn transpose_bits(mut matrix: u64) -> u64 {
    for (distance, quarter) in [(7, 0x00AA_00AA_00AA_00AA), (14, 0x0000_CCCC_0000_CCCC), (28, 0xF0F0_F0F0)] {
        let differing = (matrix ^ (matrix >> distance)) & quarter;
        matrix ^= differing | (differing << distance);
    }
    matrix
}
