//! The arithmetic with which kernels fit their data to a size and to the ranks.

use std::ops::Range;

/// Layers of ghost cells around a block of a grid in memory.
pub(super) const GHOSTS: u64 = 2;

pub(super) fn round_down(value: u64, multiple: u64) -> u64 {
    value - value.checked_rem(multiple).unwrap_or(value)
}

/// The side of the largest cube of at most `cells`.
pub(super) fn cube_side(cells: u64) -> u64 {
    (1..).take_while(|side: &u64| side.pow(3) <= cells).last().unwrap_or(0)
}

/// Stretch number `index` when `len` is cut in `ways` as evenly as can be.
pub(super) fn share(len: u64, ways: u64, index: u64) -> Range<u64> {
    let cut = |index: u64| (u128::from(len) * u128::from(index) / u128::from(ways)) as u64;
    cut(index)..cut(index + 1)
}
