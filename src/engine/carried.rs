//! Small writes: every rank's request travels with the agreement, and rank 0 writes them all as one window.

use std::ops::Range;

use serde_bytes::ByteBuf;

use super::flow::{self, Flow, Origin};
use super::part::{self, Part};
use super::statistics::Statistics;
use super::wire::{Describer, Request, SentShapes, Sequel};
use crate::Result;
use crate::buffer::Source;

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
