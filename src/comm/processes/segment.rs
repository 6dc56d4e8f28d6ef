//! The memory that a job's processes share, and the blocks that carry messages through it.
//!
//! The segment starts with a [`Header`] and one [`Slot`] for each rank; the lanes and then the blocks follow.
//! Nothing in it is a lock, so a process that dies at any moment blocks nobody.
//!
//! Every block is at all times either in one [`Stack`] or owned by one [`Block`] value in one process. A push releases
//! and a take acquires, so whatever the last owner wrote is visible to the next. The other processes run this code as
//! the same user, and are trusted to keep that rule just as other threads are.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::{io, iter, slice};

use super::conventions::MAX_PROCESSES;
use super::system::{self, FIRST_EXTENT_BYTES, SharedMemory, extent_at};
use crate::comm::Tag;
use crate::comm::lanes::{Lanes, MAX_RANKS_WITH_LANES, Position};

/// Blocks start on this boundary, so that no two share a pair of cache lines.
const BLOCK_ALIGNMENT_BYTES: u64 = 128;
pub(super) const PAGE_BYTES: usize = 4096;
pub(super) const BLOCK_HEADER_BYTES: usize = size_of::<BlockHeader>();

const _: () = assert!(control_bytes(MAX_PROCESSES) <= FIRST_EXTENT_BYTES);
const _: () = assert!(control_bytes(MAX_RANKS_WITH_LANES) <= FIRST_EXTENT_BYTES);

#[repr(C, align(128))]
pub(super) struct Header {
    /// How much lies between the lanes and the end of the last block.
    allocated_bytes: AtomicU64,
    /// How many slots are marked as dead.
    pub dead_ranks: AtomicU32,
    /// Counts the searches for dead ranks, so that one sleeper's search serves all.
    pub searches: AtomicU32,
}

#[repr(C, align(128))]
pub(super) struct Slot {
    pub mailbox: Mailbox,
    /// This rank's blocks that others have finished with.
    pub returned: Stack,
    /// Nonzero once the rank has been found dead.
    pub is_dead: AtomicU32,
    is_claimed: AtomicU32,
}

#[repr(C, align(128))]
pub(super) struct Mailbox {
    pub messages: Stack,
    pub activity: AtomicU32,
    pub sleepers: AtomicU32,
}

/// A list of blocks that anybody pushes to and that is only ever emptied whole, which rules out the ABA problem.
#[repr(transparent)]
pub(super) struct Stack(AtomicU64);

const EMPTY: u64 = 0;
const CLOSED: u64 = u64::MAX;

/// What a block carries besides its bytes.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(8))]
pub(super) struct Envelope {
    pub tag: Tag,
    pub len_bytes: u64,
    pub position: Position,
    pub source: u32,
    /// Nonzero if this is no message but the news that `source` has closed.
    pub is_closing: u32,
}

#[repr(C, align(64))]
struct BlockHeader {
    envelope: Envelope,
    next: u64,
    /// Including this header.
    block_bytes: u64,
    lender: u64,
}

const fn control_bytes(ranks: usize) -> u64 {
    (size_of::<Header>() + ranks * size_of::<Slot>() + Lanes::memory_bytes(ranks)) as u64
}

pub(super) struct Segment {
    pub memory: SharedMemory,
    pub ranks: usize,
    /// The header, which the slots and the lanes follow.
    control: NonNull<u8>,
}

// SAFETY: `control` points into `memory`, and is only used to reach atomics and to make the lanes.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Takes memory that is new, or that another process uses as the segment of the same number of ranks.
    pub fn open(memory: SharedMemory, ranks: usize) -> io::Result<Arc<Self>> {
        assert!(ranks <= MAX_PROCESSES);
        memory.reserve(0..control_bytes(ranks))?;
        let control = memory.address_of(0)?;
        Ok(Arc::new(Self { memory, ranks, control }))
    }

    fn control(&self) -> *const u8 {
        self.control.as_ptr()
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the header is reserved, page-aligned and mapped for as long as `self`; it holds only atomics.
        unsafe { &*self.control().cast() }
    }

    pub fn slots(&self) -> &[Slot] {
        // SAFETY: as for the header, which they follow with the same alignment.
        unsafe { slice::from_raw_parts(self.control().add(size_of::<Header>()).cast(), self.ranks) }
    }

    /// Marks `rank` as alive, and returns its lanes.
    ///
    /// # Panics
    /// If there is no such rank, or it was claimed before.
    pub fn claim(self: &Arc<Self>, rank: usize) -> io::Result<Lanes> {
        assert_eq!(self.slots()[rank].is_claimed.swap(1, Ordering::Relaxed), 0);
        system::claim_rank(&self.memory.file, rank)?;
        let memory = self.control().wrapping_add(size_of::<Header>() + size_of_val(self.slots()));
        let memory = NonNull::new(memory.cast_mut()).expect("mappings are not null");
        // SAFETY: `control_bytes` sets this memory aside; it follows the slots, so is aligned; a new file is zeros.
        Ok(unsafe { Lanes::in_memory(memory, self.clone(), rank, self.ranks) })
    }

    /// Cuts a new block of `block_bytes` off the end.
    pub fn grow(&self, block_bytes: usize, lender: usize) -> io::Result<Block> {
        assert!(block_bytes >= BLOCK_HEADER_BYTES);
        let (base, len_bytes) = (control_bytes(self.ranks), block_bytes as u64);
        let alignment_bytes = if block_bytes > PAGE_BYTES { PAGE_BYTES as u64 } else { BLOCK_ALIGNMENT_BYTES };
        let mut offset = 0;
        let advance = |allocated_bytes: u64| {
            offset = (base + allocated_bytes).next_multiple_of(alignment_bytes);
            while offset < self.memory.len_bytes {
                let (_, extent) = extent_at(offset);
                if len_bytes <= extent.end - offset {
                    return Some(offset + len_bytes - base);
                }
                offset = extent.end;
            }
            None
        };
        let allocated = self.header().allocated_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance);
        allocated.map_err(|_| io::ErrorKind::OutOfMemory)?;
        self.back(offset..offset + len_bytes)?;
        let block = self.block_at(offset)?;
        let header =
            BlockHeader { envelope: Envelope::default(), next: EMPTY, block_bytes: len_bytes, lender: lender as u64 };
        // SAFETY: the range is backed, aligned and inside one extent, and the update above gave it to nobody else.
        unsafe { block.header.write(header) };
        Ok(block)
    }

    /// Puts memory behind a range.
    fn back(&self, range: Range<u64>) -> io::Result<()> {
        self.memory.reserve(range.clone())?;
        if range.end - range.start > PAGE_BYTES as u64 {
            self.memory.populate(range);
        }
        Ok(())
    }

    /// Gives back the memory of a block of several pages, except for the page with its header.
    pub fn deflate(&self, block: &mut Block) {
        // SAFETY: the block is borrowed exclusively, and its payload may hold any bytes.
        unsafe { self.memory.release(block.offset + PAGE_BYTES as u64..block.range().end) };
    }

    /// Undoes [`deflate`](Self::deflate).
    pub fn inflate(&self, block: &Block) -> io::Result<()> {
        self.back(block.range())
    }

    /// Only for an offset that the caller has just come to own.
    fn block_at(&self, offset: u64) -> io::Result<Block> {
        Ok(Block { header: self.memory.address_of(offset)?.cast(), offset })
    }

    /// Empties `stack`, and yields its blocks from the newest to the oldest.
    pub fn take(&self, stack: &Stack) -> impl Iterator<Item = io::Result<Block>> {
        let take = |top| (top != EMPTY && top != CLOSED).then_some(EMPTY);
        self.chain(stack.0.fetch_update(Ordering::Acquire, Ordering::Relaxed, take).unwrap_or(EMPTY))
    }

    /// Like [`take`](Self::take), and refuses all later pushes.
    pub fn close(&self, stack: &Stack) -> impl Iterator<Item = io::Result<Block>> {
        self.chain(stack.0.swap(CLOSED, Ordering::AcqRel))
    }

    fn chain(&self, mut next: u64) -> impl Iterator<Item = io::Result<Block>> {
        iter::from_fn(move || {
            let block = (next != EMPTY && next != CLOSED).then(|| self.block_at(next))?;
            next = block.as_ref().map_or(EMPTY, |block| block.header().next);
            Some(block)
        })
    }
}

impl Stack {
    /// Hands the block back if the stack is closed.
    pub fn push(&self, mut block: Block) -> Result<(), Block> {
        let link = |top| {
            block.header_mut().next = top;
            (top != CLOSED).then_some(block.offset)
        };
        match self.0.fetch_update(Ordering::Release, Ordering::Acquire, link) {
            Ok(_) => Ok(()),
            Err(_) => Err(block),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.0.load(Ordering::Acquire) == CLOSED
    }
}

/// Sole ownership of a block. Whoever holds one also holds its [`Segment`], which keeps it mapped.
pub(super) struct Block {
    header: NonNull<BlockHeader>,
    offset: u64,
}

// SAFETY: a `Block` owns its memory as a `Box` does, and that memory holds only integers.
unsafe impl Send for Block {}
// SAFETY: as above; shared references only read.
unsafe impl Sync for Block {}

impl Block {
    fn header(&self) -> &BlockHeader {
        // SAFETY: `self` owns the block, whose header `grow` initialised.
        unsafe { self.header.as_ref() }
    }

    fn header_mut(&mut self) -> &mut BlockHeader {
        // SAFETY: as in `header`, and `self` is borrowed exclusively.
        unsafe { self.header.as_mut() }
    }

    pub fn block_bytes(&self) -> usize {
        self.header().block_bytes as usize
    }

    /// Where the block lies in the segment.
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.header().block_bytes
    }

    pub fn lender(&self) -> usize {
        self.header().lender as usize
    }

    pub fn envelope(&self) -> Envelope {
        self.header().envelope
    }

    pub fn set_envelope(&mut self, envelope: Envelope) {
        self.header_mut().envelope = envelope;
    }

    pub fn payload(&self) -> &[u8] {
        // SAFETY: the rest of the block follows its header in the same mapping, and file pages are always initialised.
        unsafe { slice::from_raw_parts(self.header.add(1).as_ptr().cast(), self.block_bytes() - BLOCK_HEADER_BYTES) }
    }

    pub fn payload_mut(&mut self) -> &mut [u8] {
        let len_bytes = self.block_bytes() - BLOCK_HEADER_BYTES;
        // SAFETY: as in `payload`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.header.add(1).as_ptr().cast(), len_bytes) }
    }
}
