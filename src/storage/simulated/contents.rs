//! One simulated file's bytes: what a reader sees, and what a power cut would leave.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

pub(super) const PAGE_BYTES: u64 = 4096;
const SECTOR_BYTES: usize = 512;

type Page = [u8; PAGE_BYTES as usize];
const ZEROS: Page = [0; _];

/// A sparse file. Bytes beyond `size` are zero.
#[derive(Clone, Default)]
struct Version {
    size: u64,
    pages: BTreeMap<u64, Arc<Page>>,
}

impl Version {
    fn page(&self, number: u64) -> &Page {
        self.pages.get(&number).map_or(&ZEROS, |page| page)
    }

    fn page_mut(&mut self, number: u64) -> &mut Page {
        Arc::make_mut(self.pages.entry(number).or_insert_with(|| Arc::new(ZEROS)))
    }

    fn resize(&mut self, size: u64) {
        self.size = size;
        self.pages.split_off(&size.div_ceil(PAGE_BYTES));
        if let Some(last) = self.pages.get_mut(&(size / PAGE_BYTES)) {
            let kept_bytes = (size % PAGE_BYTES) as usize;
            Arc::make_mut(last)[kept_bytes..].copy_from_slice(&ZEROS[kept_bytes..]);
        }
    }
}

#[derive(Default)]
pub(super) struct Contents {
    cached: Version,
    durable: Version,
    dirty_pages: BTreeSet<u64>,
}

/// The numbers of the pages that `range` touches.
pub(super) fn pages_of(range: &Range<u64>) -> Range<u64> {
    if range.is_empty() { 0..0 } else { range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES) }
}

/// Cuts a transfer into (page number, part of the page, part of the transfer).
pub(super) fn split(offset: u64, len_bytes: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let range = offset..offset + len_bytes as u64;
    pages_of(&range).map(move |number| {
        let base = number * PAGE_BYTES;
        let (start, end) = (range.start.max(base), range.end.min(base + PAGE_BYTES));
        (number, (start - base) as usize..(end - base) as usize, (start - offset) as usize..(end - offset) as usize)
    })
}

impl Contents {
    pub(super) fn size(&self) -> u64 {
        self.cached.size
    }

    /// Whether the file stays within `quota_bytes` once `range` has space.
    pub(super) fn has_room(&self, range: &Range<u64>, quota_bytes: u64) -> bool {
        let pages = pages_of(range);
        let missing = pages.end - pages.start - self.cached.pages.range(pages).count() as u64;
        missing == 0 || self.cached.pages.len() as u64 + missing <= quota_bytes / PAGE_BYTES
    }

    pub(super) fn read(&self, bytes: &mut [u8], offset: u64) -> usize {
        let len_bytes = self.size().saturating_sub(offset).min(bytes.len() as u64) as usize;
        for (number, in_page, in_bytes) in split(offset, len_bytes) {
            bytes[in_bytes].copy_from_slice(&self.cached.page(number)[in_page]);
        }
        len_bytes
    }

    pub(super) fn write(&mut self, bytes: &[u8], offset: u64) {
        for (number, in_page, in_bytes) in split(offset, bytes.len()) {
            self.cached.size = self.cached.size.max(offset + in_bytes.end as u64);
            self.cached.page_mut(number)[in_page].copy_from_slice(&bytes[in_bytes]);
            self.dirty_pages.insert(number);
        }
    }

    pub(super) fn allocate(&mut self, range: &Range<u64>) {
        let zeros = Arc::new(ZEROS);
        for number in pages_of(range) {
            self.cached.pages.entry(number).or_insert_with(|| zeros.clone());
            self.cached.size = self.cached.size.max(range.end);
        }
    }

    pub(super) fn resize(&mut self, size: u64) {
        self.dirty_pages.extend(self.cached.pages.range(size / PAGE_BYTES..).map(|(number, _)| number));
        self.cached.resize(size);
    }

    pub(super) fn sync(&mut self) {
        for number in std::mem::take(&mut self.dirty_pages) {
            match self.cached.pages.get(&number) {
                Some(page) => self.durable.pages.insert(number, page.clone()),
                None => self.durable.pages.remove(&number),
            };
        }
        self.durable.resize(self.cached.size);
    }

    /// What a failed sync does: readers still see the new bytes, but nothing will ever store them.
    pub(super) fn forget_dirty_pages(&mut self) {
        self.dirty_pages.clear();
    }

    pub(super) fn lose_power(&mut self, random: &mut Rng) {
        // The extremes matter most: nothing arrived, or all but the odd sector.
        let survival = [0.0, 0.5, 0.98, 1.0][random.usize(..4)];
        for number in std::mem::take(&mut self.dirty_pages) {
            let new = self.cached.page(number).chunks(SECTOR_BYTES);
            for (old, new) in self.durable.page_mut(number).chunks_mut(SECTOR_BYTES).zip(new) {
                if random.f64() < survival {
                    old.copy_from_slice(new);
                }
            }
        }
        let (old, new) = (self.durable.size, self.cached.size);
        let between = random.u64(old.min(new)..=old.max(new));
        self.durable.resize([old, between, new, new][random.usize(..4)]);
        self.cached = self.durable.clone();
    }
}
