//! What one client has cached of one file. Like an NFS client's cache, it is never told of other clients' writes.

use std::collections::BTreeMap;

use super::contents::{Contents, PAGE_BYTES, split};

#[derive(Default)]
pub(super) struct PageCache {
    pub(super) size: u64,
    pages: BTreeMap<u64, CachedPage>,
}

struct CachedPage {
    bytes: Vec<u8>,
    is_dirty: bool,
}

impl PageCache {
    fn page(&mut self, server: &Contents, number: u64) -> &mut CachedPage {
        self.pages.entry(number).or_insert_with(|| {
            let mut bytes = vec![0; PAGE_BYTES as usize];
            server.read(&mut bytes, number * PAGE_BYTES);
            CachedPage { bytes, is_dirty: false }
        })
    }

    pub(super) fn read(&mut self, server: &Contents, bytes: &mut [u8], offset: u64) -> usize {
        let len_bytes = self.size.saturating_sub(offset).min(bytes.len() as u64) as usize;
        for (number, in_page, in_bytes) in split(offset, len_bytes) {
            bytes[in_bytes].copy_from_slice(&self.page(server, number).bytes[in_page]);
        }
        len_bytes
    }

    pub(super) fn write(&mut self, server: &Contents, bytes: &[u8], offset: u64) {
        for (number, in_page, in_bytes) in split(offset, bytes.len()) {
            self.size = self.size.max(offset + in_bytes.end as u64);
            let page = self.page(server, number);
            page.bytes[in_page].copy_from_slice(&bytes[in_bytes]);
            page.is_dirty = true;
        }
    }

    /// Sends every dirty page whole, as far as this client believes the file to go, and forgets all pages.
    pub(super) fn flush(&mut self, server: &mut Contents) {
        for (number, page) in std::mem::take(&mut self.pages) {
            let start = number * PAGE_BYTES;
            let len_bytes = self.size.saturating_sub(start).min(PAGE_BYTES) as usize;
            if page.is_dirty {
                server.write(&page.bytes[..len_bytes], start);
            }
        }
    }

    pub(super) fn revalidate(&mut self, server: &mut Contents) {
        self.flush(server);
        self.size = server.size();
    }
}
