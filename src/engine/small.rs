//! Small calls, whose one agreement is also their verdict.
//!
//! In a write, every rank's request travels with the agreement, and rank 0 writes them all as one window. In a read,
//! every rank loads its range beforehand, and hands it to the caller once all have succeeded.

use std::ops::Range;

use serde_bytes::ByteBuf;

use super::device::Device;
use super::flow::{self, Flow, Origin};
use super::part::{self, Part};
use super::ranges;
use super::statistics::{Path, Phase, Statistics};
use super::wire::{Describer, Request, SentShapes, Sequel};
use crate::buffer::Source;
use crate::storage::{self, AlignedBuffer};
use crate::{Error, Result};

/// This rank's whole part as one request. Those of several ranks are joined by appending them.
pub(super) fn pack(part: &Part<'_>, sources: &[Source<'_>], totals: &mut Statistics) -> ByteBuf {
    let shares = part.shares(&(0..i64::MAX as u64));
    if shares.is_empty() {
        return ByteBuf::new();
    }
    let mut describer = Describer::new(part, 1);
    let head = describer.head(Sequel::Done, &shares, &mut SentShapes::new(), totals);
    let mut request = vec![0; head.len() + part::total_bytes(&shares)];
    let (head_space, data) = request.split_at_mut(head.len());
    head_space.copy_from_slice(head);
    flow::laid_out(&shares)
        .for_each(|(share, place)| sources[share.entry].pack(share.stream.clone(), &mut data[place]));
    ByteBuf::from(request)
}

/// Writes the requests of `contributors` ranks, which together span `window`.
pub(super) fn store(flow: &mut impl Flow, mut requests: &[u8], window: Range<u64>, contributors: usize) -> Result<()> {
    flow.open(window, contributors);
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
    let read = storage::read_full_at(&*device.file, &mut buffer[..len_bytes], range.start);
    device.meter.lap(Phase::Storage);
    if read.as_ref().is_ok_and(|&read_bytes| read_bytes == len_bytes) {
        device.meter.totals.direct_reason = "the call is small".into();
        device.meter.count_transfer(Path::Buffered, len_bytes);
        return Ok(Some((buffer, range)));
    }
    device.give_back(buffer);
    read.map(|_| None).map_err(|error| Error::io("read", &error).at_offset(range.start))
}
