//! The memory that a job's processes share, and the blocks that carry messages through it.
//!
//! The segment starts with a [`Header`] and one [`Slot`] for each rank; the lanes and then the blocks follow.
//! Nothing in it is a lock, so a
//! process that dies at any moment blocks nobody.
//!
//! Every block is at all times either in one [`Stack`] or owned by one [`Block`] value in one process. A push releases
//! and a take acquires, so whatever the last owner wrote is visible to the next. The other processes run this code as
//! the same user, and are trusted to keep that rule just as other threads are.
#![allow(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::{io, iter, slice};

use memmap2::{MmapOptions, MmapRaw, UncheckedAdvice};

use super::{MAX_PROCESSES, system};
use crate::comm::Tag;
use crate::comm::lanes::{Lanes, MAX_RANKS_WITH_LANES, Position};

/// The segment is mapped on demand in extents, each as long as all before it, so address space follows use.
const FIRST_EXTENT_BYTES: u64 = 128 << 20;
const EXTENTS: usize = 20;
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

/// The extent that holds `offset`: its index, start and end.
fn extent_at(offset: u64) -> (usize, u64, u64) {
    let index = (offset / FIRST_EXTENT_BYTES).checked_ilog2().map_or(0, |log| log + 1);
    let end = FIRST_EXTENT_BYTES << index;
    (index as usize, if index == 0 { 0 } else { end / 2 }, end)
}

pub(super) struct Segment {
    pub file: File,
    pub ranks: usize,
    extents: [OnceLock<MmapRaw>; EXTENTS],
}

impl Segment {
    pub fn create(ranks: usize) -> io::Result<Arc<Self>> {
        Self::open(system::create_memory()?, ranks)
    }

    /// Maps a segment that [`create`](Self::create) made for the same number of ranks.
    pub fn open(file: File, ranks: usize) -> io::Result<Arc<Self>> {
        assert!(ranks <= MAX_PROCESSES);
        system::reserve(&file, 0, control_bytes(ranks))?;
        let segment = Self { file, ranks, extents: Default::default() };
        segment.mapping_at(0)?;
        Ok(Arc::new(segment))
    }

    /// The mapping that holds `offset`, and the position in it.
    fn mapping_at(&self, offset: u64) -> io::Result<(&MmapRaw, usize)> {
        let (index, start, end) = extent_at(offset);
        let extent = self.extents.get(index).ok_or(io::ErrorKind::OutOfMemory)?;
        let mapping = match extent.get() {
            Some(mapping) => mapping,
            None => {
                let len_bytes = usize::try_from(end - start).map_err(|_| io::ErrorKind::OutOfMemory)?;
                let mapping = MmapOptions::new().offset(start).len(len_bytes).map_raw(&self.file)?;
                extent.get_or_init(|| mapping)
            }
        };
        Ok((mapping, (offset - start) as usize))
    }

    fn control(&self) -> *const u8 {
        self.extents[0].get().expect("mapped on opening").as_ptr()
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
        system::claim_rank(&self.file, rank)?;
        let memory = self.control().wrapping_add(size_of::<Header>() + size_of_val(self.slots()));
        let memory = NonNull::new(memory.cast_mut()).expect("mappings are not null");
        // SAFETY: `control_bytes` sets this memory aside; it follows the slots, so is aligned; a new file is zeros.
        Ok(unsafe { Lanes::new(memory, self.clone(), rank, self.ranks) })
    }

    /// Cuts a new block of `block_bytes` off the end.
    pub fn grow(&self, block_bytes: usize, lender: usize) -> io::Result<Block> {
        assert!(block_bytes >= BLOCK_HEADER_BYTES);
        let (base, len_bytes) = (control_bytes(self.ranks), block_bytes as u64);
        let alignment_bytes = if block_bytes > PAGE_BYTES { PAGE_BYTES as u64 } else { BLOCK_ALIGNMENT_BYTES };
        let mut offset = 0;
        let advance = |allocated_bytes: u64| {
            offset = (base + allocated_bytes).next_multiple_of(alignment_bytes);
            while extent_at(offset).0 < EXTENTS {
                match extent_at(offset) {
                    (.., end) if len_bytes > end - offset => offset = end,
                    _ => return Some(offset + len_bytes - base),
                }
            }
            None
        };
        let allocated = self.header().allocated_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance);
        allocated.map_err(|_| io::ErrorKind::OutOfMemory)?;
        self.back(offset, block_bytes)?;
        let block = self.block_at(offset)?;
        let header =
            BlockHeader { envelope: Envelope::default(), next: EMPTY, block_bytes: len_bytes, lender: lender as u64 };
        // SAFETY: the range is backed, aligned and inside one extent, and the update above gave it to nobody else.
        unsafe { block.header.write(header) };
        Ok(block)
    }

    /// Puts memory behind a range.
    fn back(&self, offset: u64, len_bytes: usize) -> io::Result<()> {
        system::reserve(&self.file, offset, len_bytes as u64)?;
        #[cfg(target_os = "linux")]
        if len_bytes > PAGE_BYTES {
            let (mapping, position) = self.mapping_at(offset)?;
            // One call in place of a fault for each page. Old kernels refuse it, and fault.
            let _ = mapping.advise_range(memmap2::Advice::PopulateWrite, position, len_bytes);
        }
        Ok(())
    }

    /// Gives back the memory of a block of several pages, except for the page with its header.
    pub fn deflate(&self, block: &Block) {
        system::release(&self.file, block.offset + PAGE_BYTES as u64, (block.block_bytes() - PAGE_BYTES) as u64);
    }

    /// Takes a range inside one extent out of this process's page tables. The next access maps it again.
    pub fn unmap(&self, range: Range<u64>) {
        if let Ok((mapping, position)) = self.mapping_at(range.start) {
            let len_bytes = ((range.end - range.start) as usize).min(mapping.len() - position);
            // SAFETY: the range is inside the mapping, which is shared, so no byte changes for anybody.
            let _ = unsafe { mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, position, len_bytes) };
        }
    }

    /// Undoes [`deflate`](Self::deflate).
    pub fn inflate(&self, block: &Block) -> io::Result<()> {
        self.back(block.offset, block.block_bytes())
    }

    /// Only for an offset that the caller has just come to own.
    fn block_at(&self, offset: u64) -> io::Result<Block> {
        let (mapping, position) = self.mapping_at(offset)?;
        let header = NonNull::new(mapping.as_mut_ptr().wrapping_add(position).cast()).expect("mappings are not null");
        Ok(Block { header, offset })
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
