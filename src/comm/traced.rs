//! A transport that logs what another does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{debug, trace, warn};

use super::label::Label;
use super::{Arrival, Body, Buffer, Tag, Transport};
use crate::Result;

/// Logs each operation of a transport through `tracing`, and delegates to it.
///
/// Sends and arrivals are `DEBUG` events, loans and waits `TRACE`, failures and deaths `WARN`. Ranks are the
/// transport's own. Channels from 256 up carry collectives and notices.
///
/// ```
/// use fcoll::comm::{Communicator, Traced, threads};
///
/// let comms: Vec<_> = threads::transports(2).into_iter().map(Traced).map(Communicator::new).collect();
/// assert_eq!(comms[1].transport_name(), "threads");
/// ```
pub struct Traced<T>(pub T);

impl<T: Transport> Traced<T> {
    fn logged<R>(&self, operation: &str, outcome: Result<R>) -> Result<R> {
        outcome.inspect_err(|error| warn!(rank = self.rank(), operation, %error, "failed"))
    }

    fn log_arrival(&self, arrival: &Arrival) {
        let rank = self.rank();
        match arrival {
            Arrival::Message { from, tag, body } => {
                let Label { context, channel, .. } = (*tag).into();
                match body {
                    Body::Here(buffer) => debug!(rank, from, context, channel, bytes = buffer.len(), "receive"),
                    Body::Remote(_) => debug!(rank, from, context, channel, "announced"),
                }
            }
            Arrival::Closed(peer) => debug!(rank, peer, "closed"),
            Arrival::Died(peer) => warn!(rank, peer, "died"),
        }
    }
}

impl<T: Transport> Transport for Traced<T> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn rank(&self) -> usize {
        self.0.rank()
    }

    fn size(&self) -> usize {
        self.0.size()
    }

    fn node_of(&self, rank: usize) -> usize {
        self.0.node_of(rank)
    }

    fn allows_worker_threads(&self) -> bool {
        self.0.allows_worker_threads()
    }

    fn hold_open(&self) -> Option<Arc<()>> {
        self.0.hold_open()
    }

    fn lend(&self, len_bytes: usize) -> Result<Buffer> {
        trace!(rank = self.rank(), bytes = len_bytes, "lend");
        self.logged("lend", self.0.lend(len_bytes))
    }

    fn send(&self, to: usize, tag: Tag, buffer: Buffer) -> Result<()> {
        let Label { context, channel, .. } = tag.into();
        debug!(rank = self.rank(), to, context, channel, bytes = buffer.len(), "send");
        self.logged("send", self.0.send(to, tag, buffer))
    }

    fn is_sending(&self, tag: Tag) -> bool {
        self.0.is_sending(tag)
    }

    fn poll(&self, arrivals: &mut Vec<Arrival>) -> Result<()> {
        let first = arrivals.len();
        let outcome = self.0.poll(arrivals);
        arrivals[first..].iter().for_each(|arrival| self.log_arrival(arrival));
        self.logged("poll", outcome)
    }

    fn activity(&self) -> u64 {
        self.0.activity()
    }

    fn wait(&self, seen_activity: u64, timeout: Option<Duration>) {
        let start = Instant::now();
        self.0.wait(seen_activity, timeout);
        trace!(rank = self.rank(), waited = ?start.elapsed(), "wait");
    }
}
