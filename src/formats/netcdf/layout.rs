//! Where the variables lie: first each fixed one whole, then the records, each with a slab of every record variable.

use super::header::{Header, SIGNED_BYTES, padded};
use super::parse::damaged;
use crate::strategies::WINDOW_BYTES;
use crate::{Error, Result};

/// The data and the records of a new file begin at a page, so that whole pages of them can bypass the cache.
const PAGE_BYTES: u64 = 4096;
const MAX_FILE_BYTES: u64 = i64::MAX as u64;

/// The checked places of a header's variables, which neither overlap nor overflow.
pub(super) struct Layout {
    /// In the header's order, in which both kinds ascend.
    pub slabs: Vec<Slab>,
    pub records_start: u64,
    /// Zero without record variables.
    pub record_bytes: u64,
    pub max_records: u64,
}

/// A fixed variable, or a record variable's part of the first record.
pub(super) struct Slab {
    pub has_records: bool,
    pub start: u64,
    pub data_end: u64,
    /// After the padding.
    pub end: u64,
}

/// Gives the variables of a new header their offsets. They saturate, and [`Layout::of`] then refuses them.
pub(super) fn place(header: &mut Header) {
    let mut end = header.end_bytes + SIGNED_BYTES;
    for (with_records, alignment_bytes) in [(false, PAGE_BYTES), (true, record_alignment_bytes(header))] {
        end = end.checked_next_multiple_of(alignment_bytes).unwrap_or(u64::MAX);
        for number in 0..header.variables.len() {
            if header.has_records(&header.variables[number]) == with_records {
                header.variables[number].offset_bytes = end;
                end = end.saturating_add(padded(header.slab_bytes(&header.variables[number])));
            }
        }
    }
}

/// The records are aligned as far as their length lets all of them be. A record of whole windows then takes no more
/// windows than it must, and two appends share none. The gap before the first is shorter than one record, or a page.
fn record_alignment_bytes(header: &Header) -> u64 {
    let with_records = header.variables.iter().filter(|variable| header.has_records(variable));
    match with_records.map(|variable| padded(header.slab_bytes(variable))).fold(0, u64::saturating_add) {
        0 => PAGE_BYTES,
        record_bytes => (1 << record_bytes.trailing_zeros()).clamp(PAGE_BYTES, WINDOW_BYTES),
    }
}

impl Layout {
    pub fn of(header: &Header) -> Result<Self> {
        let record_variables = header.variables.iter().filter(|variable| header.has_records(variable)).count();
        let mut slabs = Vec::with_capacity(header.variables.len());
        for variable in &header.variables {
            let has_records = header.has_records(variable);
            let data_bytes = header.slab_bytes(variable);
            // The one exception to padding: the slabs of an only record variable follow one another closely.
            let slab_bytes = if has_records && record_variables == 1 { data_bytes } else { padded(data_bytes) };
            let start = variable.offset_bytes;
            if start.saturating_add(slab_bytes) > MAX_FILE_BYTES {
                return Err(damaged(format!("variable {:?} ends beyond the largest file", variable.name)));
            }
            slabs.push(Slab { has_records, start, data_end: start + data_bytes, end: start + slab_bytes });
        }

        let mut end = header.end_bytes;
        let mut records_start = None;
        for with_records in [false, true] {
            let of_this_kind = slabs.iter().zip(&header.variables).filter(|(slab, _)| slab.has_records == with_records);
            for (slab, variable) in of_this_kind {
                // A record is as long as its slabs together, so only the first may leave a gap before it.
                if slab.start < end || (records_start.is_some() && slab.start > end) {
                    return Err(damaged(format!(
                        "variable {:?} begins at byte {}, but what comes before it ends at {end}",
                        variable.name, slab.start
                    )));
                }
                if with_records {
                    records_start.get_or_insert(slab.start);
                }
                end = slab.end;
            }
        }
        let records_start = records_start.unwrap_or(end);
        let record_bytes = end - records_start;
        let fitting_records = (MAX_FILE_BYTES - records_start) / record_bytes.max(1);
        Ok(Self { slabs, records_start, record_bytes, max_records: fitting_records.min(header.version.max_records()) })
    }

    /// The size of a file of so many records.
    pub fn file_bytes(&self, records: u64) -> Result<u64> {
        if records > self.max_records {
            return Err(Error::invalid(format!("the file can hold {} steps, not {records}", self.max_records)));
        }
        Ok(self.records_start + records * self.record_bytes)
    }

    /// The number of records in a file of `file_bytes` with this header, which is refused if it lacks any data.
    pub fn records(&self, header: &Header, file_bytes: u64) -> Result<u64> {
        let whole_records =
            || file_bytes.saturating_sub(self.records_start).checked_div(self.record_bytes).unwrap_or(0);
        let records = header.records.unwrap_or_else(whole_records);
        self.file_bytes(records).map_err(|error| damaged(error.cause()))?;
        for (slab, variable) in self.slabs.iter().zip(&header.variables) {
            let data_end = match slab.has_records {
                true if records == 0 => continue,
                true => slab.data_end + (records - 1) * self.record_bytes,
                false => slab.data_end,
            };
            if data_end > file_bytes {
                return Err(damaged(format!(
                    "the file is cut short: variable {:?} ends at byte {data_end}, but it has {file_bytes}",
                    variable.name
                )));
            }
        }
        Ok(records)
    }
}
