//! One rank's use of a transport: sorts arrivals into contexts, and tracks who has left or failed.
//!
//! A leaving rank tells the ranks that are close to it (see [`Group::is_close_to`]). Any other rank that finds itself
//! waiting for it sends one `WATCH`, and is told too. So leaving costs a message per edge in use, not per pair.

mod long_waits;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::context::{Context, Failure};
use super::deadline::Deadline;
use super::group::Group;
use super::inbox::Lookup;
use super::label::{
    ABORT, ANSWER, AWAITED, COLLECTIVE, Channel, ContextId, LEFT, Label, NO_LONGER_AWAITED, ROLL_CALL, WATCH,
};
use super::roll_call::RollCalls;
use super::waits::Waits;
use super::{Arrival, Buffer, MAX_RANKS, Message, Transport};
use crate::mutex::lock;
use crate::{Error, ErrorKind, Result};

/// A distant rank may have left because of an abort that is still on its way here, and that names the real cause.
const ABORT_GRACE: Duration = Duration::from_millis(250);
/// How long an aborting rank keeps a transport going for the sake of its notices.
const ABORT_FLUSH: Duration = Duration::from_secs(1);

// Aligned because one thread often makes all ranks' endpoints, side by side.
#[repr(align(128))]
pub(super) struct Endpoint {
    pub transport: Box<dyn Transport>,
    pub messages_sent: AtomicU64,
    /// Set once this rank has been handed an error that another rank caused.
    pub is_bystander: Arc<AtomicBool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    contexts: BTreeMap<ContextId, Context>,
    /// Transport ranks that have closed, and that have died.
    closed: BTreeSet<usize>,
    dead: Vec<usize>,
    /// A message for an unknown context is early if one is being opened, and late otherwise. This tells the two apart
    /// without remembering every context that ever was.
    openings: usize,
    early: Vec<Arrival>,
    ids_issued: u64,
    /// Empty between calls; kept for its capacity.
    arrivals: Vec<Arrival>,
    waits: Waits,
    roll_calls: RollCalls,
    prints_reports: bool,
}

impl State {
    fn context(&mut self, id: ContextId) -> &mut Context {
        self.contexts.get_mut(&id).expect("a context stays registered while a communicator holds it")
    }
}

/// Keeps messages for unknown contexts while it lives. Made before the collective that agrees on a new context.
pub(super) struct Opening<'a> {
    endpoint: &'a Endpoint,
    /// An id that no other rank, and no other opening, will propose.
    pub proposed_id: ContextId,
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.endpoint.state);
        state.openings -= 1;
        self.endpoint.sort_early(&mut state);
    }
}

impl Endpoint {
    pub fn new(transport: Box<dyn Transport>) -> Self {
        Self { transport, messages_sent: AtomicU64::new(0), is_bystander: Arc::default(), state: Mutex::default() }
    }

    pub fn begin_opening(&self) -> Opening<'_> {
        let mut state = lock(&self.state);
        state.openings += 1;
        state.ids_issued += 1;
        Opening { endpoint: self, proposed_id: state.ids_issued * MAX_RANKS as u64 + self.transport.rank() as u64 }
    }

    pub fn open(&self, id: ContextId, group: Group) {
        let mut state = lock(&self.state);
        let name =
            if id == 0 { "the main communicator".into() } else { format!("a communicator of {} ranks", group.size) };
        let mut context = Context::new(group, name, state.waits.is_in_job());
        state.dead.iter().for_each(|&address| context.note_death(address));
        state.contexts.insert(id, context);
        self.sort_early(&mut state);
    }

    pub fn leave(&self, id: ContextId) {
        let mut state = lock(&self.state);
        // This runs in a drop, which has no way to report a broken transport.
        let _ = self.sort_arrivals(&mut state);
        let Some(Context { group, failure, left, watchers, .. }) = state.contexts.remove(&id) else { return };
        // Passing the failure on keeps a rank that has not heard of it yet from blaming this one.
        let (channel, body) = failure.map_or((LEFT, Vec::new()), |failure| (ABORT, failure.encode()));
        for address in group.close_ranks().into_iter().map(|rank| group.address_of(rank)).chain(watchers) {
            if !left.contains(&address) && !state.closed.contains(&address) {
                self.notify(address, id, channel, body.clone());
            }
        }
    }

    pub fn send(&self, address: usize, label: Label, buffer: Buffer) -> Result<()> {
        self.messages_sent.fetch_add(1, Ordering::Relaxed);
        self.transport.send(address, label.into(), buffer)
    }

    /// Notices are sent on the way out or in passing; a broken transport shows at the next receive.
    fn notify(&self, address: usize, context: ContextId, channel: Channel, body: Vec<u8>) {
        let _ = self.send(address, Label { context, channel, source: 0 }, body.into());
    }

    /// The context's failure, as far as it is known without polling.
    pub fn check(&self, id: ContextId) -> Result<()> {
        self.report(lock(&self.state).context(id))
    }

    pub fn count_collective(&self, id: ContextId) {
        lock(&self.state).context(id).collectives_done += 1;
    }

    /// Polls, and says whether the collective under way can go on.
    pub fn refresh(&self, id: ContextId) -> Result<()> {
        let mut state = lock(&self.state);
        self.sort_arrivals(&mut state)?;
        let context = state.context(id);
        if context.spares_this_collective() { Ok(()) } else { self.report(context) }
    }

    fn report(&self, context: &Context) -> Result<()> {
        let Some(Failure { error, .. }) = &context.failure else { return Ok(()) };
        self.is_bystander.fetch_or(context.failed_elsewhere, Ordering::Relaxed);
        Err(error.clone())
    }

    /// Fails the context on every rank, unless it has failed already. Returns the error that stands.
    pub fn abort(&self, id: ContextId, error: Error) -> Error {
        let mut state = lock(&self.state);
        let _ = self.sort_arrivals(&mut state);
        let context = state.context(id);
        let error = match self.report(context) {
            Err(earlier) if !context.spares_this_collective() => return earlier,
            // The others count on this rank to finish its collective, and must hear that it may not.
            Err(earlier) => earlier,
            Ok(()) => error,
        };
        let failure = Failure { error: error.clone(), collectives_spared: context.collectives_done };
        let notice = failure.encode();
        context.fail(failure, false);
        // This rank gets the notice too, which wakes those of its threads that wait in the context.
        for rank in 0..context.group.size {
            self.notify(context.group.address_of(rank), id, ABORT, notice.clone());
        }
        drop(state);
        let tag = Label { context: id, channel: ABORT, source: 0 }.into();
        self.wait_until(ABORT_FLUSH, || !self.transport.is_sending(tag));
        error
    }

    fn wait_until(&self, timeout: Duration, is_done: impl Fn() -> bool) {
        let deadline = Deadline::after(Some(timeout));
        loop {
            let seen_activity = self.transport.activity();
            if is_done() || deadline.has_passed() {
                return;
            }
            self.transport.wait(seen_activity, Some(deadline.remaining()));
        }
    }

    pub fn try_receive(&self, id: ContextId, from: Option<usize>, channel: Channel) -> Result<Option<Message>> {
        let mut guard = lock(&self.state);
        let state = &mut *guard;
        self.sort_arrivals(state)?;
        let context = state.contexts.get_mut(&id).expect("a context stays registered while a communicator holds it");
        if channel != COLLECTIVE {
            self.report(context)?;
        }
        let lookup = context.inbox.take(channel, from)?;
        if let Lookup::Found(message) = lookup {
            state.waits.end();
            return Ok(Some(message));
        }
        if !context.spares_this_collective() {
            self.report(context)?;
        }
        let (Lookup::Empty, Some(source)) = (lookup, from) else { return Ok(None) };
        let (address, is_close) = (context.group.address_of(source), context.group.is_close_to(source));
        if !context.left.contains(&address) && !state.closed.contains(&address) {
            if !is_close && source != context.group.rank && context.watched.insert(address) {
                self.notify(address, id, WATCH, Vec::new());
            }
            return Ok(None);
        }
        drop(guard);
        if !is_close {
            self.wait_until(ABORT_GRACE, || self.refresh(id).is_err());
        }
        self.is_bystander.store(true, Ordering::Relaxed);
        let cause = "left while other ranks were waiting for it: it returned early, or skipped a collective call";
        Err(Error::new(ErrorKind::PeerFailed, cause).on_rank(source))
    }

    fn sort_arrivals(&self, state: &mut State) -> Result<()> {
        self.transport.poll(&mut state.arrivals)?;
        if !state.arrivals.is_empty() {
            let mut arrivals = mem::take(&mut state.arrivals);
            arrivals.drain(..).for_each(|arrival| self.sort(state, arrival));
            state.arrivals = arrivals;
        }
        Ok(())
    }

    fn sort_early(&self, state: &mut State) {
        mem::take(&mut state.early).into_iter().for_each(|arrival| self.sort(state, arrival));
    }

    fn sort(&self, state: &mut State, arrival: Arrival) {
        match arrival {
            Arrival::Closed(address) => drop(state.closed.insert(address)),
            Arrival::Died(address) => {
                state.dead.push(address);
                state.contexts.values_mut().for_each(|context| context.note_death(address));
            }
            Arrival::Message { from, tag, body } => {
                let Label { context: id, channel, source } = tag.into();
                match (state.contexts.get_mut(&id), channel) {
                    (_, ROLL_CALL) => {
                        let own = state.waits.answer(state.roll_calls.suspicious_wait);
                        state.roll_calls.answer(&*self.transport, from, &body, own);
                    }
                    (_, ANSWER) => state.roll_calls.note_answer(from, &body),
                    (Some(context), AWAITED) => drop(context.awaited_by.insert(from)),
                    (Some(context), NO_LONGER_AWAITED) => drop(context.awaited_by.remove(&from)),
                    (Some(context), WATCH) => context.watchers.push(from),
                    (Some(context), LEFT) => drop(context.left.insert(from)),
                    (Some(context), ABORT) => context.fail(Failure::decode(&body), true),
                    (Some(context), _) => context.inbox.push(channel, source, body),
                    (None, _) if state.openings > 0 => state.early.push(Arrival::Message { from, tag, body }),
                    (None, WATCH) => self.notify(from, id, LEFT, Vec::new()),
                    (None, _) => {}
                }
            }
        }
    }
}
