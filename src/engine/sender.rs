//! A rank's side of the exchange: one request for each window that it touches, within a budget.
//!
//! All ranks send in the same order, by step and then by aggregator. The earliest unfinished window therefore always
//! has all its requests on their way, whatever the budgets, and the exchange cannot deadlock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::device::Device;
use super::flow::{Flow, REPLIES, REQUESTS};
use super::part::{self, Part};
use super::schedule::{Due, Schedule};
use super::statistics::Phase;
use super::wire::{Describer, Reply, SentShapes, Sequel};
use crate::Result;
use crate::comm::Communicator;

/// This many requests may be unanswered whatever their size: one being unpacked, and one behind it.
const FREE_REQUESTS: usize = 2;

pub(super) struct Sender<'a> {
    comm: &'a Communicator,
    schedule: &'a Schedule<'a>,
    part: &'a Part<'a>,
    edges: Vec<Edge>,
    /// The step of each unfinished edge's next window, and the edge.
    order: BinaryHeap<Reverse<(u64, usize)>>,
    describer: Describer,
    budget_bytes: usize,
    unanswered_bytes: usize,
    unanswered_requests: usize,
    /// The data that all requests so far stood for.
    pub(super) requested_bytes: u64,
}

/// The link to one other rank that aggregates.
struct Edge {
    aggregator: usize,
    rank: usize,
    next: Due,
    shapes: SentShapes,
}

/// What a request takes from the budget until it is answered.
pub(super) fn credit_bytes(head_bytes: usize, shares: &[part::Share]) -> usize {
    // The allowance stands for the transport's own cost, and bounds the number of tiny requests.
    const ALLOWANCE_BYTES: usize = 4096;
    ALLOWANCE_BYTES + head_bytes + part::total_bytes(shares)
}

impl<'a> Sender<'a> {
    pub(super) fn new(
        comm: &'a Communicator,
        schedule: &'a Schedule<'a>,
        part: &'a Part<'a>,
        budget_bytes: usize,
        device: &mut Device,
    ) -> Self {
        let mut edges = Vec::new();
        let touched = |offset| part.next_touched(offset);
        for (aggregator, &rank) in schedule.plan.aggregators().iter().enumerate() {
            if rank != comm.rank()
                && let Some(next) = device.unless_failed(schedule.next_touched(aggregator, None, touched))
            {
                edges.push(Edge { aggregator, rank, next, shapes: SentShapes::new() });
            }
        }
        Self {
            comm,
            schedule,
            part,
            order: edges.iter().enumerate().map(|(number, edge)| Reverse((edge.next.step, number))).collect(),
            describer: Describer::new(part, edges.len()),
            edges,
            budget_bytes,
            unanswered_bytes: 0,
            unanswered_requests: 0,
            requested_bytes: 0,
        }
    }

    /// Each aggregator that this rank touches, with the start of the first such window.
    pub(super) fn announcements(&self) -> Vec<(usize, u64)> {
        self.edges.iter().map(|edge| (edge.rank, edge.next.range.start)).collect()
    }

    pub(super) fn is_done(&self) -> bool {
        self.order.is_empty() && self.unanswered_requests == 0
    }

    /// Sends the next request, if the budget allows it.
    pub(super) fn send<F: Flow>(&mut self, flow: &mut F) -> Result<bool> {
        if self.unanswered_requests >= FREE_REQUESTS && self.unanswered_bytes >= self.budget_bytes {
            return Ok(false);
        }
        let Some(Reverse((_, number))) = self.order.pop() else { return Ok(false) };
        let edge = &mut self.edges[number];
        let (mut shares, mut sequel) = (Vec::new(), Sequel::Halted);
        if !flow.device().halted {
            (shares, sequel) = (self.part.shares(&edge.next.range), Sequel::Done);
            let touched = |offset| self.part.next_touched(offset);
            let next = self.schedule.next_touched(edge.aggregator, Some(&edge.next), touched);
            if let Some(next) = flow.device().unless_failed(next) {
                sequel = Sequel::Window(next.range.start);
                self.order.push(Reverse((next.step, number)));
                edge.next = next;
            }
        }
        let head = self.describer.head(sequel, &shares, &mut edge.shapes, &mut flow.device().meter.totals);
        let data_bytes = part::total_bytes(&shares);
        let mut message = self.comm.lend(head.len() + if F::SENDS_DATA { data_bytes } else { 0 })?;
        let (head_space, data) = message.split_at_mut(head.len());
        head_space.copy_from_slice(head);
        flow.pack(&shares, data);
        flow.device().meter.lap(Phase::Pack);
        flow.device().meter.count_message(message.len());
        self.comm.send(edge.rank, REQUESTS, message)?;
        flow.device().meter.lap(Phase::Exchange);
        self.unanswered_requests += 1;
        self.unanswered_bytes += credit_bytes(head.len(), &shares);
        self.requested_bytes += data_bytes as u64;
        Ok(true)
    }

    /// Takes in the replies that have arrived.
    pub(super) fn receive<F: Flow>(&mut self, flow: &mut F) -> Result<bool> {
        let before = self.unanswered_requests;
        while self.unanswered_requests > 0
            && let Some(message) = self.comm.try_receive(None, REPLIES)?
        {
            let (reply, data) = Reply::decode(&message)?;
            self.unanswered_requests -= 1;
            self.unanswered_bytes -= reply.credit_bytes;
            flow.device().halted |= reply.halted;
            if !F::SENDS_DATA && !reply.halted {
                flow.device().meter.lap(Phase::Exchange);
                flow.unpack(&self.part.shares(&reply.window), data);
                flow.device().meter.lap(Phase::Pack);
            }
        }
        Ok(self.unanswered_requests < before)
    }
}
