//! Which rank aggregates which chunks in one call.
//!
//! Chunks are dealt in *units*: a shard, or some chunks with adjacent numbers. A unit goes to the rank that holds most
//! of it, so that little data travels, unless that rank has its fair share already.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::array::ChunkedArray;
use super::fragments::Fragment;
use super::store::Chunk;
use crate::strategies::{Direction, ranges};
use crate::{Communicator, Result};

/// A smaller unit would cost more in messages than it gains in balance.
const LEAST_UNIT_BYTES: u64 = 256 << 10;
/// Every rank gets the whole list of units, so a larger call has larger units instead of more.
const UNITS_PER_RANK: u64 = 16;
const LEAST_UNITS: u64 = 1024;

/// The chunks of one unit that a call touches, from the first to the last, and the rank that aggregates them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dealt {
    pub array: usize,
    pub chunks: Range<u64>,
    pub rank: usize,
}

/// What one rank brings to a deal.
pub(super) struct Hand<'a> {
    pub touched: &'a [Fragment],
    /// See [`ChunkStore::held_shards`](super::ChunkStore::held_shards).
    pub held: Vec<Chunk>,
}

/// What a range of ranks has of one unit.
#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    chunks: Range<u64>,
    /// The rank with the strongest claim.
    rank: usize,
    /// Its bytes of the unit, or [`HELD`].
    strength: u64,
}

/// The strength of a rank that holds the shard.
const HELD: u64 = u64::MAX;

/// By array and number of the unit.
type Claims = BTreeMap<(usize, u64), Claim>;

/// Deals the touched chunks to at most `aggregators` ranks. The result is in the order of the chunks, and the same on
/// all ranks. Collective; an error in any rank's `hand` is everybody's.
pub(super) fn deal(
    comm: &Communicator,
    arrays: &[ChunkedArray],
    direction: Direction,
    aggregators: usize,
    hand: Result<Hand<'_>>,
) -> Result<Vec<Dealt>> {
    let chunk_bytes = |array: usize| arrays[array].grid.chunk_bytes() as u64;
    let own_bytes = match &hand {
        Ok(hand) => {
            Ok(hand.touched.iter().map(|fragment| chunk_bytes(fragment.chunk.array)).fold(0, u64::saturating_add))
        }
        Err(error) => Err(error.clone().on_rank(comm.rank())),
    };
    let add = |lower: Result<u64>, higher: Result<u64>| Ok(lower?.saturating_add(higher?));
    let operation = if direction == Direction::Write { "write chunks" } else { "read chunks" };
    let total_bytes = comm.agree(operation, own_bytes, add, |total| total)??;

    let units = LEAST_UNITS.max(UNITS_PER_RANK * comm.size() as u64);
    let unit_bytes = LEAST_UNIT_BYTES.max(total_bytes / units);
    let unit_of = |chunk: Chunk| {
        let chunks_per_unit = match arrays[chunk.array].grid.chunks_per_shard() {
            shard_chunks @ 2.. if direction == Direction::Write => shard_chunks,
            _ => unit_bytes.div_ceil(chunk_bytes(chunk.array)),
        };
        (chunk.array, chunk.number / chunks_per_unit)
    };
    let hand = hand?;
    let mut claims = Claims::new();
    let no_claim = Claim { chunks: 0..0, rank: comm.rank(), strength: 0 };
    for &Fragment { chunk, len_bytes, .. } in hand.touched {
        let claim = claims.entry(unit_of(chunk)).or_insert(no_claim.clone());
        claim.chunks = ranges::hull(claim.chunks.clone(), chunk.number..chunk.number + 1);
        claim.strength += len_bytes;
    }
    for chunk in hand.held.into_iter().filter(|_| direction == Direction::Write) {
        claims.entry(unit_of(chunk)).or_insert(no_claim.clone()).strength = HELD;
    }
    comm.agree("deal chunks", claims, merge, |claims| decide(claims, chunk_bytes, comm.size(), aggregators))
}

fn merge(mut lower: Claims, higher: Claims) -> Claims {
    for (unit, claim) in higher {
        let merged = lower.entry(unit).or_insert(claim.clone());
        merged.chunks = ranges::hull(merged.chunks.clone(), claim.chunks);
        if claim.strength > merged.strength {
            merged.rank = claim.rank;
            merged.strength = claim.strength;
        }
    }
    lower
}

fn decide(mut claims: Claims, chunk_bytes: impl Fn(usize) -> u64, ranks: usize, aggregators: usize) -> Vec<Dealt> {
    claims.retain(|_, claim| !claim.chunks.is_empty());
    let bytes_of = |array: usize, claim: &Claim| ranges::len(&claim.chunks).saturating_mul(chunk_bytes(array));
    let total_bytes = claims.iter().map(|(&(array, _), claim)| bytes_of(array, claim)).fold(0, u64::saturating_add);
    let fair_bytes = total_bytes / aggregators as u64;

    // Evenly spaced ranks lie on different nodes, as far as there are nodes.
    let mut loads: BTreeMap<usize, u64> = (0..aggregators).map(|turn| (turn * ranks / aggregators, 0)).collect();
    for (&(array, _), claim) in claims.iter().filter(|(_, claim)| claim.strength == HELD) {
        let load = loads.entry(claim.rank).or_default();
        *load = load.saturating_add(bytes_of(array, claim));
    }
    let mut left_over = Vec::new();
    for (&(array, _), claim) in claims.iter_mut().filter(|(_, claim)| claim.strength != HELD) {
        let bytes = bytes_of(array, claim);
        match loads.get_mut(&claim.rank) {
            Some(load) if *load == 0 || load.saturating_add(bytes / 2) < fair_bytes => {
                *load = load.saturating_add(bytes);
            }
            _ => left_over.push((bytes, claim)),
        }
    }
    let mut lightest: BinaryHeap<_> = loads.into_iter().map(|(rank, load)| Reverse((load, rank))).collect();
    for (bytes, claim) in left_over {
        let Reverse((load, rank)) = lightest.pop().expect("there is at least one aggregator");
        claim.rank = rank;
        lightest.push(Reverse((load.saturating_add(bytes), rank)));
    }
    claims.into_iter().map(|((array, _), claim)| Dealt { array, chunks: claim.chunks, rank: claim.rank }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ranks that get one-chunk units, of which these ranks hold most.
    fn dealt(claimants: &[(usize, u64)], ranks: usize, aggregators: usize) -> Vec<usize> {
        let claim = |(unit, &(rank, strength))| ((0, unit), Claim { chunks: unit..unit + 1, rank, strength });
        let claims = (0..).zip(claimants).map(claim).collect();
        decide(claims, |_| 1000, ranks, aggregators).iter().map(|dealt| dealt.rank).collect()
    }

    #[test]
    fn units_stay_with_their_data_as_far_as_balance_and_the_hint_allow() {
        assert_eq!(dealt(&[(1, 9), (0, 9), (1, 9), (0, 9)], 2, 2), [1, 0, 1, 0]);
        assert_eq!(dealt(&[(0, 9); 4], 2, 2), [0, 0, 1, 1]);
        assert_eq!(dealt(&[(5, 9)], 8, 8), [5]);
        assert_eq!(dealt(&[(0, 9), (1, 9), (2, 9), (3, 9)], 4, 2), [0, 0, 2, 2]);
        assert_eq!(dealt(&[(1, 9), (1, HELD), (1, HELD), (1, HELD)], 2, 2), [0, 1, 1, 1]);
    }
}
