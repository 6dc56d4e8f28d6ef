//! Stripes dealt to aggregators in turn.

use crate::{
    AUTOMATIC_CYCLE, BLOCKS_PER_CYCLE, Bid, BlockCyclic, Direction, Facts, Machine, NUM_IO_PROCS, PRIORITY, Parameter,
    Plan, STRIPE_SIZE, Settings, Strategy,
};

/// Stripe `s` belongs to aggregator `s % num_io_procs`, so each aggregator keeps to the same storage targets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ylib;

impl Strategy for Ylib {
    fn name(&self) -> &'static str {
        "ylib"
    }

    fn parameters(&self) -> &[Parameter] {
        &[PRIORITY, NUM_IO_PROCS, STRIPE_SIZE, BLOCKS_PER_CYCLE]
    }

    fn bid(&self, facts: &Facts, machine: &Machine, _: &Settings) -> Bid {
        if machine.stripes.is_some() {
            Bid::Offer(70, "the file is striped, and each aggregator keeps to its own storage targets")
        } else if machine.local && !facts.disjoint && facts.direction == Direction::Write {
            Bid::Offer(50, "the ranks interleave on a local file system, which the aggregators sweep together")
        } else {
            Bid::Offer(20, "there are no stripes to match")
        }
    }

    fn plan(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Box<dyn Plan> {
        let setting = |parameter| settings.get(self.name(), parameter);
        let stripe_bytes = setting(&STRIPE_SIZE).unwrap_or_else(|| machine.natural_stripe_bytes());
        let stripes = facts.span_bytes().div_ceil(stripe_bytes);
        let choice = machine.choose_aggregators(facts.direction, setting(&NUM_IO_PROCS), stripes);
        let stripes_per_cycle = setting(&BLOCKS_PER_CYCLE).unwrap_or(AUTOMATIC_CYCLE);
        let plan = BlockCyclic::stripes(facts, machine, machine.spread(choice.count), stripe_bytes, stripes_per_cycle);
        Box::new(plan.because(choice.reason))
    }
}
