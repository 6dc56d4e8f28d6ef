//! A file that is opened only when this rank first needs its bytes.
//!
//! CephFS lets a client buffer writes only while no other has the file open, even one that never uses it. An `O_PATH`
//! descriptor does not count, yet it follows the file through renames and keeps it after a removal. On NFS it would
//! not keep the file, and neither NFS nor Lustre minds an idle descriptor, so there every rank opens at once.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::attributes::path_to;
use super::system;
use crate::mutex::lock;
use crate::storage::{Geometry, Queue, StorageFile};

type Opener = dyn Fn(&std::path::Path) -> io::Result<Arc<dyn StorageFile>> + Send + Sync;

pub(super) struct DeferredFile {
    /// Opened with `O_PATH`.
    anchor: File,
    geometry: Geometry,
    identity: Option<u64>,
    open: Box<Opener>,
    opened: Mutex<Option<Arc<dyn StorageFile>>>,
}

impl DeferredFile {
    pub(super) fn new(anchor: File, geometry: Geometry, identity: Option<u64>, open: Box<Opener>) -> Self {
        Self { anchor, geometry, identity, open, opened: Mutex::default() }
    }

    fn if_open(&self) -> Option<Arc<dyn StorageFile>> {
        lock(&self.opened).clone()
    }

    /// Opens the file for good.
    fn file(&self) -> io::Result<Arc<dyn StorageFile>> {
        let mut opened = lock(&self.opened);
        if let Some(file) = &*opened {
            return Ok(file.clone());
        }
        let file = (self.open)(&path_to(&self.anchor))?;
        Ok(opened.insert(file).clone())
    }

    /// Makes a change for which the file need not stay open. No later sync would cover it, so it is synced now.
    fn change<T>(&self, change: impl FnOnce(&dyn StorageFile) -> io::Result<T>) -> io::Result<T> {
        if let Some(file) = self.if_open() {
            return change(&*file);
        }
        let file = (self.open)(&path_to(&self.anchor))?;
        let outcome = change(&*file)?;
        file.sync()?;
        Ok(outcome)
    }
}

impl StorageFile for DeferredFile {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn identity(&self) -> Option<u64> {
        self.identity
    }

    fn size(&self) -> io::Result<u64> {
        match self.if_open() {
            Some(file) => file.size(),
            None => system::size_at_server(&self.anchor),
        }
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.change(|file| file.set_size(bytes))
    }

    fn sync(&self) -> io::Result<()> {
        self.if_open().map_or(Ok(()), |file| file.sync())
    }

    fn close(&self) -> io::Result<()> {
        self.if_open().map_or(Ok(()), |file| file.close())
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<bool> {
        self.change(|file| file.allocate(range))
    }

    fn will_need(&self, range: Range<u64>) {
        // The read that follows reports a failure to open.
        if let Ok(file) = self.file() {
            file.will_need(range);
        }
    }

    fn reads_ahead_from(&self, offset: u64) -> bool {
        self.file().is_ok_and(|file| file.reads_ahead_from(offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.file()?.write_at(bytes, offset)
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file()?.read_at(bytes, offset)
    }

    fn lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<()> {
        self.file()?.lock_range(range, exclusive)
    }

    fn unlock_range(&self, range: Range<u64>) -> io::Result<()> {
        self.if_open().map_or(Ok(()), |file| file.unlock_range(range))
    }

    fn try_lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<bool> {
        self.file()?.try_lock_range(range, exclusive)
    }

    fn queue(&self, depth: usize) -> io::Result<Box<dyn Queue>> {
        self.file()?.queue(depth)
    }
}
