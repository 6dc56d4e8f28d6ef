//! How many ranks aggregate, and which.

use crate::Machine;

/// Sixteen cores that each copy a few GB/s outrun any local device, and more would only cost buffers.
const LOCAL_AGGREGATORS_PER_NODE: usize = 16;
/// A few streams fill a node's network link.
const REMOTE_AGGREGATORS_PER_NODE: usize = 4;

impl Machine {
    /// The number of ranks.
    pub fn ranks(&self) -> usize {
        self.nodes.len()
    }

    /// How many aggregators to use for a call that has `units` stripes or windows to deal out.
    ///
    /// `wanted` is the user's [`NUM_IO_PROCS`](crate::NUM_IO_PROCS), which holds as far as there are ranks.
    pub fn aggregator_count(&self, wanted: Option<u64>, units: u64) -> usize {
        let count = match (wanted, self.stripes) {
            (Some(wanted), _) => wanted,
            // Independent of the call, so that an aggregator keeps its targets, and their locks, between calls.
            (None, Some(stripes)) => matching_count(stripes.count.into(), self.useful_aggregators()),
            (None, None) => self.useful_aggregators().min(units),
        };
        count.min(self.ranks() as u64).max(1) as usize
    }

    /// Picks `count` distinct ranks, or all if there are fewer: one on every node before a second on any.
    /// Neighbours in the result are on different nodes where possible.
    pub fn spread(&self, count: usize) -> Vec<usize> {
        let count = count.min(self.ranks());
        let sizes = self.node_sizes();
        if sizes.len() == 1 {
            return (0..count).map(|turn| turn * self.ranks() / count).collect();
        }
        let quotas = quotas(&sizes, count);
        // For each node: the ranks passed so far, and those taken.
        let mut progress = vec![(0, 0); sizes.len()];
        let mut picked = Vec::with_capacity(count);
        for (rank, &node) in self.nodes.iter().enumerate() {
            let (passed, taken) = &mut progress[node];
            // Even spacing within a node puts aggregators on different sockets.
            if *taken < quotas[node] && *passed == *taken * sizes[node] / quotas[node] {
                picked.push((*taken, rank));
                *taken += 1;
            }
            *passed += 1;
        }
        picked.sort_unstable();
        picked.into_iter().map(|(_, rank)| rank).collect()
    }

    fn node_sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.nodes.iter().max().map_or(0, |last| last + 1)];
        for &node in &self.nodes {
            sizes[node] += 1;
        }
        sizes
    }

    fn useful_aggregators(&self) -> u64 {
        let cap = if self.local { LOCAL_AGGREGATORS_PER_NODE } else { REMOTE_AGGREGATORS_PER_NODE };
        // Aggregators that take turns on a core only push each other's buffers out of its cache.
        self.node_sizes().into_iter().map(|ranks| ranks.min(cap).min(self.cores.max(1)) as u64).sum()
    }
}

/// A divisor of the target count gives each target a single writer. It is worth idling up to half of `available`.
fn matching_count(targets: u64, available: u64) -> u64 {
    let most = targets.min(available);
    (most.div_ceil(2).max(1)..=most).rev().find(|&count| targets.is_multiple_of(count)).unwrap_or(most)
}

/// Deals `count`, at most the sum of `sizes`, to the nodes in rounds. A last, partial round is evenly spaced.
fn quotas(sizes: &[usize], count: usize) -> Vec<usize> {
    let mut quotas = vec![0; sizes.len()];
    let mut open: Vec<usize> = (0..sizes.len()).collect();
    let mut left = count;
    while left > 0 {
        open.retain(|&node| quotas[node] < sizes[node]);
        let round = left.min(open.len());
        for turn in 0..round {
            quotas[open[turn * open.len() / round]] += 1;
        }
        left -= round;
    }
    quotas
}
