//! Who may touch a lane's slots when.
//!
//! The writer fills a slot, then releases its stamp: the message's number, counted from one, above its length. The
//! reader acquires the stamp, copies the slot, then releases its count of messages taken. The writer acquires that
//! count before it fills the slot again.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::ring::{AtomicU64, Mutex, PAYLOAD_BYTES, Ring, SLOTS, fence, lock};
use crate::comm::{Arrival, Body, Tag};

const LENGTH_BITS: u32 = 16;

/// The two lanes between this rank and a neighbour. Aligned so that no other rank's shares a line with it.
#[repr(align(128))]
pub(super) struct Edge {
    peer: usize,
    outgoing: Ring,
    incoming: Ring,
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
    /// # Safety
    /// Both rings are new. Nothing else writes to `outgoing` or reads from `incoming`, and the peer's `Edge` is all
    /// that uses their other ends.
    pub unsafe fn new(peer: usize, outgoing: Ring, incoming: Ring) -> Self {
        Self { peer, outgoing, incoming, writer: Mutex::default(), arrived: AtomicU64::new(0) }
    }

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
            let len_bytes = usize::from(stamp as u16).min(PAYLOAD_BYTES);
            // SAFETY: the stamp shows that the slot is filled, and the writer keeps off it until the store below.
            let (tag, bytes) = unsafe { self.incoming.read(*taken, len_bytes) };
            *taken += 1;
            self.incoming.taken().store(*taken, Release);
            arrivals.push(Arrival::Message { from: self.peer, tag, body: Body::Here(bytes.into()) });
        }
    }
}

/// One rank's lanes.
pub struct Lanes {
    edges: Vec<Edge>,
    readers: Mutex<Vec<Reader>>,
}

#[derive(Default)]
#[repr(align(128))]
struct Reader {
    taken: u64,
    /// How many had arrived when the present poll began.
    due: u64,
}

/// How many messages went through the lane before one that goes through the mailbox.
pub type Position = u64;

/// The place of the news that a rank has closed or died.
pub const AFTER_ALL: Position = Position::MAX;

impl Lanes {
    pub(super) fn new(edges: Vec<Edge>) -> Self {
        Self { readers: Mutex::new(edges.iter().map(|_| Reader::default()).collect()), edges }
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
        // SAFETY: the reader has finished with this slot, the lock keeps other writers out, and the bytes fit.
        unsafe { edge.outgoing.write(writer.sent, tag, bytes) };
        edge.outgoing.stamp(writer.sent).store((writer.sent + 1) << LENGTH_BITS | bytes.len() as u64, Release);
        writer.sent += 1;
        fence(SeqCst);
        if Ring::spans_lines(bytes.len()) && writer.has_room(edge) {
            // The next message is probably as long. Taking its lines back from the reader now overlaps with the wait
            // for an answer.
            // SAFETY: as above, for the next slot.
            unsafe { edge.outgoing.claim_lines(writer.sent, bytes.len()) };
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
        // The lanes are counted before the mailbox is emptied. Whatever a peer sent to the mailbox earlier than the
        // counted messages is then sure to be found, which keeps its messages in order.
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
