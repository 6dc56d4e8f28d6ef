//! The rules for the numbers of one element, repeated without end, and seeking in that sequence.

use std::ops::Range;
use std::sync::Arc;

use super::rule::{Direction, Rows, Rule};
use crate::error::Result;

/// One period of a stream's numbers.
#[derive(Debug, Default)]
pub(crate) struct Pattern {
    parts: Vec<Stretch>,
    period: Place,
    can_misfit_file: bool,
    can_misfit_memory: bool,
}

/// `count` equal items within a period.
#[derive(Debug)]
struct Stretch {
    start: Place,
    count: u64,
    item: Item,
}

#[derive(Clone, Debug)]
pub(super) enum Item {
    Number(Rule),
    Group(Arc<Pattern>),
}

/// A position or a distance, in bytes of the stream in memory and of the stream in the file.
#[derive(Clone, Copy, Debug, Default)]
struct Place {
    native: u64,
    stored: u64,
}

/// Whole numbers, as ranges of both streams.
#[derive(Debug)]
pub(crate) struct Span {
    pub native: Range<u64>,
    pub stored: Range<u64>,
}

/// `rows` rows, `stride` apart, of `numbers` adjacent numbers each.
#[derive(Clone, Copy)]
struct Table {
    start: Place,
    rows: u64,
    stride: Place,
    numbers: u64,
}

impl Place {
    fn after(self, count: u64, size: Self) -> Self {
        Self { native: self.native + count * size.native, stored: self.stored + count * size.stored }
    }

    fn to(self, end: Self) -> Span {
        Span { native: self.native..end.native, stored: self.stored..end.stored }
    }
}

impl Item {
    fn can_misfit(&self, direction: Direction) -> bool {
        match self {
            Self::Number(rule) => rule.can_misfit(direction),
            Self::Group(pattern) => pattern.can_misfit(direction),
        }
    }

    fn size(&self) -> Place {
        match self {
            Self::Number(rule) => {
                let (native, stored) = rule.native_and_stored_bytes();
                Place { native, stored }
            }
            Self::Group(pattern) => pattern.period,
        }
    }
}

impl Pattern {
    /// The endless repetition of `item`, with its shortest evident period; `None` if it changes no byte.
    pub(super) fn repeating(item: Item) -> Option<Self> {
        let mut pattern = Self::default();
        match item {
            Item::Number(Rule::Keep) => return None,
            Item::Number(_) => pattern.push(1, item),
            Item::Group(group) => match &group.parts[..] {
                [only] => return Self::repeating(only.item.clone()),
                parts => parts.iter().for_each(|part| pattern.push(part.count, part.item.clone())),
            },
        }
        Some(pattern)
    }

    /// Appends `count` items, merging equal neighbours.
    pub(super) fn push(&mut self, count: u64, item: Item) {
        if let Item::Group(group) = &item
            && let [only] = &group.parts[..]
        {
            return self.push(count * only.count, only.item.clone());
        }
        self.can_misfit_file |= item.can_misfit(Direction::ToFile);
        self.can_misfit_memory |= item.can_misfit(Direction::ToMemory);
        let start = self.period;
        self.period = start.after(count, item.size());
        match (self.parts.last_mut(), &item) {
            (Some(Stretch { item: Item::Number(last), count: total, .. }), Item::Number(rule)) if last == rule => {
                *total += count;
            }
            _ => self.parts.push(Stretch { start, count, item }),
        }
    }

    fn only_rule(&self) -> Option<Rule> {
        match self.parts[..] {
            [Stretch { item: Item::Number(rule), .. }] => Some(rule),
            _ => None,
        }
    }

    pub fn is_uniform(&self) -> bool {
        self.only_rule().is_some()
    }

    /// Whether some value of the one side does not fit the other, and that is an error.
    pub fn can_misfit(&self, direction: Direction) -> bool {
        match direction {
            Direction::ToFile => self.can_misfit_file,
            Direction::ToMemory => self.can_misfit_memory,
        }
    }

    /// The size in the file of a whole number of periods.
    pub fn stored_bytes_of(&self, native_bytes: u64) -> u64 {
        native_bytes / self.period.native * self.period.stored
    }

    /// The size in memory of the whole numbers before this position of the file's stream.
    pub fn native_bytes_before(&self, stored: u64) -> u64 {
        self.number_at(stored).0.native
    }

    /// The start and size of the number that holds this byte of the file's stream.
    fn number_at(&self, stored: u64) -> (Place, Place) {
        let mut start = Place::default().after(stored / self.period.stored, self.period);
        let mut pattern = self;
        loop {
            let part = &pattern.parts[pattern.part_at(stored - start.stored)];
            let size = part.item.size();
            start = start.after(1, part.start);
            start = start.after((stored - start.stored) / size.stored, size);
            match &part.item {
                Item::Number(_) => return (start, size),
                Item::Group(group) => pattern = group,
            }
        }
    }

    fn part_at(&self, stored_in_period: u64) -> usize {
        self.parts.partition_point(|part| part.start.stored <= stored_in_period) - 1
    }

    /// Cuts a range of the file's stream into spans of at most `block_bytes`, each with its part of the range. The two
    /// differ only for a single number that the range begins or ends in.
    pub fn spans(&self, mut stored: Range<u64>, block_bytes: u64) -> impl Iterator<Item = (Span, Range<u64>)> {
        std::iter::from_fn(move || {
            if stored.is_empty() {
                return None;
            }
            let (start, size) = self.number_at(stored.start);
            let mut end = start.after(1, size);
            if start.stored == stored.start && end.stored < stored.end {
                end = self.number_at(stored.end.min(stored.start.saturating_add(block_bytes))).0;
            }
            let part = stored.start..end.stored.min(stored.end);
            stored.start = part.end;
            Some((start.to(end), part))
        })
    }

    /// Converts the numbers of `span`. `from` and `to` hold exactly those.
    #[inline]
    pub fn convert(&self, direction: Direction, span: &Span, from: &[u8], to: &mut [u8]) {
        self.for_each_table(Place::default(), &span.stored, &mut |rule, table| {
            let (from_at, to_at, rows) = table.seen_from(direction, span);
            rule.apply(direction, &from[from_at..], &mut to[to_at..], rows);
        });
    }

    /// Refuses a number in `from`, which holds those of `span`, that the other side cannot hold.
    pub fn check_fit(&self, direction: Direction, span: &Span, from: &[u8]) -> Result<()> {
        let mut verdict = Ok(());
        self.for_each_table(Place::default(), &span.stored, &mut |rule, table| {
            let (from_at, _, rows) = table.seen_from(direction, span);
            if verdict.is_ok() {
                verdict = rule.check_fit(direction, &from[from_at..], rows);
            }
        });
        verdict
    }

    /// Covers the whole numbers `stored`, where the periods begin at `origin`.
    fn for_each_table(&self, origin: Place, stored: &Range<u64>, visit: &mut impl FnMut(Rule, Table)) {
        let (from, to) = (stored.start - origin.stored, stored.end - origin.stored);
        if let Some(rule) = self.only_rule() {
            return visit(rule, Table::row(origin, Item::Number(rule).size(), from..to));
        }
        let mut at = from;
        while at < to {
            let start = origin.after(at / self.period.stored, self.period);
            let (inside, rows) = (at % self.period.stored, (to - at) / self.period.stored);
            if inside == 0 && rows > 0 {
                self.whole_periods(start, rows, self.period, visit);
                at += rows * self.period.stored;
            } else {
                let end = self.period.stored.min(inside + to - at);
                self.part_of_period(start, inside..end, visit);
                at += end - inside;
            }
        }
    }

    fn part_of_period(&self, origin: Place, inside: Range<u64>, visit: &mut impl FnMut(Rule, Table)) {
        for part in self.parts[self.part_at(inside.start)..].iter().take_while(|part| part.start.stored < inside.end) {
            let (start, size) = (origin.after(1, part.start), part.item.size());
            let from = inside.start.saturating_sub(part.start.stored);
            let to = (inside.end - part.start.stored).min(part.count * size.stored);
            match &part.item {
                Item::Number(rule) => visit(*rule, Table::row(start, size, from..to)),
                Item::Group(group) => group.for_each_table(start, &(start.stored + from..start.stored + to), visit),
            }
        }
    }

    /// Covers `rows` periods field by field, so that one tight loop serves the same field of many records.
    fn whole_periods(&self, origin: Place, rows: u64, stride: Place, visit: &mut impl FnMut(Rule, Table)) {
        for part in &self.parts {
            let start = origin.after(1, part.start);
            match &part.item {
                Item::Number(rule) => visit(*rule, Table { start, rows, stride, numbers: part.count }),
                Item::Group(group) if part.count <= rows => {
                    (0..part.count)
                        .for_each(|i| group.whole_periods(start.after(i, group.period), rows, stride, visit));
                }
                Item::Group(group) => {
                    (0..rows)
                        .for_each(|i| group.whole_periods(start.after(i, stride), part.count, group.period, visit));
                }
            }
        }
    }
}

impl Table {
    /// Where the table starts within `span` on the side that is read and on the side that is written, and its rows.
    #[inline]
    fn seen_from(self, direction: Direction, span: &Span) -> (usize, usize, Rows) {
        let from_and_to = |native: u64, stored: u64| match direction {
            Direction::ToFile => (native as usize, stored as usize),
            Direction::ToMemory => (stored as usize, native as usize),
        };
        let (from_at, to_at) =
            from_and_to(self.start.native - span.native.start, self.start.stored - span.stored.start);
        let (from_stride_bytes, to_stride_bytes) = from_and_to(self.stride.native, self.stride.stored);
        let rows =
            Rows { rows: self.rows as usize, numbers: self.numbers as usize, from_stride_bytes, to_stride_bytes };
        (from_at, to_at, rows)
    }

    /// The bytes `stored` of a row of numbers of this size that begins at `origin`.
    fn row(origin: Place, size: Place, stored: Range<u64>) -> Self {
        let start = origin.after(stored.start / size.stored, size);
        Self { start, rows: 1, stride: Place::default(), numbers: (stored.end - stored.start) / size.stored }
    }
}
