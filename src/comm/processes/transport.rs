//! Messages through shared memory.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::allocator::{Allocator, Loan};
use super::segment::{Block, Envelope, Mailbox, Segment};
use super::{rendezvous, system};
use crate::comm::cores;
use crate::comm::deadline::Deadline;
use crate::comm::lanes::{AFTER_ALL, Lanes};
use crate::comm::pool::check_length;
use crate::comm::ranks::check_rank;
use crate::comm::spin::Spinner;
use crate::comm::{Arrival, Body, Buffer, Tag, Transport};
use crate::mutex::lock;
use crate::{Error, Result};

/// How often a rank makes sure that somebody is looking for dead ranks.
const SEARCH_INTERVAL: Duration = Duration::from_millis(250);
/// Reading the clock costs as much as an empty poll, so only one in this many does.
const POLLS_PER_CLOCK_READING: u32 = 8;

/// The transport between processes. Lent buffers lie in shared memory, and change hands without being copied.
pub struct ProcessTransport {
    rank: usize,
    segment: Arc<Segment>,
    lanes: Lanes,
    allocator: Arc<Allocator>,
    spinner: Spinner,
    death_watch: Mutex<DeathWatch>,
}

/// This rank's part in noticing dead ranks.
struct DeathWatch {
    due: Deadline,
    searches_seen: u32,
    polls: u32,
    reported_dead: BTreeSet<usize>,
}

/// Wakes the mailbox's rank.
fn wake(mailbox: &Mailbox) {
    // This and `wait` are sequentially consistent, so this sees the sleeper or the sleeper sees the new value.
    mailbox.activity.fetch_add(1, SeqCst);
    if mailbox.sleepers.load(SeqCst) > 0 {
        system::wake_all(&mailbox.activity);
    }
}

impl ProcessTransport {
    /// Joins the `size` processes of this user on this machine that give the same `name`, of at most 80 bytes. Returns
    /// once all have joined, or fails after `timeout`. Each rank must be a process of its own.
    pub fn join(rank: usize, size: usize, name: &str, timeout: Option<Duration>) -> Result<Self> {
        let (segment, lanes) =
            rendezvous::meet(rank, size, name, Deadline::after(timeout)).map_err(|error| error.on_rank(rank))?;
        Ok(Self {
            rank,
            allocator: Allocator::new(Arc::clone(&segment), rank),
            segment,
            lanes,
            spinner: Spinner::new(rank, size, cores::usable_cores()),
            death_watch: Mutex::new(DeathWatch {
                due: Deadline::after(Some(SEARCH_INTERVAL)),
                searches_seen: 0,
                polls: 0,
                reported_dead: BTreeSet::new(),
            }),
        })
    }

    fn mailbox(&self, rank: usize) -> &Mailbox {
        &self.segment.slots()[rank].mailbox
    }

    fn allocate(&self, len_bytes: usize) -> Result<Block> {
        check_length(len_bytes)?;
        let block = self.allocator.allocate(len_bytes);
        block.map_err(|error| Error::io(&format!("allocate {len_bytes} bytes of shared memory"), &error))
    }

    /// Hands the block back if `to` has closed.
    fn deliver(&self, to: usize, mut block: Block, envelope: Envelope) -> Result<(), Block> {
        block.set_envelope(envelope);
        self.mailbox(to).messages.push(block)?;
        wake(self.mailbox(to));
        Ok(())
    }

    /// Uses a spare block to tell `sender` that `closed` has closed.
    fn bounce(&self, sender: usize, block: Block, closed: usize) {
        let envelope = Envelope { source: closed as u32, is_closing: 1, position: AFTER_ALL, ..Envelope::default() };
        if let Err(block) = self.deliver(sender, block, envelope) {
            self.allocator.free(block);
        }
    }

    /// Looks for dead ranks if it is time to, unless another rank has looked since this one last thought of it.
    fn look_for_deaths(&self, death_watch: &mut DeathWatch) {
        if !death_watch.due.has_passed() {
            return;
        }
        let (header, seen) = (self.segment.header(), death_watch.searches_seen);
        let turn = header.searches.compare_exchange(seen, seen.wrapping_add(1), Relaxed, Relaxed);
        death_watch.searches_seen = turn.map_or_else(|newer| newer, |_| seen.wrapping_add(1));
        death_watch.due = Deadline::after(Some(SEARCH_INTERVAL));
        // A rank that leaves in good order closes its mailbox and then gives up its claim. Testing the claim first
        // means that such a rank is never taken for dead.
        let is_dead = |&rank: &usize| {
            rank != self.rank
                && system::is_unclaimed(&self.segment.memory.file, rank)
                && !self.mailbox(rank).messages.is_closed()
        };
        if turn.is_err() {
            return;
        }
        for rank in (0..self.size()).filter(is_dead) {
            self.segment.slots()[rank].is_dead.store(1, SeqCst);
        }
        let dead_ranks = self.dead_ranks().count() as u32;
        if header.dead_ranks.fetch_max(dead_ranks, SeqCst) < dead_ranks {
            self.segment.slots().iter().for_each(|slot| wake(&slot.mailbox));
        }
    }

    fn dead_ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.size()).filter(|&rank| self.segment.slots()[rank].is_dead.load(SeqCst) != 0)
    }

    fn has_unreported_deaths(&self, death_watch: &DeathWatch) -> bool {
        self.segment.header().dead_ranks.load(SeqCst) as usize > death_watch.reported_dead.len()
    }
}

impl Transport for ProcessTransport {
    fn name(&self) -> &'static str {
        "processes"
    }

    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.segment.ranks
    }

    fn lend(&self, len_bytes: usize) -> Result<Buffer> {
        Ok(Buffer::lent(Loan::new(&self.allocator, self.allocate(len_bytes)?, len_bytes)))
    }

    fn send(&self, to: usize, tag: Tag, buffer: Buffer) -> Result<()> {
        check_rank(to, self.size())?;
        let Err(position) = self.lanes.try_send(to, tag, &buffer) else {
            let mailbox = self.mailbox(to);
            if mailbox.messages.is_closed() {
                self.bounce(self.rank, self.allocate(0)?, to);
            } else if mailbox.sleepers.load(SeqCst) > 0 {
                wake(mailbox);
            }
            return Ok(());
        };
        let (block, len_bytes) = match buffer.reclaim(|loan: &Loan| loan.is_in(&self.segment)) {
            Ok((loan, len_bytes)) => (loan.into_block(), len_bytes),
            Err(private) => {
                let bytes = &*private;
                let mut block = self.allocate(bytes.len())?;
                block.payload_mut()[..bytes.len()].copy_from_slice(bytes);
                (block, bytes.len())
            }
        };
        let envelope = Envelope { tag, len_bytes: len_bytes as u64, position, source: self.rank as u32, is_closing: 0 };
        if let Err(block) = self.deliver(to, block, envelope) {
            self.bounce(self.rank, block, to);
        }
        Ok(())
    }

    fn poll(&self, arrivals: &mut Vec<Arrival>) -> Result<()> {
        let mut death_watch = lock(&self.death_watch);
        // The deaths are read before the mailbox, so that a rank's last messages are delivered before its death is.
        let newly_dead: Vec<_> = match self.has_unreported_deaths(&death_watch) {
            true => self.dead_ranks().filter(|&rank| death_watch.reported_dead.insert(rank)).collect(),
            false => Vec::new(),
        };
        self.lanes.poll(arrivals, |pass_on| {
            let newest_first = self.segment.take(&self.mailbox(self.rank).messages).collect::<Result<Vec<_>, _>>();
            for block in newest_first.map_err(|error| Error::io("map shared memory", &error))?.into_iter().rev() {
                let Envelope { tag, len_bytes, position, source, is_closing } = block.envelope();
                let loan = Loan::new(&self.allocator, block, len_bytes as usize);
                let arrival = match is_closing {
                    0 => Arrival::Message { from: source as usize, tag, body: Body::Here(Buffer::lent(loan)) },
                    _ => Arrival::Closed(source as usize),
                };
                pass_on(arrival, position);
            }
            newly_dead.into_iter().for_each(|rank| pass_on(Arrival::Died(rank), AFTER_ALL));
            Ok::<_, Error>(())
        })?;
        death_watch.polls = death_watch.polls.wrapping_add(1);
        if death_watch.polls.is_multiple_of(POLLS_PER_CLOCK_READING) {
            self.look_for_deaths(&mut death_watch);
        }
        Ok(())
    }

    fn activity(&self) -> u64 {
        u64::from(self.mailbox(self.rank).activity.load(SeqCst)) + self.lanes.activity()
    }

    fn wait(&self, seen_activity: u64, timeout: Option<Duration>) {
        let (deadline, mailbox) = (Deadline::after(timeout), self.mailbox(self.rank));
        let is_ready = || self.activity() != seen_activity;
        if self.spinner.spin_until(deadline, is_ready) {
            return;
        }
        while !is_ready() && !deadline.has_passed() {
            mailbox.sleepers.fetch_add(1, SeqCst);
            let wakes = mailbox.activity.load(SeqCst);
            if u64::from(wakes) + self.lanes.settled_activity() == seen_activity {
                system::sleep_while(&mailbox.activity, wakes, deadline.remaining().min(SEARCH_INTERVAL));
            }
            mailbox.sleepers.fetch_sub(1, SeqCst);
            let mut death_watch = lock(&self.death_watch);
            self.look_for_deaths(&mut death_watch);
            // The rank that noticed a death may itself have died before it woke the others, so each looks for itself.
            if self.has_unreported_deaths(&death_watch) {
                return;
            }
        }
    }
}

impl Drop for ProcessTransport {
    fn drop(&mut self) {
        for block in self.segment.close(&self.mailbox(self.rank).messages).flatten() {
            match block.envelope() {
                Envelope { source, is_closing: 0, .. } => self.bounce(source as usize, block, self.rank),
                _ => self.allocator.free(block),
            }
        }
        for sender in self.lanes.unread() {
            self.allocate(0).into_iter().for_each(|block| self.bounce(sender, block, self.rank));
        }
    }
}
