//! The progress loop: a rank sends, aggregates and reaps in turn, and sleeps only when it can do none of them.

use std::time::Duration;

use super::aggregator::Aggregator;
use super::flow::Flow;
use super::part::Part;
use super::ranges;
use super::schedule::{Schedule, UNTILED};
use super::sender::Sender;
use super::statistics::Phase;
use crate::Result;
use crate::comm::Communicator;

/// The most that a rank has on its way to aggregators. More would only push the messages out of the cache.
const WRITE_BUDGET_BYTES: u64 = 2 << 20;
/// The most that a rank has asked aggregators for. They can only keep the device busy with what they were asked.
const READ_BUDGET_BYTES: u64 = 8 << 20;
/// A rank cannot sleep on messages and on storage at once. It sleeps on one, and looks at the other this often.
const GLANCE: Duration = Duration::from_micros(200);

/// Runs this rank's side of a plan with aggregators. `own_bytes` is what its entries hold within the call's range.
pub(super) fn run<F: Flow>(
    comm: &Communicator,
    schedule: &Schedule<'_>,
    part: &Part<'_>,
    own_bytes: u64,
    flow: &mut F,
) -> Result<()> {
    let budget_bytes = budget_bytes::<F>(schedule, flow.device().depth, own_bytes);
    let mut sender = Sender::new(comm, schedule, part, budget_bytes, flow.device());
    let announced = comm.sparse_exchange(sender.announcements())?;
    let index = schedule.plan.aggregators().iter().position(|&rank| rank == comm.rank());
    let mut aggregator = index.map(|index| Aggregator::new(comm, schedule, part, index, announced, flow));
    flow.device().meter.lap(Phase::Plan);

    loop {
        let seen_activity = comm.activity();
        let mut advanced = sender.receive(flow)?;
        advanced |= sender.send(flow)?;
        advanced |= flow.reap(None)?;
        if let Some(aggregator) = &mut aggregator {
            advanced |= aggregator.advance(flow)?;
        }
        if advanced {
            continue;
        }
        let in_flight = flow.device().in_flight() > 0;
        let exchanged = sender.is_done() && aggregator.as_ref().is_none_or(Aggregator::is_done);
        let needs_room = aggregator.as_ref().is_some_and(|aggregator| aggregator.needs_room(flow));
        if in_flight && (exchanged || needs_room || !F::SENDS_DATA) {
            flow.reap(Some(GLANCE))?;
        } else if exchanged {
            break;
        } else {
            comm.wait(seen_activity, in_flight.then_some(GLANCE));
            flow.device().meter.lap(Phase::Exchange);
        }
    }

    let moved_bytes = sender.requested_bytes + aggregator.map_or(0, |aggregator| aggregator.own_bytes);
    if moved_bytes != own_bytes && !flow.device().halted {
        flow.device().fail(schedule.flaw(UNTILED));
    }
    Ok(())
}

/// This rank's part of what all aggregators hold at once.
fn budget_bytes<F: Flow>(schedule: &Schedule<'_>, depth: usize, own_bytes: u64) -> usize {
    let Schedule { plan, facts, .. } = schedule;
    let window_bytes = ranges::len(&plan.window_at(facts.range.start).range);
    let held_bytes = window_bytes as f64 * depth as f64 * plan.aggregators().len() as f64;
    let own_part_bytes = (held_bytes * own_bytes as f64 / facts.bytes.max(1) as f64) as u64;
    own_part_bytes.min(if F::SENDS_DATA { WRITE_BUDGET_BYTES } else { READ_BUDGET_BYTES }) as usize
}
