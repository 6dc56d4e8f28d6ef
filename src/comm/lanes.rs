//! A short cut for small messages between ranks that share memory and are neighbours in the collectives' tree.
//!
//! Between distant cores a cache line is slow to change hands, and a trip through a general mailbox moves five or more,
//! one after another. A lane is a ring with one writer and one reader, who watches the very line that the message is
//! written to. Whatever does not fit goes through the mailbox, marked with its place among the lane's messages.
//!
//! The writer fills a slot, then releases its stamp; the reader acquires the stamp, copies the slot, then releases its
//! count of messages taken; the writer acquires that count before it fills the slot again.
#![allow(unsafe_code)]

use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, Mutex};

use super::group::{children_of, parent_of};
use super::{Arrival, Body, Tag, lock};

/// Beyond this, ranks outnumber a machine's cores, and latency is the scheduler's.
pub(super) const MAX_RANKS_WITH_LANES: usize = 512;
const SLOTS: u64 = 8;
/// With its header a slot is an odd number of line pairs, so that slots fall into different cache sets.
const PAYLOAD_BYTES: usize = 8320 - HEADER_BYTES;
const HEADER_BYTES: usize = 24;
const FIRST_LINE_PAYLOAD_BYTES: usize = 64 - HEADER_BYTES;
const LENGTH_BITS: u32 = 16;
/// A received buffer is often reused for the answer, which may be longer.
const LEAST_CAPACITY_BYTES: usize = 256;

#[repr(C, align(128))]
struct Slot {
    /// The message's number, counted from one, above its length.
    stamp: AtomicU64,
    tag: [u8; 16],
    payload: [u8; PAYLOAD_BYTES],
}

#[repr(C, align(128))]
struct Ring {
    taken: AtomicU64,
    slots: [Slot; SLOTS as usize],
}

#[derive(Clone, Copy)]
struct RingPointer(NonNull<Ring>);

// SAFETY: rings are made to be shared, under the protocol above.
unsafe impl Send for RingPointer {}
// SAFETY: as above.
unsafe impl Sync for RingPointer {}

impl RingPointer {
    fn taken(&self) -> &AtomicU64 {
        // SAFETY: the ring outlives the lanes, by the contract of `Lanes::new`.
        unsafe { &(*self.0.as_ptr()).taken }
    }

    /// The slot of the message that has `position` others before it.
    fn slot(&self, position: u64) -> *mut Slot {
        // SAFETY: as in `taken`; no reference is made.
        unsafe { &raw mut (*self.0.as_ptr()).slots[(position % SLOTS) as usize] }
    }

    fn stamp(&self, position: u64) -> &AtomicU64 {
        // SAFETY: as in `taken`.
        unsafe { &(*self.slot(position)).stamp }
    }
}

/// The two lanes between this rank and a neighbour. Aligned so that no other rank's shares a line with it.
#[repr(align(128))]
struct Edge {
    peer: usize,
    outgoing: RingPointer,
    incoming: RingPointer,
    writer: Mutex<Writer>,
    /// A lower bound on the messages that have come in.
    arrived: AtomicU64,
}

#[derive(Default)]
struct Writer {
    sent: u64,
    /// The reader's count when last read, which is only when the ring seems full.
    taken: u64,
}

impl Writer {
    fn has_room(&mut self, edge: &Edge) -> bool {
        if self.sent - self.taken == SLOTS {
            self.taken = edge.outgoing.taken().load(Acquire);
        }
        self.sent - self.taken < SLOTS
    }
}

impl Edge {
    fn count_arrived(&self) -> u64 {
        let known = self.arrived.load(Acquire);
        let mut count = known;
        loop {
            match self.incoming.stamp(count).load(Acquire) >> LENGTH_BITS {
                newer if newer > count => count = newer,
                _ => break,
            }
        }
        if count > known {
            self.arrived.fetch_max(count, Release);
        }
        count
    }

    /// Appends the messages before `position`, of which `taken` are gone already. The caller is the only reader.
    fn take_until(&self, position: u64, taken: &mut u64, arrivals: &mut Vec<Arrival>) {
        while *taken < position {
            let stamp = self.incoming.stamp(*taken).load(Acquire);
            if stamp >> LENGTH_BITS != *taken + 1 {
                return;
            }
            let (slot, len_bytes) = (self.incoming.slot(*taken), usize::from(stamp as u16).min(PAYLOAD_BYTES));
            let mut bytes = Vec::with_capacity(len_bytes.max(LEAST_CAPACITY_BYTES));
            // SAFETY: the stamp shows that the slot is filled, and the writer keeps off it until the store below.
            let tag = unsafe {
                bytes.extend_from_slice(slice::from_raw_parts((&raw const (*slot).payload).cast(), len_bytes));
                Tag::from_ne_bytes((*slot).tag)
            };
            *taken += 1;
            self.incoming.taken().store(*taken, Release);
            arrivals.push(Arrival::Message { from: self.peer, tag, body: Body::Here(bytes.into()) });
        }
    }
}

/// One rank's lanes.
pub(super) struct Lanes {
    edges: Vec<Edge>,
    readers: Mutex<Vec<Reader>>,
    _owner: Arc<dyn Send + Sync>,
}

#[derive(Default)]
#[repr(align(128))]
struct Reader {
    taken: u64,
    /// How many had arrived when the present poll began.
    due: u64,
}

/// How many messages went through the lane before one that goes through the mailbox.
pub(super) type Position = u64;

/// The place of the news that a rank has closed or died.
pub(super) const AFTER_ALL: Position = Position::MAX;

impl Lanes {
    /// The memory that all the lanes of `ranks` ranks need: a multiple of 128 bytes.
    pub const fn memory_bytes(ranks: usize) -> usize {
        if ranks > MAX_RANKS_WITH_LANES { 0 } else { 2 * ranks.saturating_sub(1) * size_of::<Ring>() }
    }

    /// The lanes of all of `ranks` threads.
    pub fn on_heap(ranks: usize) -> impl Iterator<Item = Self> {
        const ALIGNMENT_BYTES: usize = align_of::<Ring>();
        let mut bytes = vec![0_u8; if ranks > 1 { Self::memory_bytes(ranks) + ALIGNMENT_BYTES } else { 0 }];
        let start = bytes.as_mut_ptr();
        let memory = NonNull::new(start.wrapping_add(start.addr().wrapping_neg() % ALIGNMENT_BYTES));
        let (memory, owner) = (memory.expect("an allocation does not wrap around"), Arc::new(bytes));
        // SAFETY: the vector is zeroed and long enough, and is only kept, never read, from now on.
        (0..ranks).map(move |rank| unsafe { Self::new(memory, owner.clone(), rank, ranks) })
    }

    /// # Safety
    /// `memory` is aligned to 128 bytes, is [`memory_bytes`](Self::memory_bytes) long, began as zeros, and lives as long
    /// as `owner`. It is used only by one `Lanes` for each rank.
    pub unsafe fn new(memory: NonNull<u8>, owner: Arc<dyn Send + Sync>, rank: usize, ranks: usize) -> Self {
        let edge = |peer: usize| {
            // Every rank but 0 has one parent, and names the edge to it.
            let ring = |upwards: bool| {
                // SAFETY: there are two rings for each such rank.
                RingPointer(unsafe { memory.cast().add(2 * (rank.max(peer) - 1) + usize::from(upwards)) })
            };
            let (outgoing, incoming) = (ring(peer < rank), ring(peer > rank));
            Edge { peer, outgoing, incoming, writer: Mutex::default(), arrived: AtomicU64::new(0) }
        };
        let peers =
            parent_of(rank).into_iter().chain(children_of(rank, ranks)).filter(|_| ranks <= MAX_RANKS_WITH_LANES);
        let edges: Vec<_> = peers.map(edge).collect();
        Self { readers: Mutex::new(edges.iter().map(|_| Reader::default()).collect()), edges, _owner: owner }
    }

    /// Sends a copy of `bytes`, or returns the position with which they must go through the mailbox.
    ///
    /// After a send the caller checks whether the receiver sleeps or has closed. A fence here, and one in
    /// [`settled_activity`](Self::settled_activity) and [`unread`](Self::unread), make sure that one of the two
    /// notices.
    pub fn try_send(&self, to: usize, tag: Tag, bytes: &[u8]) -> Result<(), Position> {
        let edge = self.edges.iter().find(|edge| edge.peer == to).ok_or(0_u64)?;
        let mut writer = lock(&edge.writer);
        if bytes.len() > PAYLOAD_BYTES || !writer.has_room(edge) {
            return Err(writer.sent);
        }
        let slot = edge.outgoing.slot(writer.sent);
        // The watched line is written last and all at once, so that the reader does not snatch it back half done.
        let (first, rest) = bytes.split_at(bytes.len().min(FIRST_LINE_PAYLOAD_BYTES));
        // SAFETY: the reader has finished with this slot, the lock keeps other writers out, and the bytes fit.
        unsafe {
            let payload = (&raw mut (*slot).payload).cast::<u8>();
            ptr::copy_nonoverlapping(rest.as_ptr(), payload.add(first.len()), rest.len());
            ptr::copy_nonoverlapping(first.as_ptr(), payload, first.len());
            (*slot).tag = tag.to_ne_bytes();
        }
        edge.outgoing.stamp(writer.sent).store((writer.sent + 1) << LENGTH_BITS | bytes.len() as u64, Release);
        writer.sent += 1;
        fence(SeqCst);
        if !rest.is_empty() && writer.has_room(edge) {
            // The next message is probably as long. Taking its lines back from the reader now overlaps with the wait
            // for an answer.
            let next = edge.outgoing.slot(writer.sent);
            // SAFETY: as above, for the next slot, whose stamp is left alone.
            unsafe { (&raw mut (*next).payload).cast::<u8>().add(first.len()).write_bytes(0, rest.len()) };
        }
        Ok(())
    }

    /// How many messages have ever come in.
    pub fn activity(&self) -> u64 {
        self.edges.iter().map(Edge::count_arrived).sum()
    }

    /// The same, for a rank that has just announced that it is going to sleep.
    pub fn settled_activity(&self) -> u64 {
        fence(SeqCst);
        self.activity()
    }

    /// For a rank that has just announced that it is closed: the ranks whose messages it never took.
    pub fn unread(&self) -> impl Iterator<Item = usize> {
        fence(SeqCst);
        let is_unread = |edge: &&Edge| edge.count_arrived() > edge.incoming.taken().load(Relaxed);
        self.edges.iter().filter(is_unread).map(|edge| edge.peer)
    }

    /// Appends the lanes' messages and the mailbox's, in the order sent. `empty_mailbox` passes on each of its own.
    pub fn poll<R>(
        &self,
        arrivals: &mut Vec<Arrival>,
        empty_mailbox: impl FnOnce(&mut dyn FnMut(Arrival, Position)) -> R,
    ) -> R {
        let mut readers = lock(&self.readers);
        // Counted first: whatever was sent to the mailbox before these messages is then sure to be in it.
        readers.iter_mut().zip(&self.edges).for_each(|(reader, edge)| reader.due = edge.count_arrived());
        let result = empty_mailbox(&mut |arrival, position| {
            let (Arrival::Message { from, .. } | Arrival::Closed(from) | Arrival::Died(from)) = arrival;
            if let Some((reader, edge)) = readers.iter_mut().zip(&self.edges).find(|(_, edge)| edge.peer == from) {
                edge.take_until(position, &mut reader.taken, arrivals);
            }
            arrivals.push(arrival);
        });
        for (reader, edge) in readers.iter_mut().zip(&self.edges) {
            edge.take_until(reader.due, &mut reader.taken, arrivals);
        }
        result
    }
}
