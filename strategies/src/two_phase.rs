//! One contiguous domain for each aggregator.

use crate::{
    Bid, BlockCyclic, Facts, Machine, NUM_IO_PROCS, PRIORITY, Parameter, Plan, STRIPE_SIZE, Settings, Strategy, Unit,
    WINDOW_BYTES,
};

const DEFAULT_CYCLE_BYTES: u64 = 16 << 20;

const CB_BUFFER_SIZE: Parameter = Parameter {
    name: "cb_buffer_size",
    unit: Unit::Bytes,
    default: Some(DEFAULT_CYCLE_BYTES),
    allowed: 1..=1 << 40,
    help: "the most bytes of its domain that an aggregator holds at once",
};

/// The touched range is cut into one contiguous domain per aggregator, on multiples of the stripe size.
#[derive(Clone, Copy, Debug, Default)]
pub struct TwoPhase;

impl Strategy for TwoPhase {
    fn name(&self) -> &'static str {
        "two_phase"
    }

    fn parameters(&self) -> &[Parameter] {
        &[PRIORITY, NUM_IO_PROCS, STRIPE_SIZE, CB_BUFFER_SIZE]
    }

    fn bid(&self, _: &Facts, _: &Machine, _: &Settings) -> Bid {
        Bid::Offer(40, "contiguous domains suit any call")
    }

    fn plan(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Box<dyn Plan> {
        let setting = |parameter| settings.get(self.name(), parameter);
        let cycle_bytes = setting(&CB_BUFFER_SIZE).unwrap_or(DEFAULT_CYCLE_BYTES);
        let stripe_bytes = setting(&STRIPE_SIZE).or(machine.stripes.map(|stripes| stripes.bytes));
        let alignment_bytes = stripe_bytes.unwrap_or(WINDOW_BYTES.min(1 << cycle_bytes.ilog2())).max(1);
        let count = machine.aggregator_count(setting(&NUM_IO_PROCS), facts.span_bytes().div_ceil(alignment_bytes));
        let mut aggregators = machine.spread(count);
        // Data tends to lie in rank order, so domains in rank order keep more of it on its own node.
        aggregators.sort_unstable();
        Box::new(BlockCyclic::domains(facts, machine, aggregators, alignment_bytes, cycle_bytes))
    }
}
