//! The byte space through which the chunks of one call are routed.
//!
//! Each rank has a region of it, in which the chunks that were dealt to that rank follow one another. A region is cut
//! into windows of one length. A window holds whole chunks or, of a chunk that is longer, a part.

use std::ops::Range;

use super::array::ChunkedArray;
use super::deal::Dealt;
use super::store::Chunk;
use crate::strategies::{Plan, Window, ranges};
use crate::{Error, Result};

/// Small chunks share a window of up to this length, which fits the second-level cache.
const SHARED_WINDOW_BYTES: u64 = 1 << 20;
/// A longer chunk travels in parts, so that no message is longer than this.
const MAX_WINDOW_BYTES: u64 = 4 << 20;
/// A rank describes each chunk of a cycle in some hundred bytes, so tiny chunks make shorter windows and cycles.
const MAX_WINDOW_CHUNKS: u64 = 1024;
const MAX_CYCLE_CHUNKS: u64 = 8192;
/// A whole number of any element, so that no window cuts one in two.
const PAGE_BYTES: u64 = 4096;

pub(super) struct Space {
    /// In the order of their chunks.
    runs: Vec<Run>,
    ranks: Vec<usize>,
    window_bytes: u64,
    windows_per_region: u64,
    windows_per_cycle: u64,
}

struct Run {
    dealt: Dealt,
    chunk_bytes: u64,
    /// Counted from the start of the rank's region.
    first_window: u64,
}

/// Where a chunk is assembled.
#[derive(Clone)]
pub(super) struct Slot {
    pub chunk: Chunk,
    pub rank: usize,
    pub cycle: u64,
    pub range: Range<u64>,
}

impl Space {
    pub fn new(arrays: &[ChunkedArray], dealt: Vec<Dealt>, ranks: usize, cycle_bytes: u64) -> Result<Self> {
        let chunk_bytes = |dealt: &Dealt| arrays[dealt.array].grid.chunk_bytes() as u64;
        let wanted_bytes = |dealt: &Dealt| {
            let run_bytes = ranges::len(&dealt.chunks).min(MAX_WINDOW_CHUNKS) * chunk_bytes(dealt);
            run_bytes.min(SHARED_WINDOW_BYTES).max(chunk_bytes(dealt))
        };
        let window_bytes = dealt.iter().map(wanted_bytes).max().unwrap_or(1).min(MAX_WINDOW_BYTES);
        let window_bytes = window_bytes.next_multiple_of(PAGE_BYTES);

        let mut windows = vec![0_u64; ranks];
        let mut runs = Vec::with_capacity(dealt.len());
        for dealt in dealt {
            let run = Run { chunk_bytes: chunk_bytes(&dealt), first_window: windows[dealt.rank], dealt };
            let last_start = run.offset_of(run.dealt.chunks.end - 1, window_bytes);
            let run_windows = (last_start + run.chunk_bytes).div_ceil(window_bytes);
            windows[run.dealt.rank] = run.first_window.saturating_add(run_windows);
            runs.push(run);
        }
        let windows_per_region = windows.into_iter().max().unwrap_or(0).max(1);
        if windows_per_region.saturating_mul(window_bytes).saturating_mul(ranks as u64) > i64::MAX as u64 {
            return Err(Error::invalid("the call touches more than 2^63 bytes of shards"));
        }
        let most_chunks = |run: &Run| ranges::len(&run.dealt.chunks).min(window_bytes / run.chunk_bytes);
        let window_chunks = runs.iter().map(most_chunks).max().unwrap_or(0).max(1);
        let windows_per_cycle = (cycle_bytes / window_bytes).min(MAX_CYCLE_CHUNKS / window_chunks).max(1);
        Ok(Self { runs, ranks: (0..ranks).collect(), window_bytes, windows_per_region, windows_per_cycle })
    }

    /// The slot of a chunk that was dealt.
    pub fn slot(&self, chunk: Chunk) -> Slot {
        let starts_by = |run: &Run| Chunk { array: run.dealt.array, number: run.dealt.chunks.start } <= chunk;
        let run = &self.runs[self.runs.partition_point(starts_by) - 1];
        let in_region = run.first_window * self.window_bytes + run.offset_of(chunk.number, self.window_bytes);
        let start = run.dealt.rank as u64 * self.windows_per_region * self.window_bytes + in_region;
        let cycle = in_region / self.window_bytes / self.windows_per_cycle;
        Slot { chunk, rank: run.dealt.rank, cycle, range: start..start + run.chunk_bytes }
    }

    fn window(&self, number: u64) -> Window {
        Window {
            range: number * self.window_bytes..(number + 1) * self.window_bytes,
            aggregator: (number / self.windows_per_region) as usize,
            step: number % self.windows_per_region,
        }
    }
}

impl Run {
    /// Where one of its chunks starts, counted from its first window.
    fn offset_of(&self, chunk: u64, window_bytes: u64) -> u64 {
        let position = chunk - self.dealt.chunks.start;
        match window_bytes / self.chunk_bytes {
            0 => position * self.chunk_bytes.next_multiple_of(window_bytes),
            per_window => position / per_window * window_bytes + position % per_window * self.chunk_bytes,
        }
    }
}

impl Plan for Space {
    fn aggregators(&self) -> &[usize] {
        &self.ranks
    }

    fn window_at(&self, offset: u64) -> Window {
        self.window(offset / self.window_bytes)
    }

    fn next_window(&self, aggregator: usize, offset: u64) -> Option<Window> {
        let first = aggregator as u64 * self.windows_per_region;
        let number = first.max(offset / self.window_bytes);
        (number < first + self.windows_per_region).then(|| self.window(number))
    }

    fn windows_per_cycle(&self) -> u64 {
        self.windows_per_cycle
    }
}

/// Those of the ascending `slots` that have a byte in `window`.
pub(super) fn slots_in<'s>(slots: &'s [Slot], window: &Range<u64>) -> &'s [Slot] {
    let first = slots.partition_point(|slot| slot.range.end <= window.start);
    let end = slots.partition_point(|slot| slot.range.start < window.end);
    &slots[first..end]
}

/// `range` as indices into a buffer whose first byte stands for offset `base`.
pub(super) fn indices(range: &Range<u64>, base: u64) -> Range<usize> {
    (range.start - base) as usize..(range.end - base) as usize
}
