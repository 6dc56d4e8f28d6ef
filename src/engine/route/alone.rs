//! A rank that moves its own bytes, window by window, without any exchange.

use std::ops::Range;

use super::flow::Flow;
use super::routing::Routing;
use crate::Result;
use crate::comm::Communicator;
use crate::engine::entries::EntryIndex;
use crate::engine::field_arrays::{self, FIELD_WINDOW_BYTES, FIELDS_AT_ONCE};
use crate::strategies::WINDOW_BYTES;

/// What is left of a stretch of the file, and how it is cut into windows.
struct Section {
    rest: Range<u64>,
    origin: u64,
    window_bytes: u64,
}

pub(super) fn run(routing: &Routing<'_>, index: &EntryIndex<'_>, flow: &mut impl Flow) -> Result<()> {
    let facts = &routing.terms.facts;
    if index.field_arrays.len() > 1 && facts.block_bytes.is_none() {
        // Windows that were chosen to suit the file system or the user matter more than the processor's cache.
        let is_usual = routing.window_bytes == WINDOW_BYTES;
        let section = |rest: Range<u64>| match is_usual {
            true => {
                Section { origin: field_arrays::section_origin(rest.start), rest, window_bytes: FIELD_WINDOW_BYTES }
            }
            false => Section { origin: 0, rest, window_bytes: routing.window_bytes },
        };
        let sections = field_arrays::sections(&index.field_arrays, &facts.range);
        let mut sections: Vec<_> = sections.into_iter().map(section).collect();
        for group in sections.chunks_mut(FIELDS_AT_ONCE) {
            take_in_turn(routing.comm, flow, index, group)?;
        }
    } else {
        let window_bytes = routing.window_bytes.next_multiple_of(facts.block_bytes.unwrap_or(1));
        let whole = Section { rest: facts.range.clone(), origin: 0, window_bytes };
        take_in_turn(routing.comm, flow, index, &mut [whole])?;
    }
    flow.finish()
}

fn take_in_turn<F: Flow>(
    comm: &Communicator,
    flow: &mut F,
    index: &EntryIndex<'_>,
    sections: &mut [Section],
) -> Result<()> {
    while !flow.status().is_halted() && sections.iter().any(|section| !section.rest.is_empty()) {
        for section in &mut *sections {
            let Some(window) = section.next_window(index, flow) else { continue };
            // No message is due, but a long call should still notice that a rank has died.
            comm.check_peers()?;
            // Finished writes free their buffers now. Finished reads wait, because they have yet to be unpacked, and
            // storage would idle if it did not get its next window first.
            while F::IS_WRITE && flow.reap(None)? {}
            let shares = index.shares(&window);
            flow.move_own(window, shares)?;
        }
    }
    Ok(())
}

impl Section {
    /// Takes the next window that something touches.
    fn next_window(&mut self, index: &EntryIndex<'_>, flow: &impl Flow) -> Option<Range<u64>> {
        let Range { start: offset, end } = self.rest;
        let touched = index.next_touched(offset).into_iter().chain(flow.next_declared(offset)).min();
        let Some(touched) = touched.filter(|&touched| touched < end) else {
            self.rest.start = end;
            return None;
        };
        let start = touched - (touched - self.origin) % self.window_bytes;
        let window = start.max(offset)..(start + self.window_bytes).min(end);
        self.rest.start = window.end;
        Some(window)
    }
}
