//! A simulated file, as one client sees it.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use rustix::io::Errno;

use super::handle::{Handle, range_at};
use super::page_cache::PageCache;
use super::queue::SimulatedQueue;
use crate::storage::shared::ClientFile;
use crate::storage::{Geometry, Queue, StorageFile, ThreadQueue};

pub(super) struct SimulatedFile(pub(super) Arc<Handle>);

impl ClientFile for SimulatedFile {
    fn bypass_page_cache(&self) -> io::Result<()> {
        self.0.bypass_cache();
        Ok(())
    }

    fn size_at_server(&self) -> io::Result<u64> {
        let mut disk = self.0.begin("size", true)?;
        self.0.with_cache(&mut disk, PageCache::revalidate);
        Ok(self.0.inode(&mut disk).contents.size())
    }

    fn flush(&self) -> io::Result<()> {
        self.close()
    }
}

impl StorageFile for SimulatedFile {
    fn geometry(&self) -> &Geometry {
        &self.0.client.geometry
    }

    fn identity(&self) -> Option<u64> {
        Some(self.0.node as u64)
    }

    fn size(&self) -> io::Result<u64> {
        let mut disk = self.0.begin("size", true)?;
        let cached_size = self.0.with_cache(&mut disk, |cache, _| cache.size);
        Ok(cached_size.unwrap_or_else(|| self.0.inode(&mut disk).contents.size()))
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let mut disk = self.0.begin("set_size", self.0.mode.write)?;
        let size = range_at(bytes, 0)?.end;
        let believed_size = self.0.with_cache(&mut disk, |cache, server| {
            cache.flush(server);
            std::mem::replace(&mut cache.size, size)
        });
        if believed_size != Some(size) {
            self.0.inode(&mut disk).contents.resize(size);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut disk = self.0.begin("sync", true)?;
        let fails = self.0.client.dice.roll(|faults| faults.failed_sync);
        self.0.with_cache(&mut disk, PageCache::flush);
        let inode = self.0.inode(&mut disk);
        if fails {
            inode.contents.forget_dirty_pages();
        } else {
            inode.contents.sync();
        }
        if inode.writes_in_flight.iter().any(|write| write.handle == self.0.id) {
            disk.violations.push("a sync overtook a write of the same handle".into());
        }
        disk.inject("sync", fails, Errno::IO)
    }

    fn close(&self) -> io::Result<()> {
        let mut disk = self.0.begin("close", true)?;
        self.0.with_cache(&mut disk, PageCache::flush);
        Ok(())
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<bool> {
        let mut disk = self.0.begin("allocate", self.0.mode.write)?;
        let quota_bytes = disk.quota_bytes;
        disk.inject("allocate", self.0.client.dice.roll(|faults| faults.no_space), Errno::NOSPC)?;
        let contents = &mut self.0.inode(&mut disk).contents;
        if !contents.has_room(&range, quota_bytes) {
            return Err(Errno::NOSPC.into());
        }
        contents.allocate(&range);
        Ok(true)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.0.write(bytes, offset, false)
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.0.read(bytes, offset, false)
    }

    fn lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<()> {
        self.0.lock(range, exclusive, true).map(drop)
    }

    fn try_lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<bool> {
        self.0.lock(range, exclusive, false)
    }

    fn unlock_range(&self, range: Range<u64>) -> io::Result<()> {
        // This never fails: a lock that outlived a fault would hang its waiters, which no real power cut does.
        self.0.release(&mut self.0.client.disk.lock(), &range);
        Ok(())
    }

    fn queue(&self, depth: usize) -> io::Result<Box<dyn Queue>> {
        drop(self.0.begin("queue", true)?);
        let handle = self.0.clone();
        Ok(if handle.client.dice.roll(|faults| faults.refused_ring) {
            Box::new(ThreadQueue::new("simulated threads (the ring is refused)", move |transfer| {
                handle.perform(transfer)
            }))
        } else {
            Box::new(SimulatedQueue::new(handle, depth))
        })
    }
}
