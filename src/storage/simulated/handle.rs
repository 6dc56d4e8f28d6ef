//! What one opening of a simulated file does to the disk. Its queues share it, and may outlive the file.

use std::io;
use std::ops::Range;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::Errno;

use super::client::Client;
use super::contents::{Contents, PAGE_BYTES, pages_of};
use super::disk::Disk;
use super::page_cache::PageCache;
use super::tree::{Claim, Inode, NodeId};
use crate::storage::{Direction, OpenMode, Transfer};
use crate::strategies::ranges::intersection;

pub(super) struct Handle {
    pub(super) client: Client,
    /// The number of the operation that opened it.
    pub(super) id: u64,
    boot: u64,
    pub(super) node: NodeId,
    pub(super) mode: OpenMode,
    bypasses_cache: AtomicBool,
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    !intersection(one, other).is_empty()
}

pub(super) fn range_at(offset: u64, len_bytes: usize) -> io::Result<Range<u64>> {
    let end = offset.checked_add(len_bytes as u64).filter(|&end| i64::try_from(end).is_ok());
    Ok(offset..end.ok_or(Errno::INVAL)?)
}

impl Handle {
    pub(super) fn new(client: Client, disk: &mut Disk, node: NodeId, mode: OpenMode) -> Self {
        let bypasses_cache = AtomicBool::new(false);
        let handle = Self { client, id: disk.operations, boot: disk.boot, node, mode, bypasses_cache };
        handle.with_cache(disk, PageCache::revalidate);
        handle
    }

    pub(super) fn bypass_cache(&self) {
        self.bypasses_cache.store(true, Ordering::Relaxed);
    }

    /// Runs `action` on this client's cache and the server's copy. `None` if the disk is local.
    pub(super) fn with_cache<T>(
        &self,
        disk: &mut Disk,
        action: impl FnOnce(&mut PageCache, &mut Contents) -> T,
    ) -> Option<T> {
        let remote = self.client.remote?;
        let inode = self.inode(disk);
        Some(action(inode.page_caches.entry(remote).or_default(), &mut inode.contents))
    }

    fn uses_cache(&self, direct: bool) -> bool {
        !direct && !self.bypasses_cache.load(Ordering::Relaxed)
    }

    fn store(&self, disk: &mut Disk, bytes: &[u8], offset: u64, direct: bool) {
        let stored = self.with_cache(disk, |cache, server| {
            if self.uses_cache(direct) {
                return cache.write(server, bytes, offset);
            }
            cache.flush(server);
            server.write(bytes, offset);
            if !bytes.is_empty() {
                cache.size = cache.size.max(offset + bytes.len() as u64);
            }
        });
        if stored.is_none() {
            self.inode(disk).contents.write(bytes, offset);
        }
    }

    fn load(&self, disk: &mut Disk, bytes: &mut [u8], offset: u64, direct: bool) -> usize {
        let loaded = self.with_cache(disk, |cache, server| {
            if self.uses_cache(direct) {
                return cache.read(server, bytes, offset);
            }
            cache.flush(server);
            server.read(bytes, offset)
        });
        loaded.unwrap_or_else(|| self.inode(disk).contents.read(bytes, offset))
    }

    pub(super) fn begin(&self, operation: &'static str, allowed: bool) -> io::Result<MutexGuard<'_, Disk>> {
        let disk = self.client.begin(operation)?;
        if disk.boot != self.boot {
            return Err(Errno::IO.into());
        }
        if allowed { Ok(disk) } else { Err(Errno::BADF.into()) }
    }

    pub(super) fn inode<'d>(&self, disk: &'d mut Disk) -> &'d mut Inode {
        disk.tree.file(self.node).expect("only files are opened")
    }

    /// How many of `len_bytes` this attempt moves.
    fn attempt(&self, len_bytes: usize) -> io::Result<usize> {
        let dice = &self.client.dice;
        if dice.roll(|faults| faults.interrupted) {
            return Err(Errno::INTR.into());
        }
        if dice.roll(|faults| faults.again) {
            return Err(Errno::AGAIN.into());
        }
        if len_bytes < 2 || !dice.roll(|faults| faults.short) {
            return Ok(len_bytes);
        }
        let mut random = dice.random();
        let moved = random.usize(1..len_bytes);
        // Kernels tend to stop at a page boundary, but need not.
        let whole_pages = moved - moved % PAGE_BYTES as usize;
        Ok(if whole_pages > 0 && random.bool() { whole_pages } else { moved })
    }

    pub(super) fn write(&self, bytes: &[u8], offset: u64, direct: bool) -> io::Result<usize> {
        let mut disk = self.begin("write", self.mode.write)?;
        let (dice, quota_bytes) = (&self.client.dice, disk.quota_bytes);
        let range = range_at(offset, bytes.len())?;
        let pages = pages_of(&range);
        let mut in_flight = self.inode(&mut disk).writes_in_flight.iter();
        let clashes = in_flight.any(|other| (direct || other.exclusive) && overlap(&pages_of(&other.range), &pages));
        if clashes && self.client.remote.is_none() {
            disk.violations.push(format!("the write of {range:?} shares a page with another, and one is direct"));
        }
        let bytes = &bytes[..self.attempt(bytes.len())?];
        if !bytes.is_empty() && dice.roll(|faults| faults.zero_progress) {
            disk.failures.push("write");
            return Ok(0);
        }
        if !self.inode(&mut disk).contents.has_room(&range, quota_bytes) {
            return Err(Errno::NOSPC.into());
        }
        let fails = dice.roll(|faults| faults.no_space);
        let stored_bytes = if fails { dice.random().usize(..=bytes.len()) } else { bytes.len() };
        self.store(&mut disk, &bytes[..stored_bytes], offset, direct);
        disk.inject("write", fails, Errno::NOSPC).map(|()| bytes.len())
    }

    pub(super) fn read(&self, bytes: &mut [u8], offset: u64, direct: bool) -> io::Result<usize> {
        let mut disk = self.begin("read", self.mode.read)?;
        range_at(offset, bytes.len())?;
        let len_bytes = self.attempt(bytes.len())?;
        Ok(self.load(&mut disk, &mut bytes[..len_bytes], offset, direct))
    }

    pub(super) fn perform(&self, transfer: &mut Transfer) -> io::Result<usize> {
        let (offset, len_bytes) = (transfer.offset, transfer.range.len() as u64);
        let aligned = self.client.geometry.direct_alignment.is_some_and(|alignment| {
            let in_memory = (transfer.range.start as u64).is_multiple_of(PAGE_BYTES);
            in_memory && offset.is_multiple_of(alignment) && len_bytes.is_multiple_of(alignment)
        });
        if transfer.direct && !aligned {
            self.note_violation(format!("a direct transfer is misaligned: {transfer:?}"));
            return Err(Errno::INVAL.into());
        }
        let direct = transfer.direct;
        match transfer.direction {
            Direction::Write => self.write(transfer.bytes(), offset, direct),
            Direction::Read => self.read(transfer.bytes_mut(), offset, direct),
        }
    }

    pub(super) fn note_violation(&self, violation: String) {
        self.client.disk.lock().violations.push(violation);
    }

    /// Records that a transfer has entered or left a queue.
    pub(super) fn set_in_flight(&self, transfer: &Transfer, in_flight: bool) {
        let (Direction::Write, Ok(range)) = (transfer.direction, range_at(transfer.offset, transfer.range.len()))
        else {
            return;
        };
        let claim = Claim { handle: self.id, scope: None, range, exclusive: transfer.direct };
        let mut disk = self.client.disk.lock();
        let claims = &mut self.inode(&mut disk).writes_in_flight;
        if in_flight {
            claims.push(claim);
        } else if let Some(index) = claims.iter().position(|other| *other == claim) {
            claims.swap_remove(index);
        }
    }

    /// Returns whether it got the lock, which it always does if it `waits`.
    pub(super) fn lock(&self, range: Range<u64>, exclusive: bool, waits: bool) -> io::Result<bool> {
        let mut disk = self.begin("lock_range", if exclusive { self.mode.write } else { self.mode.read })?;
        let scope = self.client.lock_scope()?;
        let blocks = |lock: &Claim| {
            let is_rival = lock.handle != self.id && lock.scope == scope;
            is_rival && (exclusive || lock.exclusive) && overlap(&lock.range, &range)
        };
        while self.inode(&mut disk).range_locks.iter().any(blocks) {
            if !waits {
                return Ok(false);
            }
            disk = self.client.disk.wait_for_unlock(disk);
        }
        if disk.boot != self.boot {
            return Err(Errno::IO.into());
        }
        self.release(&mut disk, &range);
        self.inode(&mut disk).range_locks.push(Claim { handle: self.id, scope, range, exclusive });
        Ok(true)
    }

    pub(super) fn release(&self, disk: &mut Disk, range: &Range<u64>) {
        let locks = &mut self.inode(disk).range_locks;
        let cut: Vec<_> = locks.extract_if(.., |lock| lock.handle == self.id && overlap(&lock.range, range)).collect();
        for lock in cut {
            let rests = [lock.range.start..range.start, range.end..lock.range.end];
            locks.extend(rests.into_iter().filter(|rest| !rest.is_empty()).map(|range| Claim { range, ..lock }));
        }
        self.client.disk.wake_lock_waiters();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut disk = self.client.disk.lock();
        self.with_cache(&mut disk, PageCache::flush);
        self.release(&mut disk, &(0..u64::MAX));
    }
}
