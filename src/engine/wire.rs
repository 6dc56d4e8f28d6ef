//! The two messages of the exchange: a rank's request for one window, and the aggregator's reply.
//!
//! A request is `head, description length, description, padding, data`. The description lists the rank's shares of
//! the window, so an aggregator holds no layout longer than it needs to. Words are little-endian `u64`.

use std::collections::BTreeMap;
use std::ops::Range;

use super::part::{Part, Share};
use super::statistics::Statistics;
use crate::datatype::{Layout, Placement, Shape};
use crate::{Error, ErrorKind, Result};

/// Data starts on a cache line.
const DATA_ALIGNMENT_BYTES: usize = 64;
/// A dataloop up to this size is always sent whole.
const SMALL_SHAPE_BYTES: usize = 4096;

// How a share is described. Values from `FIRST_KNOWN` on number the shapes sent earlier over the same edge.
const SLICE: u64 = 0;
const NEW_SHAPE: u64 = 1;
const FIRST_KNOWN: u64 = 2;

/// What the sender of a request does after it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sequel {
    /// Its next request to this aggregator is for the window that starts here.
    Window(u64),
    Done,
    /// The call has failed. This request is empty and the last.
    Halted,
}

// No window starts this far out: offsets end at `i64::MAX`.
const DONE: u64 = u64::MAX;
const HALTED: u64 = u64::MAX - 1;

/// The shapes that an aggregator already has from this rank, by `shape_id`.
pub(super) type SentShapes = BTreeMap<usize, u64>;

/// Writes the heads of one rank's requests during one call.
pub(super) struct Describer {
    /// The large shapes that are cheaper to send once per edge than in slices for each use.
    reused_shapes: BTreeMap<usize, u64>,
    head: Vec<u8>,
}

impl Describer {
    pub(super) fn new(part: &Part<'_>, edges: usize) -> Self {
        let mut copies = BTreeMap::new();
        for entry in part.entries().filter(|entry| entry.layout.description_bytes() > SMALL_SHAPE_BYTES) {
            *copies.entry(entry.layout.shape_id()).or_insert(0u64) += entry.copies;
        }
        copies.retain(|_, &mut copies| copies >= edges.max(2) as u64);
        Self { reused_shapes: copies, head: Vec::with_capacity(256) }
    }

    /// Everything of a request that comes before its data.
    pub(super) fn head(
        &mut self,
        sequel: Sequel,
        shares: &[Share],
        sent: &mut SentShapes,
        totals: &mut Statistics,
    ) -> &[u8] {
        let Self { reused_shapes, head } = self;
        head.clear();
        put(
            head,
            match sequel {
                Sequel::Window(start) => start,
                Sequel::Done => DONE,
                Sequel::Halted => HALTED,
            },
        );
        put(head, shares.len() as u64);
        for Share { layout, stream, .. } in shares {
            if layout.description_bytes() > SMALL_SHAPE_BYTES && !reused_shapes.contains_key(&layout.shape_id()) {
                put(head, SLICE);
                put_sized(head, |head| layout.encode_range(stream.clone(), head));
                totals.layouts_sent += 1;
                continue;
            }
            if let Some(number) = sent.get(&layout.shape_id()) {
                put(head, FIRST_KNOWN + number);
            } else {
                sent.insert(layout.shape_id(), sent.len() as u64);
                put(head, NEW_SHAPE);
                put_sized(head, |head| layout.encode_shape(head));
                totals.layouts_sent += 1;
            }
            head.extend_from_slice(bytemuck::bytes_of(&layout.placement()));
            put(head, stream.start);
            put(head, stream.end);
        }
        totals.layout_bytes_sent += head.len() as u64;
        head.resize(head.len().next_multiple_of(DATA_ALIGNMENT_BYTES), 0);
        head
    }

    /// The latest head, in memory that the caller may add the data to.
    pub(super) fn into_head(self) -> Vec<u8> {
        self.head
    }
}

pub(super) struct Request<'a> {
    pub(super) sequel: Sequel,
    pub(super) shares: Vec<Share>,
    pub(super) head_bytes: usize,
    /// Whatever follows the head; in a write, the shares' bytes one after another.
    pub(super) data: &'a [u8],
}

impl<'a> Request<'a> {
    /// `shapes` holds those that came earlier over this edge.
    pub(super) fn decode(message: &'a [u8], shapes: &mut Vec<Shape>) -> Result<Self> {
        let mut rest = Words(message);
        let sequel = match rest.word()? {
            DONE => Sequel::Done,
            HALTED => Sequel::Halted,
            start => Sequel::Window(start),
        };
        let shares = (0..rest.word()?).map(|_| decode_share(&mut rest, shapes)).collect::<Result<_>>()?;
        let head_bytes = (message.len() - rest.0.len()).next_multiple_of(DATA_ALIGNMENT_BYTES);
        Ok(Self { sequel, shares, head_bytes, data: message.get(head_bytes..).ok_or_else(garbled)? })
    }
}

fn decode_share(rest: &mut Words<'_>, shapes: &mut Vec<Shape>) -> Result<Share> {
    let number = match rest.word()? {
        SLICE => {
            let layout = Layout::decode_range(rest.sized()?)?;
            return Ok(Share { stream: 0..layout.size(), layout, entry: 0 });
        }
        NEW_SHAPE => {
            shapes.push(Shape::decode(rest.sized()?)?);
            shapes.len() - 1
        }
        known => (known - FIRST_KNOWN) as usize,
    };
    let placement: Placement = bytemuck::pod_read_unaligned(rest.bytes(size_of::<Placement>())?);
    let layout = Layout::place(shapes.get(number).ok_or_else(garbled)?, placement)?;
    Ok(Share { layout, stream: rest.word()?..rest.word()?, entry: 0 })
}

/// An aggregator's answer to one request. In a read, the shares' bytes follow it unless the call has halted.
pub(super) struct Reply {
    pub(super) window: Range<u64>,
    /// What the request took from its sender's budget.
    pub(super) credit_bytes: usize,
    pub(super) halted: bool,
}

impl Reply {
    pub(super) const HEAD_BYTES: usize = DATA_ALIGNMENT_BYTES;

    pub(super) fn encode(&self, head: &mut [u8]) {
        let words = [self.window.start, self.window.end, self.credit_bytes as u64, u64::from(self.halted)];
        head.as_chunks_mut().0.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = word.to_le_bytes());
    }

    pub(super) fn decode(message: &[u8]) -> Result<(Self, &[u8])> {
        let (head, data) = message.split_at_checked(Self::HEAD_BYTES).ok_or_else(garbled)?;
        let mut head = Words(head);
        let window = head.word()?..head.word()?;
        Ok((Self { window, credit_bytes: head.word()? as usize, halted: head.word()? != 0 }, data))
    }
}

fn put(to: &mut Vec<u8>, word: u64) {
    to.extend_from_slice(&word.to_le_bytes());
}

fn put_sized(to: &mut Vec<u8>, encode: impl FnOnce(&mut Vec<u8>)) {
    put(to, 0);
    let start = to.len();
    encode(to);
    let len_bytes = (to.len() - start) as u64;
    to[start - size_of::<u64>()..start].copy_from_slice(&len_bytes.to_le_bytes());
}

struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    fn bytes(&mut self, len_bytes: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len_bytes).ok_or_else(garbled)
    }

    fn word(&mut self) -> Result<u64> {
        Ok(u64::from_le(bytemuck::pod_read_unaligned(self.bytes(size_of::<u64>())?)))
    }

    fn sized(&mut self) -> Result<&'a [u8]> {
        let len_bytes = self.word()? as usize;
        self.bytes(len_bytes)
    }
}

fn garbled() -> Error {
    Error::new(ErrorKind::Mismatch, "a message from another rank is garbled; do all ranks run the same version?")
}
