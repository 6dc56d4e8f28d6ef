//! The messages of the exchange: a rank's request for one window, a relay's bundle of requests, and the reply.
//!
//! A request is `sequel, data length, description, padding, data`. The description lists the rank's shares of the
//! window, so an aggregator holds no layout longer than it needs to. Words are little-endian `u64`.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::comm::Message;
use crate::datatype::{Layout, Placement, Shape};
use crate::engine::entries::EntryIndex;
use crate::engine::share::{self, Share};
use crate::engine::statistics::Statistics;
use crate::{Error, ErrorKind, Result};

const WORD_BYTES: usize = size_of::<u64>();
/// Data starts on a cache line.
const DATA_ALIGNMENT_BYTES: usize = 64;
/// A dataloop up to this size is always sent whole.
const SMALL_SHAPE_BYTES: usize = 4096;

// How a share is described. Values from `FIRST_KNOWN` on number the shapes sent earlier over the same edge.
const SLICE: u64 = 0;
const NEW_SHAPE: u64 = 1;
const ONE_PIECE: u64 = 2;
const FIRST_KNOWN: u64 = 3;

/// In place of the number of shares: the sender could not pack the data, and the call has failed.
const WITHDRAWN: u64 = u64::MAX;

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

impl Sequel {
    fn to_word(self) -> u64 {
        match self {
            Self::Window(start) => start,
            Self::Done => DONE,
            Self::Halted => HALTED,
        }
    }

    /// Both a request and a bundle start with their sequel.
    pub(super) fn decode(message: &[u8]) -> Result<Self> {
        Ok(match Words(message).word()? {
            DONE => Self::Done,
            HALTED => Self::Halted,
            start => Self::Window(start),
        })
    }
}

/// The start of a request, which is all that a relay reads of it.
pub(super) struct Preamble {
    pub(super) sequel: Sequel,
    /// The bytes that the request's shares name.
    pub(super) data_bytes: usize,
}

impl Preamble {
    const BYTES: usize = 2 * WORD_BYTES;

    pub(super) fn decode(request: &[u8]) -> Result<Self> {
        let mut words = Words(request);
        let sequel = Sequel::decode(words.bytes(WORD_BYTES)?)?;
        Ok(Self { sequel, data_bytes: words.word()? as usize })
    }
}

/// The shapes that an aggregator already has from this rank, by `shape_id`.
pub(super) type SentShapes = BTreeMap<usize, u64>;

/// Writes the heads of one rank's requests during one call.
pub(super) struct Describer {
    /// The large shapes that are cheaper to send once per edge than in slices for each use.
    reused_shapes: BTreeMap<usize, u64>,
    head: Vec<u8>,
}

impl Describer {
    pub(super) fn new(index: &EntryIndex<'_>, edges: usize) -> Self {
        let mut copies = BTreeMap::new();
        for entry in index.entries().filter(|entry| entry.layout.description_bytes() > SMALL_SHAPE_BYTES) {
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
        put(head, sequel.to_word());
        put(head, share::total_bytes(shares) as u64);
        put(head, shares.len() as u64);
        for share @ Share { layout, stream, .. } in shares {
            if let Some(piece) = share.as_one_piece() {
                put(head, ONE_PIECE);
                put(head, piece.start);
                put(head, share.len_bytes() as u64);
                continue;
            }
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
    pub(super) is_withdrawn: bool,
    /// Whatever follows the head; in a write, the shares' bytes one after another.
    pub(super) data: &'a [u8],
}

impl<'a> Request<'a> {
    /// `shapes` holds those that came earlier over this edge.
    pub(super) fn decode(message: &'a [u8], shapes: &mut Vec<Shape>) -> Result<Self> {
        let mut rest = Words(message);
        let sequel = Sequel::decode(rest.bytes(Preamble::BYTES)?)?;
        let count = rest.word()?;
        if count == WITHDRAWN {
            return Ok(Self { sequel, shares: Vec::new(), is_withdrawn: true, data: &[] });
        }
        let shares = (0..count).map(|_| decode_share(&mut rest, shapes)).collect::<Result<_>>()?;
        let head_bytes = (message.len() - rest.0.len()).next_multiple_of(DATA_ALIGNMENT_BYTES);
        Ok(Self { sequel, shares, is_withdrawn: false, data: message.get(head_bytes..).ok_or_else(garbled)? })
    }

    /// Keeps the data after this head out of the file. The sequel stands, since the sender has moved on.
    pub(super) fn withdraw(head: &mut [u8]) {
        head[Preamble::BYTES..][..WORD_BYTES].copy_from_slice(&WITHDRAWN.to_le_bytes());
    }
}

fn decode_share(rest: &mut Words<'_>, shapes: &mut Vec<Shape>) -> Result<Share> {
    let number = match rest.word()? {
        SLICE => {
            let layout = Layout::decode_range(rest.sized()?)?;
            return Ok(Share { stream: 0..layout.size(), layout, entry: 0 });
        }
        ONE_PIECE => {
            let layout = Layout::contiguous(rest.word()? as i64, rest.word()?)?;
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

/// The requests of one node for one window: `sequel, count, (rank, length) for each, padding`, and then the requests,
/// each padded so that its data stays aligned.
pub(super) struct Bundle;

impl Bundle {
    fn table_bytes(requests: usize) -> usize {
        ((2 + 2 * requests) * WORD_BYTES).next_multiple_of(DATA_ALIGNMENT_BYTES)
    }

    pub(super) fn len_bytes(requests: &[Message]) -> usize {
        let padded = requests.iter().map(|request| request.len().next_multiple_of(DATA_ALIGNMENT_BYTES));
        Self::table_bytes(requests.len()) + padded.sum::<usize>()
    }

    pub(super) fn encode(sequel: Sequel, requests: &[Message], bundle: &mut [u8]) {
        let (table, mut rest) = bundle.split_at_mut(Self::table_bytes(requests.len()));
        let rows = requests.iter().flat_map(|request| [request.source() as u64, request.len() as u64]);
        fill_with_words(table, [sequel.to_word(), requests.len() as u64].into_iter().chain(rows));
        for request in requests {
            let (padded, later) = rest.split_at_mut(request.len().next_multiple_of(DATA_ALIGNMENT_BYTES));
            let (bytes, padding) = padded.split_at_mut(request.len());
            bytes.copy_from_slice(request);
            padding.fill(0);
            rest = later;
        }
    }

    /// Each request with the rank that made it.
    pub(super) fn decode(bundle: &[u8]) -> Result<Vec<(usize, &[u8])>> {
        let mut table = Words(bundle);
        let _sequel = table.word()?;
        let count = table.word()? as usize;
        if !(1..=bundle.len()).contains(&count) {
            return Err(garbled());
        }
        let mut rest = Words(bundle.get(Self::table_bytes(count)..).ok_or_else(garbled)?);
        let next_request = |_| {
            let rank = table.word()? as usize;
            let len_bytes = table.word()? as usize;
            let request = rest.bytes(len_bytes)?;
            rest.bytes(len_bytes.next_multiple_of(DATA_ALIGNMENT_BYTES) - len_bytes)?;
            Ok((rank, request))
        };
        (0..count).map(next_request).collect()
    }
}

/// An aggregator's answer to one request. In a read, the shares' bytes follow it unless the call has halted.
pub(super) struct Reply {
    pub(super) window: Range<u64>,
    pub(super) is_halted: bool,
}

impl Reply {
    pub(super) const HEAD_BYTES: usize = DATA_ALIGNMENT_BYTES;

    pub(super) fn encode(&self, head: &mut [u8]) {
        let words = [self.window.start, self.window.end, u64::from(self.is_halted)];
        fill_with_words(head, words);
    }

    pub(super) fn decode(message: &[u8]) -> Result<(Self, &[u8])> {
        let (head, data) = message.split_at_checked(Self::HEAD_BYTES).ok_or_else(garbled)?;
        let mut head = Words(head);
        let window = head.word()?..head.word()?;
        Ok((Self { window, is_halted: head.word()? != 0 }, data))
    }
}

/// Starts `to` with `words`, and makes the rest of it zero.
fn fill_with_words(to: &mut [u8], words: impl IntoIterator<Item = u64>) {
    to.fill(0);
    for (bytes, word) in to.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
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
    to[start - WORD_BYTES..start].copy_from_slice(&len_bytes.to_le_bytes());
}

struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    fn bytes(&mut self, len_bytes: usize) -> Result<&'a [u8]> {
        self.0.split_off(..len_bytes).ok_or_else(garbled)
    }

    fn word(&mut self) -> Result<u64> {
        Ok(u64::from_le(bytemuck::pod_read_unaligned(self.bytes(WORD_BYTES)?)))
    }

    fn sized(&mut self) -> Result<&'a [u8]> {
        let len_bytes = self.word()? as usize;
        self.bytes(len_bytes)
    }
}

pub(super) fn garbled() -> Error {
    Error::new(ErrorKind::Mismatch, "a message from another rank is garbled; do all ranks run the same version?")
}
