//! One contiguous domain for each aggregator.

use crate::{
    AUTOMATIC_CYCLE, Bid, BlockCyclic, Facts, Machine, NUM_IO_PROCS, PRIORITY, Parameter, Plan, STRIPE_SIZE, Settings,
    Strategy, Unit,
};

const CB_BUFFER_SIZE: Parameter = Parameter {
    name: "cb_buffer_size",
    unit: Unit::Bytes,
    default: None,
    allowed: 1..=1 << 40,
    help: "the bytes that an aggregator has in flight, in transfers of up to 64 MiB; auto: a few stripes, one transfer each",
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
        let cycle_bytes = setting(&CB_BUFFER_SIZE).unwrap_or(AUTOMATIC_CYCLE);
        let stripe_bytes = setting(&STRIPE_SIZE).unwrap_or_else(|| machine.natural_stripe_bytes());
        let stripes = facts.span_bytes().div_ceil(stripe_bytes);
        let choice = machine.choose_aggregators(facts.direction, setting(&NUM_IO_PROCS), stripes);
        let mut aggregators = machine.spread(choice.count);
        // Data tends to lie in rank order, so domains in rank order keep more of it on its own node.
        aggregators.sort_unstable();
        let plan = BlockCyclic::domains(facts, machine, aggregators, stripe_bytes, cycle_bytes);
        Box::new(plan.because(choice.reason))
    }
}
