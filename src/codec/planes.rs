//! A quick look at a plane, which is the same byte of many numbers, to see how much effort it deserves.
//!
//! The planes of a simulation's floats are of four sorts. The highest is often one value, the next ones repeat, and
//! the lowest are noise, of eight bits or fewer. Only the second sort repays a search for repeats.

use std::ops::Range;

/// What a plane looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Look {
    /// Every byte is the same. This one is certain; the others are judged from samples.
    Constant,
    /// All 256 values come about equally often, and no byte tells anything about the next.
    Noise,
    /// Some values are more frequent than others, but no byte tells anything about the next.
    Skewed,
    /// There are runs or repeats, or the plane is too short to tell.
    Structured,
}

const SAMPLES: usize = 16;
const SAMPLE_BYTES: usize = 96;
/// In a shorter plane the samples would cost a good part of what they can save.
const LEAST_PLANE_BYTES: usize = 8 << 10;
/// The longest stretch that is compared in the search for repeats. It is enough for one bit of noise in each byte.
const MAX_STRETCH_BYTES: usize = 48;

pub(super) fn look_at(plane: &[u8]) -> Look {
    if plane.len() > 1 && plane[1..] == plane[..plane.len() - 1] {
        return Look::Constant;
    }
    if plane.len() < LEAST_PLANE_BYTES {
        return Look::Structured;
    }
    let pitch_bytes = (plane.len() - SAMPLE_BYTES - MAX_STRETCH_BYTES) / (SAMPLES - 1);
    let samples: Samples = std::array::from_fn(|number| number * pitch_bytes..number * pitch_bytes + SAMPLE_BYTES);

    // Luck repeats a stretch of 28 bits in one comparison of 270 million. The dullest sample decides, because the bits
    // of noise in a float's lowest plane change with its exponent.
    let chance_in = |sample: &Range<usize>| chance_of_equal_bytes(plane, std::slice::from_ref(sample));
    let least_bits = samples.iter().map(chance_in).fold(1.0 / 256.0, f64::max).recip().log2();
    let stretch_bytes = (28.0 / least_bits).ceil() as usize;
    if stretch_bytes > MAX_STRETCH_BYTES || has_repeats(plane, &samples, stretch_bytes) {
        return Look::Structured;
    }
    // Even bytes have a chance of 1/256. A tenth more leaves less than 2% for an entropy coder to gain.
    if chance_of_equal_bytes(plane, &samples) < 1.1 / 256.0 { Look::Noise } else { Look::Skewed }
}

type Samples = [Range<usize>; SAMPLES];

/// The probability that two bytes picked from the samples are equal.
fn chance_of_equal_bytes(plane: &[u8], samples: &[Range<usize>]) -> f64 {
    let mut counts = [0_u16; 256];
    let mut equal_pairs = 0;
    for sample in samples {
        for &byte in &plane[sample.clone()] {
            equal_pairs += u32::from(counts[usize::from(byte)]);
            counts[usize::from(byte)] += 1;
        }
    }
    let total = (samples.len() * SAMPLE_BYTES) as f64;
    f64::from(equal_pairs) / (total * (total - 1.0) / 2.0)
}

/// Whether more than about 3% of the stretches in the samples come a second time, anywhere in the plane.
fn has_repeats(plane: &[u8], samples: &Samples, stretch_bytes: usize) -> bool {
    const TABLE_BITS: u32 = 12;
    /// Every stretch of the samples is listed, so probing one position in 17 finds one repeat in 17. A prime keeps
    /// the probes from falling into step with the rows of an array.
    const PROBE_PITCH: usize = 17;
    const TELLING_HITS: usize = 3;
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let word_at = |position: usize| {
        u64::from_le_bytes(*plane[position..].first_chunk().expect("positions keep clear of the plane's end"))
    };
    let (whole_words, last_word_bytes) = ((stretch_bytes - 1) / 8, (stretch_bytes - 1) % 8 + 1);
    // Equal hashes are taken for equal stretches. A mistake costs only some speed or some size.
    let hash_at = |position: usize| {
        let mut hash = word_at(position + 8 * whole_words) << (64 - 8 * last_word_bytes) >> (64 - 8 * last_word_bytes);
        for word in 0..whole_words {
            hash = hash.wrapping_mul(ODD).rotate_left(29) ^ word_at(position + 8 * word);
        }
        hash.wrapping_mul(ODD)
    };
    let slot_of = |hash: u64| (hash >> (64 - TABLE_BITS)) as usize;

    let mut listed = [(0_u32, 0_u32); 1 << TABLE_BITS];
    for position in samples.iter().cloned().flatten() {
        let hash = hash_at(position);
        listed[slot_of(hash)] = ((hash >> 16) as u32, position as u32);
    }
    let is_hit = |&probe: &usize| {
        let hash = hash_at(probe);
        let (listed_hash, position) = listed[slot_of(hash)];
        listed_hash == (hash >> 16) as u32 && position as usize != probe
    };
    let probes = (0..plane.len() - MAX_STRETCH_BYTES).step_by(PROBE_PITCH);
    probes.filter(is_hit).nth(TELLING_HITS - 1).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plane(byte: impl FnMut(usize) -> u8) -> Vec<u8> {
        (0..1 << 17).map(byte).collect()
    }

    #[test]
    fn each_sort_of_plane_is_recognised() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise = plane(|_| random.u8(..));
        let two_bits = plane(|index| noise[index] & 0xC0);
        assert_eq!(look_at(&plane(|_| 7)), Look::Constant);
        assert_eq!(look_at(&noise), Look::Noise);
        assert_eq!(look_at(&two_bits), Look::Skewed);
        assert_eq!(look_at(&plane(|index| noise[index] & if index < 50_000 { 0x80 } else { 0xE0 })), Look::Skewed);
        assert_eq!(look_at(&plane(|index| u8::from(index == 100_000))), Look::Structured);
        assert_eq!(look_at(&plane(|index| (index / 100) as u8)), Look::Structured);
        for period_bytes in [64, 5000, 60_000] {
            assert_eq!(look_at(&plane(|index| noise[index % period_bytes])), Look::Structured);
            assert_eq!(look_at(&plane(|index| two_bits[index % period_bytes])), Look::Structured);
        }
    }
}
