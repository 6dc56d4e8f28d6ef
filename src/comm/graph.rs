//! A distributed graph of ranks, and the exchange along its edges.

use super::{Communicator, Value, wire};
use crate::{Error, Result};

/// One rank's edges in a directed graph of ranks. Made by [`Communicator::graph`].
#[derive(Debug)]
pub struct Graph {
    /// A context of its own, in which `exchange` is the only call: so neighbours need not wait for all ranks to agree.
    comm: Communicator,
    sources: Vec<usize>,
    destinations: Vec<usize>,
    source_weights: Option<Vec<u64>>,
    destination_weights: Option<Vec<u64>>,
}

impl Communicator {
    /// Collective: builds a graph from each rank's outgoing edges. Edges may repeat, and may lead to the rank itself.
    ///
    /// Either all ranks give `weights`, one for each destination, or none does.
    pub fn graph(&self, destinations: &[usize], weights: Option<&[u64]>) -> Result<Graph> {
        let comm =
            self.duplicate_for(if weights.is_some() { "graph with weights" } else { "graph without weights" })?;
        let edges = match weights {
            Some(weights) if weights.len() != destinations.len() => {
                Err(Error::invalid(format!("{} weights for {} destinations", weights.len(), destinations.len())))
            }
            Some(weights) => Ok(destinations.iter().copied().zip(weights.iter().copied()).collect()),
            None => Ok(destinations.iter().map(|&to| (to, 0)).collect()),
        };
        let (sources, source_weights) =
            comm.collective("graph", |call| call.sparse_exchange(edges))?.into_iter().unzip();
        Ok(Graph {
            comm,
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
