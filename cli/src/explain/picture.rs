//! The file as coloured strips. Each column of a strip stands for a range of the file, and stacks the shares of it.

use std::ops::Range;

use anyhow::Result;
use fcoll::strategies::ranges::{intersection, len};
use fcoll::strategies::{Plan, Window};
use indicatif::BinaryBytes;
use plotters::style::RGBColor;

use super::call::{Call, stretch};
use super::explanation::Explanation;
use crate::chart::{self, ALARM, BLANK, CATEGORIES, Canvas, Lettering};
use crate::words::count;

const MARGIN: i32 = 20;
const STRIP_WIDTH: i32 = 1024;
const STRIP_HEIGHT: i32 = 48;
const STRIP_PITCH: i32 = 108;
const TOP: i32 = 72;
const COLUMNS: u64 = 256;
/// A close-up holds about this many pieces or windows.
const CLOSE_UP_ITEMS: u64 = 32;
/// A column of more windows than this shows the shares of its first ones.
const WINDOWS_PER_COLUMN: usize = 4096;
const COLOURS: u64 = CATEGORIES.len() as u64;

/// A column's bytes for each colour of the legend.
type Shares = Vec<u64>;

struct Strip {
    title: String,
    range: Range<u64>,
    legend: Vec<(String, RGBColor)>,
    /// Each column's range, and its shares.
    columns: Vec<(Range<u64>, Shares)>,
}

/// Deals the numbers from 0 to colours: one each if there are enough.
#[derive(Clone, Copy)]
struct Groups {
    items: u64,
    /// Runs of this many neighbours share a colour, and the runs take the colours in turn.
    run: u64,
}

impl Groups {
    /// For the whole file: each colour is used for one run.
    fn in_runs(items: u64) -> Self {
        Self { items, run: items.div_ceil(COLOURS).max(1) }
    }

    /// For a close-up: neighbours differ.
    fn in_turn(items: u64) -> Self {
        Self { items, run: 1 }
    }

    fn len(self) -> usize {
        self.items.div_ceil(self.run).min(COLOURS) as usize
    }

    fn of(self, item: u64) -> usize {
        (item / self.run % COLOURS) as usize
    }

    fn legend(self, colour: impl Fn(usize) -> RGBColor) -> Vec<(String, RGBColor)> {
        let name = |first: u64| match (first + self.run).min(self.items) - 1 {
            last if last > first => format!("{first}–{last}"),
            _ if first + COLOURS * self.run < self.items => format!("{first}, {}, …", first + COLOURS),
            _ => first.to_string(),
        };
        (0..self.len()).map(|group| (name(group as u64 * self.run), colour(group))).collect()
    }
}

pub fn draw(explanation: &Explanation, call: &Call, plan: &dyn Plan) -> Result<String> {
    let (range, load) = (&call.facts.range, &explanation.plan);
    // Only worth a strip of its own if the whole is too fine to see.
    let close_up = |item_bytes: u64| {
        let bytes = item_bytes.max(1).saturating_mul(CLOSE_UP_ITEMS);
        (bytes <= len(range) / 4).then(|| range.start..range.start + bytes)
    };

    let (ranks, aggregators) = (explanation.ranks as u64, plan.aggregators().len() as u64);
    let mut strips = vec![by_rank("Owning rank", call, Groups::in_runs(ranks), range.clone())];
    // Wide gaps would leave no room for the pieces.
    let pitch_bytes = (len(range) / call.facts.pieces.max(1)).min(call.facts.mean_piece_bytes().saturating_mul(4));
    strips.extend(
        close_up(pitch_bytes).map(|range| by_rank("Owning rank, close up", call, Groups::in_turn(ranks), range)),
    );
    if aggregators > 0 {
        let by_aggregator = |title, groups: Groups, range| {
            let legend = groups.legend(|group| CATEGORIES[group]);
            by_window(title, plan, range, legend, |window| groups.of(window.aggregator as u64))
        };
        strips.push(by_aggregator("Aggregator", Groups::in_runs(aggregators), range.clone()));
        strips.extend(
            close_up(load.window_bytes)
                .map(|range| by_aggregator("Aggregator, close up", Groups::in_turn(aggregators), range)),
        );

        let cycles = Groups::in_runs(load.cycles);
        let legend = cycles.legend(|group| chart::shade(group as f64 / (cycles.len() - 1).max(1) as f64));
        strips.push(by_window("Cycle", plan, range.clone(), legend, |window| {
            cycles.of(window.step / load.windows_per_cycle)
        }));
    }

    chart::svg(STRIP_WIDTH + 2 * MARGIN, TOP + STRIP_PITCH * strips.len() as i32, |canvas| {
        canvas.text(MARGIN, 22, &explanation.headline(), Lettering::HEADING)?;
        let summary = match load.aggregators.len() {
            0 => "every rank moves its own bytes".to_owned(),
            aggregators => format!("{}, {}", count(aggregators, "aggregator"), count(load.cycles, "cycle")),
        };
        canvas.text(MARGIN, 46, &format!("{}: {summary}", explanation.strategy), Lettering::NOTE)?;
        let key = [("hole".to_owned(), BLANK), ("overlap".to_owned(), ALARM)];
        canvas.legend(MARGIN + STRIP_WIDTH, 46, &key)?;
        strips.iter().zip(0..).try_for_each(|(strip, row)| strip.draw(canvas, TOP + row * STRIP_PITCH))
    })
}

fn columns(range: &Range<u64>, colours: usize) -> Vec<(Range<u64>, Shares)> {
    let ways = COLUMNS.min(len(range));
    (0..ways).map(|index| (stretch(range, ways, index), vec![0; colours])).collect()
}

fn by_rank(title: &str, call: &Call, groups: Groups, range: Range<u64>) -> Strip {
    let mut columns = columns(&range, groups.len());
    for (rank, footprint) in call.entries_in(&range) {
        let bounds = footprint.bounds();
        let first = columns.partition_point(|(column, _)| column.end <= bounds.start);
        for (column, shares) in columns[first..].iter_mut().take_while(|(column, _)| column.start < bounds.end) {
            shares[groups.of(*rank as u64)] += footprint.bytes_in(column);
        }
    }
    Strip { title: title.to_owned(), range, legend: groups.legend(|group| CATEGORIES[group]), columns }
}

fn by_window(
    title: &str,
    plan: &dyn Plan,
    range: Range<u64>,
    legend: Vec<(String, RGBColor)>,
    colour_of: impl Fn(&Window) -> usize,
) -> Strip {
    let mut columns = columns(&range, legend.len());
    for (column, shares) in &mut columns {
        let next = |window: &Window| (window.range.end < column.end).then(|| plan.window_at(window.range.end));
        for window in std::iter::successors(Some(plan.window_at(column.start)), next).take(WINDOWS_PER_COLUMN) {
            shares[colour_of(&window)] += len(&intersection(&window.range, column));
        }
        let seen_bytes = u128::from(shares.iter().sum::<u64>().max(1));
        shares.iter_mut().for_each(|share| *share = (u128::from(*share) * u128::from(len(column)) / seen_bytes) as u64);
    }
    Strip { title: title.to_owned(), range, legend, columns }
}

impl Strip {
    fn draw(&self, canvas: &Canvas, top: i32) -> Result<()> {
        let (right, bottom) = (MARGIN + STRIP_WIDTH, top + 24 + STRIP_HEIGHT);
        canvas.text(MARGIN, top + 10, &self.title, Lettering::BODY)?;
        canvas.legend(right, top + 10, &self.legend)?;
        canvas.block(MARGIN..right, bottom - STRIP_HEIGHT..bottom, BLANK)?;

        let x_of = |column: usize| MARGIN + STRIP_WIDTH * column as i32 / self.columns.len() as i32;
        let stacks: Vec<_> = self.columns.iter().map(|(column, shares)| stack(len(column), shares)).collect();
        let mut done = 0;
        for alike in stacks.chunk_by(|a, b| a == b) {
            let x = x_of(done)..x_of(done + alike.len());
            let ((levels, overflows), mut floor) = (&alike[0], 0);
            for (&level, (_, colour)) in levels.iter().zip(&self.legend) {
                canvas.block(x.clone(), bottom - level..bottom - floor, *colour)?;
                floor = level;
            }
            if *overflows {
                canvas.block(x, bottom + 1..bottom + 5, ALARM)?;
            }
            done += alike.len();
        }

        for (half, lettering) in (0..).zip([Lettering::NOTE, Lettering::NOTE.centred(), Lettering::NOTE.right()]) {
            let offset = self.range.start + (u128::from(len(&self.range)) * half as u128 / 2) as u64;
            canvas.text(MARGIN + STRIP_WIDTH * half / 2, bottom + 15, &self.label(offset), lettering)?;
        }
        Ok(())
    }

    /// Far into a file, rounded offsets would all look the same.
    fn label(&self, offset: u64) -> String {
        if offset > self.range.start && self.range.start / 16 > len(&self.range) {
            format!("+{}", BinaryBytes(offset - self.range.start))
        } else {
            BinaryBytes(offset).to_string()
        }
    }
}

/// The pixel height up to the top of each share, and whether the shares exceed the column.
fn stack(column_bytes: u64, shares: &Shares) -> (Vec<i32>, bool) {
    let total: u64 = shares.iter().sum();
    let levels = shares.iter().scan(0, |below, share| {
        *below += share;
        // Rounding up keeps a sliver of data in a sparse column visible.
        Some((*below as f64 / total.max(column_bytes) as f64 * f64::from(STRIP_HEIGHT)).ceil() as i32)
    });
    (levels.collect(), total > column_bytes)
}
