//! Limits how much of other ranks' memory counts towards this process's resident size.
//!
//! A page stays mapped in every process that has read it. That takes no more memory, but an aggregator would seem to
//! hold all its senders' buffers, and schedulers that add up resident sizes would end the job.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;

/// A read fault maps the aligned stretch of this length around it.
const GRANULE_BYTES: u64 = 64 << 10;
/// 16 MiB: more than one peer keeps, so a pair of ranks never pays for mapping a page twice.
const KEPT_GRANULES: usize = 256;
/// After unmapping this many times the limit, the kept granules may be ones that nobody uses any more.
const RENEWAL_FACTOR: usize = 16;

/// The granules of other ranks' buffers that may stay mapped in this process.
///
/// These are the first that were seen. Senders use their buffers in rotation, so the latest are needed again last.
#[derive(Default)]
pub(super) struct ForeignPages {
    kept: BTreeSet<u64>,
    unmapped_granules: usize,
}

impl ForeignPages {
    /// Notes that a range of the segment was read, and passes to `unmap` the ranges that should not stay mapped.
    pub fn note_read(&mut self, range: Range<u64>, mut unmap: impl FnMut(Range<u64>)) {
        let mut granules = range.start / GRANULE_BYTES..range.end.div_ceil(GRANULE_BYTES);
        let end = granules.end;
        let mut keep =
            |granule| self.kept.contains(&granule) || self.kept.len() < KEPT_GRANULES && self.kept.insert(granule);
        let Some(first) = granules.find(|&granule| !keep(granule)) else { return };
        unmap(first * GRANULE_BYTES..end * GRANULE_BYTES);
        self.unmapped_granules += (end - first) as usize;
        if self.unmapped_granules > RENEWAL_FACTOR * KEPT_GRANULES {
            for granule in mem::take(self).kept {
                unmap(granule * GRANULE_BYTES..(granule + 1) * GRANULE_BYTES);
            }
        }
    }
}
