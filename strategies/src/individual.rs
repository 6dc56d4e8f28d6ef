//! No aggregation.

use crate::{Bid, Direction, Facts, Machine, PRIORITY, Parameter, Plan, Settings, Strategy, WINDOW_BYTES, Window};

/// From this length on, a rank's windows hold little but its own bytes.
const LONG_PIECE_BYTES: u64 = 4 * WINDOW_BYTES;
/// Up to this total, the ranks read their own pieces sooner than they could exchange them.
const SMALL_READ_BYTES: u64 = 256 << 10;

/// Every rank moves its own bytes, with no exchange.
#[derive(Clone, Copy, Debug, Default)]
pub struct Individual;

impl Strategy for Individual {
    fn name(&self) -> &'static str {
        "individual"
    }

    fn parameters(&self) -> &[Parameter] {
        &[PRIORITY]
    }

    fn bid(&self, facts: &Facts, machine: &Machine, _: &Settings) -> Bid {
        let reads = facts.direction == Direction::Read;
        if facts.block_bytes.is_some() {
            Bid::Unable("the call needs whole blocks at one aggregator")
        } else if facts.disjoint && machine.stripes.is_some() && !reads && facts.active_ranks > 1 {
            Bid::Offer(60, "the ranks' ranges are disjoint, but they would compete for the storage targets")
        } else if facts.disjoint {
            Bid::Offer(90, "the ranks' ranges are disjoint, so there is nothing to exchange")
        } else if !reads {
            Bid::Decline("the ranks' ranges are not proved disjoint")
        } else if facts.mean_piece_bytes() >= LONG_PIECE_BYTES {
            Bid::Offer(80, "the pieces are long, and reads may overlap")
        } else if facts.bytes <= SMALL_READ_BYTES {
            Bid::Offer(80, "the read is too small to repay an exchange")
        } else {
            Bid::Offer(10, "every rank would read the others' pieces along with its own")
        }
    }

    fn plan(&self, _: &Facts, _: &Machine, _: &Settings) -> Box<dyn Plan> {
        Box::new(NoAggregators)
    }
}

struct NoAggregators;

impl Plan for NoAggregators {
    fn aggregators(&self) -> &[usize] {
        &[]
    }

    fn window_at(&self, offset: u64) -> Window {
        let step = offset / WINDOW_BYTES;
        let start = step * WINDOW_BYTES;
        Window { range: start..start.saturating_add(WINDOW_BYTES), aggregator: 0, step }
    }

    fn next_window(&self, _: usize, _: u64) -> Option<Window> {
        None
    }

    fn windows_per_cycle(&self) -> u64 {
        // Only the storage queue limits a rank that waits for nobody.
        u64::MAX
    }
}
