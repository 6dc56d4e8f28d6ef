//! The seam between communicators and whatever moves their bytes.

use std::sync::Arc;
use std::time::Duration;

use super::Buffer;
use crate::Result;

/// A label that travels with a message. Transports carry it unchanged and attach no meaning to it.
pub type Tag = u128;

/// One rank's connection to the others: nonblocking tagged messages in lent buffers.
///
/// A transport only moves messages. Matching, contexts, collectives and the handling of failures are built on it by
/// [`Communicator::new`](super::Communicator::new). An implementation promises:
///
/// - Messages from one rank to another, or to itself, arrive once, whole and in the order sent, whatever their tags.
/// - Dropping the transport closes it, and what it has sent still arrives. A rank with a message that the closed
///   transport had not polled, whether sent before or after it closed, gets [`Arrival::Closed`].
/// - If a rank ends without closing, every other gets [`Arrival::Died`] within five seconds, or the job is ended.
pub trait Transport: Send + Sync + 'static {
    /// A short name for reports, such as `"threads"`.
    fn name(&self) -> &'static str;

    /// This rank, below [`size`](Self::size).
    fn rank(&self) -> usize;

    /// The number of ranks.
    fn size(&self) -> usize;

    /// The machine that `rank` runs on. Machines are numbered from 0 in the order of their lowest ranks.
    fn node_of(&self, _rank: usize) -> usize {
        0
    }

    /// Whether any thread may use the transport at any time.
    fn allows_worker_threads(&self) -> bool {
        true
    }

    /// For a transport that something besides its drop can close, as `MPI_Finalize` does. That waits while the result
    /// lives.
    fn hold_open(&self) -> Option<Arc<()>> {
        None
    }

    /// A buffer of `len_bytes` with unspecified contents, in the memory that is cheapest to send from.
    fn lend(&self, len_bytes: usize) -> Result<Buffer>;

    /// Starts sending any buffer, lent or not, without waiting for the receiver.
    fn send(&self, to: usize, tag: Tag, buffer: Buffer) -> Result<()>;

    /// Whether a message with this tag would stall if this rank stopped calling the transport.
    fn is_sending(&self, _tag: Tag) -> bool {
        false
    }

    /// Appends what has arrived, without waiting. If it leaves some for the next poll, [`wait`](Self::wait) returns
    /// at once for them.
    fn poll(&self, arrivals: &mut Vec<Arrival>) -> Result<()>;

    /// A number that changes after each arrival, and after each [`Fetch`] or stalled send finishes.
    fn activity(&self) -> u64;

    /// Blocks while [`activity`](Self::activity) is `seen_activity`, for at most `timeout`.
    fn wait(&self, seen_activity: u64, timeout: Option<Duration>);
}

/// What [`Transport::poll`] reports.
pub enum Arrival {
    /// A message.
    Message {
        /// The sender.
        from: usize,
        /// The tag that the sender gave.
        tag: Tag,
        /// The bytes, or the means to get them.
        body: Body,
    },
    /// This rank has closed its transport. All its messages came before. May be repeated.
    Closed(usize),
    /// This rank ended without closing its transport.
    Died(usize),
}

/// The bytes of a message.
pub enum Body {
    /// They have arrived.
    Here(Buffer),
    /// They stay with the sender until they are asked for. Only for messages of more than [`Body::PROMPT_BYTES`].
    Remote(Box<dyn Fetch>),
}

impl Body {
    /// Messages up to this length always arrive as [`Body::Here`].
    pub const PROMPT_BYTES: usize = 16 << 10;
}

/// The bytes of a message that are still with its sender. Dropping this discards them.
pub trait Fetch: Send {
    /// Starts or continues the transfer without waiting, and returns the bytes, once, when they are all here.
    fn poll(&mut self) -> Result<Option<Buffer>>;
}
