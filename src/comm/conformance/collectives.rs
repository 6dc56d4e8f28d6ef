//! Checks of the collectives' results.

use serde_bytes::ByteBuf;

use super::helpers::{expect, expect_pattern, pattern, ring};
use crate::Result;
use crate::comm::Communicator;

/// Associative but not commutative, so it shows any mistake in order.
fn join(lower: Vec<usize>, higher: Vec<usize>) -> Vec<usize> {
    [lower, higher].concat()
}

pub fn rooted(comm: &Communicator) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    for root in [0, size / 2, size - 1] {
        expect("a broadcast", comm.broadcast(root, format!("from {rank}"))?, format!("from {root}"))?;
        expect_pattern(&comm.broadcast(root, ByteBuf::from(pattern(rank, 200_000)))?, root, 200_000)?;
        expect("a gather", comm.gather(root, rank)?, (rank == root).then(|| (0..size).collect()))?;
    }
    Ok(())
}

pub fn reductions(comm: &Communicator) -> Result<()> {
    let (rank, all) = (comm.rank(), Vec::from_iter(0..comm.size()));
    expect("an allgather", &comm.allgather(rank)?, &all)?;
    expect("an allreduce", &comm.allreduce(vec![rank], join)?, &all)?;
    expect("a scan", &comm.scan(vec![rank], join)?[..], &all[..=rank])?;
    expect("an exclusive scan", comm.exclusive_scan(vec![rank], join)?.as_deref(), (rank > 0).then(|| &all[..rank]))?;
    expect("a decision", comm.agree("check", vec![rank], join, |total| (rank, total))?, (0, all.clone()))?;
    for unclear_rank in [None, Some(0), Some(comm.size() / 2), Some(comm.size() - 1), None] {
        let decision = comm.agree_unless_clear("check", unclear_rank != Some(rank), vec![rank], join, |total| total)?;
        expect("a decision unless all are clear", decision.as_ref(), unclear_rank.map(|_| &all))?;
    }
    Ok(())
}

/// Short and long values take different routes.
pub fn exchanges(comm: &Communicator) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    for scale_bytes in [1, 7000] {
        let value =
            |from: usize, to: usize| ByteBuf::from(pattern(from * size + to, (from + to + 1) % 4 * scale_bytes));
        let incoming = comm.all_to_all_v((0..size).map(|to| value(rank, to)).collect())?;
        expect(
            "whether all-to-all is right",
            incoming == Vec::from_iter((0..size).map(|from| value(from, rank))),
            true,
        )?;

        let edges = |from: usize| {
            let targets = [from * 3 % size, 0, from * 3 % size, size - 1].into_iter().take(4 - from % 5);
            targets.enumerate().map(move |(index, to)| (to, (index, value(from, to))))
        };
        let wanted = (0..size).flat_map(|from| edges(from).filter(|edge| edge.0 == rank).map(move |(_, v)| (from, v)));
        let incoming = comm.sparse_exchange(edges(rank).collect())?;
        expect("whether a sparse exchange is right", incoming == Vec::from_iter(wanted), true)?;
    }
    Ok(())
}

pub fn split(comm: &Communicator) -> Result<()> {
    let color_of = |rank: usize| (rank % 3 != 2).then_some(rank as u64 % 3);
    let rank = comm.rank();
    let part = comm.split(color_of(rank), -(rank as i64))?;
    expect("whether there is a part", part.is_some(), color_of(rank).is_some())?;
    let Some(part) = part else { return Ok(()) };
    let members: Vec<_> = (0..comm.size()).rev().filter(|&other| color_of(other) == color_of(rank)).collect();
    expect("a part's members", &part.allgather(rank)?, &members)?;
    expect("the rank in a part", members[part.rank()], rank)?;
    nodes_and_ties(&part, &members, rank)
}

fn nodes_and_ties(part: &Communicator, members: &[usize], world_rank: usize) -> Result<()> {
    super::messages::nodes(part)?;
    let tied = part.split(Some(0), 0)?.map(|again| again.allgather(world_rank)).transpose()?;
    expect("the members when keys are equal", tied.as_deref(), Some(members))
}

pub fn graph(comm: &Communicator) -> Result<()> {
    let (rank, (previous, next)) = (comm.rank(), ring(comm));
    let graph = comm.graph(&[next, rank, next], Some(&[30, 10, 20]))?;
    expect("the outgoing edges", graph.destinations(), &[next, rank, next])?;
    expect("the outgoing weights", graph.destination_weights(), Some(&[30, 10, 20]))?;
    let mut edges = [(previous, 30), (rank, 10), (previous, 20)];
    edges.sort_by_key(|&(source, _)| source);
    expect("the incoming edges", graph.sources(), &edges.map(|(source, _)| source))?;
    expect("the incoming weights", graph.source_weights(), Some(&edges.map(|(_, weight)| weight)))?;
    for _ in 0..3 {
        expect("a neighbour exchange", &graph.exchange(vec![(rank, 30), (rank, 10), (rank, 20)])?[..], &edges)?;
    }
    let bare = comm.graph(&[], None)?;
    expect("an empty graph", (bare.source_weights(), bare.exchange(Vec::<u8>::new())?), (None, Vec::new()))
}
