//! An open file of the operating system.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::sync::Arc;

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::backend::Backend;
use super::descriptors::Descriptors;
use super::findings::Findings;
use super::system::{self, RangeLock};
use crate::storage::shared::{ClientFile, Staleness, keep_coherent};
use crate::storage::spare::open_making_room;
use crate::storage::{Direction, Geometry, Queue, StorageFile, ThreadQueue};

pub(super) struct LocalFile {
    descriptors: Arc<Descriptors>,
    #[cfg(target_os = "linux")]
    writeback: super::writeback::Writeback,
    backend: Backend,
    geometry: Geometry,
    staleness: Staleness,
    identity: Option<u64>,
    /// The descriptor's access mode, if the file system maps safely.
    mapping_mode: Option<OFlags>,
    /// The caller's own descriptor, kept open for the sake of any lock on it.
    _adopted: Option<File>,
}

impl LocalFile {
    pub(super) fn new(file: File, backend: Backend) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(Errno::ISDIR.into());
        }
        if metadata.file_type().is_fifo() || metadata.file_type().is_socket() {
            return Err(io::Error::new(ErrorKind::NotSeekable, "a pipe or socket has no offsets to write or read at"));
        }
        let Findings { geometry, maps_safely, staleness, identity } = system::examine(&file, &metadata)?;
        let mapping_mode = maps_safely.then_some(rustix::fs::fcntl_getfl(&file)? & OFlags::RWMODE);
        #[cfg(target_os = "linux")]
        if geometry.direct_by_default {
            // This lets the kernel read twice as far ahead of a series of small reads. Scattered ones are not affected.
            let _ = rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::Sequential);
        }
        let descriptors = Arc::new(Descriptors::new(file));
        Ok(Self {
            #[cfg(target_os = "linux")]
            writeback: super::writeback::Writeback::new({
                let descriptors = descriptors.clone();
                move |range| system::start_writeback(&descriptors.buffered, range)
            }),
            descriptors,
            backend,
            geometry,
            staleness,
            identity,
            mapping_mode,
            _adopted: None,
        })
    }

    pub(super) fn adopt(file: File, backend: Backend) -> io::Result<Self> {
        let flags = rustix::fs::fcntl_getfl(&file)?;
        if flags.contains(OFlags::APPEND) {
            let cause = "the file is open for appending (O_APPEND), which would send every write to its end";
            return Err(io::Error::new(ErrorKind::InvalidInput, cause));
        }
        // Clones of one descriptor share their range locks, and one with O_DIRECT refuses unaligned edges.
        let reopened = file.metadata()?.is_file().then(|| system::reopen(&file, false));
        let adopted = match reopened {
            Some(Ok(own)) => Self { _adopted: Some(file), ..Self::new(own, backend)? },
            _ if flags.intersects(system::DIRECT) => {
                let cause = "the file is open with O_DIRECT, and cannot be opened again without it";
                return Err(io::Error::new(ErrorKind::InvalidInput, cause));
            }
            _ => Self::new(file, backend)?,
        };
        // A page that the caller has written to would go back to the server later and whole, over other nodes' bytes.
        if adopted.staleness >= Staleness::Pages && flags & OFlags::RWMODE != OFlags::RDONLY {
            adopted.sync()?;
        }
        Ok(adopted)
    }

    /// The handle to give out, which keeps the promises of [`StorageFile`] between nodes too.
    pub(super) fn into_coherent(self) -> io::Result<Arc<dyn StorageFile>> {
        let staleness = self.staleness;
        keep_coherent(self, staleness)
    }

    fn file(&self) -> &File {
        &self.descriptors.buffered
    }

    fn thread_queue(&self, name: String) -> Box<dyn Queue> {
        let descriptors = self.descriptors.clone();
        Box::new(ThreadQueue::new(name, move |transfer| descriptors.perform(transfer)))
    }
}

impl ClientFile for LocalFile {
    fn bypass_page_cache(&self) -> io::Result<()> {
        // Set on an open file, the flag concerns only this kernel. Given to `open`, it would also reach the FUSE daemon
        // or the BeeGFS server, which would then give up its own coherent cache or insist on alignment.
        let flags = rustix::fs::fcntl_getfl(self.file())?;
        Ok(rustix::fs::fcntl_setfl(self.file(), flags | system::DIRECT)?)
    }

    fn size_at_server(&self) -> io::Result<u64> {
        system::size_at_server(self.file())
    }

    fn flush(&self) -> io::Result<()> {
        // Every close flushes, and reports the errors that were delayed until then.
        system::close(open_making_room(|| self.file().try_clone())?)
    }
}

impl StorageFile for LocalFile {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn identity(&self) -> Option<u64> {
        self.identity
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file().metadata()?.len())
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.file().set_len(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.file().sync_data()
    }

    fn close(&self) -> io::Result<()> {
        if self.geometry.local { Ok(()) } else { self.flush() }
    }

    #[cfg(target_os = "linux")]
    fn allocate(&self, range: Range<u64>) -> io::Result<bool> {
        if range.is_empty() {
            return Ok(true);
        }
        // Not `posix_fallocate`, whose emulation writes zeros over a neighbour's bytes.
        let flags = rustix::fs::FallocateFlags::empty();
        let allocate = || rustix::fs::fallocate(self.file(), flags, range.start, range.end - range.start);
        match rustix::io::retry_on_intr(allocate) {
            Ok(()) => Ok(true),
            Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::NODEV) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    #[cfg(target_os = "linux")]
    fn start_writeback(&self, range: Range<u64>) {
        self.writeback.start(range);
    }

    #[cfg(target_os = "linux")]
    fn will_need(&self, range: Range<u64>) {
        if let Some(len_bytes) = std::num::NonZero::new(range.end.saturating_sub(range.start)) {
            let _ = rustix::fs::fadvise(self.file(), range.start, Some(len_bytes), rustix::fs::Advice::WillNeed);
        }
    }

    #[cfg(target_os = "linux")]
    fn is_cached(&self, offset: u64) -> bool {
        system::is_cached(self.file(), offset)
    }

    #[cfg(target_os = "linux")]
    fn reads_ahead_from(&self, offset: u64) -> bool {
        let is_ceph_fuse = self.geometry.file_system == crate::storage::CEPH && self.staleness >= Staleness::Pages;
        is_ceph_fuse && super::ceph::client_reads_ahead(self.file(), offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        self.file().write_at(bytes, offset)
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file().read_at(bytes, offset)
    }

    fn lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<()> {
        system::set_lock(self.file(), range, RangeLock::new(exclusive))
    }

    fn unlock_range(&self, range: Range<u64>) -> io::Result<()> {
        system::set_lock(self.file(), range, RangeLock::Released)
    }

    fn try_lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<bool> {
        system::try_lock(self.file(), range, RangeLock::new(exclusive))
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn queue(&self, depth: usize) -> io::Result<Box<dyn Queue>> {
        match self.backend {
            #[cfg(target_os = "linux")]
            Backend::Auto | Backend::IoUring => match super::ring::RingQueue::new(self.descriptors.clone(), depth) {
                Ok(queue) => Ok(Box::new(queue)),
                Err(error) if self.backend == Backend::Auto => {
                    Ok(self.thread_queue(format!("pwritev (io_uring is refused: {error})")))
                }
                Err(error) => Err(io::Error::new(error.kind(), format!("io_uring is refused: {error}"))),
            },
            #[cfg(all(target_os = "linux", feature = "tokio-uring"))]
            Backend::TokioUring => Ok(Box::new(super::tokio_ring::TokioQueue::new(self.descriptors.clone(), depth)?)),
            _ => self.backend.check().map(|()| self.thread_queue("pwritev".into())),
        }
    }

    fn mappable(&self, direction: Direction) -> Option<BorrowedFd<'_>> {
        let mode = self.mapping_mode?;
        (mode == OFlags::RDWR || (mode == OFlags::RDONLY && direction == Direction::Read)).then(|| self.file().as_fd())
    }
}
