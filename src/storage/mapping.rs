//! Shared mappings of a file, for moving small pieces without touching the bytes between them.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::{Direction, StorageFile, write_all_at};
use crate::region::{Region, RegionMut};
use crate::strategies::ranges::hull;

/// The page cache's largest unit where pages have 4 KiB.
///
/// A store through a mapping dirties the whole aligned unit around it, and write-back would then undo a direct write
/// that was in flight anywhere in that unit.
pub(crate) const LARGEST_FOLIO_BYTES: u64 = 2 << 20;
/// Mappings start and end on multiples of this, so that neighbouring windows share one.
const SEGMENT_BYTES: u64 = 8 * LARGEST_FOLIO_BYTES;
/// Up to this length, the faults reserve a window's blocks faster than allocating them would.
const SHORT_WINDOW_BYTES: u64 = 64 << 10;
/// The most that stays mapped, and so the most that counts as this rank's resident memory.
const KEPT_BYTES: u64 = 256 << 20;

/// The mapped parts of one file. They are kept between calls, because first touches cost more than the copying.
pub(crate) struct Mapping {
    file: Arc<dyn StorageFile>,
    /// In the order of their first use.
    segments: Vec<Segment>,
}

struct Segment {
    range: Range<u64>,
    pages: MmapRaw,
    /// The hull of what was handed out for writing.
    written: Range<u64>,
    reads_ahead: bool,
}

impl Mapping {
    pub(crate) fn new(file: Arc<dyn StorageFile>) -> Self {
        Self { file, segments: Vec::new() }
    }

    /// The file's bytes in `range` as writable memory, or `None` if the caller must use plain writes. The caller is
    /// about to write the last of them.
    ///
    /// Unless the caller has just done so, the range is reserved on disk, which extends a shorter file to `range.end`.
    /// It is then faulted in, so that a full disk or a shrunken file shows here and not as SIGBUS. Allocating a call's
    /// whole range beforehand is three times faster: a file that grows window by window gets small folios and
    /// scattered extents.
    pub(crate) fn window(&mut self, range: Range<u64>, is_reserved: bool) -> io::Result<Option<RegionMut<'_>>> {
        if self.file.mappable(Direction::Write).is_none() || !(is_reserved || self.reserve(&range)?) {
            return Ok(None);
        }
        // SAFETY: these bytes are mapped writable until `self` is next borrowed mutably. No Rust reference points
        // into them.
        Ok(self.populated(range, Direction::Write).map(|(start, len)| unsafe { RegionMut::from_raw(start, len) }))
    }

    fn reserve(&self, range: &Range<u64>) -> io::Result<bool> {
        if range.is_empty() || range.end - range.start > SHORT_WINDOW_BYTES {
            return self.file.allocate(range.clone());
        }
        if self.file.size()? < range.end {
            write_all_at(&*self.file, &[0], range.end - 1)?;
        }
        Ok(true)
    }

    /// The file's bytes in `range`, faulted in, or `None` if the caller must use plain reads.
    pub(crate) fn contents(&mut self, range: Range<u64>) -> Option<Region<'_>> {
        // SAFETY: these bytes are mapped until `self` is next borrowed mutably, and are only ever copied out as plain
        // bytes through raw pointers, so another writer of the file changes only which values arrive.
        self.populated(range, Direction::Read).map(|(start, len)| unsafe { Region::from_raw(start, len) })
    }

    fn populated(&mut self, range: Range<u64>, direction: Direction) -> Option<(*mut u8, usize)> {
        let descriptor = self.file.mappable(direction).filter(|_| !range.is_empty())?;
        let writable = self.file.mappable(Direction::Write).is_some();
        let segment = segment_around(&mut self.segments, descriptor, writable, &range)?;
        let (skip_bytes, len_bytes) =
            ((range.start - segment.range.start) as usize, (range.end - range.start) as usize);
        // Each fault would look at the whole read-ahead window around it.
        let is_short = len_bytes as u64 <= SHORT_WINDOW_BYTES;
        if std::mem::replace(&mut segment.reads_ahead, !is_short) == is_short {
            let _ = segment.pages.advise(if is_short { Advice::Random } else { Advice::Normal });
        }
        // The kernel gives no cause for a failure here; plain system calls will either work or name it.
        populate(&segment.pages, direction, skip_bytes, len_bytes).ok()?;
        if direction == Direction::Write {
            segment.written = hull(segment.written.clone(), range);
        }
        Some((segment.pages.as_mut_ptr().wrapping_add(skip_bytes), len_bytes))
    }

    /// Unmaps each segment that was written, and sends it to the device while the next is being unmapped.
    ///
    /// Write-back of mapped pages would write-protect them one by one, interrupting the other cores each time.
    pub(crate) fn start_writeback(&mut self) {
        for Segment { pages, written, .. } in self.segments.extract_if(.., |segment| !segment.written.is_empty()) {
            drop(pages);
            self.file.start_writeback(written);
        }
    }

    /// Unmaps everything. What was stored stays in the page cache.
    pub(crate) fn clear(&mut self) {
        self.segments.clear();
    }
}

fn segment_around<'a>(
    segments: &'a mut Vec<Segment>,
    descriptor: BorrowedFd<'_>,
    writable: bool,
    range: &Range<u64>,
) -> Option<&'a mut Segment> {
    if let Some(index) = segments.iter().position(|kept| kept.range.start <= range.start && range.end <= kept.range.end)
    {
        return segments.get_mut(index);
    }
    let range = range.start / SEGMENT_BYTES * SEGMENT_BYTES..range.end.checked_next_multiple_of(SEGMENT_BYTES)?;
    let len_bytes = range.end - range.start;
    let room_bytes = KEPT_BYTES.checked_sub(len_bytes)?;
    while segments.iter().map(|kept| kept.pages.len() as u64).sum::<u64>() > room_bytes {
        // Calls that sweep the same range again would find nothing left if the oldest went first.
        segments.remove(fastrand::usize(..segments.len()));
    }
    let mut options = MmapOptions::new();
    options.offset(range.start).len(len_bytes as usize);
    let pages = if writable { options.map_raw(&descriptor) } else { options.map_raw_read_only(&descriptor) }.ok()?;
    Some(segments.push_mut(Segment { range, pages, written: 0..0, reads_ahead: true }))
}

#[cfg(target_os = "linux")]
fn populate(pages: &MmapRaw, direction: Direction, skip_bytes: usize, len_bytes: usize) -> io::Result<()> {
    // One page-table entry for 2 MiB makes populating a window again nearly free. A short window does not ask for it,
    // because all 2 MiB would be read, allocated and written back.
    if len_bytes as u64 >= LARGEST_FOLIO_BYTES / 8 {
        let _ = pages.advise(Advice::HugePage);
    }
    let advice = match direction {
        Direction::Write => Advice::PopulateWrite,
        Direction::Read => Advice::PopulateRead,
    };
    pages.advise_range(advice, skip_bytes, len_bytes)
}

#[cfg(not(target_os = "linux"))]
fn populate(_pages: &MmapRaw, _direction: Direction, _skip_bytes: usize, _len_bytes: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::storage::LocalStorage;

    /// Shared memory can be mapped on every Linux, whatever holds the temporary directory.
    fn file_and_mapping() -> (std::fs::File, Mapping) {
        let file = std::fs::File::from(rustix::fs::memfd_create("mapped", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
        let mapping = Mapping::new(LocalStorage::default().adopt(file.try_clone().unwrap()).unwrap());
        (file, mapping)
    }

    fn store_ends(mapping: &mut Mapping, range: Range<u64>) {
        let mut window = mapping.window(range, false).unwrap().expect("the file can be mapped");
        let last = window.len_bytes() - 1;
        // SAFETY: both bytes lie within the window.
        unsafe {
            window.start().write(b'<');
            window.start().add(last).write(b'>');
        }
    }

    fn read<const LEN: usize>(file: &std::fs::File, offset: u64) -> [u8; LEN] {
        let mut bytes = [0; LEN];
        file.read_exact_at(&mut bytes, offset).unwrap();
        bytes
    }

    #[test]
    fn a_window_may_straddle_segments() {
        let (file, mut mapping) = file_and_mapping();
        file.write_all_at(b"....", SEGMENT_BYTES - 3).unwrap();
        store_ends(&mut mapping, SEGMENT_BYTES - 2..SEGMENT_BYTES + 2);
        assert_eq!(&read(&file, SEGMENT_BYTES - 3), b".<..>");
        assert_eq!(file.metadata().unwrap().len(), SEGMENT_BYTES + 2);
    }

    #[test]
    fn a_file_that_shrank_between_calls_causes_no_bus_error() {
        let (file, mut mapping) = file_and_mapping();
        store_ends(&mut mapping, 10_000..10_003);
        file.set_len(0).unwrap();
        store_ends(&mut mapping, 10_001..10_003);
        assert_eq!(&read(&file, 10_000), b"\0<>");
    }

    #[test]
    fn no_more_than_the_limit_stays_mapped() {
        let (file, mut mapping) = file_and_mapping();
        for start in (0..40).map(|index| index << 30) {
            store_ends(&mut mapping, start..start + 2);
            assert!(mapping.segments.iter().map(|kept| kept.pages.len() as u64).sum::<u64>() <= KEPT_BYTES);
        }
        mapping.clear();
        assert_eq!([read(&file, 0), read(&file, 39 << 30)], [*b"<>"; 2]);
    }
}
