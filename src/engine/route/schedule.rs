//! Walks a plan: the windows of an aggregator that something touches, checked and cut to the call's range.

use std::ops::Range;

use crate::engine::ranges;
use crate::strategies::{Facts, MAX_WINDOW_BYTES, Plan, Window};
use crate::{Error, Result};

pub(in crate::engine) const UNTILED: &str = "its windows do not tile the range of the call";

/// A window that is due, and its place in the one order that all ranks send in.
pub(super) struct Due {
    pub(super) range: Range<u64>,
    pub(super) step: u64,
}

pub(super) struct Schedule<'a> {
    pub(super) plan: &'a dyn Plan,
    pub(super) facts: &'a Facts,
    pub(super) strategy: &'static str,
}

impl Schedule<'_> {
    /// The index of the aggregator whose window holds `offset`.
    pub(super) fn aggregator_at(&self, offset: u64) -> Result<usize> {
        let aggregator = self.plan.window_at(offset).aggregator;
        if aggregator >= self.plan.aggregators().len() {
            return Err(self.flaw("a window belongs to no aggregator"));
        }
        Ok(aggregator)
    }

    /// The window of `aggregator` that some rank found to start at `start`.
    pub(super) fn window(&self, aggregator: usize, start: u64) -> Result<Due> {
        let window = self.plan.window_at(start);
        let range = ranges::intersection(&window.range, &self.facts.range);
        if window.aggregator != aggregator
            || range.start != start
            || !(1..=MAX_WINDOW_BYTES).contains(&ranges::len(&range))
        {
            return Err(self.flaw("its windows differ between ranks"));
        }
        Ok(Due { range, step: window.step })
    }

    /// The first window of `aggregator` after `previous` that holds an offset which `next_touched` yields.
    pub(super) fn next_touched(
        &self,
        aggregator: usize,
        previous: Option<&Due>,
        next_touched: impl Fn(u64) -> Option<u64>,
    ) -> Result<Option<Due>> {
        let mut offset = previous.map_or(self.facts.range.start, |due| due.range.end);
        while let Some(touched) = next_touched(offset) {
            let Some(due) = self.next_window(aggregator, touched)? else { break };
            if previous.is_some_and(|previous| due.step <= previous.step || due.range.start < previous.range.end) {
                return Err(self.flaw("an aggregator's windows or steps do not ascend"));
            }
            if due.range.start <= touched {
                return Ok(Some(due));
            }
            offset = due.range.start;
        }
        Ok(None)
    }

    fn next_window(&self, aggregator: usize, offset: u64) -> Result<Option<Due>> {
        if offset >= self.facts.range.end {
            return Ok(None);
        }
        let Some(window) = self.plan.next_window(aggregator, offset) else { return Ok(None) };
        if window.range.end <= offset.max(window.range.start) {
            return Err(self.flaw("a window is empty or ends before the offset that was asked for"));
        }
        let range = ranges::intersection(&window.range, &self.facts.range);
        if ranges::len(&range) > MAX_WINDOW_BYTES {
            return Err(self.flaw("a window is longer than 64 MiB"));
        }
        // Counting bytes finds a window that is left out, unless another is served twice.
        let is_own = |holder: Window| holder == window && window.aggregator == aggregator;
        if !range.is_empty() && !is_own(self.plan.window_at(range.start)) {
            return Err(self.flaw("`next_window` and `window_at` disagree"));
        }
        if range.end < self.facts.range.end && !range.end.is_multiple_of(self.facts.block_bytes.unwrap_or(1)) {
            return Err(self.flaw("a window splits one of the visitor's blocks"));
        }
        Ok((!range.is_empty()).then_some(Due { range, step: window.step }))
    }

    pub(super) fn flaw(&self, cause: &str) -> Error {
        flaw(self.strategy, cause)
    }
}

/// Refuses a list of aggregators that would leave some rank waiting for ever.
pub(in crate::engine) fn check_aggregators(strategy: &str, aggregators: &[usize], ranks: usize) -> Result<()> {
    let mut sorted = aggregators.to_vec();
    sorted.sort_unstable();
    if sorted.last().is_some_and(|&rank| rank >= ranks) || !sorted.is_sorted_by(|a, b| a < b) {
        return Err(flaw(strategy, "its aggregators are not distinct ranks of the communicator"));
    }
    Ok(())
}

pub(in crate::engine) fn flaw(strategy: &str, cause: &str) -> Error {
    Error::invalid(format!("strategy `{strategy}` made an impossible plan: {cause}"))
}
