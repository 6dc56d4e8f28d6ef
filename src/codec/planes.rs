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
/// The longest stretch that is compared in the search for repeats.
const MAX_STRETCH_BYTES: usize = size_of::<u128>();

pub(super) fn look_at(plane: &[u8]) -> Look {
    if plane.len() > 1 && plane[1..] == plane[..plane.len() - 1] {
        return Look::Constant;
    }
    if plane.len() < LEAST_PLANE_BYTES {
        return Look::Structured;
    }
    let pitch_bytes = (plane.len() - SAMPLE_BYTES - MAX_STRETCH_BYTES) / (SAMPLES - 1);
    let samples: Samples = std::array::from_fn(|number| number * pitch_bytes..number * pitch_bytes + SAMPLE_BYTES);
    let chance = chance_of_equal_bytes(plane, &samples);
    // Luck repeats a stretch of 28 bits in one comparison of 270 million.
    let stretch_bytes = (28.0 / chance.recip().log2()).ceil() as usize;
    if stretch_bytes > MAX_STRETCH_BYTES || has_repeats(plane, &samples, stretch_bytes) {
        return Look::Structured;
    }
    // Even bytes have a chance of 1/256. A tenth more leaves less than 2% for an entropy coder to gain.
    if chance < 1.1 / 256.0 { Look::Noise } else { Look::Skewed }
}

type Samples = [Range<usize>; SAMPLES];

/// The probability that two bytes picked from the samples are equal.
fn chance_of_equal_bytes(plane: &[u8], samples: &Samples) -> f64 {
    let mut counts = [0_u32; 256];
    for sample in samples {
        for &byte in &plane[sample.clone()] {
            counts[usize::from(byte)] += 1;
        }
    }
    let total = (SAMPLES * SAMPLE_BYTES) as f64;
    let equal_pairs: u32 = counts.iter().map(|&count| count * count.saturating_sub(1)).sum();
    f64::from(equal_pairs) / (total * (total - 1.0))
}

/// Whether more than about 3% of the stretches in the samples come a second time, anywhere in the plane.
fn has_repeats(plane: &[u8], samples: &Samples, stretch_bytes: usize) -> bool {
    const TABLE_BITS: u32 = 12;
    /// Every stretch of the samples is listed, so probing one position in 17 finds one repeat in 17. A prime keeps
    /// the probes from falling into step with the rows of an array.
    const PROBE_PITCH: usize = 17;
    const TELLING_HITS: usize = 3;
    let mask = u128::MAX >> (8 * (MAX_STRETCH_BYTES - stretch_bytes));
    let stretch_at = |position: usize| {
        let bytes = plane[position..].first_chunk().expect("positions keep clear of the plane's end");
        u128::from_le_bytes(*bytes) & mask
    };
    let slot_of = |stretch: u128| {
        let folded = stretch as u64 ^ ((stretch >> 64) as u64).rotate_left(27);
        (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - TABLE_BITS)) as usize
    };

    let mut positions = [0_u32; 1 << TABLE_BITS];
    for position in samples.iter().cloned().flatten() {
        positions[slot_of(stretch_at(position))] = position as u32;
    }
    let is_hit = |&probe: &usize| {
        let stretch = stretch_at(probe);
        let listed = positions[slot_of(stretch)] as usize;
        listed != probe && stretch_at(listed) == stretch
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
        assert_eq!(look_at(&plane(|index| u8::from(index == 100_000))), Look::Structured);
        assert_eq!(look_at(&plane(|index| (index / 100) as u8)), Look::Structured);
        for period_bytes in [64, 5000, 60_000] {
            assert_eq!(look_at(&plane(|index| noise[index % period_bytes])), Look::Structured);
            assert_eq!(look_at(&plane(|index| two_bits[index % period_bytes])), Look::Structured);
        }
    }
}
