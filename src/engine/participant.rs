//! The steps that every call takes on every rank, wherever its windows end up: agree, route, settle.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::entries::EntryIndex;
use super::regions::Regions;
use super::route::{Context, Scratch, schedule};
use super::share::Entry;
use super::status::{Phase, Status};
use super::summary::Summary;
use super::terms::Terms;
use crate::comm::Communicator;
use crate::meter;
use crate::pages::Arena;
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

/// One rank's state for a series of calls.
pub(crate) struct Participant {
    pub(super) comm: Communicator,
    /// The rank that errors name. An independent call runs on a communicator of its own, in which every rank is 0.
    rank: usize,
    pub(super) status: Status,
    pub(super) arena: Arena,
    pub(super) scratch: Scratch,
}

impl Participant {
    pub(crate) fn new(comm: Communicator, rank: usize) -> Self {
        let arena = Arena::default();
        Self { comm, rank, status: Status::new(), scratch: Scratch::new(arena.clone()), arena }
    }

    pub(super) fn summarise(
        &self,
        index: &EntryIndex<'_>,
        regions: &mut Regions<'_>,
        error: Option<Error>,
        is_of_file: bool,
    ) -> Result<Summary> {
        let checked = error.map_or_else(|| regions.normalise(), Err);
        checked.map_err(|error| error.on_rank(self.rank))?;
        if meter::is_running() {
            for entry in index.all_entries().iter().filter(|entry| !entry.is_empty()) {
                meter::count_entry(entry.layout.size(), entry.layout.pieces(), is_of_file.then(|| entry.bounds()));
            }
        }
        Ok(Summary::new(self.rank, index.all_entries(), &index.field_arrays, regions))
    }

    /// Combines the summaries, and gives every rank what `decide` makes of them on rank 0.
    pub(super) fn agree<T: Serialize + DeserializeOwned>(
        &mut self,
        operation: &'static str,
        summary: Result<Summary>,
        small_call_bytes: u64,
        decide: impl FnOnce(&mut Self, Summary) -> Result<T>,
    ) -> Result<T> {
        let decision = self.agree_unless_done(operation, false, summary, small_call_bytes, decide)?;
        Ok(decision.expect("this rank was not done"))
    }

    /// The same, but `None` if every rank has already done its part.
    pub(super) fn agree_unless_done<T: Serialize + DeserializeOwned>(
        &mut self,
        operation: &'static str,
        is_done: bool,
        summary: Result<Summary>,
        small_call_bytes: u64,
        decide: impl FnOnce(&mut Self, Summary) -> Result<T>,
    ) -> Result<Option<T>> {
        let comm = self.comm.clone();
        let combine = |lower: Result<Summary>, higher: Result<Summary>| lower?.combine(higher?, small_call_bytes);
        let decide = |all: Result<Summary>| decide(self, all?).map_err(|error| error.on_rank(self.rank));
        let decision = comm.agree_unless_clear(operation, is_done, summary, combine, decide);
        self.status.lap(Phase::Plan);
        decision?.transpose()
    }

    pub(super) fn context<'a, 'r>(&'a mut self, regions: &'a mut Regions<'r>, granule: u64) -> Context<'a, 'r> {
        Context { status: &mut self.status, scratch: &mut self.scratch, regions, granule }
    }

    /// Gives every rank the same verdict. `routed` is this rank's outcome of the exchange.
    pub(super) fn settle(
        &mut self,
        routed: Result<()>,
        strategy: &'static str,
        terms: &Terms,
        regions: &Regions<'_>,
    ) -> Result<()> {
        if let Err(error) = routed {
            // Others may be waiting for this rank's messages. If the context failed first, its error stands.
            self.comm.abort(error.on_rank(self.rank));
        }
        let stored = self.status.verdict().map_err(|error| error.on_rank(self.rank));
        let own_served_bytes = stored.map(|()| regions.served_bytes);
        let add = |lower: Result<u64>, higher: Result<u64>| Ok(lower?.wrapping_add(higher?));
        let check = |served_bytes: Result<u64>| match served_bytes? == regions.bytes_in(&terms.facts.range) {
            true => Ok(()),
            false => Err(schedule::flaw(strategy, schedule::UNTILED)),
        };
        let is_clear = own_served_bytes == Ok(0) && regions.bytes_in(&terms.facts.range) == 0;
        let verdict = self.comm.agree_unless_clear("settle", is_clear, own_served_bytes, add, check);
        self.status.lap(Phase::Exchange);
        verdict?.unwrap_or(Ok(()))
    }

    /// Tells the other ranks, who would otherwise wait for this one's messages.
    pub(super) fn abort_after_panic(&self) {
        let error = Error::new(ErrorKind::PeerFailed, "panicked during a read or write");
        self.comm.abort(error.on_rank(self.rank));
    }
}
