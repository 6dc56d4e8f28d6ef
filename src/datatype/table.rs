//! The tables of index lists: the only part of a dataloop that grows with the user's input.

use std::ops::Range;

use super::times;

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
            $crate::datatype::table::Table::Narrow($columns) => $body,
            $crate::datatype::table::Table::Wide($columns) => $body,
        }
    };
}
pub(super) use with_columns;

#[inline(always)]
pub(super) fn wide<W: Word>(word: W) -> i64 {
    word.into()
}

/// What one pass over the columns finds. Places are those of units' first bytes.
pub(super) struct Survey {
    pub units: u64,
    pub low: i64,
    pub high: i64,
    pub last: i64,
    pub bits: u64,
    /// A lower bound of the way from an entry's last unit to the next entry.
    pub least_distance: i64,
    /// A lower bound of the way from an entry's first unit to the next entry.
    pub least_advance: i64,
}

impl<W: Word> Columns<W> {
    #[inline(always)]
    pub fn for_each(&self, entries: Range<usize>, visit: &mut impl FnMut(i64, u64)) {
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
    pub fn survey(&self, step: i64) -> Option<Survey> {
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
    pub fn survey_if_uniform(&self) -> Option<Survey> {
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
    pub fn survey_if_ascending(&self, unit_bytes: i64) -> Option<Survey> {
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
