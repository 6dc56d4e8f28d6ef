//! Numbers that reach a sink in several parts, because a window's edge cuts through them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::convert::MAX_NUMBER_BYTES;

/// The incomplete numbers, by their position in the file's stream: their bytes so far, and how many those are.
#[derive(Default)]
pub(super) struct SplitNumbers(BTreeMap<u64, ([u8; MAX_NUMBER_BYTES], usize)>);

impl SplitNumbers {
    /// Adds `part`, which starts at `position`, to the number at `number`. Returns the number once it is complete.
    pub fn add(&mut self, number: &Range<u64>, position: u64, part: &[u8]) -> Option<[u8; MAX_NUMBER_BYTES]> {
        let (bytes, received) = self.0.entry(number.start).or_default();
        bytes[(position - number.start) as usize..][..part.len()].copy_from_slice(part);
        *received += part.len();
        if (*received as u64) < number.end - number.start {
            return None;
        }
        self.0.remove(&number.start).map(|(bytes, _)| bytes)
    }
}
