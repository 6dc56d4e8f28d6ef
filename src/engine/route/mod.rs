//! Who gets which bytes. Routing assembles the windows of a byte space, or takes them apart, and knows nothing of
//! files: it hands each window to a store.

mod aggregator;
mod alone;
mod exchange;
mod expected;
mod flow;
pub(super) mod overlapping;
mod reader;
mod relay;
mod routing;
pub(super) mod schedule;
mod sender;
pub(super) mod small;
mod staging;
mod wire;
mod writer;

use flow::Flow;
pub(super) use flow::{Context, Scratch};
pub(super) use reader::Reader;
pub(super) use routing::Routing;
pub(super) use writer::Writer;

use super::entries::EntryIndex;
use crate::Result;

/// Runs this rank's side of a call, until its store has finished with every window.
///
/// An error is a failure of communication. Failures of storage, of plans and of visitors are left in the call's status.
pub(super) fn run(routing: &Routing<'_>, index: &EntryIndex<'_>, flow: &mut impl Flow) -> Result<()> {
    match routing.plan {
        Some(plan) => exchange::run(routing, plan, index, flow),
        None => alone::run(routing, index, flow),
    }
}
