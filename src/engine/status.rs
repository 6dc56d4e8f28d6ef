//! How the current call stands on this rank: whether it has failed, and where its time goes.

use std::time::Instant;

use super::statistics::Statistics;
use crate::{Error, Result};

/// Every moment of a call belongs to exactly one phase.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    Plan,
    Pack,
    Exchange,
    Storage,
}

pub(super) struct Status {
    /// Times and messages. The store counts its own transfers.
    pub(super) totals: Statistics,
    lap_start: Instant,
    /// This rank's first failure in the current call.
    failure: Option<Error>,
    is_halted: bool,
}

impl Status {
    pub(super) fn new() -> Self {
        Self { totals: Statistics::default(), lap_start: Instant::now(), failure: None, is_halted: false }
    }

    pub(super) fn start_call(&mut self) {
        self.totals.calls += 1;
        self.lap_start = Instant::now();
        self.failure = None;
        self.is_halted = false;
    }

    /// Books the time since the previous lap to `phase`.
    pub(super) fn lap(&mut self, phase: Phase) {
        let now = Instant::now();
        let total = match phase {
            Phase::Plan => &mut self.totals.plan,
            Phase::Pack => &mut self.totals.pack,
            Phase::Exchange => &mut self.totals.exchange,
            Phase::Storage => &mut self.totals.write,
        };
        *total += now - self.lap_start;
        self.lap_start = now;
    }

    pub(super) fn count_message(&mut self, len_bytes: usize) {
        self.totals.messages_sent += 1;
        self.totals.bytes_sent += len_bytes as u64;
    }

    /// Whether the call is known to have failed on some rank. From then on ranks move no data, and only send the
    /// messages that others are waiting for.
    pub(super) fn is_halted(&self) -> bool {
        self.is_halted
    }

    /// Notes that another rank has failed.
    pub(super) fn halt(&mut self) {
        self.is_halted = true;
    }

    pub(super) fn fail(&mut self, error: Error) {
        self.is_halted = true;
        self.failure.get_or_insert(error);
    }

    /// The value of `outcome`. Its error fails the call instead.
    pub(super) fn check<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.fail(error)).ok()
    }

    /// This rank's own verdict on the call.
    pub(super) fn verdict(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }
}
