//! Small calls, whose one agreement is also their verdict.
//!
//! In a write, the ranks' requests travel with the agreement, and rank 0 writes them all as one window. In a read,
//! every rank loads its range beforehand, and hands it to the caller once all have succeeded.

use std::ops::Range;

use serde_bytes::ByteBuf;

use super::device::{Device, SMALL_REASON};
use super::flow::{self, Flow, Origin};
use super::part::{self, Part};
use super::ranges;
use super::statistics::{Phase, Statistics};
use super::wire::{Describer, Request, SentShapes, Sequel};
use crate::Result;
use crate::buffer::Source;
use crate::storage::AlignedBuffer;
use crate::strategies::Facts;

/// This rank's whole part as one request. Those of several ranks are joined by appending them.
pub(super) fn pack(part: &Part<'_>, sources: &[Source<'_>], totals: &mut Statistics) -> ByteBuf {
    let shares = part.shares(&(0..i64::MAX as u64));
    if shares.is_empty() {
        return ByteBuf::new();
    }
    let mut describer = Describer::new(part, 1);
    let head_bytes = describer.head(Sequel::Done, &shares, &mut SentShapes::new(), totals).len();
    let mut request = describer.into_head();
    request.resize(head_bytes + part::total_bytes(&shares), 0);
    for (share, place) in flow::laid_out(&shares) {
        sources[share.entry].pack(share.stream.clone(), &mut request[head_bytes..][place]);
    }
    ByteBuf::from(request)
}

/// Writes the requests of all ranks.
pub(super) fn store(flow: &mut impl Flow, mut requests: &[u8], facts: &Facts) -> Result<()> {
    flow.open(facts.range.clone(), facts.active_ranks);
    while !requests.is_empty() {
        let request = Request::decode(requests, &mut Vec::new())?;
        let data;
        (data, requests) = request.data.split_at(part::total_bytes(&request.shares));
        flow.add(Origin::Carried, request.shares, data)?;
    }
    flow.close()
}

/// The bytes of `range`, unless the file ends before it does.
pub(super) fn preload(device: &mut Device, range: Range<u64>) -> Result<Option<(AlignedBuffer, Range<u64>)>> {
    let len_bytes = ranges::len(&range) as usize;
    let mut buffer = device.pool.take(len_bytes);
    let read = device.read_up_to_end(&mut buffer[..len_bytes], range.start);
    device.meter.lap(Phase::Storage);
    if read == Ok(len_bytes) {
        device.meter.totals.direct_reason = SMALL_REASON.into();
        return Ok(Some((buffer, range)));
    }
    device.give_back(buffer);
    read.map(|_| None)
}
