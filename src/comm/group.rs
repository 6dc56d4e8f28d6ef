//! Who belongs to a context, and the tree that its collectives run on.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Transport;

/// Up to this size a leaving rank tells every other. Above it, that would cost size-squared messages.
const EVERYBODY_TOLD_UP_TO: usize = 16;

/// The ranks of a context, as one of them sees it.
#[derive(Clone)]
pub(super) struct Group {
    pub rank: usize,
    pub size: usize,
    /// `None` for all the transport's ranks in order, which takes no memory.
    members: Option<Arc<[Member]>>,
}

struct Member {
    address: usize,
    node: usize,
}

impl Group {
    pub fn everybody(transport: &dyn Transport) -> Self {
        Self { rank: transport.rank(), size: transport.size(), members: None }
    }

    /// The group of the transport's ranks `addresses`, in which this one is number `rank`.
    pub fn of(transport: &dyn Transport, addresses: impl Iterator<Item = usize>, rank: usize) -> Self {
        let mut nodes = BTreeMap::new();
        let member = |address| {
            let next_node = nodes.len();
            Member { address, node: *nodes.entry(transport.node_of(address)).or_insert(next_node) }
        };
        let members: Arc<[Member]> = addresses.map(member).collect();
        Self { rank, size: members.len(), members: Some(members) }
    }

    /// What the transport calls `rank`.
    pub fn address_of(&self, rank: usize) -> usize {
        self.members.as_ref().map_or(rank, |members| members[rank].address)
    }

    pub fn rank_at(&self, address: usize) -> Option<usize> {
        self.members.as_ref().map_or(Some(address), |members| members.iter().position(|m| m.address == address))
    }

    pub fn node_of(&self, transport: &dyn Transport, rank: usize) -> usize {
        self.members.as_ref().map_or_else(|| transport.node_of(rank), |members| members[rank].node)
    }

    /// This rank's parent in the binomial tree rooted at rank 0.
    pub fn parent(&self) -> Option<usize> {
        parent_of(self.rank)
    }

    /// This rank's children, ascending. Each one's subtree is the run of ranks up to the next, so order is kept.
    pub fn children(&self) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator + use<> {
        children_of(self.rank, self.size)
    }

    /// Whether this rank and `other` tell each other of leaving without being asked.
    pub fn is_close_to(&self, other: usize) -> bool {
        self.size <= EVERYBODY_TOLD_UP_TO || self.parent() == Some(other) || parent_of(other) == Some(self.rank)
    }

    /// The other ranks for which [`is_close_to`](Self::is_close_to) holds.
    pub fn close_ranks(&self) -> Vec<usize> {
        if self.size <= EVERYBODY_TOLD_UP_TO {
            (0..self.size).filter(|&other| other != self.rank).collect()
        } else {
            self.children().chain(self.parent()).collect()
        }
    }
}

pub(super) fn children_of(rank: usize, size: usize) -> impl DoubleEndedIterator<Item = usize> + ExactSizeIterator {
    let count = rank.trailing_zeros().min((size - rank).next_power_of_two().trailing_zeros());
    (0..count).map(move |level| rank + (1 << level))
}

pub(super) fn parent_of(rank: usize) -> Option<usize> {
    rank.checked_sub(1).map(|below| rank & below)
}
