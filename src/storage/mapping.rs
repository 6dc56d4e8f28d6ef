//! A shared mapping of a file, for writing short pieces without touching the bytes between them, and for bringing the
//! file into the page cache in huge pages.
//!
//! This process never loads from the mapping or stores into it. The kernel copies the pieces there, in a `preadv` from
//! a file in memory, so a file that shrinks or a disk that fills up gives an error and never SIGBUS.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions, MmapRaw};

use super::spare::{Spare, open_making_room};
use super::{Direction, StorageFile};
use crate::datatype::prefetch;

/// The page cache's largest unit where pages have 4 KiB. A store through a mapping dirties the whole unit around it.
pub(crate) const CELL_BYTES: u64 = 2 << 20;
/// Neighbouring cells share one mapping.
const CELLS_PER_SEGMENT: usize = 8;
const SEGMENT_BYTES: u64 = CELLS_PER_SEGMENT as u64 * CELL_BYTES;
/// The most that stays mapped, which is 256 MiB. It counts as this rank's resident memory.
const KEPT_SEGMENTS: usize = 16;
/// The pieces of one system call. Their cache lines are fetched while they are listed, and these still fit into the
/// first-level cache when the kernel comes to them.
const PIECES_PER_CALL: usize = 256;

/// Pieces of `len_bytes` each, which start `stride_bytes` apart in the file from `offset` on.
pub(crate) struct Pieces<'a> {
    pub(crate) offset: u64,
    pub(crate) stride_bytes: u64,
    pub(crate) len_bytes: usize,
    /// The bytes of all of them, one after another.
    pub(crate) bytes: &'a [u8],
}

impl Pieces<'_> {
    pub(crate) fn count(&self) -> usize {
        self.bytes.len() / self.len_bytes
    }
}

/// The mapped parts of one file. They are kept between calls, because first touches cost more than the copying.
pub(crate) struct Mapping {
    file: Arc<dyn StorageFile>,
    segments: Vec<Segment>,
    courier: Spare<Courier>,
}

struct Segment {
    start: u64,
    pages: MmapRaw,
    /// For each cell, the bytes stored since its write-back was last started.
    stored_bytes: [u64; CELLS_PER_SEGMENT],
}

impl Mapping {
    pub(crate) fn new(file: Arc<dyn StorageFile>) -> Self {
        Self { file, segments: Vec::new(), courier: Spare::default() }
    }

    /// Writes the pieces that `list` gives, which lie apart from each other in the cell at `cell_start`. The file
    /// already reaches the last of them.
    ///
    /// An error names no cause, because the kernel gives none.
    pub(crate) fn scatter(&mut self, cell_start: u64, list: impl Fn(&mut dyn FnMut(Pieces<'_>))) -> io::Result<()> {
        let position = self.map_segment_around(cell_start)?;
        let segment = &mut self.segments[position];
        let skip_bytes = (cell_start - segment.start) as usize;
        system::populate(&segment.pages, skip_bytes, CELL_BYTES as usize)?;
        let mut courier = self.courier.take().map_or_else(Courier::new, Ok)?;
        let cell = segment.pages.as_mut_ptr().wrapping_add(skip_bytes);
        let mut delivery = Delivery { courier: &mut courier, cell, cell_start, targets: Vec::new(), loaded_bytes: 0 };
        let mut outcome = Ok(());
        list(&mut |pieces| {
            segment.stored_bytes[skip_bytes / CELL_BYTES as usize] += pieces.bytes.len() as u64;
            if outcome.is_ok() {
                outcome = delivery.add(&pieces);
            }
        });
        let outcome = outcome.and_then(|()| delivery.flush());
        self.courier.keep(courier);
        outcome
    }

    /// Brings the cell around `offset` into the page cache as one huge page, and starts on the cells after it. Only a
    /// fault can ask for that; ordinary reading ahead puts a cell together from scraps of memory, at an erratic speed.
    pub(crate) fn load_cell(&self, offset: u64) {
        let Some(descriptor) = self.file.mappable(Direction::Read) else { return };
        let cell_start = offset - offset % CELL_BYTES;
        let cell = MmapOptions::new().offset(cell_start).len(CELL_BYTES as usize).map_raw_read_only(&descriptor);
        // The read that follows works without this, and reports whatever is wrong with the file.
        let _ = cell.and_then(|cell| system::load_as_huge_page(&cell));
    }

    /// Starts writing back the cell at `cell_start` if as many bytes have been stored in it as it has. Its holes have
    /// then most likely been filled, and the device can take it while other cells are still being written.
    pub(crate) fn start_writeback_if_full(&mut self, cell_start: u64) {
        let Some(position) = self.find_segment_around(cell_start) else { return };
        let segment = &mut self.segments[position];
        let cell = ((cell_start - segment.start) / CELL_BYTES) as usize;
        if segment.stored_bytes[cell] >= CELL_BYTES {
            segment.start_writeback(cell, &*self.file);
        }
    }

    /// Starts writing back every cell that was stored in, and unmaps everything.
    pub(crate) fn start_writeback(&mut self) {
        for mut segment in self.segments.drain(..) {
            for cell in 0..CELLS_PER_SEGMENT {
                if segment.stored_bytes[cell] > 0 {
                    segment.start_writeback(cell, &*self.file);
                }
            }
        }
    }

    fn find_segment_around(&self, offset: u64) -> Option<usize> {
        self.segments.iter().position(|segment| segment.start == offset - offset % SEGMENT_BYTES)
    }

    fn map_segment_around(&mut self, offset: u64) -> io::Result<usize> {
        if let Some(position) = self.find_segment_around(offset) {
            return Ok(position);
        }
        if self.segments.len() == KEPT_SEGMENTS {
            // Calls that sweep the same range again would find nothing left if the oldest went first.
            self.segments.swap_remove(fastrand::usize(..KEPT_SEGMENTS));
        }
        let descriptor = self.file.mappable(Direction::Write).ok_or(io::ErrorKind::Unsupported)?;
        let start = offset - offset % SEGMENT_BYTES;
        let pages = MmapOptions::new().offset(start).len(SEGMENT_BYTES as usize).map_raw(&descriptor)?;
        system::fault_by_cells(&pages)?;
        self.segments.push(Segment { start, pages, stored_bytes: [0; CELLS_PER_SEGMENT] });
        Ok(self.segments.len() - 1)
    }
}

impl Segment {
    fn start_writeback(&mut self, cell: usize, file: &dyn StorageFile) {
        let skip_bytes = cell * CELL_BYTES as usize;
        // Write-back of mapped pages would write-protect them one by one, interrupting the other cores each time.
        // SAFETY: the mapping is shared, so its pages stay in the page cache, and no reference points into it.
        let _ = unsafe {
            self.pages.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, skip_bytes, CELL_BYTES as usize)
        };
        let start = self.start + skip_bytes as u64;
        file.start_writeback(start..start + CELL_BYTES);
        self.stored_bytes[cell] = 0;
    }
}

/// A file in memory that holds the bytes which the kernel is to copy. It has room for a cell, of which only the part
/// in use takes memory.
struct Courier {
    file: File,
    bytes: MmapMut,
}

impl Courier {
    fn new() -> io::Result<Self> {
        let file = open_making_room(system::file_in_memory)?;
        file.set_len(CELL_BYTES)?;
        // SAFETY: the file has no name and this is its only descriptor, so nothing else changes or shortens it.
        let bytes = unsafe { MmapMut::map_mut(&file) }?;
        Ok(Self { file, bytes })
    }
}

/// Pieces on their way into one cell.
struct Delivery<'a> {
    courier: &'a mut Courier,
    cell: *mut u8,
    cell_start: u64,
    /// Where the bytes that the courier holds belong.
    targets: Vec<libc::iovec>,
    loaded_bytes: usize,
}

impl Delivery<'_> {
    fn add(&mut self, pieces: &Pieces<'_>) -> io::Result<()> {
        let len_bytes = pieces.len_bytes;
        let last_offset = pieces.offset + (pieces.count() as u64 - 1) * pieces.stride_bytes;
        let is_inside =
            pieces.offset >= self.cell_start && last_offset + len_bytes as u64 <= self.cell_start + CELL_BYTES;
        assert!(is_inside, "the pieces leave their cell");
        let mut target = self.cell.wrapping_add((pieces.offset - self.cell_start) as usize);
        let mut rest = pieces.bytes;
        while !rest.is_empty() {
            let count = (rest.len() / len_bytes).min(PIECES_PER_CALL - self.targets.len());
            let (bytes, later) = rest.split_at(count * len_bytes);
            self.courier.bytes[self.loaded_bytes..][..bytes.len()].copy_from_slice(bytes);
            self.loaded_bytes += bytes.len();
            for _ in 0..count {
                prefetch(target);
                self.targets.push(libc::iovec { iov_base: target.cast(), iov_len: len_bytes });
                target = target.wrapping_add(pieces.stride_bytes as usize);
            }
            if self.targets.len() == PIECES_PER_CALL {
                self.flush()?;
            }
            rest = later;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.targets.is_empty() {
            return Ok(());
        }
        let (source, count) = (self.courier.file.as_raw_fd(), self.targets.len() as libc::c_int);
        // SAFETY: `add` checked that every target lies in the cell, which stays mapped for as long as the delivery
        // lives, and to which no reference points.
        let copied_bytes = unsafe { libc::preadv(source, self.targets.as_ptr(), count, 0) };
        let is_whole = usize::try_from(copied_bytes) == Ok(self.loaded_bytes);
        self.targets.clear();
        self.loaded_bytes = 0;
        if is_whole { Ok(()) } else { Err(io::Error::other("the mapping did not take all the pieces")) }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use memmap2::Advice;
    use rustix::fs::MemfdFlags;

    use super::{File, MmapRaw, io};

    pub(super) fn file_in_memory() -> io::Result<File> {
        Ok(rustix::fs::memfd_create("fcoll-pieces", MemfdFlags::CLOEXEC)?.into())
    }

    /// Makes a fault bring in its whole cell and nothing beyond. Reading ahead could cache old bytes of a range that
    /// another program is writing directly.
    pub(super) fn fault_by_cells(pages: &MmapRaw) -> io::Result<()> {
        // Without huge pages the cell comes in page by page, which is only slower.
        let _ = pages.advise(Advice::HugePage);
        pages.advise(Advice::Random)
    }

    pub(super) fn load_as_huge_page(cell: &MmapRaw) -> io::Result<()> {
        cell.advise(Advice::HugePage)?;
        cell.advise_range(Advice::PopulateRead, 0, 1)
    }

    /// Takes the faults of a range in one go.
    pub(super) fn populate(pages: &MmapRaw, skip_bytes: usize, len_bytes: usize) -> io::Result<()> {
        pages.advise_range(Advice::PopulateWrite, skip_bytes, len_bytes)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::{File, MmapRaw, io};

    pub(super) fn file_in_memory() -> io::Result<File> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn fault_by_cells(_pages: &MmapRaw) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn load_as_huge_page(_cell: &MmapRaw) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn populate(_pages: &MmapRaw, _skip_bytes: usize, _len_bytes: usize) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::storage::LocalStorage;

    /// Shared memory can be mapped on every Linux, whatever holds the temporary directory.
    fn file_and_mapping(len_bytes: u64) -> (File, Mapping) {
        let file = system::file_in_memory().unwrap();
        file.set_len(len_bytes).unwrap();
        let mapping = Mapping::new(LocalStorage::default().adopt(file.try_clone().unwrap()).unwrap());
        (file, mapping)
    }

    fn pairs(offset: u64, bytes: &[u8]) -> Pieces<'_> {
        Pieces { offset, stride_bytes: 3, len_bytes: 2, bytes }
    }

    #[test]
    fn pieces_reach_their_places_in_several_calls() {
        let (file, mut mapping) = file_and_mapping(2 * SEGMENT_BYTES);
        let bytes = b"<>".repeat(2 * PIECES_PER_CALL + 1);
        mapping.scatter(SEGMENT_BYTES, |visit| visit(pairs(SEGMENT_BYTES + 1, &bytes))).unwrap();
        let expected = b"\0<>".repeat(2 * PIECES_PER_CALL + 1);
        let mut stored = vec![1; expected.len()];
        file.read_exact_at(&mut stored, SEGMENT_BYTES).unwrap();
        assert_eq!(stored, expected);
    }

    #[test]
    fn a_file_that_shrinks_in_mid_call_is_an_error() {
        let (file, mut mapping) = file_and_mapping(CELL_BYTES);
        let outcome = mapping.scatter(0, |visit| {
            file.set_len(0).unwrap();
            visit(pairs(10_000, b"<>"));
        });
        assert!(outcome.is_err());
    }

    #[test]
    fn loading_a_cell_past_the_end_changes_nothing() {
        let (file, mapping) = file_and_mapping(1);
        mapping.load_cell(CELL_BYTES + 1);
        assert_eq!(file.metadata().unwrap().len(), 1);
    }

    #[test]
    fn no_more_than_the_limit_stays_mapped() {
        let (file, mut mapping) = file_and_mapping(1 << 40);
        for start in (0..KEPT_SEGMENTS as u64 + 3).map(|index| index << 30) {
            mapping.scatter(start, |visit| visit(pairs(start, b"<>"))).unwrap();
            assert!(mapping.segments.len() <= KEPT_SEGMENTS);
        }
        let mut stored = [0; 2];
        file.read_exact_at(&mut stored, 0).unwrap();
        assert_eq!(&stored, b"<>");
    }
}
