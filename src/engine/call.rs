//! One read or write of a file, from the agreement to the verdict.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::entries::EntryIndex;
use super::participant::{Call, Participant};
use super::planning::{self, INDEPENDENT, SMALL_CALL};
use super::policy::{self, ShortPiece, Storing};
use super::ranges;
use super::regions::Regions;
use super::route::{self, Reader, Writer, overlapping, small};
use super::setup::Setup;
use super::share::Entry;
use super::statistics::{LargestCall, Report, Statistics};
use super::status::Phase;
use super::store::{FileAccess, FileReads, FileWrites, WindowBuffer};
use super::summary::Summary;
use super::target::Target;
use super::terms::Terms;
use crate::Result;
use crate::buffer::{Sink, Source};
use crate::comm::Communicator;
use crate::hints::ResolvedHints;
use crate::meter::{self, Cause, Way};
use crate::strategies::{Direction, Machine};

/// What rank 0 answers once it has every rank's summary of a write.
#[derive(Serialize, Deserialize)]
enum Decision {
    /// The call was small, and is done.
    Finished,
    Proceed(Terms),
}

/// One rank's state for the calls on one file. It is `Send + 'static`, so a worker thread can run it.
pub(crate) struct Engine {
    participant: Participant,
    target: Target,
    access: FileAccess,
    /// What `access` had stored when the current call began, and how much of it directly.
    stored_bytes_before: u64,
    direct_bytes_before: u64,
    /// Whether a profile asks for the [`latest_lap`](Self::latest_lap) after each piece.
    times_every_piece: bool,
}

impl Engine {
    pub(crate) fn collective(comm: Communicator, machine: Machine, setup: Setup) -> Self {
        Self::new(comm, machine, setup, true)
    }

    pub(crate) fn independent(machine: &Machine, setup: Setup, is_profiled: bool) -> Self {
        let one_rank = Machine { nodes: vec![0], ..*machine };
        Self { times_every_piece: is_profiled, ..Self::new(Communicator::solo(), one_rank, setup, false) }
    }

    fn new(comm: Communicator, machine: Machine, setup: Setup, is_collective: bool) -> Self {
        let participant = Participant::new(comm, setup.rank);
        let access = FileAccess::new(setup.file.clone(), participant.arena.clone());
        let target = Target { setup, machine, is_collective, is_atomic: false, writes_behind: false, locked: None };
        Self { participant, access, target, stored_bytes_before: 0, direct_bytes_before: 0, times_every_piece: false }
    }

    pub(crate) fn is_collective(&self) -> bool {
        self.target.is_collective
    }

    /// How many ranks take part in each call.
    pub(crate) fn ranks(&self) -> usize {
        self.participant.comm.size()
    }

    pub(crate) fn statistics(&self) -> Statistics {
        let mut totals = self.participant.status.totals.clone();
        totals.add(self.access.totals());
        totals.backend = self.access.totals().backend.clone();
        totals
    }

    pub(crate) fn set_hints(&mut self, hints: Arc<ResolvedHints>) {
        self.target.setup.hints = hints;
    }

    /// In atomic mode, each call holds a lock on its range.
    pub(crate) fn set_atomic(&mut self, is_atomic: bool) {
        self.target.is_atomic = is_atomic;
    }

    /// From now on a write may return with direct transfers in flight, and their failure becomes that of a later call.
    /// The caller allocates the file's space, and makes only writes that overlap no earlier one.
    pub(crate) fn start_writing_behind(&mut self) {
        self.target.writes_behind = true;
    }

    /// Ends that, and waits for this rank's transfers.
    pub(crate) fn finish_writing_behind(&mut self) -> Result<()> {
        self.target.writes_behind = false;
        self.access.finish_writes()
    }

    /// Starts writing back what this rank scattered, so that ranks share that work before one of them syncs.
    pub(crate) fn start_writeback(&mut self) {
        let began = Instant::now();
        self.access.start_writeback_of_mapping();
        self.count_sync(began);
    }

    /// Keeps large writes direct however slow the device is.
    pub(crate) fn expect_sync(&mut self) {
        self.access.device_pace.expect_sync();
    }

    pub(crate) fn count_sync(&mut self, began: Instant) {
        self.participant.status.totals.sync += began.elapsed();
    }

    pub(crate) fn write<'a>(&mut self, call: Call<'a, Source<'a>>) -> Result<Report> {
        let verdict = self.guarded(|engine| engine.run_write(call));
        // The flag is set only now. A collective read on another thread could otherwise clear it while the bytes were
        // still to come.
        if !self.target.is_collective {
            self.target.setup.shared.wrote_alone.store(true, Ordering::Release);
        }
        verdict
    }

    pub(crate) fn read<'a>(&mut self, call: Call<'a, Sink<'a>>) -> Result<Report> {
        self.guarded(|engine| engine.run_read(call))
    }

    /// An independent write of one short piece, for which agreeing and planning would take longer than the system
    /// call. `None` if it has to be an ordinary call after all.
    pub(crate) fn write_piece(&mut self, offset: u64, bytes: &[u8]) -> Option<Result<Report>> {
        self.run_piece(bytes.len(), |access, Setup { shared, hints, .. }, piece| {
            let _gate = hints.sole_writer.then(|| shared.sieve_gate.read().unwrap_or_else(PoisonError::into_inner));
            let written = access.write_now(bytes, offset);
            shared.wrote_alone.store(true, Ordering::Release);
            written?;
            access.note_buffered(offset..offset + bytes.len() as u64, piece.writeback_bytes);
            Ok(bytes.len())
        })
    }

    /// Like [`write_piece`](Self::write_piece).
    pub(crate) fn read_piece(&mut self, offset: u64, bytes: &mut [u8]) -> Option<Result<Report>> {
        self.run_piece(bytes.len(), |access, _, _| access.read_now(bytes, offset))
    }

    #[inline]
    fn run_piece(
        &mut self,
        len_bytes: usize,
        transfer: impl FnOnce(&mut FileAccess, &Setup, &ShortPiece) -> Result<usize>,
    ) -> Option<Result<Report>> {
        let Target { setup, is_collective, is_atomic, .. } = &self.target;
        let piece = policy::short_piece(len_bytes as u64, setup.file.geometry(), &setup.hints);
        let piece = piece.filter(|_| !is_collective && !is_atomic)?;
        let status = &mut self.participant.status;
        let moved = status.run_piece(self.times_every_piece, || transfer(&mut self.access, setup, &piece));
        let moved = moved.map_err(|error| setup.own(error));
        status.totals.direct_reason = piece.direct_reason.into();
        Some(moved.map(|moved_bytes| self.report(moved_bytes as u64, moved_bytes as u64, INDEPENDENT, 1)))
    }

    /// After one of those: how long it took, and when it ended.
    #[inline]
    pub(crate) fn latest_lap(&self) -> (Duration, Instant) {
        self.participant.status.latest_lap()
    }

    /// Runs a call, and leaves no lock held however it ends, and no transfer in flight but writes behind.
    fn guarded(&mut self, call: impl FnOnce(&mut Self) -> Result<Report>) -> Result<Report> {
        let _timed = self.participant.status.start_call();
        self.stored_bytes_before = self.access.totals().bytes_stored;
        self.direct_bytes_before = self.access.totals().direct_bytes;
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| call(self)));
        match outcome {
            Ok(_) => {}
            Err(_) if self.target.is_collective => self.participant.abort_after_panic(),
            // The panic has failed the context. But nobody waits for an independent call, and the next may come from a
            // thread that did nothing wrong.
            Err(_) => self.participant.comm = Communicator::solo(),
        }
        if outcome.is_err() || !self.target.writes_behind {
            self.access.drain();
            self.access.rest();
        }
        self.participant.scratch.rest();
        if let Err(error) = self.target.unlock() {
            // The verdict is out, so this fails the next call instead. The others must not wait for the lock.
            self.participant.comm.abort(self.target.setup.own(error));
        }
        let verdict = outcome.unwrap_or_else(|payload| panic::resume_unwind(payload));
        verdict.map_err(|error| error.in_file(&*self.target.setup.path))
    }

    fn run_write<'a>(&mut self, call: Call<'a, Source<'a>>) -> Result<Report> {
        let Call { entries, memory: sources, mut regions, error } = call;
        let Self { participant, target, access, .. } = self;
        let index = EntryIndex::new(&entries, |entry| sources[entry].field_array_bytes());
        let small_call_bytes = target.setup.hints.small_call_bytes;
        let mut summary = participant.summarise(&index, &mut regions, error, true);
        let own_bytes = summary.as_ref().map_or(0, Summary::bytes);
        // Rank 0 packs too: it would only be waiting, and it then finds its data in cache.
        if let Ok(own) = &mut summary
            && target.has_small_calls()
            && own.is_small(small_call_bytes)
        {
            match small::pack(&index, &sources, &mut participant.status.totals) {
                Ok(request) => own.carried = Some(request),
                Err(error) => summary = Err(target.setup.own(error)),
            }
        }

        let mut planned_on_rank_0 = None;
        let decision = participant.agree("write", summary, small_call_bytes, |participant, mut all| {
            let carried = all.carried.take();
            let mut terms = all.into_terms(Direction::Write, &regions);
            target.lock(&terms)?;
            // Sieving needs every rank to hold back its other writes, which only the full path arranges.
            if let Some(requests) = carried.filter(|_| !policy::may_sieve(&terms, &target.setup.hints)) {
                let storing = target.storing(participant, &terms, planning::small_write_cycle(&terms.facts), false);
                let mut store = FileWrites::new(access, storing, &target.setup.shared.slow_holes);
                meter::note_way(|| Way { wants_sole_writer: storing.wants_sole_writer, ..Way::NONE });
                participant.status.lap(Phase::Plan);
                let mut writer = Writer::new(participant.context(&mut regions, terms.granule), &mut store, &[]);
                small::store(&mut writer, &requests, &terms.facts)?;
                return participant.status.verdict().map(|()| Decision::Finished);
            }
            let is_mappable = target.setup.file.mappable(Direction::Write).is_some();
            planning::set_mappable(&mut terms, is_mappable, &target.setup.hints);
            // Planning comes before the file grows, so that a call which cannot be planned leaves it untouched.
            planned_on_rank_0 = Some(target.plan(&terms)?);
            // Allocating would wait for the writes behind.
            terms.is_extended = !target.writes_behind && target.allocate(&terms, &mut participant.status);
            Ok(Decision::Proceed(terms))
        })?;
        let Decision::Proceed(terms) = decision else {
            meter::note_way(|| Way { strategy: SMALL_CALL, aggregators: 1, ..Way::NONE });
            if participant.comm.rank() > 0 {
                participant.status.totals.direct_reason = policy::STORED_BY_RANK_0_REASON.into();
            }
            return Ok(self.report(own_bytes, own_bytes, SMALL_CALL, 1));
        };
        let planned = planned_on_rank_0.map_or_else(|| target.plan(&terms), Ok)?;

        // An independent call cannot hold back the writes of other ranks, so it sieves only where there are none.
        let speaks_for_all = participant.comm.size() == target.setup.ranks;
        let sieves = speaks_for_all && planning::sieves(&terms, planned.cycle, &target.setup.hints);
        let gate = &target.setup.shared.sieve_gate;
        let shut_gate = sieves.then(|| gate.write().unwrap_or_else(PoisonError::into_inner));
        let shared_gate = (!sieves).then(|| gate.read().unwrap_or_else(PoisonError::into_inner));
        if sieves {
            // No rank reads the bytes between its pieces before every rank has shut its gate.
            participant.comm.barrier()?;
        }

        let mut storing = target.storing(participant, &terms, planned.cycle, sieves);
        storing.outlasts_call = target.writes_behind && storing.direct_alignment.is_some() && !sieves;
        let comm = participant.comm.clone();
        let routing = target.routing(&comm, &planned, &terms, &storing, own_bytes);
        let mut store = FileWrites::new(access, storing, &target.setup.shared.slow_holes);
        let mut writer = Writer::new(participant.context(&mut regions, terms.granule), &mut store, &sources);
        let routed = route::run(&routing, &index, &mut writer);
        if routed.is_err() || participant.status.is_halted() {
            access.drain();
        }
        if storing.cached_bytes_per_second.is_some() && access.device_pace.favours_page_cache() {
            participant.status.totals.direct_reason = policy::SLOW_DEVICE_REASON.into();
            participant.status.may_go_direct = false;
        }
        participant.settle(routed, planned.strategy, &terms, &regions)?;
        drop((shut_gate, shared_gate));
        Ok(self.report(own_bytes, terms.facts.bytes, planned.strategy, planned.storing_ranks(&terms.facts)))
    }

    fn run_read<'a>(&mut self, call: Call<'a, Sink<'a>>) -> Result<Report> {
        let Call { entries, memory: mut sinks, mut regions, error } = call;
        let index = EntryIndex::new(&entries, |entry| sinks[entry].field_array_bytes());
        let mut preloaded = None;
        let summary = self.participant.summarise(&index, &mut regions, error, true).and_then(|summary| {
            // A preloaded read is unpacked after its verdict, too late to report that a copy to a GPU has failed.
            if !sinks.iter().any(Sink::is_on_gpu) {
                preloaded = self.preload(&summary, &entries).map_err(|error| self.target.setup.own(error))?;
            }
            Ok(summary)
        });
        let named_bytes = summary.as_ref().map_or(0, Summary::bytes);

        let Self { participant, target, access, .. } = self;
        let decision = participant.agree_unless_done("read", preloaded.is_some(), summary, 0, |_, all| {
            let mut terms = all.into_terms(Direction::Read, &regions);
            target.lock(&terms)?;
            let _doing = meter::doing(Cause::Storage);
            target.inspect_before_read(&mut terms)?;
            Ok(terms)
        })?;
        let Some(terms) = decision else {
            let buffer = preloaded.expect("every rank has preloaded");
            participant.status.totals.direct_reason = policy::SMALL_CALL_REASON.into();
            let mut store = FileReads::new(access, Storing::SMALL_READ);
            let mut reader = Reader::new(participant.context(&mut regions, 1), &mut store, &mut sinks);
            reader.serve_own(index.shares(&buffer.range), buffer)?;
            entries.iter().zip(&mut sinks).try_for_each(|(entry, sink)| sink.finish(entry.layout.size()))?;
            let name = if target.is_collective { SMALL_CALL } else { INDEPENDENT };
            let ranks = participant.comm.size();
            meter::note_way(|| Way { strategy: name, ..Way::NONE });
            return Ok(self.report(named_bytes, named_bytes, name, ranks));
        };
        preloaded.into_iter().for_each(|buffer| access.give_back(buffer));
        let planned = target.plan(&terms)?;

        let end = terms.facts.range.end;
        let storing = target.storing(participant, &terms, planned.cycle, false);
        let comm = participant.comm.clone();
        let routing = target.routing(&comm, &planned, &terms, &storing, index.bytes_before(end));
        let mut store = FileReads::new(access, storing);
        let mut reader = Reader::new(participant.context(&mut regions, terms.granule), &mut store, &mut sinks);
        let mut routed = route::run(&routing, &index, &mut reader);

        // The visitor has seen its regions, and must not see them again beside the entries that overlap themselves.
        let mut no_regions = Regions::default();
        let mut read_bytes = 0;
        for (number, entry) in entries.iter().enumerate() {
            let mut entry_bytes = 0;
            if routed.is_ok() && !terms.facts.range.is_empty() {
                if entry.ascends() {
                    entry_bytes = entry.layout.stream_before(end);
                } else {
                    let mut reader = Reader::new(participant.context(&mut no_regions, 1), &mut store, &mut sinks);
                    routed = overlapping::run(&mut reader, entry, number, end).map(|bytes| entry_bytes = bytes);
                }
            }
            let finished = sinks[number].finish(if participant.status.is_halted() { 0 } else { entry_bytes });
            participant.status.check(finished);
            read_bytes += entry_bytes;
        }
        participant.settle(routed, planned.strategy, &terms, &regions)?;
        Ok(self.report(read_bytes, terms.facts.bytes, planned.strategy, planned.storing_ranks(&terms.facts)))
    }

    /// Loads this rank's range before the agreement, if the read is small and the file reaches its end.
    fn preload(&mut self, own: &Summary, entries: &[Entry]) -> Result<Option<WindowBuffer>> {
        let Target { setup, is_collective, is_atomic, .. } = &self.target;
        let pays = if *is_collective {
            // Other ranks may have preloaded before this rank's independent write ended. All must then read again.
            self.target.has_small_calls() && !setup.shared.wrote_alone.swap(false, Ordering::Acquire)
        } else {
            // A single piece is read straight into the caller's buffer instead.
            own.bytes() < ranges::len(&own.range())
        };
        if !pays || *is_atomic || !planning::is_small_read(own, entries, &self.target.machine, &setup.hints) {
            return Ok(None);
        }
        let loaded = FileReads::new(&mut self.access, Storing::SMALL_READ).read_whole(own.range());
        self.participant.status.lap(Phase::Storage);
        loaded
    }

    /// Describes the call that has just succeeded.
    fn report(&mut self, own_bytes: u64, call_bytes: u64, strategy: &'static str, aggregators: usize) -> Report {
        let (stored, status) = (self.access.totals(), &mut self.participant.status);
        let totals = &mut status.totals;
        let has_missed_direct = status.may_go_direct
            && stored.direct_bytes == self.direct_bytes_before
            && stored.bytes_stored > self.stored_bytes_before;
        if has_missed_direct {
            totals.direct_reason = policy::UNALIGNED_REASON.into();
        }
        totals.strategy = strategy.into();
        totals.aggregators = aggregators;
        if call_bytes > totals.largest_call.bytes || totals.largest_call.strategy.is_empty() {
            let direct_reason = totals.direct_reason.clone();
            totals.largest_call =
                LargestCall { bytes: call_bytes, strategy: strategy.into(), aggregators, direct_reason };
        }
        Report { bytes: own_bytes, strategy }
    }
}
