//! What a fair measurement needs from the operating system. Only Linux reports memory and evicts pages.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

/// A line of the form `Name:   123 kB`.
fn reported_kib(path: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(path).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}

pub fn memory_bytes() -> Option<u64> {
    reported_kib("/proc/meminfo", "MemTotal:").map(|kib| kib << 10)
}

pub fn free_bytes() -> Option<u64> {
    reported_kib("/proc/meminfo", "MemFree:").map(|kib| kib << 10)
}

/// The peak of this process's resident set.
pub fn peak_kib() -> Option<u64> {
    reported_kib("/proc/self/status", "VmHWM:")
}

/// Lowers the peak to the present size, and returns it.
pub fn restart_peak_kib() -> Option<u64> {
    // Where this is refused, growth is counted from the present size all the same, and can only be overstated.
    _ = fs::write("/proc/self/clear_refs", "5");
    reported_kib("/proc/self/status", "VmRSS:")
}

/// Touches and frees memory. A virtual machine returns idle pages to its host, and getting one back takes longer
/// than writing it to disk.
pub fn warm_free_memory(bytes: u64) {
    if let Ok(mut pages) = memmap2::MmapMut::map_anon(bytes as usize) {
        #[cfg(target_os = "linux")]
        {
            _ = pages.advise(memmap2::Advice::HugePage);
        }
        pages.fill(1);
        std::hint::black_box(&pages);
    }
}

/// Finishes the file system's pending work, such as freeing the previous run's blocks.
pub fn flush(directory: &Path) -> Result<()> {
    let handle = fs::File::open(directory).with_context(|| format!("cannot open {}", directory.display()))?;
    #[cfg(target_os = "linux")]
    let flushed = rustix::fs::syncfs(&handle);
    #[cfg(not(target_os = "linux"))]
    let flushed = rustix::fs::fsync(&handle);
    flushed.with_context(|| format!("cannot flush the file system of {}", directory.display()))
}

/// Drops a file's pages from this node's cache.
pub fn evict(path: &Path) -> Result<()> {
    let failed = || format!("cannot evict {} from the page cache", path.display());
    let file = fs::File::open(path).with_context(failed)?;
    file.sync_all().with_context(failed)?;
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).with_context(failed)?;
    Ok(())
}

/// The first offset from `offset` on that is not in a hole of the file, as far as the file system tells.
pub fn next_data(file: &fs::File, offset: u64) -> Option<u64> {
    match rustix::fs::seek(file, rustix::fs::SeekFrom::Data(offset)) {
        Err(rustix::io::Errno::NXIO) => None,
        found => Some(found.unwrap_or(offset)),
    }
}
