//! What differs between a write and a read, behind one trait, so that one engine runs both.

use std::ops::Range;
use std::time::Duration;

use super::coverage::Coverage;
use super::device::Device;
use super::part::Share;
use super::regions::Regions;
use super::wire::Reply;
use crate::Result;
use crate::comm::Communicator;
use crate::pages::{AlignedBuffer, Arena};

pub(super) const REQUESTS: u8 = 1;
pub(super) const REPLIES: u8 = 2;

/// How long to wait for a transfer when there is nothing else to do.
pub(super) const PATIENCE: Option<Duration> = Some(Duration::from_secs(1));

/// The staging buffer between two scattered layouts stays in the second-level cache.
pub(super) const STAGING_BYTES: usize = 256 << 10;

/// Whose shares of a window these are.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// The aggregator's own, which need no message.
    Own,
    /// Another rank's, which waits for a reply that returns its credit.
    Remote { rank: usize, credit_bytes: usize },
    /// Another rank's, which came with the agreement and learn their verdict from it.
    Carried,
}

/// An `Err` from these methods is a failure of communication, which ends the call at once. Failures of storage, of
/// plans and of visitors go to [`Device::fail`], and the call drains.
pub(super) trait Flow {
    /// Whether the data travels with the request, or with the reply.
    const SENDS_DATA: bool;

    fn device(&mut self) -> &mut Device;
    /// The first offset from `offset` on that lies in a declared region.
    fn next_declared(&self, offset: u64) -> Option<u64>;

    /// Copies this rank's `shares` into a request.
    fn pack(&mut self, _shares: &[Share], _data: &mut [u8]) {}
    /// Copies this rank's `shares` out of a reply.
    fn unpack(&mut self, _shares: &[Share], _data: &[u8]) {}

    /// Starts a window that `contributors` ranks touch. The device has room.
    fn open(&mut self, window: Range<u64>, contributors: usize);
    /// Adds one rank's shares to the open window. Ranks come in ascending order.
    fn add(&mut self, origin: Origin, shares: Vec<Share>, data: &[u8]) -> Result<()>;
    /// Hands the open window to storage.
    fn close(&mut self) -> Result<()>;
    /// Deals with one finished transfer, if there is one.
    fn reap(&mut self, wait: Option<Duration>) -> Result<bool>;
}

/// Answers the request of `origin`, with `data_bytes` bytes that `pack` supplies.
pub(super) fn reply(
    comm: &Communicator,
    device: &mut Device,
    origin: Origin,
    window: &Range<u64>,
    data_bytes: usize,
    pack: impl FnOnce(&mut [u8]),
) -> Result<()> {
    let Origin::Remote { rank, credit_bytes } = origin else { return Ok(()) };
    let mut message = comm.lend(Reply::HEAD_BYTES + if device.halted { 0 } else { data_bytes })?;
    let (head, data) = message.split_at_mut(Reply::HEAD_BYTES);
    Reply { window: window.clone(), credit_bytes, halted: device.halted }.encode(head);
    if !device.halted {
        pack(data);
    }
    device.meter.count_message(message.len());
    comm.send(rank, REPLIES, message)
}

/// `stream` in stretches of at most `chunk_bytes`.
pub(super) fn chunks(stream: &Range<u64>, chunk_bytes: usize) -> impl Iterator<Item = Range<u64>> + use<> {
    let end = stream.end;
    stream.clone().step_by(chunk_bytes).map(move |start| start..end.min(start + chunk_bytes as u64))
}

/// Each share, with the place of its bytes in a message's data.
pub(super) fn laid_out(shares: &[Share]) -> impl Iterator<Item = (&Share, Range<usize>)> + Clone {
    shares.iter().scan(0, |end, share| {
        let start = std::mem::replace(end, *end + share.len_bytes());
        Some((share, start..*end))
    })
}

/// Memory that calls reuse.
pub(super) struct Scratch {
    pub(super) coverage: Coverage,
    pub(super) staging: Staging,
}

impl Scratch {
    pub(super) fn new(arena: Arena) -> Self {
        Self { coverage: Coverage::default(), staging: Staging { arena, buffer: None } }
    }
}

pub(super) struct Staging {
    arena: Arena,
    buffer: Option<AlignedBuffer>,
}

impl Staging {
    pub(super) fn for_stream(&mut self, stream: &Range<u64>) -> &mut [u8] {
        let len_bytes = (stream.end - stream.start) as usize;
        let outgrown_bytes = self.buffer.take_if(|buffer| buffer.len() < len_bytes).map_or(0, |buffer| buffer.len());
        let grown_bytes = (2 * outgrown_bytes).min(STAGING_BYTES).max(len_bytes);
        &mut self.buffer.get_or_insert_with(|| self.arena.zeroed(grown_bytes))[..len_bytes]
    }

    /// Gathers `stream` into a message by way of this core's cache. The receiver's core still holds the message's
    /// lines from their last use: short stores would fetch each from there, whereas a bulk copy overwrites them.
    pub(super) fn gather_for_peer(
        &mut self,
        stream: &Range<u64>,
        to: &mut [u8],
        gather: impl Fn(Range<u64>, &mut [u8]),
    ) {
        for (stream, to) in chunks(stream, STAGING_BYTES).zip(to.chunks_mut(STAGING_BYTES)) {
            let staged = self.for_stream(&stream);
            gather(stream, staged);
            to.copy_from_slice(staged);
        }
    }
}

/// What a flow borrows from its engine for one call.
pub(super) struct Context<'a, 'r> {
    pub(super) comm: &'a Communicator,
    pub(super) device: &'a mut Device,
    pub(super) scratch: &'a mut Scratch,
    pub(super) regions: &'a mut Regions<'r>,
    /// A power of two that divides every offset and length in the call.
    pub(super) granule: u64,
}
