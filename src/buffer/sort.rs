//! Sorting an index map's slots by the element that each goes to.

use std::ops::Range;

/// Marks a slot that goes nowhere.
pub(super) const SKIPPED: u64 = u64::MAX;

/// 2,048 counters stay in the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;

/// Below this many keys, clearing and summing the counters costs more than comparing.
const MIN_RADIX_KEYS: usize = 256;

/// This many keys and their copy stay in the second-level cache.
const CACHED_KEYS: usize = 1 << 15;

/// The indices that are not skipped, ascending, and the slot of each. Equal indices come by ascending slot.
///
/// Touching fresh memory costs as much as sorting, so the two lists are the input and the sort's scratch space.
pub(super) fn sorted_with_slots(mut indices: Vec<u64>) -> (Vec<u64>, Vec<u64>) {
    let slot_bits = bits_for(indices.len() as u64);
    let mut slots = Vec::with_capacity(indices.len());
    slots.extend((0..).zip(&indices).filter(|&(_, &index)| index != SKIPPED).map(|(slot, _)| slot));
    indices.retain(|&index| index != SKIPPED);
    if indices.is_sorted() {
        return (indices, slots);
    }
    let (lowest, highest) = indices.iter().fold((u64::MAX, 0), |(low, high), &it| (low.min(it), high.max(it)));
    let key_bits = slot_bits + bits_for(highest - lowest);
    if key_bits > u64::BITS {
        let mut pairs: Vec<(u64, u64)> = indices.into_iter().zip(slots).collect();
        pairs.sort_unstable();
        return pairs.into_iter().unzip();
    }
    // One word holds both, which halves the bytes that each pass moves.
    indices.iter_mut().zip(&slots).for_each(|(index, slot)| *index = (*index - lowest) << slot_bits | slot);
    radix_sort(&mut indices, &mut slots, slot_bits..key_bits);
    for (key, slot) in indices.iter_mut().zip(&mut slots) {
        (*key, *slot) = ((*key >> slot_bits) + lowest, *key & ((1 << slot_bits) - 1));
    }
    (indices, slots)
}

fn bits_for(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Sorts keys that are equal above `bits`, and in order already below them.
fn radix_sort(keys: &mut [u64], scratch: &mut [u64], bits: Range<u32>) {
    let bit_count = bits.end - bits.start;
    if keys.len() < MIN_RADIX_KEYS {
        keys.sort_unstable();
    } else if keys.len() > CACHED_KEYS && bit_count > MAX_DIGIT_BITS {
        // One pass through memory, by the highest digit, leaves buckets that the other passes find in the cache.
        let split = bits.end - bits_for((2 * keys.len() / CACHED_KEYS) as u64).min(MAX_DIGIT_BITS);
        let mut start = 0;
        for end in distribute(keys, scratch, split..bits.end) {
            radix_sort(&mut scratch[start..end], &mut keys[start..end], bits.start..split);
            keys[start..end].copy_from_slice(&scratch[start..end]);
            start = end;
        }
    } else {
        let (passes, mut from, mut to) = (bit_count.div_ceil(MAX_DIGIT_BITS), keys, scratch);
        let first_bit = |pass: u32| bits.start + pass * bit_count / passes;
        for pass in 0..passes {
            distribute(from, to, first_bit(pass)..first_bit(pass + 1));
            std::mem::swap(&mut from, &mut to);
        }
        if passes % 2 == 1 {
            to.copy_from_slice(from);
        }
    }
}

/// Copies the keys, stably sorted by one digit. Returns where each digit's keys end.
fn distribute(from: &[u64], to: &mut [u64], bits: Range<u32>) -> Vec<usize> {
    let mut next = vec![0; 1 << bits.len()];
    let mask = next.len() - 1;
    let digit = |key: u64| (key >> bits.start) as usize & mask;
    from.iter().for_each(|&key| next[digit(key)] += 1);
    next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for &key in from {
        let place = &mut next[digit(key)];
        to[*place] = key;
        *place += 1;
    }
    next
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_larger_than_the_cache_sort_stably_even_if_lopsided() {
        let mut rng = fastrand::Rng::with_seed(0);
        for (range, outlier) in [(1 << 10, 0), (1 << 17, SKIPPED), (1 << 14, 1 << 40)] {
            let mut indices: Vec<u64> = (0..2 * CACHED_KEYS).map(|_| rng.u64(..range)).collect();
            indices[7] = outlier;
            let mut pairs: Vec<(u64, u64)> = indices.iter().copied().zip(0..).filter(|it| it.0 != SKIPPED).collect();
            pairs.sort_unstable();
            assert!(sorted_with_slots(indices) == pairs.into_iter().unzip());
        }
    }
}
