//! What routing needs to know about one call.

use std::time::Duration;

use crate::comm::Communicator;
use crate::engine::terms::Terms;
use crate::strategies::Plan;

pub(in crate::engine) struct Routing<'a> {
    pub(in crate::engine) comm: &'a Communicator,
    pub(in crate::engine) terms: &'a Terms,
    /// The name that an impossible plan is blamed on.
    pub(in crate::engine) strategy: &'static str,
    /// `None` if every rank moves its own bytes.
    pub(in crate::engine) plan: Option<&'a dyn Plan>,
    pub(in crate::engine) window_bytes: u64,
    /// The most that one store holds at once.
    pub(in crate::engine) held_bytes: u64,
    /// The user's wish for relays, if there is one.
    pub(in crate::engine) relays: Option<bool>,
    /// How often a rank that sleeps on messages looks at its store, and the reverse.
    pub(in crate::engine) poll_interval: Duration,
    /// What this rank's entries hold within the call's range.
    pub(in crate::engine) own_bytes: u64,
}
