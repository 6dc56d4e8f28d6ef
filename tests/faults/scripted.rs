//! A storage of a user's own, in safe code: another one, with a script for its first writes and
//! perhaps a slow device or a client that reads ahead.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use fcoll::storage::{Direction, Geometry, OpenMode, PathLock, Queue, Storage, StorageFile, ThreadQueue};

/// For each write in turn, the most that it moves or its error.
type Script = Arc<Mutex<VecDeque<io::Result<usize>>>>;

/// Wraps a storage, or one of its files.
#[derive(Clone)]
pub struct Scripted<T> {
    inner: T,
    script: Script,
    /// What each direct transfer takes.
    device_time: Duration,
    reads_ahead: bool,
}

impl<S> Scripted<S> {
    pub fn new(inner: S, script: impl IntoIterator<Item = io::Result<usize>>) -> Self {
        let script = Arc::new(Mutex::new(script.into_iter().collect()));
        Self { inner, script, device_time: Duration::ZERO, reads_ahead: false }
    }

    pub fn reading_ahead(self, reads_ahead: bool) -> Self {
        Self { reads_ahead, ..self }
    }

    pub fn with_device_time(self, device_time: Duration) -> Self {
        Self { device_time, ..self }
    }

    pub fn is_played_out(&self) -> bool {
        self.script.lock().unwrap().is_empty()
    }
}

impl<S: Storage> Storage for Scripted<S> {
    fn name(&self) -> &str {
        "scripted"
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        Ok(Arc::new(Scripted {
            inner: self.inner.open(path, mode)?,
            script: self.script.clone(),
            device_time: self.device_time,
            reads_ahead: self.reads_ahead,
        }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.inner.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.inner.remove(path)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.inner.create_directory(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.inner.sync_directory(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.inner.list(path)
    }

    fn lock(&self, path: &Path) -> io::Result<PathLock> {
        self.inner.lock(path)
    }
}

impl StorageFile for Scripted<Arc<dyn StorageFile>> {
    fn geometry(&self) -> &Geometry {
        self.inner.geometry()
    }

    fn size(&self) -> io::Result<u64> {
        self.inner.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.inner.set_size(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.inner.sync()
    }

    fn close(&self) -> io::Result<()> {
        self.inner.close()
    }

    fn reads_ahead_from(&self, _offset: u64) -> bool {
        self.reads_ahead
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let most_bytes = self.script.lock().unwrap().pop_front().unwrap_or(Ok(usize::MAX))?;
        self.inner.write_at(&bytes[..most_bytes.min(bytes.len())], offset)
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.inner.read_at(bytes, offset)
    }

    fn lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<()> {
        self.inner.lock_range(range, exclusive)
    }

    fn unlock_range(&self, range: Range<u64>) -> io::Result<()> {
        self.inner.unlock_range(range)
    }

    fn queue(&self, _depth: usize) -> io::Result<Box<dyn Queue>> {
        let file = self.clone();
        Ok(Box::new(ThreadQueue::new("scripted", move |transfer| {
            if transfer.direct {
                thread::sleep(file.device_time);
            }
            let offset = transfer.offset;
            match transfer.direction {
                Direction::Write => file.write_at(transfer.bytes(), offset),
                Direction::Read => file.read_at(transfer.bytes_mut(), offset),
            }
        })))
    }
}

#[test]
fn it_conforms() {
    let storage = Scripted::new(fcoll::storage::simulated::SimulatedStorage::new(0), []);
    fcoll::storage::conformance::run(&storage, "/".as_ref());
}
