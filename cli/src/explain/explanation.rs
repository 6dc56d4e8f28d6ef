//! What `explain` finds out, in the shape of its JSON.

use fcoll::strategies::{Facts, Stripes};
use serde::Serialize;

use super::load::Load;
use super::survey::Survey;

/// Everything that `explain` found out.
#[derive(Serialize)]
pub struct Explanation {
    pub workload: String,
    pub ranks: usize,
    pub nodes: u32,
    pub local: bool,
    pub stripes: Option<Stripes>,
    pub call: u64,
    pub calls: u64,
    pub facts: Facts,
    pub self_overlapping_entries: usize,
    pub coverage: Survey,
    pub strategy: &'static str,
    pub why: &'static str,
    pub bids: Vec<Offer>,
    pub plan: Load,
}

/// A strategy's bid, and what its plan would ask.
#[derive(Serialize)]
pub struct Offer {
    pub strategy: &'static str,
    pub priority: Option<u32>,
    pub reason: &'static str,
    /// `None` if it cannot serve the call even when it is named.
    pub plan: Option<Load>,
}
