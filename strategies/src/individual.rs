//! No aggregation.

use crate::{
    AUTOMATIC_CYCLE, BLOCKS_PER_CYCLE, Bid, Direction, Facts, MAX_WINDOW_BYTES, Machine, NUM_IO_PROCS, PRIORITY,
    Parameter, Plan, STRIPE_SIZE, Settings, Strategy, TwoPhase, WINDOW_BYTES, Window,
};

/// From this length on, a rank's windows hold little but its own bytes.
const LONG_PIECE_BYTES: u64 = 4 * WINDOW_BYTES;
/// Up to this total, the ranks read their own pieces sooner than they could exchange them.
const SMALL_READ_BYTES: u64 = 256 << 10;

/// Every rank moves its own bytes, with no exchange.
#[derive(Clone, Copy, Debug, Default)]
pub struct Individual;

impl Individual {
    /// The length of the windows in which a rank moves its own bytes.
    pub fn window_bytes(self, machine: &Machine, settings: &Settings) -> u64 {
        let stripe_bytes = settings.get(self.name(), &STRIPE_SIZE).unwrap_or_else(|| machine.natural_stripe_bytes());
        stripe_bytes.min(MAX_WINDOW_BYTES)
    }

    /// How many of those it has in flight, or [`AUTOMATIC_CYCLE`].
    pub fn windows_per_cycle(self, settings: &Settings) -> u64 {
        settings.get(self.name(), &BLOCKS_PER_CYCLE).unwrap_or(AUTOMATIC_CYCLE)
    }
}

impl Strategy for Individual {
    fn name(&self) -> &'static str {
        "individual"
    }

    fn parameters(&self) -> &[Parameter] {
        &[PRIORITY, STRIPE_SIZE, BLOCKS_PER_CYCLE]
    }

    fn bid(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Bid {
        let reads = facts.direction == Direction::Read;
        let most_writers = settings.get(TwoPhase.name(), &NUM_IO_PROCS).filter(|_| !reads && !machine.local);
        if facts.block_bytes.is_some() {
            Bid::Unable("the call needs whole blocks at one aggregator")
        } else if facts.disjoint && most_writers.is_some_and(|most| most < facts.active_ranks as u64) {
            Bid::Offer(30, "the ranks' ranges are disjoint, but a hint asks for fewer writers")
        } else if facts.disjoint && machine.stripes.is_some() && !reads && facts.active_ranks > 1 {
            Bid::Offer(60, "the ranks' ranges are disjoint, but they would compete for the storage targets")
        } else if facts.disjoint {
            Bid::Offer(90, "the ranks' ranges are disjoint, so there is nothing to exchange")
        } else if !reads {
            Bid::Decline("the ranks' ranges are not proved disjoint")
        } else if facts.mean_piece_bytes() >= LONG_PIECE_BYTES {
            Bid::Offer(80, "the pieces are long, and reads may overlap")
        } else if facts.bytes <= SMALL_READ_BYTES && machine.can_each_read(facts.active_ranks, facts.span_bytes()) {
            Bid::Offer(80, "the read is too small to repay an exchange")
        } else {
            Bid::Offer(10, "every rank would read the others' pieces along with its own")
        }
    }

    fn plan(&self, _: &Facts, machine: &Machine, settings: &Settings) -> Box<dyn Plan> {
        let window_bytes = self.window_bytes(machine, settings);
        Box::new(NoAggregators { window_bytes, windows_per_cycle: self.windows_per_cycle(settings) })
    }
}

struct NoAggregators {
    window_bytes: u64,
    windows_per_cycle: u64,
}

impl Plan for NoAggregators {
    fn aggregators(&self) -> &[usize] {
        &[]
    }

    fn window_at(&self, offset: u64) -> Window {
        let step = offset / self.window_bytes;
        let start = step * self.window_bytes;
        Window { range: start..start.saturating_add(self.window_bytes), aggregator: 0, step }
    }

    fn next_window(&self, _: usize, _: u64) -> Option<Window> {
        None
    }

    fn windows_per_cycle(&self) -> u64 {
        self.windows_per_cycle
    }
}
