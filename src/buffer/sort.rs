//! Sorting an index map's slots by the element that each goes to.

/// Marks a slot that goes nowhere.
pub(super) const SKIPPED: u64 = u64::MAX;

/// 2,048 counters stay in the first-level cache.
const MAX_DIGIT_BITS: u32 = 11;

/// Below this many keys, clearing and summing the counters costs more than comparing.
const MIN_RADIX_KEYS: usize = 512;

/// Calls `visit(index, slot)` for every slot that is not skipped, by ascending index and then by ascending slot.
pub(super) fn for_each_sorted(mut indices: Vec<u64>, mut visit: impl FnMut(u64, u64)) {
    let used = || indices.iter().copied().zip(0..).filter(|&(index, _)| index != SKIPPED);
    if used().is_sorted() {
        return used().for_each(|(index, slot)| visit(index, slot));
    }
    let (lowest, highest) = used().fold((u64::MAX, 0), |(low, high), (index, _)| (low.min(index), high.max(index)));
    let (index_bits, slot_bits) = (bits_for(highest - lowest), bits_for(indices.len() as u64));
    if indices.len() < MIN_RADIX_KEYS || index_bits + slot_bits > u64::BITS {
        let mut pairs: Vec<(u64, u64)> = used().collect();
        pairs.sort_unstable();
        return pairs.into_iter().for_each(|(index, slot)| visit(index, slot));
    }
    // One word holds both, which halves the bytes that each pass moves.
    let mut slots = 0..;
    indices.retain_mut(|index| {
        let (used, slot) = (*index != SKIPPED, slots.next().unwrap_or_default());
        *index = (*index - lowest) << slot_bits | slot;
        used
    });
    for key in radix_sort(indices, slot_bits, index_bits) {
        visit((key >> slot_bits) + lowest, key & ((1 << slot_bits) - 1));
    }
}

fn bits_for(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Sorts stably by the `bits` bits from `first_bit` up, least significant digit first.
fn radix_sort(mut keys: Vec<u64>, first_bit: u32, bits: u32) -> Vec<u64> {
    let passes = bits.div_ceil(MAX_DIGIT_BITS);
    let mut sorted = vec![0; keys.len()];
    for pass in 0..passes {
        let digit_bits = bits.div_ceil(passes);
        let digit = |key: u64| (key >> (first_bit + pass * digit_bits)) as usize & ((1 << digit_bits) - 1);
        let mut next = vec![0; 1 << digit_bits];
        keys.iter().for_each(|&key| next[digit(key)] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &key in &keys {
            let place = &mut next[digit(key)];
            sorted[*place] = key;
            *place += 1;
        }
        std::mem::swap(&mut keys, &mut sorted);
    }
    keys
}
