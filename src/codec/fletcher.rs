//! The Fletcher-32 checksum.

/// Words are summed in the columns of such rows, which the compiler turns into vector instructions.
const ROW_BYTES: usize = 32;
/// After more rows, a column's sum of sums could overflow 32 bits.
const BLOCK_ROWS: usize = 256;

/// HDF5's variant: big-endian words, an odd last byte padded with zero, and sums that are 0 only for all zeros.
pub(super) fn fletcher32(bytes: &[u8]) -> u32 {
    let reduce = |sum: u64| if sum == 0 { 0 } else { (sum - 1) % 65535 + 1 };
    let (mut sum, mut sum_of_sums) = (0_u64, 0_u64);
    let (rows, rest) = bytes.as_chunks::<ROW_BYTES>();
    for block in rows.chunks(BLOCK_ROWS) {
        let row_words = ROW_BYTES as u64 / 2;
        sum_of_sums += sum * block.len() as u64 * row_words;
        for (column, (column_sum, column_sum_of_sums)) in (0..).zip(column_sums(block)) {
            // A word counts once for each word from it to the block's end.
            sum_of_sums += u64::from(column_sum_of_sums) * row_words - u64::from(column_sum) * column;
            sum += u64::from(column_sum);
        }
        sum = reduce(sum);
        sum_of_sums = reduce(sum_of_sums);
    }
    for pair in rest.chunks(2) {
        sum += u64::from(u16::from_le_bytes([pair[0], pair.get(1).copied().unwrap_or(0)]));
        sum_of_sums += sum;
    }
    // The words were taken as little-endian. Modulo 65,535, swapping the bytes of each swaps those of their sums.
    let swapped = |sum: u64| u32::from((reduce(sum) as u16).swap_bytes());
    swapped(sum_of_sums) << 16 | swapped(sum)
}

/// For each column of little-endian words: their sum, and the sum of their running sums.
fn column_sums(rows: &[[u8; ROW_BYTES]]) -> impl Iterator<Item = (u32, u32)> {
    // Two words are added as one number, and the upper one also alone. Taking that away leaves the lower one.
    let [pairs, pairs_of_sums, uppers, uppers_of_sums] = pair_sums(rows);
    let lower = |pair: u32, upper: u32| pair.wrapping_sub(upper << 16);
    (0..pairs.len()).flat_map(move |lane| {
        let lower_sums = (lower(pairs[lane], uppers[lane]), lower(pairs_of_sums[lane], uppers_of_sums[lane]));
        [lower_sums, (uppers[lane], uppers_of_sums[lane])]
    })
}

/// Inlined into its caller, the loop loses a third of its speed.
#[inline(never)]
fn pair_sums(rows: &[[u8; ROW_BYTES]]) -> [[u32; ROW_BYTES / 4]; 4] {
    let [mut pairs, mut pairs_of_sums, mut uppers, mut uppers_of_sums] = [[0_u32; ROW_BYTES / 4]; 4];
    for row in rows {
        for (lane, pair) in row.as_chunks().0.iter().enumerate() {
            let pair = u32::from_le_bytes(*pair);
            pairs[lane] = pairs[lane].wrapping_add(pair);
            pairs_of_sums[lane] = pairs_of_sums[lane].wrapping_add(pairs[lane]);
            uppers[lane] += pair >> 16;
            uppers_of_sums[lane] += uppers[lane];
        }
    }
    [pairs, pairs_of_sums, uppers, uppers_of_sums]
}
