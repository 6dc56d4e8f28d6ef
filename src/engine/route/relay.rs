//! A relay bundles its node's requests for a window into one message, and shares out the reply.
//!
//! It does not look into the requests, and tags each with its rank, so that the highest rank still wins at the
//! aggregator. It answers a request only when the aggregator has, so the senders' credits bound its memory too.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, HashMap};

use super::expected::Expected;
use super::flow;
use super::schedule::Schedule;
use super::wire::{self, Bundle, Preamble, Reply, Sequel};
use crate::Result;
use crate::comm::{Communicator, Graph, Message, Outbox, Receipt};
use crate::engine::status::{Phase, Status};
use crate::strategies::Plan;

/// The rank of this node that relays to each of `aggregators`. On its own node, an aggregator is its own relay.
pub(super) fn relays_for(comm: &Communicator, plan: &dyn Plan, aggregators: impl Iterator<Item = usize>) -> Vec<usize> {
    let own_node = comm.node_of(comm.rank());
    // Aggregators tend to be a node's first ranks, so relays are taken from its last.
    let neighbours: Vec<_> = (0..comm.size()).rev().filter(|&rank| comm.node_of(rank) == own_node).collect();
    let relay_for = |aggregator: usize| match plan.aggregators()[aggregator] {
        rank if comm.node_of(rank) == own_node => rank,
        _ => neighbours[aggregator % neighbours.len()],
    };
    aggregators.map(relay_for).collect()
}

/// The way to one aggregator, and the ranks that send along it.
pub(super) struct Edge {
    /// Its place among the plan's aggregators.
    pub(super) aggregator: usize,
    senders: Expected<usize>,
}

impl Edge {
    pub(super) fn first_start(&self) -> u64 {
        self.senders.next_start().expect("an edge is made for a sender")
    }
}

/// An edge for each aggregator that some rank sends to by way of this one, in the order of the plan.
pub(super) fn find_edges(from_senders: &Graph, schedule: &Schedule<'_>) -> Result<Vec<Edge>> {
    let mut senders_by_aggregator = BTreeMap::new();
    for (rank, first_start) in from_senders.weighted_sources() {
        let senders = senders_by_aggregator.entry(schedule.aggregator_at(first_start)?).or_insert_with(Expected::new);
        senders.push(first_start, rank);
    }
    Ok(senders_by_aggregator.into_iter().map(|(aggregator, senders)| Edge { aggregator, senders }).collect())
}

pub(super) struct Relay<'a> {
    from_senders: &'a Graph,
    outbox: Outbox<'a>,
    schedule: &'a Schedule<'a>,
    /// In the order of the graph's edges.
    edges: Vec<Edge>,
    /// The step of each unfinished edge's next window, and the edge's number.
    order: BinaryHeap<Reverse<(u64, usize)>>,
    gathering: Option<Gathering>,
    /// By the start of a window: the senders that wait for its reply, in the order of the bundle.
    waiting: HashMap<u64, Vec<Waiting>>,
}

/// A bundle that still lacks some requests.
struct Gathering {
    edge: usize,
    window_start: u64,
    /// Highest first.
    awaited: Vec<usize>,
    requests: Vec<Message>,
    senders: Vec<Waiting>,
}

struct Waiting {
    receipt: Receipt,
    /// What the request stands for, and so its part of the reply to a read.
    data_bytes: usize,
}

impl<'a> Relay<'a> {
    pub(super) fn new(
        from_senders: &'a Graph,
        to_aggregators: &'a Graph,
        schedule: &'a Schedule<'a>,
        edges: Vec<Edge>,
    ) -> Result<Self> {
        let outbox = to_aggregators.outbox(usize::MAX);
        let mut relay = Self {
            from_senders,
            outbox,
            schedule,
            edges,
            order: BinaryHeap::new(),
            gathering: None,
            waiting: HashMap::new(),
        };
        for edge in 0..relay.edges.len() {
            relay.queue_next_window(edge)?;
        }
        Ok(relay)
    }

    pub(super) fn is_done(&self) -> bool {
        self.order.is_empty() && self.gathering.is_none() && self.outbox.is_answered()
    }

    /// Passes on the replies that have arrived, and every bundle that is complete.
    pub(super) fn advance(&mut self, status: &mut Status) -> Result<bool> {
        let mut has_advanced = false;
        while let Some(message) = self.outbox.try_answer()? {
            self.share_out(&message, status)?;
            has_advanced = true;
        }
        while let Some(mut gathering) = self.gathering.take().or_else(|| self.start_gathering()) {
            has_advanced |= self.gather(&mut gathering)?;
            if !gathering.awaited.is_empty() {
                self.gathering = Some(gathering);
                break;
            }
            self.pass_on(gathering, status)?;
        }
        if has_advanced {
            status.lap(Phase::Exchange);
        }
        Ok(has_advanced)
    }

    fn queue_next_window(&mut self, edge: usize) -> Result<Sequel> {
        let Some(start) = self.edges[edge].senders.next_start() else { return Ok(Sequel::Done) };
        let due = self.schedule.window(self.edges[edge].aggregator, start)?;
        self.order.push(Reverse((due.step, edge)));
        Ok(Sequel::Window(start))
    }

    fn start_gathering(&mut self) -> Option<Gathering> {
        let Reverse((_, edge)) = self.order.pop()?;
        let window_start = self.edges[edge].senders.next_start()?;
        let awaited = self.edges[edge].senders.take_earliest();
        Some(Gathering { edge, window_start, awaited, requests: Vec::new(), senders: Vec::new() })
    }

    /// Takes the requests that have arrived, in rank order, and returns whether there were any.
    fn gather(&mut self, gathering: &mut Gathering) -> Result<bool> {
        let awaited_before = gathering.awaited.len();
        while let Some(&rank) = gathering.awaited.last()
            && let Some((request, receipt)) = self.from_senders.try_receive(rank)?
        {
            let Preamble { sequel, data_bytes } = Preamble::decode(&request)?;
            if let Sequel::Window(start) = sequel {
                self.edges[gathering.edge].senders.push(start, rank);
            }
            gathering.awaited.pop();
            gathering.requests.push(request);
            gathering.senders.push(Waiting { receipt, data_bytes });
        }
        Ok(gathering.awaited.len() < awaited_before)
    }

    fn pass_on(&mut self, gathering: Gathering, status: &mut Status) -> Result<()> {
        let sequel = self.queue_next_window(gathering.edge)?;
        let len_bytes = Bundle::len_bytes(&gathering.requests);
        self.outbox
            .send(gathering.edge, len_bytes, 0, |message| Bundle::encode(sequel, &gathering.requests, message))?;
        status.count_message(len_bytes);
        self.waiting.insert(gathering.window_start, gathering.senders);
        Ok(())
    }

    fn share_out(&mut self, message: &[u8], status: &mut Status) -> Result<()> {
        let (reply, mut data) = Reply::decode(message)?;
        if reply.is_halted {
            status.halt();
        }
        let senders = self.waiting.remove(&reply.window.start).ok_or_else(wire::garbled)?;
        // The reply to a write has no data, and neither has that of a halted call.
        let has_data = !data.is_empty();
        for Waiting { receipt, data_bytes } in senders {
            let own_bytes = if has_data { data_bytes } else { 0 };
            let own_data = data.split_off(..own_bytes).ok_or_else(wire::garbled)?;
            flow::reply(status, receipt, &reply.window, own_bytes, |to| to.copy_from_slice(own_data))?;
        }
        Ok(())
    }
}
