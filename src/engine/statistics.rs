//! What a rank did, and where its time went.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The outcome of one read or write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The bytes of the file that this rank wrote or read. A read that meets the end of the file reports fewer
    /// than were asked for.
    pub bytes: u64,
    /// The strategy that planned the call, `"small_call"` for a call that was done in one agreement, or
    /// `"independent"`.
    pub strategy: &'static str,
}

/// One rank's totals since it opened the file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Statistics {
    /// Reads and writes, collective or not.
    pub calls: u64,
    /// Time spent agreeing, planning and connecting. It includes waiting for late ranks.
    pub plan: Duration,
    /// Time spent copying between the caller's buffers, messages and windows, and in visitors.
    pub pack: Duration,
    /// Time spent sending, and waiting for other ranks' messages and verdicts.
    pub exchange: Duration,
    /// Time spent writing or reading storage, or waiting for it. After 1,000 independent calls, those of one short
    /// piece are only sampled.
    pub write: Duration,
    /// Time spent in `sync`.
    pub sync: Duration,
    /// Messages to and from aggregators that this rank sent; those of the agreements are not counted.
    pub messages_sent: u64,
    /// The bytes of those messages.
    pub bytes_sent: u64,
    /// The part of them that described layouts.
    pub layout_bytes_sent: u64,
    /// How many times a layout, or a slice of one, was sent.
    pub layouts_sent: u64,
    /// Bytes that this rank moved to or from storage.
    pub bytes_stored: u64,
    /// Element `i` counts the storage transfers of `2^i` to `2^(i+1) - 1` bytes.
    pub transfer_sizes: [u64; 32],
    /// The stored bytes that bypassed the page cache.
    pub direct_bytes: u64,
    /// The stored bytes that went through the page cache by system calls.
    pub buffered_bytes: u64,
    /// The stored bytes that went through a mapping of the file.
    pub mapped_bytes: u64,
    /// The stored bytes that a write read only to write them back, as the hint `sole_writer` allows.
    pub sieved_bytes: u64,
    /// The most transfers that storage was working on at once.
    pub most_in_flight: usize,
    /// The most messages from other nodes that this rank, as an aggregator, received for one window.
    pub most_remote_messages: usize,
    /// How many ranks accessed storage in the latest call.
    pub aggregators: usize,
    /// The [`Report::strategy`] of the latest call.
    pub strategy: Cow<'static, str>,
    /// The back end of asynchronous transfers, and why if it is a fallback; `"synchronous"` if none were needed.
    pub backend: Cow<'static, str>,
    /// Why the latest call did or did not bypass the page cache.
    pub direct_reason: Cow<'static, str>,
    /// The call that moved most bytes. The latest is often only a header.
    pub largest_call: LargestCall,
}

/// What [`Statistics`] said of a call when it was the latest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LargestCall {
    /// The bytes of all its ranks; in a `"small_call"`, only this rank's.
    pub bytes: u64,
    /// Its [`Report::strategy`].
    pub strategy: Cow<'static, str>,
    /// How many ranks accessed storage.
    pub aggregators: usize,
    /// Why it did or did not bypass the page cache.
    pub direct_reason: Cow<'static, str>,
}

impl Statistics {
    /// Adds the totals of `other`, keeping this one's description of the latest call.
    pub(crate) fn add(&mut self, other: &Self) {
        macro_rules! add {
            ($($field:ident)*) => { $(self.$field += other.$field;)* };
        }
        add!(calls plan pack exchange write sync messages_sent bytes_sent layout_bytes_sent layouts_sent);
        add!(bytes_stored direct_bytes buffered_bytes mapped_bytes sieved_bytes);
        if other.largest_call.bytes > self.largest_call.bytes {
            self.largest_call = other.largest_call.clone();
        }
        self.most_in_flight = self.most_in_flight.max(other.most_in_flight);
        self.most_remote_messages = self.most_remote_messages.max(other.most_remote_messages);
        self.transfer_sizes.iter_mut().zip(other.transfer_sizes).for_each(|(count, more)| *count += more);
    }
}
