//! A handle on a simulated file.

use std::io;
use std::ops::Range;
use std::sync::{Arc, MutexGuard};

use rustix::io::Errno;

use super::SimulatedStorage;
use super::contents::{PAGE_BYTES, pages_of};
use super::disk::Disk;
use super::queue::SimulatedQueue;
use super::tree::{Claim, Inode, NodeId};
use crate::storage::{Direction, Geometry, OpenMode, Queue, StorageFile, ThreadQueue, Transfer};
use crate::strategies::ranges::intersection;

/// Queues share the handle and may outlive the file.
pub(super) struct SimulatedFile(Arc<Handle>);

pub(super) struct Handle {
    pub(super) storage: SimulatedStorage,
    /// The number of the operation that opened it.
    id: u64,
    boot: u64,
    node: NodeId,
    mode: OpenMode,
}

impl SimulatedFile {
    pub(super) fn new(storage: SimulatedStorage, disk: &Disk, node: NodeId, mode: OpenMode) -> Self {
        Self(Arc::new(Handle { storage, id: disk.operations, boot: disk.boot, node, mode }))
    }
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    !intersection(one, other).is_empty()
}

fn range_at(offset: u64, len_bytes: usize) -> io::Result<Range<u64>> {
    let end = offset.checked_add(len_bytes as u64).filter(|&end| i64::try_from(end).is_ok());
    Ok(offset..end.ok_or(Errno::INVAL)?)
}

impl Handle {
    fn begin(&self, operation: &'static str, allowed: bool) -> io::Result<MutexGuard<'_, Disk>> {
        let disk = self.storage.begin(operation)?;
        if disk.boot != self.boot {
            return Err(Errno::IO.into());
        }
        if allowed { Ok(disk) } else { Err(Errno::BADF.into()) }
    }

    fn inode<'d>(&self, disk: &'d mut Disk) -> &'d mut Inode {
        disk.tree.file(self.node).expect("only files are opened")
    }

    /// How many of `len_bytes` this attempt moves.
    fn attempt(&self, len_bytes: usize) -> io::Result<usize> {
        let dice = &self.storage.dice;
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

    fn write(&self, bytes: &[u8], offset: u64, direct: bool) -> io::Result<usize> {
        let mut disk = self.begin("write", self.mode.write)?;
        let (dice, quota_bytes) = (&self.storage.dice, disk.quota_bytes);
        let range = range_at(offset, bytes.len())?;
        let pages = pages_of(&range);
        let mut in_flight = self.inode(&mut disk).writes_in_flight.iter();
        if in_flight.any(|other| (direct || other.exclusive) && overlap(&pages_of(&other.range), &pages)) {
            disk.violations.push(format!("the write of {range:?} shares a page with another, and one is direct"));
        }
        let bytes = &bytes[..self.attempt(bytes.len())?];
        if !bytes.is_empty() && dice.roll(|faults| faults.zero_progress) {
            disk.failures.push("write");
            return Ok(0);
        }
        let contents = &mut self.inode(&mut disk).contents;
        if !contents.has_room(&range, quota_bytes) {
            return Err(Errno::NOSPC.into());
        }
        let fails = dice.roll(|faults| faults.no_space);
        contents.write(if fails { &bytes[..dice.random().usize(..=bytes.len())] } else { bytes }, offset);
        disk.inject("write", fails, Errno::NOSPC).map(|()| bytes.len())
    }

    fn read(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut disk = self.begin("read", self.mode.read)?;
        range_at(offset, bytes.len())?;
        let len_bytes = self.attempt(bytes.len())?;
        Ok(self.inode(&mut disk).contents.read(&mut bytes[..len_bytes], offset))
    }

    pub(super) fn perform(&self, transfer: &mut Transfer) -> io::Result<usize> {
        let (offset, len_bytes) = (transfer.offset, transfer.range.len() as u64);
        let aligned = self.storage.geometry.direct_alignment.is_some_and(|alignment| {
            let in_memory = (transfer.range.start as u64).is_multiple_of(PAGE_BYTES);
            in_memory && offset.is_multiple_of(alignment) && len_bytes.is_multiple_of(alignment)
        });
        if transfer.direct && !aligned {
            self.note_violation(format!("a direct transfer is misaligned: {transfer:?}"));
            return Err(Errno::INVAL.into());
        }
        match transfer.direction {
            Direction::Write => self.write(transfer.bytes(), offset, transfer.direct),
            Direction::Read => self.read(transfer.bytes_mut(), offset),
        }
    }

    pub(super) fn note_violation(&self, violation: String) {
        self.storage.disk.lock().violations.push(violation);
    }

    /// Records that a transfer has entered or left a queue.
    pub(super) fn set_in_flight(&self, transfer: &Transfer, in_flight: bool) {
        let (Direction::Write, Ok(range)) = (transfer.direction, range_at(transfer.offset, transfer.range.len()))
        else {
            return;
        };
        let claim = Claim { handle: self.id, range, exclusive: transfer.direct };
        let mut disk = self.storage.disk.lock();
        let claims = &mut self.inode(&mut disk).writes_in_flight;
        if in_flight {
            claims.push(claim);
        } else if let Some(index) = claims.iter().position(|other| *other == claim) {
            claims.swap_remove(index);
        }
    }

    fn release(&self, disk: &mut Disk, range: &Range<u64>) {
        let locks = &mut self.inode(disk).range_locks;
        let cut: Vec<_> = locks.extract_if(.., |lock| lock.handle == self.id && overlap(&lock.range, range)).collect();
        for lock in cut {
            let rests = [lock.range.start..range.start, range.end..lock.range.end];
            locks.extend(rests.into_iter().filter(|rest| !rest.is_empty()).map(|range| Claim { range, ..lock }));
        }
        self.storage.disk.wake_lock_waiters();
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.release(&mut self.storage.disk.lock(), &(0..u64::MAX));
    }
}

impl StorageFile for SimulatedFile {
    fn geometry(&self) -> &Geometry {
        &self.0.storage.geometry
    }

    fn size(&self) -> io::Result<u64> {
        let mut disk = self.0.begin("size", true)?;
        Ok(self.0.inode(&mut disk).contents.size())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        let mut disk = self.0.begin("set_size", self.0.mode.write)?;
        self.0.inode(&mut disk).contents.resize(range_at(bytes, 0)?.end);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut disk = self.0.begin("sync", true)?;
        let fails = self.0.storage.dice.roll(|faults| faults.failed_sync);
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
        self.0.begin("close", true).map(drop)
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<bool> {
        let mut disk = self.0.begin("allocate", self.0.mode.write)?;
        let quota_bytes = disk.quota_bytes;
        disk.inject("allocate", self.0.storage.dice.roll(|faults| faults.no_space), Errno::NOSPC)?;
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
        self.0.read(bytes, offset)
    }

    fn lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<()> {
        let handle = &self.0;
        let mut disk = handle.begin("lock_range", if exclusive { handle.mode.write } else { handle.mode.read })?;
        let blocks =
            |lock: &Claim| lock.handle != handle.id && (exclusive || lock.exclusive) && overlap(&lock.range, &range);
        while handle.inode(&mut disk).range_locks.iter().any(blocks) {
            disk = handle.storage.disk.wait_for_unlock(disk);
        }
        if disk.boot != handle.boot {
            return Err(Errno::IO.into());
        }
        handle.release(&mut disk, &range);
        handle.inode(&mut disk).range_locks.push(Claim { handle: handle.id, range, exclusive });
        Ok(())
    }

    fn unlock_range(&self, range: Range<u64>) -> io::Result<()> {
        // This never fails: a lock that outlived a fault would hang its waiters, which no real power cut does.
        self.0.release(&mut self.0.storage.disk.lock(), &range);
        Ok(())
    }

    fn queue(&self, depth: usize) -> io::Result<Box<dyn Queue>> {
        drop(self.0.begin("queue", true)?);
        let handle = self.0.clone();
        Ok(if handle.storage.dice.roll(|faults| faults.refused_ring) {
            Box::new(ThreadQueue::new("simulated threads (the ring is refused)", move |transfer| {
                handle.perform(transfer)
            }))
        } else {
            Box::new(SimulatedQueue::new(handle, depth))
        })
    }
}
