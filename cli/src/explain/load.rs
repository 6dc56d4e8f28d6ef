//! What a plan asks of the aggregators, the network and the storage targets.

use std::collections::HashSet;

use fcoll::Forecast;
use fcoll::strategies::ranges::{intersection, len};
use fcoll::strategies::{Machine, Plan, Stripes};
use serde::Serialize;

use super::call::Call;

/// The most windows or stripes that one walk visits, over all ranks: about a second's worth.
const WALK_STEPS: u64 = 1 << 24;

#[derive(Serialize)]
pub struct Load {
    /// Empty if every rank moves its own bytes.
    pub aggregators: Vec<Aggregator>,
    pub aggregator_nodes: usize,
    /// Why there are that many aggregators.
    pub aggregator_reason: Option<&'static str>,
    pub window_bytes: u64,
    /// The windows that an aggregator has in flight.
    pub windows_per_cycle: u64,
    /// Those of the busiest aggregator. Untouched windows count here, though they are skipped.
    pub cycles: u64,
    /// The data that changes ranks.
    pub exchanged_bytes: u64,
    /// The most that one rank holds in window buffers.
    pub buffer_bytes: u64,
    pub direct: bool,
    pub direct_reason: &'static str,
    pub relays: bool,
    pub relay_reason: &'static str,
    /// How short pieces with holes between them are written.
    pub holes: Option<&'static str>,
    pub targets: Option<Targets>,
    /// False if a walk was cut short. Then `exchanged_bytes` is an upper bound, and the target counts are lower bounds.
    pub exact: bool,
}

#[derive(Serialize)]
pub struct Aggregator {
    pub rank: usize,
    pub node: usize,
    pub windows: u64,
    /// The storage targets that its windows lie on.
    pub targets: Option<usize>,
}

/// The fewest and the most, among the ranks that access storage and the targets that are accessed.
#[derive(Serialize)]
pub struct Targets {
    pub per_rank: [usize; 2],
    pub ranks_per_target: [usize; 2],
}

impl Load {
    pub fn of(call: &Call, forecast: &Forecast, machine: &Machine) -> Self {
        let plan = &*forecast.plan;
        let (facts, ranks) = (&call.facts, plan.aggregators());
        let aggregator = |(index, &rank): (usize, &usize)| Aggregator {
            rank,
            node: machine.nodes[rank],
            windows: count_windows(call, plan, index),
            targets: None,
        };
        let aggregators: Vec<_> = ranks.iter().enumerate().map(aggregator).collect();
        let most_windows = aggregators.iter().map(|aggregator| aggregator.windows).max();
        let most_windows = most_windows.unwrap_or(facts.largest_rank_bytes.div_ceil(forecast.window_bytes));
        let window_bytes = forecast.window_bytes.min(facts.span_bytes());
        let windows_per_cycle = forecast.windows_in_flight as u64;
        let mut load = Self {
            aggregator_nodes: aggregators.iter().map(|aggregator| aggregator.node).collect::<HashSet<_>>().len(),
            aggregators,
            window_bytes,
            windows_per_cycle,
            cycles: most_windows.div_ceil(windows_per_cycle),
            exchanged_bytes: 0,
            buffer_bytes: window_bytes.saturating_mul(most_windows.min(forecast.windows_held as u64)),
            aggregator_reason: plan.aggregator_reason(),
            direct: forecast.direct,
            direct_reason: forecast.direct_reason,
            relays: forecast.relays,
            relay_reason: forecast.relay_reason,
            holes: forecast.holes,
            targets: None,
            exact: true,
        };
        if !ranks.is_empty() {
            load.count_exchange(call, plan);
        }
        if let Some(stripes) = machine.stripes {
            load.count_targets(call, plan, machine.ranks(), stripes);
        }
        load
    }

    /// Everything moves except what an aggregator itself holds of its own windows.
    fn count_exchange(&mut self, call: &Call, plan: &dyn Plan) {
        self.exchanged_bytes = call.entries.iter().map(|(_, footprint)| footprint.bytes()).sum();
        let mut steps = 0..WALK_STEPS;
        for (index, &rank) in plan.aggregators().iter().enumerate() {
            for footprint in call.entries_of(rank) {
                let mut offset = 0;
                while let Some(window) = footprint.next_offset(offset).and_then(|next| plan.next_window(index, next)) {
                    if steps.next().is_none() {
                        self.exact = false;
                        return;
                    }
                    self.exchanged_bytes -= footprint.bytes_in(&window.range);
                    offset = window.range.end;
                }
            }
        }
    }

    fn count_targets(&mut self, call: &Call, plan: &dyn Plan, ranks: usize, stripes: Stripes) {
        let mut tally = Tally::new(stripes);
        if self.aggregators.is_empty() {
            let steps = (WALK_STEPS / call.entries.len().max(1) as u64).max(1);
            for rank in 0..ranks {
                tally.next_rank();
                for footprint in call.entries_of(rank) {
                    self.exact &= tally.walk(steps, |offset| footprint.next_offset(offset));
                }
            }
        }
        let steps = (WALK_STEPS / self.aggregators.len().max(1) as u64).max(1);
        for (index, aggregator) in self.aggregators.iter_mut().enumerate() {
            tally.next_rank();
            self.exact &= tally.walk(steps, |offset| {
                let window = intersection(&plan.next_window(index, offset)?.range, &call.facts.range);
                (offset < window.end).then_some(window.start.max(offset))
            });
            aggregator.targets = tally.per_rank.last().copied();
        }
        self.targets =
            Some(Targets { per_rank: extremes(&tally.per_rank), ranks_per_target: extremes(&tally.per_target) });
    }
}

/// Steps ascend with the offset, so the last window is found by bisection.
fn count_windows(call: &Call, plan: &dyn Plan, aggregator: usize) -> u64 {
    let (mut rest, mut windows) = (call.facts.range.clone(), 0);
    while !rest.is_empty() {
        let middle = rest.start + len(&rest) / 2;
        match plan.next_window(aggregator, middle) {
            Some(window) => (windows, rest.start) = (window.step + 1, window.range.end),
            None => rest.end = middle,
        }
    }
    windows
}

fn extremes(counts: &[usize]) -> [usize; 2] {
    let used = counts.iter().copied().filter(|&count| count > 0);
    [used.clone().min().unwrap_or(0), used.max().unwrap_or(0)]
}

/// Counts which ranks meet which targets, one rank after another.
struct Tally {
    stripes: Stripes,
    per_rank: Vec<usize>,
    per_target: Vec<usize>,
    /// For each target, the number of ranks so far when it was last met.
    last_met: Vec<usize>,
}

impl Tally {
    fn new(stripes: Stripes) -> Self {
        let zeros = vec![0; stripes.count as usize];
        Self { stripes, per_rank: Vec::new(), per_target: zeros.clone(), last_met: zeros }
    }

    fn next_rank(&mut self) {
        self.per_rank.push(0);
    }

    /// Visits the stripes that `next_offset` leads to, and says whether `steps` were enough.
    fn walk(&mut self, steps: u64, next_offset: impl Fn(u64) -> Option<u64>) -> bool {
        let (turn, mut offset) = (self.per_rank.len(), 0);
        for _ in 0..=steps {
            let Some(next) = next_offset(offset).filter(|_| self.per_rank[turn - 1] < self.per_target.len()) else {
                return true;
            };
            let stripe = next / self.stripes.bytes;
            let target = (stripe % u64::from(self.stripes.count)) as usize;
            if std::mem::replace(&mut self.last_met[target], turn) != turn {
                self.per_rank[turn - 1] += 1;
                self.per_target[target] += 1;
            }
            offset = (stripe + 1).saturating_mul(self.stripes.bytes);
        }
        false
    }
}
