//! The steps of one read or write, from the agreement to the verdict.

use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::flow::{Context, Flow};
use super::part::{Entry, Part};
use super::reader::Reader;
use super::regions::Regions;
use super::schedule::{self, Schedule};
use super::statistics::{Phase, Report};
use super::summary::{Summary, Tally, Terms};
use super::writer::Writer;
use super::{Engine, alone, exchange, overlapping, ranges, small};
use crate::buffer::{Sink, Source};
use crate::strategies::{Direction, Plan};
use crate::{Error, ErrorKind, Result};

/// One rank's arguments to a read or write. `M` is the memory side of an entry.
pub(crate) struct Call<'a, M> {
    pub(crate) entries: Vec<Entry>,
    /// One for each entry.
    pub(crate) memory: Vec<M>,
    pub(crate) regions: Regions<'a>,
    /// The first thing wrong with the arguments. It becomes the verdict on every rank.
    pub(crate) error: Option<Error>,
}

/// What rank 0 answers once it has every rank's summary.
#[derive(Serialize, Deserialize)]
enum Decision {
    /// The call was small, and is done.
    Finished,
    Proceed(Terms),
}

/// The strategy's name, and its plan unless every rank moves its own bytes.
type Choice = (&'static str, Option<Box<dyn Plan>>);

const SMALL_CALL: &str = "small_call";
const INDEPENDENT: &str = "independent";

impl Engine {
    pub(crate) fn write<'a>(&mut self, call: Call<'a, Source<'a>>) -> Result<Report> {
        let Call { entries, memory: sources, mut regions, error } = call;
        let verdict = self.guarded(|engine, locked| {
            let part = Part::new(&entries, |entry| sources[entry].strand_bytes());
            let mut summary = engine.summarise(&entries, &part, &mut regions, error);
            let bytes = summary.as_ref().map_or(0, Summary::bytes);
            // Rank 0 packs too: it would only be waiting, and it then finds its data in cache.
            if let Ok(summary) = &mut summary
                && engine.carries_small_calls()
                && summary.is_small(engine.setup.hints.small_call_bytes)
            {
                summary.carried = Some(small::pack(&part, &sources, &mut engine.device.meter.totals));
            }
            let mut chosen = None;
            let decision = engine.agree("write", summary, |engine, mut summary| {
                let carried = summary.carried.take();
                let terms = summary.into_terms(Direction::Write, &regions);
                engine.lock(&terms.facts.range, true, locked)?;
                let Some(requests) = carried else {
                    // Before the file grows: a call that cannot be planned leaves it untouched.
                    chosen = Some(engine.choose(&terms)?);
                    let reserved = engine.device.reserve(&terms)?;
                    return Ok(Decision::Proceed(Terms { reserved, ..terms }));
                };
                engine.device.begin(&terms, &engine.setup.hints);
                engine.device.meter.lap(Phase::Plan);
                if terms.facts.bytes > 0 {
                    let mut writer = Writer::new(engine.context(&mut regions, &terms), &[]);
                    small::store(&mut writer, &requests, &terms.facts)?;
                }
                engine.device.finish().map(|()| Decision::Finished)
            })?;
            let Decision::Proceed(mut terms) = decision else { return Ok(engine.report(bytes, SMALL_CALL, 1)) };
            let choice = chosen.map_or_else(|| engine.choose(&terms), Ok)?;
            // Ranks that write for themselves cannot count what they cover together.
            terms.overlaps_may_hide_holes = choice.1.is_none() && !terms.facts.disjoint;
            loop {
                engine.prepare(&choice, &terms);
                let context = engine.context(&mut regions, &terms);
                let outcome = run(context.comm, &choice, &terms, &part, bytes, &mut Writer::new(context, &sources));
                if !engine.conclude(outcome, &choice, &terms, &regions)?.went_direct_around_holes(&terms) {
                    return Ok(engine.report_on(bytes, &choice, &terms));
                }
                // A neighbour that scattered into a hole may have cached, and dirtied, the old bytes around it.
                terms.overlaps_may_hide_holes = true;
                regions.start_over();
            }
        });
        // Not before: a collective read on another thread would clear the flag while the bytes were still to come.
        self.setup.wrote_alone.fetch_or(self.machine.is_none(), Ordering::Release);
        verdict
    }

    pub(crate) fn read<'a>(&mut self, call: Call<'a, Sink<'a>>) -> Result<Report> {
        let Call { entries, memory: mut sinks, mut regions, error } = call;
        self.guarded(|engine, locked| {
            let part = Part::new(&entries, |entry| sinks[entry].strand_bytes());
            let mut preloaded = None;
            let summary = engine.summarise(&entries, &part, &mut regions, error).and_then(|mut summary| {
                if engine.may_preload(&summary, &entries) {
                    preloaded =
                        small::preload(&mut engine.device, summary.range()).map_err(|error| engine.setup.own(error))?;
                }
                summary.preloaded = preloaded.is_some();
                Ok(summary)
            });
            let named_bytes = summary.as_ref().map_or(0, Summary::bytes);
            let decision = engine.agree("read", summary, |engine, summary| {
                if summary.preloaded {
                    return Ok(Decision::Finished);
                }
                let mut terms = summary.into_terms(Direction::Read, &regions);
                engine.lock(&terms.facts.range, false, locked)?;
                let file_bytes = engine.setup.file.size().map_err(|error| Error::io("get the size", &error))?;
                terms.facts.range = ranges::intersection(&terms.facts.range, &(0..file_bytes));
                terms.stored_bytes = terms.stored_bytes.min(ranges::len(&terms.facts.range));
                terms.cached = engine.device.finds_cached(&terms);
                Ok(Decision::Proceed(terms))
            })?;
            let Decision::Proceed(terms) = decision else {
                let (buffer, range) = preloaded.expect("every rank has preloaded");
                let Self { comm, device, scratch, .. } = engine;
                let context = Context { comm, device, scratch, regions: &mut regions, granule: 1 };
                Reader::new(context, &mut sinks).serve_own(part.shares(&range), buffer, range)?;
                entries.iter().zip(&mut sinks).for_each(|(entry, sink)| sink.finish(entry.layout.size()));
                let name = if engine.machine.is_some() { SMALL_CALL } else { INDEPENDENT };
                return Ok(engine.report(named_bytes, name, engine.comm.size()));
            };
            preloaded.into_iter().for_each(|(buffer, _)| engine.device.give_back(buffer));
            let choice = engine.choose(&terms)?;
            engine.prepare(&choice, &terms);
            let range = &terms.facts.range;
            let context = engine.context(&mut regions, &terms);
            let own_bytes = part.bytes_before(range.end);
            let outcome = run(context.comm, &choice, &terms, &part, own_bytes, &mut Reader::new(context, &mut sinks));
            let mut bytes = 0;
            for (entry, sink) in entries.iter().zip(&mut sinks) {
                let read_bytes = match entry.ascends() {
                    _ if outcome.is_err() || engine.device.halted || range.is_empty() => 0,
                    true => entry.layout.stream_before(range.end),
                    false => overlapping::read(&mut engine.device, &entry.layout, sink, range.end),
                };
                sink.finish(read_bytes);
                bytes += read_bytes;
            }
            engine.conclude(outcome, &choice, &terms, &regions)?;
            Ok(engine.report_on(bytes, &choice, &terms))
        })
    }

    fn may_preload(&self, summary: &Summary, entries: &[Entry]) -> bool {
        let limit_bytes = self.setup.hints.small_call_bytes;
        let pays = match self.machine {
            // Others may have preloaded before this rank's independent write ended; then all must read again.
            Some(_) => self.carries_small_calls() && !self.setup.wrote_alone.swap(false, Ordering::Acquire),
            // A single piece is read straight into the caller's buffer instead.
            None => summary.bytes() < ranges::len(&summary.range()),
        };
        pays && !self.atomic
            && summary.is_small(limit_bytes / self.comm.size() as u64)
            && ranges::len(&summary.range()) <= limit_bytes
            && entries.iter().all(Entry::ascends)
    }

    /// Runs a call, releases its lock however it ends, and makes a panic in it an error on the other ranks.
    fn guarded(&mut self, call: impl FnOnce(&mut Self, &mut Option<Range<u64>>) -> Result<Report>) -> Result<Report> {
        self.device.meter.start_call();
        let mut locked = None;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| call(self, &mut locked)));
        let unlocked = locked.map_or(Ok(()), |range| self.setup.locks.release(&*self.setup.file, &range));
        let outcome = outcome.unwrap_or_else(|payload| {
            // Nobody waits for an independent call, and the next may come from a thread that did nothing wrong.
            if self.machine.is_some() {
                self.comm.abort(self.setup.own(Error::new(ErrorKind::PeerFailed, "panicked during a read or write")));
            }
            drop(self.device.finish());
            panic::resume_unwind(payload)
        });
        if let Err(error) = unlocked {
            // The verdict is out, so this fails the next call instead; the others must not wait for the lock.
            self.comm.abort(self.setup.own(Error::io("release the lock", &error)));
        }
        outcome.map_err(|error| error.in_file(&*self.setup.path))
    }

    fn summarise(
        &self,
        entries: &[Entry],
        part: &Part<'_>,
        regions: &mut Regions<'_>,
        error: Option<Error>,
    ) -> Result<Summary> {
        error.map_or_else(|| regions.normalise(), Err).map_err(|error| self.setup.own(error))?;
        Ok(Summary::new(self.setup.rank, entries, &part.strands, regions))
    }

    /// Combines the summaries, and gives every rank what `decide` makes of them on rank 0.
    fn agree<T: Serialize + serde::de::DeserializeOwned>(
        &mut self,
        operation: &'static str,
        summary: Result<Summary>,
        decide: impl FnOnce(&mut Self, Summary) -> Result<T>,
    ) -> Result<T> {
        let (comm, small_call_bytes) = (self.comm.clone(), self.setup.hints.small_call_bytes);
        let combine = |lower: Result<Summary>, higher: Result<Summary>| lower?.combine(higher?, small_call_bytes);
        let decide = |all: Result<Summary>| decide(self, all?).map_err(|error| self.setup.own(error));
        let decision = comm.agree(operation, summary, combine, decide);
        self.device.meter.lap(Phase::Plan);
        decision?
    }

    fn carries_small_calls(&self) -> bool {
        self.comm.size() > 1 && self.setup.hints.strategy.is_none()
    }

    /// In atomic mode, rank 0 holds one lock for all ranks until the verdict.
    fn lock(&self, range: &Range<u64>, exclusive: bool, locked: &mut Option<Range<u64>>) -> Result<()> {
        if self.atomic && !range.is_empty() {
            let locking = self.setup.locks.acquire(&*self.setup.file, range, exclusive);
            locking.map_err(|error| Error::io("lock the range", &error).at_offset(range.start))?;
            *locked = Some(range.clone());
        }
        Ok(())
    }

    /// Sets the device up for the plan.
    fn prepare(&mut self, choice: &Choice, terms: &Terms) {
        self.device.begin(terms, &self.setup.hints);
        let most_windows = match (&choice.1, &self.machine) {
            (Some(plan), _) => plan.windows_per_cycle().try_into().unwrap_or(usize::MAX),
            // Ranks that take turns on a core keep the device busy between them.
            (None, Some(machine)) => {
                (self.device.depth * machine.cores).div_ceil(self.ranks_on_node.min(terms.facts.active_ranks).max(1))
            }
            (None, None) => usize::MAX,
        };
        self.device.depth = self.device.depth.min(most_windows).max(1);
    }

    /// A pure function of what all ranks share, so they all get the same result.
    fn choose(&self, terms: &Terms) -> Result<Choice> {
        let Some(machine) = &self.machine else { return Ok((INDEPENDENT, None)) };
        let hints = &self.setup.hints;
        let strategy = hints.registry.choose(hints.strategy.as_deref(), &terms.facts, machine, &hints.settings);
        let strategy = strategy.map_err(|cause| Error::new(ErrorKind::InvalidHint, cause))?;
        if terms.facts.range.is_empty() {
            return Ok((strategy.name(), None));
        }
        let plan = strategy.plan(&terms.facts, machine, &hints.settings);
        schedule::check_aggregators(strategy.name(), plan.aggregators(), self.comm.size())?;
        let aggregates = !plan.aggregators().is_empty();
        if !aggregates && terms.facts.block_bytes.is_some() && self.comm.size() > 1 {
            let cause = format!("strategy `{}` has no aggregators, which fills and visitors need", strategy.name());
            return Err(Error::new(ErrorKind::InvalidHint, cause));
        }
        Ok((strategy.name(), aggregates.then_some(plan)))
    }

    fn context<'a, 'r>(&'a mut self, regions: &'a mut Regions<'r>, terms: &Terms) -> Context<'a, 'r> {
        let Self { comm, device, scratch, .. } = self;
        Context { comm, device, scratch, regions, granule: terms.granule }
    }

    /// Waits for this rank's transfers, then for everybody's verdict.
    fn conclude(
        &mut self,
        exchanged: Result<()>,
        choice: &Choice,
        terms: &Terms,
        regions: &Regions<'_>,
    ) -> Result<Tally> {
        let stored = self.device.finish().map_err(|error| self.setup.own(error));
        if let Err(error) = exchanged {
            // Others may be waiting for this rank's messages. If the context failed first, its error stands.
            self.comm.abort(self.setup.own(error));
        }
        let own = stored.map(|()| Tally {
            served_bytes: regions.served_bytes,
            covered_bytes: self.device.covered_bytes,
            presumed_no_holes: self.device.access.presumes_no_holes,
        });
        let sum = |lower: Result<Tally>, higher: Result<Tally>| Ok(lower?.add(higher?));
        let check = |all: Result<Tally>| match all? {
            all if all.served_bytes == regions.bytes_in(&terms.facts.range) => Ok(all),
            _ => Err(schedule::flaw(choice.0, schedule::UNTILED)),
        };
        let verdict = self.comm.agree("settle", own, sum, check).flatten();
        self.device.meter.lap(Phase::Exchange);
        verdict
    }

    fn report_on(&mut self, bytes: u64, choice: &Choice, terms: &Terms) -> Report {
        let aggregators = choice.1.as_ref().map_or(terms.facts.active_ranks, |plan| plan.aggregators().len());
        self.report(bytes, choice.0, aggregators)
    }

    fn report(&mut self, bytes: u64, strategy: &'static str, aggregators: usize) -> Report {
        self.device.meter.totals.strategy = strategy.into();
        self.device.meter.totals.aggregators = aggregators;
        Report { bytes, strategy }
    }
}

fn run(
    comm: &crate::comm::Communicator,
    (strategy, plan): &Choice,
    terms: &Terms,
    part: &Part<'_>,
    own_bytes: u64,
    flow: &mut impl Flow,
) -> Result<()> {
    let facts = &terms.facts;
    match plan {
        Some(plan) => exchange::run(comm, &Schedule { plan: &**plan, facts, strategy }, part, own_bytes, flow),
        None => alone::run(comm, flow, part, facts),
    }
}
