//! Shared mappings of a file, for scattering small pieces between bytes that must stay as they are.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use super::StorageFile;
use crate::region::RegionMut;

/// The page cache's largest unit where pages have 4 KiB.
///
/// A store through a mapping dirties the whole aligned unit around it, and write-back would then undo a direct write
/// that was in flight anywhere in that unit.
pub(crate) const LARGEST_FOLIO_BYTES: u64 = 2 << 20;
/// Mappings start and end on multiples of this, so that neighbouring windows share one.
const SEGMENT_BYTES: u64 = 8 * LARGEST_FOLIO_BYTES;
/// The most that stays mapped, and so the most that counts as this rank's resident memory.
const KEPT_BYTES: u64 = 256 << 20;

/// The mapped parts of one file. They are kept between calls, because first touches cost more than the copying.
pub(crate) struct Mapping {
    file: Arc<dyn StorageFile>,
    /// Oldest first.
    segments: VecDeque<Segment>,
}

struct Segment {
    range: Range<u64>,
    pages: MmapRaw,
}

impl Mapping {
    pub(crate) fn new(file: Arc<dyn StorageFile>) -> Self {
        Self { file, segments: VecDeque::new() }
    }

    /// The file's bytes in `range` as writable memory, or `None` if the caller must use plain writes.
    ///
    /// The range is reserved on disk, which extends a shorter file to `range.end`, and then faulted in, so that a
    /// full disk or a shrunken file shows here and not as SIGBUS. Allocating a call's whole range beforehand is
    /// three times faster: a file that grows window by window gets small folios and scattered extents.
    pub(crate) fn window(&mut self, range: Range<u64>) -> io::Result<Option<RegionMut<'_>>> {
        let Some(descriptor) = self.file.mappable() else { return Ok(None) };
        if range.is_empty() || !self.file.allocate(range.clone())? {
            return Ok(None);
        }
        let Some(segment) = segment_around(&mut self.segments, descriptor, &range) else { return Ok(None) };
        let (skip_bytes, len_bytes) =
            ((range.start - segment.range.start) as usize, (range.end - range.start) as usize);
        // The kernel gives no cause for a failure here; plain writes will either work or name it.
        if populate(&segment.pages, skip_bytes, len_bytes).is_err() {
            return Ok(None);
        }
        // SAFETY: the segment contains the range and is mapped writable until `self` is next borrowed mutably. No
        // Rust reference points into it.
        Ok(Some(unsafe { RegionMut::from_raw(segment.pages.as_mut_ptr().add(skip_bytes), len_bytes) }))
    }

    /// Unmaps everything. What was stored stays in the page cache.
    pub(crate) fn clear(&mut self) {
        self.segments.clear();
    }
}

fn segment_around<'a>(
    segments: &'a mut VecDeque<Segment>,
    descriptor: BorrowedFd<'_>,
    range: &Range<u64>,
) -> Option<&'a Segment> {
    if let Some(index) = segments.iter().position(|kept| kept.range.start <= range.start && range.end <= kept.range.end)
    {
        return segments.get(index);
    }
    let range = range.start / SEGMENT_BYTES * SEGMENT_BYTES..range.end.checked_next_multiple_of(SEGMENT_BYTES)?;
    let len_bytes = range.end - range.start;
    let room_bytes = KEPT_BYTES.checked_sub(len_bytes)?;
    while segments.iter().map(|kept| kept.pages.len() as u64).sum::<u64>() > room_bytes {
        segments.pop_front();
    }
    let pages = MmapOptions::new().offset(range.start).len(len_bytes as usize).map_raw(&descriptor).ok()?;
    // One page-table entry for 2 MiB makes populating a window again nearly free.
    #[cfg(target_os = "linux")]
    let _ = pages.advise(memmap2::Advice::HugePage);
    segments.push_back(Segment { range, pages });
    segments.back()
}

#[cfg(target_os = "linux")]
fn populate(pages: &MmapRaw, skip_bytes: usize, len_bytes: usize) -> io::Result<()> {
    pages.advise_range(memmap2::Advice::PopulateWrite, skip_bytes, len_bytes)
}

#[cfg(not(target_os = "linux"))]
fn populate(_pages: &MmapRaw, _skip_bytes: usize, _len_bytes: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
