//! The suite that every transport passes. Run it on a transport of your own.

mod collectives;
mod failures;
mod messages;

use std::fmt::Debug;

use super::{Communicator, Transport};
use crate::{Error, ErrorKind, Result};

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

fn expect<T: PartialEq + Debug>(what: &str, found: T, wanted: T) -> Result<()> {
    if found != wanted {
        return Err(Error::new(ErrorKind::Damaged, format!("{what} is {found:?}, but should be {wanted:?}")));
    }
    Ok(())
}

/// Bytes that depend on the seed and on their position, with a period that no power of two divides.
fn pattern(seed: usize, len_bytes: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|index: usize| (index * 7 + seed * 13 + seed / 251) as u8).collect();
    let mut bytes = period.repeat(len_bytes.div_ceil(period.len()));
    bytes.truncate(len_bytes);
    bytes
}

fn expect_pattern(found: &[u8], seed: usize, len_bytes: usize) -> Result<()> {
    expect("a message's length", found.len(), len_bytes)?;
    expect("whether a message is intact", found == pattern(seed, len_bytes), true)
}

fn send_pattern(comm: &Communicator, to: usize, channel: u8, seed: usize, len_bytes: usize) -> Result<()> {
    let mut buffer = comm.lend(len_bytes)?;
    expect("a lent buffer's length", buffer.len(), len_bytes)?;
    expect("whether a large buffer is aligned", len_bytes < 4096 || buffer.as_ptr().addr().is_multiple_of(64), true)?;
    buffer.copy_from_slice(&pattern(seed, len_bytes));
    comm.send(to, channel, buffer)
}

/// The previous and the next rank on a ring.
fn ring(comm: &Communicator) -> (usize, usize) {
    ((comm.rank() + comm.size() - 1) % comm.size(), (comm.rank() + 1) % comm.size())
}
