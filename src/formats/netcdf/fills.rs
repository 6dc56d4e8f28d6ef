//! What must still be given its fill value.
//!
//! A fill that goes in the same call as the data covers only what no rank writes, so no byte is stored twice. Each
//! write therefore fills as far as it reaches, and what is left is filled before a read or a sync.

use std::ops::Range;

use super::layout::Layout;
use crate::WriteBatch;

/// A record of up to this length is one pattern, which serves any number of records.
pub(super) const PATTERN_RECORD_BYTES: u64 = 16 << 10;
/// Longer records take a fill for each stretch of one value. One call has about this many at most.
const MAX_CALL_FILLS: u64 = 1 << 16;

/// A range of the file in which a pattern repeats.
struct Stretch {
    range: Range<u64>,
    pattern: Vec<u8>,
}

/// The same on all ranks. Every offset that it is given lies between two numbers.
pub(super) struct Fills {
    /// For each variable, what has not been filled. Of a record variable, nothing.
    unfilled: Vec<Stretch>,
    /// The stretches of the first record.
    record: Vec<Stretch>,
    records_start: u64,
    record_bytes: u64,
    /// The offset up to which the records hold values.
    pub records_end: u64,
}

impl Fills {
    /// `numbers` are the variables' fill values. The fixed variables of a file that `is_new` hold nothing yet.
    pub fn new(layout: &Layout, numbers: Vec<Vec<u8>>, records: u64, is_new: bool) -> Self {
        let &Layout { records_start, record_bytes, .. } = layout;
        let mut unfilled = Vec::new();
        let mut record: Vec<Stretch> = Vec::new();
        for (slab, pattern) in layout.slabs.iter().zip(numbers) {
            if slab.has_records {
                match record.last_mut() {
                    Some(last) if last.pattern == pattern => last.range.end = slab.end,
                    _ => record.push(Stretch { range: slab.start..slab.end, pattern: pattern.clone() }),
                }
            }
            let start = if is_new && !slab.has_records { slab.start } else { slab.end };
            unfilled.push(Stretch { range: start..slab.end, pattern });
        }
        if record.len() > 1 && record_bytes <= PATTERN_RECORD_BYTES {
            let pattern = record.iter().flat_map(Stretch::bytes).collect();
            record = vec![Stretch { range: records_start..records_start + record_bytes, pattern }];
        }
        Self { unfilled, record, records_start, record_bytes, records_end: records_start + records * record_bytes }
    }

    /// The part of a fixed variable that holds no values yet. It reaches to the variable's end.
    pub fn unfilled(&self, variable: usize) -> &Range<u64> {
        &self.unfilled[variable].range
    }

    pub fn number(&self, variable: usize) -> &[u8] {
        &self.unfilled[variable].pattern
    }

    /// Fills a fixed variable up to the offset `end`.
    pub fn fill_fixed(&mut self, batch: &mut WriteBatch<'_>, variable: usize, end: u64) {
        let Stretch { range, pattern } = &mut self.unfilled[variable];
        let end = end.min(range.end);
        if range.start < end {
            batch.fill(range.start..end, pattern);
            range.start = end;
        }
    }

    /// The farthest offset up to which one call should fill the records.
    pub fn call_limit(&self) -> u64 {
        match self.record.len() as u64 {
            0 | 1 => u64::MAX,
            stretches => {
                let records = MAX_CALL_FILLS.div_ceil(stretches);
                self.records_end.saturating_add(records.saturating_mul(self.record_bytes))
            }
        }
    }

    /// Fills the records up to the offset `end`. Where a record is one pattern, that is the end of one.
    pub fn fill_records(&mut self, batch: &mut WriteBatch<'_>, end: u64) {
        let start = self.records_end;
        if start >= end {
            return;
        }
        self.records_end = end;
        if let [only] = &self.record[..] {
            return batch.fill(start..end, &only.pattern);
        }
        let first_record = (start - self.records_start) / self.record_bytes;
        let end_record = (end - self.records_start).div_ceil(self.record_bytes);
        for record in first_record..end_record {
            let clip = |offset: u64| (offset + record * self.record_bytes).clamp(start, end);
            for Stretch { range, pattern } in &self.record {
                batch.fill(clip(range.start)..clip(range.end), pattern);
            }
        }
    }
}

impl Stretch {
    fn bytes(&self) -> impl Iterator<Item = u8> {
        self.pattern.iter().copied().cycle().take((self.range.end - self.range.start) as usize)
    }
}
