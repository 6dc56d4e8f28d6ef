//! How the current call stands on this rank: whether it has failed, and where its time goes.

use std::time::{Duration, Instant};

use super::statistics::Statistics;
use crate::meter::{self, Cause};
use crate::{Error, Result};

/// With fewer calls than this, a sample would be too coarse.
const ALWAYS_TIMED_CALLS: u64 = 1000;
/// A prime, so that the sample does not keep step with pages or records.
const TIMED_ONE_IN: u32 = 13;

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
    /// Whether the policy lets the current call bypass the page cache.
    pub(super) may_go_direct: bool,
    lap_start: Instant,
    latest_lap: Duration,
    /// This rank's first failure in the current call.
    failure: Option<Error>,
    is_halted: bool,
}

impl Status {
    pub(super) fn new() -> Self {
        Self {
            totals: Statistics::default(),
            may_go_direct: false,
            lap_start: Instant::now(),
            latest_lap: Duration::ZERO,
            failure: None,
            is_halted: false,
        }
    }

    /// The result is to be held for the length of the call.
    pub(super) fn start_call(&mut self) -> meter::Doing {
        let timed_by_laps = meter::doing(Cause::Network);
        self.totals.calls += 1;
        self.lap_start = Instant::now();
        meter::lap(Cause::Network, self.lap_start);
        self.may_go_direct = false;
        self.failure = None;
        self.is_halted = false;
        timed_by_laps
    }

    /// Books the time since the previous lap to `phase`.
    pub(super) fn lap(&mut self, phase: Phase) {
        let now = Instant::now();
        let (total, cause) = match phase {
            Phase::Plan => (&mut self.totals.plan, Cause::Network),
            Phase::Pack => (&mut self.totals.pack, Cause::Copy),
            Phase::Exchange => (&mut self.totals.exchange, Cause::Network),
            Phase::Storage => (&mut self.totals.write, Cause::Storage),
        };
        meter::lap(cause, now);
        self.latest_lap = now - self.lap_start;
        *total += self.latest_lap;
        self.lap_start = now;
    }

    /// Counts a call that is one short transfer, and books its time.
    ///
    /// Two looks at the clock would add a tenth to such a call. So of a long series only some are timed, and each
    /// stands for those around it, unless `must_time` says otherwise.
    #[inline]
    pub(super) fn run_piece<T>(&mut self, must_time: bool, transfer: impl FnOnce() -> T) -> T {
        self.may_go_direct = false;
        self.totals.calls += 1;
        let stands_for_calls = match self.totals.calls {
            _ if must_time => 1,
            ..=ALWAYS_TIMED_CALLS => 1,
            calls if calls.is_multiple_of(TIMED_ONE_IN.into()) => TIMED_ONE_IN,
            _ => 0,
        };
        let began = (stands_for_calls > 0).then(Instant::now);
        let outcome = transfer();
        if let Some(began) = began {
            self.lap_start = Instant::now();
            self.latest_lap = self.lap_start - began;
            self.totals.write += self.latest_lap * stands_for_calls;
        }
        outcome
    }

    /// How long it was, and when it ended.
    pub(super) fn latest_lap(&self) -> (Duration, Instant) {
        (self.latest_lap, self.lap_start)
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
