//! A rank that moves its own bytes, window by window, without any exchange.

use std::ops::Range;

use super::flow::{Flow, Origin, PATIENCE, REPLIES};
use super::part::Part;
use super::strands::{self, STRAND_WINDOW_BYTES, STRANDS_AT_ONCE};
use crate::Result;
use crate::comm::Communicator;
use crate::strategies::{Facts, WINDOW_BYTES};

/// What is left of a stretch of the file, and how it is cut into windows.
struct Section {
    rest: Range<u64>,
    origin: u64,
    window_bytes: u64,
}

pub(super) fn run(comm: &Communicator, flow: &mut impl Flow, part: &Part<'_>, facts: &Facts) -> Result<()> {
    if part.strands.len() > 1 && facts.block_bytes.is_none() {
        let in_step = |rest: Range<u64>| Section {
            origin: strands::section_origin(rest.start),
            rest,
            window_bytes: STRAND_WINDOW_BYTES,
        };
        let mut sections: Vec<_> = strands::sections(&part.strands, &facts.range).into_iter().map(in_step).collect();
        sections.chunks_mut(STRANDS_AT_ONCE).try_for_each(|group| take_in_turn(comm, flow, part, group))?;
    } else {
        let window_bytes = WINDOW_BYTES.next_multiple_of(facts.block_bytes.unwrap_or(1));
        take_in_turn(comm, flow, part, &mut [Section { rest: facts.range.clone(), origin: 0, window_bytes }])?;
    }
    while flow.device().in_flight() > 0 {
        flow.reap(PATIENCE)?;
    }
    Ok(())
}

fn take_in_turn<F: Flow>(comm: &Communicator, flow: &mut F, part: &Part<'_>, sections: &mut [Section]) -> Result<()> {
    while !flow.device().halted && sections.iter().any(|section| !section.rest.is_empty()) {
        for section in &mut *sections {
            let Some(window) = section.next_window(part, flow) else { continue };
            // No reply is due; this is how a long call learns that a rank has died.
            comm.try_receive(None, REPLIES)?;
            // A finished read has yet to be unpacked. The device gets its next window first, or it would idle.
            while F::SENDS_DATA && flow.reap(None)? {}
            while !flow.device().has_room() {
                flow.reap(PATIENCE)?;
            }
            let shares = part.shares(&window);
            flow.open(window, 1);
            flow.add(Origin::Own, shares, &[])?;
            flow.close()?;
        }
    }
    Ok(())
}

impl Section {
    /// Takes the next window that something touches.
    fn next_window(&mut self, part: &Part<'_>, flow: &impl Flow) -> Option<Range<u64>> {
        let Range { start: offset, end } = self.rest;
        self.rest.start = end;
        let touched = part.next_touched(offset).into_iter().chain(flow.next_declared(offset)).min();
        let touched = touched.filter(|&touched| touched < end)?;
        let start = touched - (touched - self.origin) % self.window_bytes;
        self.rest.start = (start + self.window_bytes).min(end);
        Some(start.max(offset)..self.rest.start)
    }
}
