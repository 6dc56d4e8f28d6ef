//! An aggregator's side of the exchange: its windows in ascending order, each from its ranks in ascending order.
//!
//! Every request names its sender's next window, so the aggregator always knows whom the next window waits for.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::flow::{Flow, Origin, REQUESTS};
use super::part::{self, Part};
use super::schedule::{Due, Schedule};
use super::sender::credit_bytes;
use super::statistics::Phase;
use super::wire::{Request, Sequel};
use crate::Result;
use crate::comm::Communicator;
use crate::datatype::Shape;

/// Stands for the declared regions among the contributors, after every rank.
const REGIONS: usize = usize::MAX;

pub(super) struct Aggregator<'a> {
    comm: &'a Communicator,
    schedule: &'a Schedule<'a>,
    part: &'a Part<'a>,
    /// This rank's place among the plan's aggregators.
    index: usize,
    /// The start of each contributor's next window, and its rank.
    expected: BinaryHeap<Reverse<(u64, usize)>>,
    /// The open window, and the contributors that it still waits for, highest first.
    open: Option<(Due, Vec<usize>)>,
    shapes: HashMap<usize, Vec<Shape>>,
    /// This rank's own data in the windows so far.
    pub(super) own_bytes: u64,
}

impl<'a> Aggregator<'a> {
    /// `announced` holds each other rank that touches this aggregator, with the start of its first window.
    pub(super) fn new(
        comm: &'a Communicator,
        schedule: &'a Schedule<'a>,
        part: &'a Part<'a>,
        index: usize,
        announced: Vec<(usize, u64)>,
        flow: &mut impl Flow,
    ) -> Self {
        let expected = announced.into_iter().map(|(rank, start)| Reverse((start, rank))).collect();
        let mut this = Self { comm, schedule, part, index, expected, open: None, shapes: HashMap::new(), own_bytes: 0 };
        this.expect_local(comm.rank(), None, flow);
        this.expect_local(REGIONS, None, flow);
        this
    }

    pub(super) fn is_done(&self) -> bool {
        self.open.is_none() && self.expected.is_empty()
    }

    /// Whether the next window waits for a transfer to finish.
    pub(super) fn needs_room(&self, flow: &mut impl Flow) -> bool {
        self.open.is_none() && !self.expected.is_empty() && !flow.device().has_room()
    }

    /// Takes the open or the next window as far as it goes.
    pub(super) fn advance(&mut self, flow: &mut impl Flow) -> Result<bool> {
        if self.is_done() || self.needs_room(flow) {
            return Ok(false);
        }
        let mut advanced = self.open.is_none();
        let (due, mut awaited) = self.open.take().map_or_else(|| self.open_next(flow), Ok)?;
        while let Some(&contributor) = awaited.last() {
            if !self.add(contributor, &due, flow)? {
                self.open = Some((due, awaited));
                return Ok(advanced);
            }
            awaited.pop();
            advanced = true;
        }
        flow.close()?;
        Ok(true)
    }

    fn open_next(&mut self, flow: &mut impl Flow) -> Result<(Due, Vec<usize>)> {
        let Reverse((start, _)) = *self.expected.peek().expect("there is work left");
        let mut awaited = Vec::new();
        while let Some(&Reverse((_, contributor))) = self.expected.peek().filter(|next| next.0.0 == start) {
            awaited.push(contributor);
            self.expected.pop();
        }
        awaited.reverse();
        let due = self.schedule.window(self.index, start)?;
        flow.open(due.range.clone(), awaited.len());
        Ok((due, awaited))
    }

    /// Returns `false` if the contributor's request has not arrived.
    fn add(&mut self, contributor: usize, due: &Due, flow: &mut impl Flow) -> Result<bool> {
        if contributor == self.comm.rank() {
            let shares = self.part.shares(&due.range);
            self.own_bytes += part::total_bytes(&shares) as u64;
            flow.add(Origin::Own, shares, &[])?;
        }
        if [self.comm.rank(), REGIONS].contains(&contributor) {
            self.expect_local(contributor, Some(due), flow);
            return Ok(true);
        }
        let Some(message) = self.comm.try_receive(Some(contributor), REQUESTS)? else { return Ok(false) };
        flow.device().meter.lap(Phase::Exchange);
        let request = Request::decode(&message, self.shapes.entry(contributor).or_default())?;
        match request.sequel {
            Sequel::Window(start) => self.expected.push(Reverse((start, contributor))),
            Sequel::Done => drop(self.shapes.remove(&contributor)),
            Sequel::Halted => flow.device().halted = true,
        }
        let credit_bytes = credit_bytes(request.head_bytes, &request.shares);
        flow.add(Origin::Remote { rank: contributor, credit_bytes }, request.shares, request.data)?;
        Ok(true)
    }

    /// Queues the next window that this rank's own entries, or the regions, touch.
    fn expect_local(&mut self, contributor: usize, previous: Option<&Due>, flow: &mut impl Flow) {
        if flow.device().halted {
            return;
        }
        let touched = |offset| match contributor {
            REGIONS => flow.next_declared(offset),
            _ => self.part.next_touched(offset),
        };
        let next = self.schedule.next_touched(self.index, previous, touched);
        self.expected.extend(flow.device().unless_failed(next).map(|due| Reverse((due.range.start, contributor))));
    }
}
