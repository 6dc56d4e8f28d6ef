//! The memory that one process makes and the others of its job map.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::OnceLock;

use memmap2::{MmapOptions, MmapRaw};
use rustix::mm::{Advice, madvise};
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use super::platform;
#[cfg(target_os = "linux")]
use super::system_v::Attached;

/// The memory is mapped on demand in extents, each as long as all before it, so address space follows use.
pub const FIRST_EXTENT_BYTES: u64 = 128 << 20;
const EXTENTS: usize = 20;

/// The extent that holds `offset`: its index and its range.
pub fn extent_at(offset: u64) -> (usize, Range<u64>) {
    let index = (offset / FIRST_EXTENT_BYTES).checked_ilog2().map_or(0, |log| log + 1);
    let end = FIRST_EXTENT_BYTES << index;
    let start = if index == 0 { 0 } else { end / 2 };
    (index as usize, start..end)
}

pub struct SharedMemory {
    /// Holds the ranks' claims, and the bytes too unless there is a System V segment.
    pub file: File,
    pub len_bytes: u64,
    extents: [OnceLock<MmapRaw>; EXTENTS],
    #[cfg(target_os = "linux")]
    system_v: Option<Attached>,
}

impl SharedMemory {
    pub fn create() -> io::Result<Self> {
        let file = platform::create_memory()?;
        let file_limit_bytes = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        #[cfg(target_os = "linux")]
        if file_limit_bytes < platform::MEMORY_BYTES {
            return Ok(Self::with_segment(file, Attached::create(FIRST_EXTENT_BYTES)?));
        }
        // The file is sparse, and gets its full size at once. Other ranks may have tighter limits, but those apply
        // only to making a file longer.
        file.set_len(platform::MEMORY_BYTES.min(file_limit_bytes))?;
        Self::open(file, None)
    }

    /// Opens what [`create`](Self::create) made, from its file and its [`segment_id`](Self::segment_id).
    pub fn open(file: File, segment_id: Option<i32>) -> io::Result<Self> {
        match segment_id {
            #[cfg(target_os = "linux")]
            Some(id) => Ok(Self::with_segment(file, Attached::attach(id)?)),
            _ => Ok(Self {
                len_bytes: file.metadata()?.len(),
                file,
                extents: Default::default(),
                #[cfg(target_os = "linux")]
                system_v: None,
            }),
        }
    }

    #[cfg(target_os = "linux")]
    fn with_segment(file: File, segment: Attached) -> Self {
        Self { file, len_bytes: segment.len_bytes, extents: Default::default(), system_v: Some(segment) }
    }

    pub fn segment_id(&self) -> Option<i32> {
        #[cfg(target_os = "linux")]
        if let Some(segment) = &self.system_v {
            return Some(segment.id);
        }
        None
    }

    /// Where `offset` lies in this process. The rest of its extent follows it.
    pub fn address_of(&self, offset: u64) -> io::Result<NonNull<u8>> {
        if offset >= self.len_bytes {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        #[cfg(target_os = "linux")]
        if let Some(segment) = &self.system_v {
            // SAFETY: the offset is inside the segment.
            return Ok(unsafe { segment.start.add(offset as usize) });
        }
        let (index, extent) = extent_at(offset);
        let slot = self.extents.get(index).ok_or(io::ErrorKind::OutOfMemory)?;
        let mapping = match slot.get() {
            Some(mapping) => mapping,
            None => {
                let len_bytes = usize::try_from(extent.end - extent.start).map_err(|_| io::ErrorKind::OutOfMemory)?;
                let mapping = MmapOptions::new().offset(extent.start).len(len_bytes).map_raw(&self.file)?;
                slot.get_or_init(|| mapping)
            }
        };
        let address = mapping.as_mut_ptr().wrapping_add((offset - extent.start) as usize);
        Ok(NonNull::new(address).expect("mappings are not null"))
    }

    /// Backs a range with memory, where the system allows, so that a shortage is an error now and not a signal later.
    pub fn reserve(&self, range: Range<u64>) -> io::Result<()> {
        if range.end > self.len_bytes {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        if self.segment_id().is_some() { Ok(()) } else { platform::reserve(&self.file, range) }
    }

    /// Maps the pages of a range in one call, in place of a fault for each. Old kernels refuse, and fault.
    pub fn populate(&self, _range: Range<u64>) {
        // SAFETY: this advice changes no byte.
        #[cfg(target_os = "linux")]
        unsafe {
            self.advise(_range, Advice::LinuxPopulateWrite);
        }
    }

    /// Gives the memory of a range back. If that fails, it merely stays in use.
    ///
    /// # Safety
    /// The caller owns the range, whose bytes may become zeros.
    pub unsafe fn release(&self, _range: Range<u64>) {
        // SAFETY: by the caller's promise.
        #[cfg(target_os = "linux")]
        unsafe {
            self.advise(_range, Advice::LinuxRemove);
        }
    }

    /// Takes a range out of this process's page tables. The next access maps it again.
    pub fn unmap(&self, range: Range<u64>) {
        #[cfg(target_os = "linux")]
        const UNMAP: Advice = Advice::LinuxDontNeed;
        #[cfg(not(target_os = "linux"))]
        const UNMAP: Advice = Advice::DontNeed;
        // SAFETY: the mapping is shared, so no byte changes for anybody.
        unsafe { self.advise(range, UNMAP) };
    }

    /// Applies to the whole pages of `range` that lie in the extent of the first of them.
    ///
    /// # Safety
    /// The advice changes no byte that the caller does not own.
    unsafe fn advise(&self, range: Range<u64>, advice: Advice) {
        let page_bytes = page_size() as u64;
        let start = range.start.next_multiple_of(page_bytes);
        let end = range.end.min(extent_at(start).1.end).min(self.len_bytes) / page_bytes * page_bytes;
        if start < end
            && let Ok(address) = self.address_of(start)
        {
            // SAFETY: the pages are inside one mapping, and the caller vouches for the advice.
            let _ = unsafe { madvise(address.as_ptr().cast(), (end - start) as usize, advice) };
        }
    }
}
