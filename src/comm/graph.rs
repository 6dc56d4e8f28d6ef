//! A distributed graph of ranks, and the exchange along its edges.

use super::credits::{self, Channels, Outbox, Receipt};
use super::label::GRAPH_CHANNELS;
use super::{Communicator, Message, Value, wire};
use crate::{Error, Result};

/// One rank's edges in a directed graph of ranks. Made by [`Communicator::graph`].
///
/// Neighbours either [`exchange`](Self::exchange) one value along each edge, or stream messages through an
/// [`outbox`](Self::outbox), which credits keep from running ahead of its receivers.
#[derive(Debug)]
pub struct Graph {
    /// A context in which the graph's calls are the only ones, so neighbours need not wait for all ranks to agree.
    comm: Communicator,
    channels: Channels,
    sources: Vec<usize>,
    destinations: Vec<usize>,
    source_weights: Option<Vec<u64>>,
    destination_weights: Option<Vec<u64>>,
}

/// One of the two graphs that a context can hold at once.
#[derive(Clone, Copy)]
pub(crate) enum GraphSlot {
    First,
    Second,
}

impl Communicator {
    /// Collective: builds a graph from each rank's outgoing edges. Edges may repeat, and may lead to the rank itself.
    ///
    /// Either all ranks give `weights`, one for each destination, or none does.
    pub fn graph(&self, destinations: &[usize], weights: Option<&[u64]>) -> Result<Graph> {
        let operation = if weights.is_some() { "graph with weights" } else { "graph without weights" };
        self.duplicate_for(operation)?.graph_in_place(GraphSlot::First, destinations, weights)
    }

    /// Collective: a graph in this very context, which saves an agreement. Every message of the slot's previous graph
    /// must have been answered.
    pub(crate) fn graph_in_place(
        &self,
        slot: GraphSlot,
        destinations: &[usize],
        weights: Option<&[u64]>,
    ) -> Result<Graph> {
        let edges = match weights {
            Some(weights) if weights.len() != destinations.len() => {
                Err(Error::invalid(format!("{} weights for {} destinations", weights.len(), destinations.len())))
            }
            Some(weights) => Ok(destinations.iter().copied().zip(weights.iter().copied()).collect()),
            None => Ok(destinations.iter().map(|&to| (to, 0)).collect()),
        };
        let incoming = self.collective("graph", |call| call.sparse_exchange(edges))?;
        let (sources, source_weights) = incoming.into_iter().unzip();
        let [messages, answers] = GRAPH_CHANNELS[slot as usize];
        Ok(Graph {
            comm: self.clone(),
            channels: Channels { messages, answers },
            sources,
            destinations: destinations.to_vec(),
            source_weights: weights.map(|_| source_weights),
            destination_weights: weights.map(<[u64]>::to_vec),
        })
    }
}

impl Graph {
    /// Where this rank's incoming edges start: by rank, and for one rank in the order in which it gave them.
    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    /// Where this rank's outgoing edges end, in the order given.
    pub fn destinations(&self) -> &[usize] {
        &self.destinations
    }

    /// The weights of the incoming edges, if the graph has weights.
    pub fn source_weights(&self) -> Option<&[u64]> {
        self.source_weights.as_deref()
    }

    /// The weights of the outgoing edges, if the graph has weights.
    pub fn destination_weights(&self) -> Option<&[u64]> {
        self.destination_weights.as_deref()
    }

    /// Each incoming edge's source with its weight. There are none in a graph without weights.
    pub(crate) fn weighted_sources(&self) -> impl Iterator<Item = (usize, u64)> {
        self.sources.iter().copied().zip(self.source_weights.iter().flatten().copied())
    }

    /// A way to send messages along the outgoing edges, with about `budget_bytes` of them unanswered at most. A graph
    /// has one outbox at a time.
    pub fn outbox(&self, budget_bytes: usize) -> Outbox<'_> {
        Outbox::new(&self.comm, self.channels, &self.destinations, budget_bytes)
    }

    /// The next message from the outbox of the rank `source`, if it has arrived, with the duty to answer it.
    pub fn try_receive(&self, source: usize) -> Result<Option<(Message, Receipt)>> {
        credits::try_receive(&self.comm, self.channels, source)
    }

    /// Sends one value along each outgoing edge and returns one from each incoming edge.
    ///
    /// Every rank calls this, but each waits for its neighbours only. After an error the graph stays failed.
    pub fn exchange<T: Value>(&self, outgoing: Vec<T>) -> Result<Vec<T>> {
        let call = self.comm.begin_call("neighbour exchange")?;
        if outgoing.len() != self.destinations.len() {
            let cause = format!("{} values for {} outgoing edges", outgoing.len(), self.destinations.len());
            return call.or_abort(Err(Error::invalid(cause)));
        }
        for (&to, value) in self.destinations.iter().zip(outgoing) {
            call.send(to, call.or_abort(wire::encode(&value))?)?;
        }
        let incoming = self.sources.iter().map(|&from| call.or_abort(wire::decode(&call.receive(from)?))).collect();
        call.flush();
        incoming
    }
}
