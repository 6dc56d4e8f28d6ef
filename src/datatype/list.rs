//! Index lists: the only part of a dataloop that grows with the user's input.

use std::ops::Range;

use super::shape::{Arrangement, NODE_BYTES, Shape, Summary};
use super::times;

/// Entry `i` is `count(i)` copies of `unit`, `step` bytes apart, from `offset(i)`.
pub(super) struct List {
    pub unit: Shape,
    pub step: i64,
    pub table: Table,
}

/// 32-bit columns while the numbers fit, so that an entry costs 4 or 8 bytes.
pub(super) enum Table {
    Narrow(Columns<i32>),
    Wide(Columns<i64>),
}

/// Both columns count from their first value, so that any slice of them is a list too.
pub(super) struct Columns<W> {
    pub offsets: Vec<W>,
    /// The units before each entry, and their total. Empty if every entry is one unit.
    pub starts: Vec<W>,
}

/// A column's integer type.
pub(super) trait Word: bytemuck::Pod + Ord + Into<i64> + TryFrom<i64> {
    fn table(columns: Columns<Self>) -> Table;
    /// Converts between native and little-endian byte order.
    fn little_endian(self) -> Self;
}

impl Word for i32 {
    fn table(columns: Columns<Self>) -> Table {
        Table::Narrow(columns)
    }

    fn little_endian(self) -> Self {
        self.to_le()
    }
}

impl Word for i64 {
    fn table(columns: Columns<Self>) -> Table {
        Table::Wide(columns)
    }

    fn little_endian(self) -> Self {
        self.to_le()
    }
}

/// Evaluates `$body` with the table's columns, whatever their width.
macro_rules! with_columns {
    ($table:expr, |$columns:ident| $body:expr) => {
        match $table {
            $crate::datatype::list::Table::Narrow($columns) => $body,
            $crate::datatype::list::Table::Wide($columns) => $body,
        }
    };
}
pub(super) use with_columns;

#[inline(always)]
pub(super) fn wide<W: Word>(word: W) -> i64 {
    word.into()
}

impl List {
    #[inline]
    pub fn len(&self) -> usize {
        with_columns!(&self.table, |columns| columns.offsets.len())
    }

    /// Whether every entry is one unit.
    pub fn is_uniform(&self) -> bool {
        with_columns!(&self.table, |columns| columns.starts.is_empty())
    }

    /// If every entry is a single piece, the bytes in a unit.
    pub fn dense_unit_bytes(&self) -> Option<u64> {
        match self.unit {
            Shape::Dense(len) if self.is_uniform() || self.unit.is_dense_at(self.step) => Some(len),
            _ => None,
        }
    }

    #[inline]
    pub fn offset(&self, entry: usize) -> i64 {
        with_columns!(&self.table, |columns| wide(columns.offsets[entry]) - wide(columns.offsets[0]))
    }

    /// The stream bytes before `entry`, which may be one past the last.
    pub fn stream_start(&self, entry: usize) -> u64 {
        let units = with_columns!(&self.table, |columns| match columns.starts.first() {
            Some(&first) => (wide(columns.starts[entry]) - wide(first)) as u64,
            None => entry as u64,
        });
        units * self.unit.size()
    }

    /// The entry that holds this stream byte; one past the last for the end of the stream.
    pub fn entry_at_stream(&self, position: u64) -> usize {
        let unit = (position / self.unit.size()) as i64;
        with_columns!(&self.table, |columns| match columns.starts.first() {
            Some(&first) => columns.starts.partition_point(|&start| wide(start) - wide(first) <= unit) - 1,
            None => unit as usize,
        })
    }

    /// The last entry of an ascending list that starts at or before `offset`, which is not negative.
    pub fn entry_at_offset(&self, offset: i64) -> usize {
        with_columns!(&self.table, |columns| {
            columns.offsets.partition_point(|&start| wide(start) - wide(columns.offsets[0]) <= offset) - 1
        })
    }

    /// Calls `visit(offset, count)` for each of `entries`.
    #[inline(always)]
    pub fn for_each_entry(&self, entries: Range<usize>, mut visit: impl FnMut(i64, u64)) {
        with_columns!(&self.table, |columns| columns.for_each(entries, &mut visit));
    }

    /// `None` if the list is malformed or overflows.
    pub fn summarise(&self) -> Option<Summary> {
        let unit = self.unit.summary();
        let quick_survey = match &self.table {
            Table::Narrow(columns) if self.is_uniform() => columns.survey_if_uniform(),
            Table::Narrow(columns) if self.unit.is_dense_at(self.step) => columns.survey_if_ascending(self.step),
            _ => None,
        };
        let survey = quick_survey.or_else(|| with_columns!(&self.table, |columns| columns.survey(self.step)))?;
        let entries = self.len();
        let is_dense = self.dense_unit_bytes().is_some();
        let mut arrangement = unit.followed_at(survey.least_distance);
        if is_dense && survey.least_advance >= 0 {
            arrangement = arrangement.min(Arrangement::Overlapping);
        }
        let mut bits = unit.bits | survey.bits;
        if survey.units > entries as u64 {
            arrangement = arrangement.max(unit.followed_at(self.step));
            bits |= self.step as u64;
        }
        let column_bytes = with_columns!(&self.table, |it| size_of_val(&*it.offsets) + size_of_val(&*it.starts));
        (unit.size > 0).then_some(Summary {
            size: survey.units.checked_mul(unit.size)?,
            low: survey.low.checked_add(unit.low)?,
            high: survey.high.checked_add(unit.high)?,
            last_start: if is_dense { self.offset(entries - 1) } else { survey.last.checked_add(unit.last_start)? },
            pieces: if is_dense { entries as u64 } else { unit.pieces.saturating_mul(survey.units) },
            bits,
            arrangement,
            depth: unit.depth + 1,
            description_bytes: unit.description_bytes.saturating_add(NODE_BYTES + column_bytes),
        })
    }
}

/// What one pass over the columns finds. Places are those of units' first bytes.
struct Survey {
    units: u64,
    low: i64,
    high: i64,
    last: i64,
    bits: u64,
    /// A lower bound of the way from an entry's last unit to the next entry.
    least_distance: i64,
    /// A lower bound of the way from an entry's first unit to the next entry.
    least_advance: i64,
}

impl<W: Word> Columns<W> {
    #[inline(always)]
    fn for_each(&self, entries: Range<usize>, visit: &mut impl FnMut(i64, u64)) {
        let origin = wide(self.offsets[0]);
        let offsets = &self.offsets[entries.clone()];
        if self.starts.is_empty() {
            for &offset in offsets {
                visit(wide(offset) - origin, 1);
            }
        } else {
            let mut start = wide(self.starts[entries.start]);
            for (&offset, &end) in offsets.iter().zip(&self.starts[entries.start + 1..]) {
                visit(wide(offset) - origin, (wide(end) - start) as u64);
                start = wide(end);
            }
        }
    }

    /// The passes wrap; the extremes that they find then show whether anything did.
    fn survey(&self, step: i64) -> Option<Survey> {
        let (first, final_offset) = (wide(*self.offsets.first()?), wide(*self.offsets.last()?));
        let (mut low, mut high, mut bits, mut least_advance, mut before) = (first, first, 0, i64::MAX, first);
        for &offset in &self.offsets[1..] {
            let advance = wide(offset).wrapping_sub(before);
            before = wide(offset);
            (low, high) = (low.min(before), high.max(before));
            least_advance = least_advance.min(advance);
            bits |= advance as u64;
        }
        let span = high.checked_sub(low)?;
        let mut survey = Survey {
            units: self.offsets.len() as u64,
            low: low - first,
            high: high - first,
            last: final_offset - first,
            bits,
            least_distance: least_advance,
            least_advance,
        };
        if !self.starts.is_empty() {
            let most_units = self.survey_counts(step, &mut survey)?;
            times(most_units - 1, step)?.checked_abs()?.checked_add(span)?;
        }
        Some(survey)
    }

    /// Extends the survey to the entries' last units, and returns the largest count.
    fn survey_counts(&self, step: i64, survey: &mut Survey) -> Option<u64> {
        let entries = self.offsets.len();
        if self.starts.len() != entries + 1 {
            return None;
        }
        let (first, mut start) = (wide(self.offsets[0]), wide(self.starts[0]));
        let (mut low, mut high, mut least_distance) = (survey.low, survey.high, i64::MAX);
        let (mut signs, mut most_extra, mut last) = (start, 0, -i64::MAX);
        for (&offset, &end) in self.offsets.iter().zip(&self.starts[1..]) {
            let offset = wide(offset) - first;
            let extra = wide(end).wrapping_sub(start).wrapping_sub(1);
            start = wide(end);
            signs |= start | extra;
            most_extra = most_extra.max(extra);
            least_distance = least_distance.min(offset.wrapping_sub(last));
            last = offset.wrapping_add(extra.wrapping_mul(step));
            (low, high) = (low.min(last), high.max(last));
        }
        if signs < 0 {
            return None;
        }
        *survey = Survey { units: (start - wide(self.starts[0])) as u64, low, high, last, least_distance, ..*survey };
        Some(most_extra as u64 + 1)
    }
}

impl Columns<i32> {
    /// As `survey`, in 32-bit vector code, unless a difference of two offsets needs more bits.
    fn survey_if_uniform(&self) -> Option<Survey> {
        let (first, final_offset) = (*self.offsets.first()?, *self.offsets.get(1..)?.last()?);
        let (mut low, mut high, mut bits, mut least_advance) = (first, first, 0, i32::MAX);
        for &[offset, next] in self.offsets.array_windows() {
            (low, high) = (low.min(next), high.max(next));
            least_advance = least_advance.min(next.wrapping_sub(offset));
            bits |= next.wrapping_sub(offset);
        }
        high.checked_sub(low)?;
        let [low, high, last, least_advance] =
            [low - first, high - first, final_offset - first, least_advance].map(wide);
        let (units, bits) = (self.offsets.len() as u64, bits as u64);
        Some(Survey { units, low, high, last, bits, least_distance: least_advance, least_advance })
    }

    /// The usual file layout, dense runs that ascend, needs no minima: its one pass is 32-bit vector code.
    fn survey_if_ascending(&self, unit_bytes: i64) -> Option<Survey> {
        let (offsets, starts) = (&self.offsets[..], &self.starts[..]);
        if offsets.is_empty() || starts.len() != offsets.len() + 1 {
            return None;
        }
        let final_entry = offsets.len() - 1;
        let count_of = |entry: usize| starts[entry + 1].wrapping_sub(starts[entry]);
        let units = wide(starts[final_entry + 1]) - wide(starts[0]);
        // With that, and no sign bit in any value or difference, nothing below has wrapped.
        i32::try_from(units.checked_mul(unit_bytes)?).ok()?;
        let mut signs = offsets[0] | starts[0] | starts[final_entry + 1] | count_of(final_entry).wrapping_sub(1);
        let mut bits = 0;
        for (&[offset, next], &[start, end]) in offsets.array_windows().zip(starts.array_windows()) {
            let (advance, count) = (next.wrapping_sub(offset), end.wrapping_sub(start));
            let gap = advance.wrapping_sub(count.wrapping_mul(unit_bytes as i32));
            signs |= next | end | advance | count.wrapping_sub(1) | gap;
            bits |= advance;
        }
        (signs >= 0).then(|| {
            let last = wide(offsets[final_entry] - offsets[0]) + wide(count_of(final_entry) - 1) * unit_bytes;
            let (units, bits) = (units as u64, bits as u64);
            Survey { units, low: 0, high: last, last, bits, least_distance: unit_bytes, least_advance: unit_bytes }
        })
    }
}
