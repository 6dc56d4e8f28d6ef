//! The two traits that a strategy implements.

use std::ops::Range;

use crate::{Facts, Machine, Parameter, Settings};

/// A way to divide a collective call among aggregators.
///
/// Every method must give the same answer on every rank.
pub trait Strategy: Send + Sync {
    /// The name that selects it in hints: lower-case letters, digits and underscores.
    fn name(&self) -> &'static str;

    /// The hints that it reads. List [`PRIORITY`](crate::PRIORITY) to let users raise its bid or switch it off.
    fn parameters(&self) -> &[Parameter];

    /// How well it suits this call. This runs on every call, so it should not allocate.
    fn bid(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Bid;

    /// The plan for this call.
    fn plan(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Box<dyn Plan>;
}

/// A strategy's answer to a call, with the reason that `fcoll explain` shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bid {
    /// The highest priority wins. The built-in strategies bid from 1 to 100.
    Offer(u32, &'static str),
    /// Never chosen by bid, but used if the user names it.
    Decline(&'static str),
    /// It cannot serve this call even if named; the best bidder takes over.
    Unable(&'static str),
}

impl Bid {
    /// The priority, if this is an offer.
    pub fn priority(self) -> Option<u32> {
        match self {
            Self::Offer(priority, _) => Some(priority),
            Self::Decline(_) | Self::Unable(_) => None,
        }
    }

    /// Why the strategy answered as it did.
    pub fn reason(self) -> &'static str {
        let (Self::Offer(_, reason) | Self::Decline(reason) | Self::Unable(reason)) = self;
        reason
    }
}

/// A formula that cuts the call's range into windows and gives each to one aggregator.
///
/// Windows tile [`Facts::range`] and may stick out of it. Each is one request to storage; the engine refuses any
/// over 64 MiB. If [`Facts::block_bytes`] is set, their boundaries are multiples of it.
pub trait Plan: Send + Sync {
    /// The distinct ranks that aggregate. If there are none, every rank moves its own bytes.
    fn aggregators(&self) -> &[usize];

    /// The window that holds `offset`, which lies in the call's range.
    fn window_at(&self, offset: u64) -> Window;

    /// The first window that belongs to `aggregator` (an index), ends after `offset` and meets the call's range.
    /// It takes constant time, so that a gap of any length costs nothing.
    fn next_window(&self, aggregator: usize, offset: u64) -> Option<Window>;

    /// The windows that an aggregator has in flight at once, or [`AUTOMATIC_CYCLE`](crate::AUTOMATIC_CYCLE).
    fn windows_per_cycle(&self) -> u64;

    /// Why there are as many aggregators as there are, for `fcoll explain`.
    fn aggregator_reason(&self) -> Option<&'static str> {
        None
    }
}

/// A range of the file that one aggregator assembles in one buffer, and moves in one request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// File offsets.
    pub range: Range<u64>,
    /// An index into [`Plan::aggregators`].
    pub aggregator: usize,
    /// The ordinal among that aggregator's windows, from 0.
    pub step: u64,
}
