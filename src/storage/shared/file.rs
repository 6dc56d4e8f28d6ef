//! A file whose contents and size never come from a cache that another node's writes have left behind.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use crate::storage::{Direction, Geometry, Queue, StorageFile, ThreadQueue, Transfer};

/// What a client of a file system may keep although another node has changed it. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux's clients are told apart"))]
pub(in crate::storage) enum Staleness {
    /// There is one cache, or the servers take back what others have cached.
    Nothing,
    /// The file's size.
    Size,
    /// Pages in the kernel's cache.
    Pages,
    /// The end of the file, even for reads that bypass that cache.
    End,
    /// Buffers of the client's own, which only a flush empties.
    Buffers,
}

/// An open file as one client sees it, with the calls that get past that client's caches.
pub(in crate::storage) trait ClientFile: StorageFile + 'static {
    /// Sends all later transfers past the page cache, blocking or queued, whatever their alignment.
    fn bypass_page_cache(&self) -> io::Result<()>;

    /// Asks the server for the size, which also corrects the cached one.
    fn size_at_server(&self) -> io::Result<u64>;

    /// Sends buffered writes to the server, and forgets buffered reads.
    fn flush(&self) -> io::Result<()>;
}

/// Makes `file` see, and leave alone, what other nodes write. It fails rather than use a cache that is not safe.
pub(in crate::storage) fn keep_coherent(
    file: impl ClientFile,
    staleness: Staleness,
) -> io::Result<Arc<dyn StorageFile>> {
    if staleness == Staleness::Nothing {
        return Ok(Arc::new(file));
    }
    if staleness >= Staleness::Pages {
        file.bypass_page_cache().map_err(|error| {
            let cause = format!("this node's cache would undo other nodes' writes, and cannot be bypassed: {error}");
            io::Error::new(error.kind(), cause)
        })?;
    }
    Ok(Arc::new(CoherentFile { file: Arc::new(file), staleness }))
}

struct CoherentFile<F> {
    file: Arc<F>,
    staleness: Staleness,
}

impl<F: ClientFile> CoherentFile<F> {
    fn flush_buffers(&self) -> io::Result<()> {
        if self.staleness == Staleness::Buffers { self.file.flush() } else { Ok(()) }
    }

    /// Repeats a read that came back short, up to where the file really ends.
    ///
    /// Even the bytes that it did bring may be wrong. When ceph-fuse 16 meets what it takes for the end and then learns
    /// of a larger size, it returns the second part of the range in place of the first.
    fn read_again(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        let len_bytes = self.file.size_at_server()?.saturating_sub(offset).min(bytes.len() as u64);
        self.file.read_at(&mut bytes[..len_bytes as usize], offset)
    }

    fn perform(&self, transfer: &mut Transfer) -> io::Result<usize> {
        let offset = transfer.offset;
        match transfer.direction {
            Direction::Write => self.write_at(transfer.bytes(), offset),
            Direction::Read => self.read_at(transfer.bytes_mut(), offset),
        }
    }
}

impl<F: ClientFile> StorageFile for CoherentFile<F> {
    fn geometry(&self) -> &Geometry {
        self.file.geometry()
    }

    fn identity(&self) -> Option<u64> {
        self.file.identity()
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size_at_server()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        // An NFS client leaves out a change to the size that it believes the file to have already.
        self.file.size_at_server()?;
        self.file.set_size(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn close(&self) -> io::Result<()> {
        self.file.close()
    }

    fn allocate(&self, range: Range<u64>) -> io::Result<bool> {
        self.file.allocate(range)
    }

    fn will_need(&self, range: Range<u64>) {
        // No read would find pages that were fetched into a bypassed cache.
        if self.staleness < Staleness::Pages {
            self.file.will_need(range);
        }
    }

    fn reads_ahead_from(&self, offset: u64) -> bool {
        self.file.reads_ahead_from(offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let written_bytes = self.file.write_at(bytes, offset)?;
        self.flush_buffers()?;
        Ok(written_bytes)
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.flush_buffers()?;
        let read_bytes = self.file.read_at(bytes, offset)?;
        let is_suspect = read_bytes < bytes.len() && self.staleness >= Staleness::End;
        if is_suspect { self.read_again(bytes, offset) } else { Ok(read_bytes) }
    }

    fn lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<()> {
        self.file.lock_range(range, exclusive)
    }

    fn unlock_range(&self, range: Range<u64>) -> io::Result<()> {
        self.file.unlock_range(range)
    }

    fn try_lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<bool> {
        self.file.try_lock_range(range, exclusive)
    }

    fn queue(&self, depth: usize) -> io::Result<Box<dyn Queue>> {
        if self.staleness < Staleness::End {
            return self.file.queue(depth);
        }
        // Each transfer needs the care that the blocking calls take. Nor is a ring safe on FUSE: it continues a short
        // direct read at the offset where that began, and reports success.
        let file = Self { file: self.file.clone(), staleness: self.staleness };
        let name = "pwritev (this file system's client needs blocking calls)";
        Ok(Box::new(ThreadQueue::new(name, move |transfer| file.perform(transfer))))
    }
}
