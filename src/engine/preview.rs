//! What the engine would do with a call, found by its own summary and policy, without ranks or I/O.

use std::ops::Range;

use serde_bytes::ByteBuf;

use super::planning::{self, SMALL_CALL};
use super::policy::{self, Cycle};
use super::regions::{Regions, Visitor, WindowView};
use super::share::Entry;
use super::summary::Summary;
use super::terms::Terms;
use crate::hints::ResolvedHints;
use crate::pattern::Footprint;
use crate::storage::Geometry;
use crate::strategies::{Direction, Facts, Individual, Machine, Plan, Strategy, Window};
use crate::{Error, Result};

/// One collective call on a machine that is only described, for tools such as `fcoll explain`.
///
/// It sees no memory layouts and no page cache: it takes each rank's memory to be contiguous, and a read to be cold.
pub struct Preview<'a> {
    machine: &'a Machine,
    geometry: &'a Geometry,
    hints: &'a ResolvedHints,
    terms: Terms,
    is_small: bool,
}

/// How the engine would run a plan.
#[non_exhaustive]
pub struct Forecast {
    /// The name in [`Report::strategy`](crate::Report::strategy).
    pub strategy: &'static str,
    /// The plan. Without aggregators, its windows are those in which each rank moves its own bytes.
    pub plan: Box<dyn Plan>,
    /// The length of a window, and so of a transfer.
    pub window_bytes: u64,
    /// The windows that one rank has in flight.
    pub windows_in_flight: usize,
    /// Those, and the windows that it holds ready.
    pub windows_held: usize,
    /// Whether transfers bypass the page cache.
    pub direct: bool,
    /// Why they do or do not.
    pub direct_reason: &'static str,
    /// Whether one rank of each node bundles its node's requests.
    pub relays: bool,
    /// Why it does or does not.
    pub relay_reason: &'static str,
    /// How short pieces with holes between them are written, if the call has such.
    pub holes: Option<&'static str>,
    /// Whether each of those is a request to a shared file system, which `sole_writer` would spare it.
    pub wants_sole_writer: bool,
}

/// Stands for the visitor of a previewed call, which never runs.
struct NoVisitor;

impl Visitor for NoVisitor {
    fn visit(&mut self, _: &WindowView<'_>) -> Result<()> {
        Ok(())
    }
}

impl<'a> Preview<'a> {
    /// Summarises a call. `ranks` has the entries of each rank of `machine`, and `visited` the region and the block
    /// size of a visitor, if the call has one.
    ///
    /// # Errors
    /// If there is no rank, or the region is impossible.
    pub fn new<'f, Entries: IntoIterator<Item = &'f Footprint>>(
        direction: Direction,
        ranks: impl IntoIterator<Item = Entries>,
        visited: Option<(Range<u64>, u64)>,
        machine: &'a Machine,
        geometry: &'a Geometry,
        hints: &'a ResolvedHints,
    ) -> Result<Self> {
        let mut visitor = NoVisitor;
        let mut regions = Regions::default();
        if let Some((range, block_bytes)) = visited {
            regions.visited.push(range);
            regions.visitor = Some((&mut visitor, block_bytes));
        }
        regions.normalise()?;

        let mut all: Option<Summary> = None;
        let mut are_small_reads = true;
        for (rank, footprints) in ranks.into_iter().enumerate() {
            let entry = |footprint: &Footprint| Entry { layout: footprint.layout().clone(), copies: 1 };
            let entries: Vec<_> = footprints.into_iter().map(entry).collect();
            let mut own = Summary::new(rank, &entries, &[], &regions);
            own.carried = own.is_small(hints.small_call_bytes).then(ByteBuf::new);
            are_small_reads &= planning::is_small_read(&own, &entries, machine, hints);
            all = Some(match all {
                Some(lower) => lower.combine(own, hints.small_call_bytes)?,
                None => own,
            });
        }
        let all = all.ok_or_else(|| Error::invalid("a call needs at least one rank"))?;
        let fits = if direction == Direction::Write { all.carried.is_some() } else { are_small_reads };
        let mut terms = all.into_terms(direction, &regions);
        planning::set_mappable(&mut terms, geometry.local, hints);
        let is_small = fits && planning::has_small_calls(machine.ranks(), hints) && !policy::may_sieve(&terms, hints);
        Ok(Self { machine, geometry, hints, terms, is_small })
    }

    /// What the strategies are told.
    pub fn facts(&self) -> &Facts {
        &self.terms.facts
    }

    /// What the engine would do.
    ///
    /// # Errors
    /// If no strategy bids, or the plan is impossible.
    pub fn forecast(&self) -> Result<Forecast> {
        let facts = self.facts();
        if self.is_small && facts.direction == Direction::Write {
            let plan = Box::new(OneWindow(facts.range.clone()));
            return Ok(self.forecast_with(SMALL_CALL, plan, planning::small_write_cycle(facts), false));
        }
        if self.is_small {
            return Ok(Forecast { strategy: SMALL_CALL, ..self.forecast_under(&Individual) });
        }
        let planned = planning::plan_collective(&self.terms, self.machine, self.hints)?;
        let strategy = self.hints.registry.find(planned.strategy).map_err(Error::invalid)?;
        Ok(self.forecast_under(strategy))
    }

    /// What it would do if `strategy` were named.
    pub fn forecast_under(&self, strategy: &dyn Strategy) -> Forecast {
        let machine = planning::machine_for(&self.terms, self.machine, self.hints);
        let mut plan = strategy.plan(self.facts(), &machine, &self.hints.settings);
        if plan.aggregators().is_empty() {
            plan = Individual.plan(self.facts(), &machine, &self.hints.settings);
        }
        let cycle = planning::cycle_of(&*plan, self.facts());
        let sieves = planning::sieves(&self.terms, cycle, self.hints);
        self.forecast_with(strategy.name(), plan, cycle, sieves)
    }

    fn forecast_with(&self, strategy: &'static str, plan: Box<dyn Plan>, cycle: Cycle, sieves: bool) -> Forecast {
        let storing = policy::storing(&self.terms, cycle, sieves, self.machine, self.geometry, self.hints);
        let nodes = self.machine.node_count();
        let relays = policy::relays(&self.terms, cycle.window_bytes, nodes, self.hints.relays);
        let exchanges = cycle.aggregators > 0 && !self.is_small;
        let holes = if storing.maps {
            Some("through a mapping, in each 2 MiB of which the call touches every page")
        } else if sieves {
            Some("with the bytes between them, which are read first, as `sole_writer` allows")
        } else if storing.wants_sole_writer {
            Some("with a request each, which is slow; set `sole_writer` if nothing else writes the file")
        } else {
            None
        };
        Forecast {
            strategy,
            plan,
            window_bytes: cycle.window_bytes,
            windows_in_flight: storing.windows_in_flight,
            windows_held: storing.windows_held,
            direct: storing.direct_alignment.is_some(),
            direct_reason: storing.direct_reason,
            relays: exchanges && relays.applies,
            relay_reason: if exchanges { relays.reason } else { "there is no exchange" },
            holes,
            wants_sole_writer: storing.wants_sole_writer,
        }
    }
}

/// A small write, described as a plan.
struct OneWindow(Range<u64>);

impl Plan for OneWindow {
    fn aggregators(&self) -> &[usize] {
        &[0]
    }

    fn window_at(&self, _: u64) -> Window {
        Window { range: self.0.clone(), aggregator: 0, step: 0 }
    }

    fn next_window(&self, _: usize, offset: u64) -> Option<Window> {
        (offset < self.0.end).then(|| self.window_at(offset))
    }

    fn windows_per_cycle(&self) -> u64 {
        1
    }
}
