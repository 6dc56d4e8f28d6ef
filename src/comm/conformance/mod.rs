//! The suite that every transport passes. Run it on a transport of your own.

mod collectives;
mod failures;
mod helpers;
mod messages;

use super::{Communicator, Transport};
use crate::{Error, Result};

type Check = fn(&Communicator) -> Result<()>;

const CHECKS: [(&str, Check); 19] = [
    ("nodes", messages::nodes),
    ("lengths", messages::lengths),
    ("order and selection", messages::order_and_selection),
    ("order in a stream", messages::stream),
    ("foreign and shortened buffers", messages::buffers),
    ("waiting", messages::waiting),
    ("separate contexts", messages::separate_contexts),
    ("worker threads", messages::worker_threads),
    ("rooted collectives", collectives::rooted),
    ("reductions and scans", collectives::reductions),
    ("exchanges", collectives::exchanges),
    ("split", collectives::split),
    ("graph", collectives::graph),
    ("mismatched calls", failures::mismatched_calls),
    ("bad arguments", failures::bad_arguments),
    ("abort", failures::abort),
    ("an abort just after a collective", failures::abort_after_collective),
    ("leaving a collective", failures::leaving_a_collective),
    ("leaving with messages under way", failures::leaving_after_sending),
];

/// Checks a transport, and everything that is built on it. Call it on every rank; try several sizes, one above 16.
///
/// `connect` is called twice, and each time joins all ranks anew. The error names the check that failed. A transport
/// that loses messages makes the suite hang. The death of a rank is not checked: only you can kill one.
///
/// ```
/// use std::sync::Mutex;
/// use fcoll::comm::{conformance, threads};
///
/// let (first, second) = (threads::transports(3), threads::transports(3));
/// let supplies: Vec<_> = first.into_iter().zip(second).map(|(a, b)| Mutex::new(vec![a, b])).collect();
/// threads::run(3, |comm| conformance::check(|| Ok(supplies[comm.rank()].lock().unwrap().remove(0))))?;
/// # Ok::<(), fcoll::Error>(())
/// ```
pub fn check<T: Transport>(mut connect: impl FnMut() -> Result<T>) -> Result<()> {
    let world = Communicator::new(connect()?);
    let named = |name: &str, error: Error| {
        let error = Error::new(error.kind(), format!("conformance of {name}: {error}"));
        world.abort(error.clone());
        error
    };
    for (name, check) in CHECKS {
        // The barrier is in the parent, which a check that fails its own context must have left in working order.
        world.duplicate().and_then(|own| check(&own)).and_then(|()| world.barrier()).map_err(|e| named(name, e))?;
    }
    failures::closing(connect()?).map_err(|error| named("closing", error))
}
