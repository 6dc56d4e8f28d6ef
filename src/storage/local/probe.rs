//! Finds out what kind of file system holds a file.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{AtFlags, StatxFlags};

use super::findings::Findings;
use super::{ceph, lustre};
use crate::pages::PAGE_BYTES;
use crate::storage::shared::Staleness;
use crate::storage::{CEPH, Geometry};

pub(super) const LUSTRE: &str = "lustre";
const NFS: &str = "nfs";
const FUSE: &str = "fuse";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    /// Overwrites blocks of a local device in place.
    InPlace,
    /// Stands in front of a local file system that it does not name.
    Overlay,
    /// Needs fresh space for every overwrite, so reserving blocks cannot rule out SIGBUS.
    CopyOnWrite,
    Memory,
    /// Clients write back whole pages, so mappings on two nodes would undo each other.
    Network,
    Unknown,
}

fn identify(magic: u32) -> Option<(&'static str, Family)> {
    Some(match magic {
        0xEF53 => ("ext4", Family::InPlace),
        0x5846_5342 => ("xfs", Family::InPlace),
        0x794C_7630 => ("overlay", Family::Overlay),
        0x9123_683E => ("btrfs", Family::CopyOnWrite),
        0xF2F5_2010 => ("f2fs", Family::CopyOnWrite),
        0xCA45_1A4E => ("bcachefs", Family::CopyOnWrite),
        0x2FC1_2FC1 => ("zfs", Family::CopyOnWrite),
        0x0102_1994 => ("tmpfs", Family::Memory),
        0x6969 => (NFS, Family::Network),
        0x0BD0_0BD0 => (LUSTRE, Family::Network),
        0x4750_4653 => ("gpfs", Family::Network),
        0x1983_0326 => ("beegfs", Family::Network),
        0x00C3_6400 => (CEPH, Family::Network),
        0xFF53_4D42 | 0xFE53_4D42 => ("smb", Family::Unknown),
        0x6573_5546 => (FUSE, Family::Unknown),
        0x0102_1997 => ("9p", Family::Unknown),
        _ => return None,
    })
}

/// What the clients of a file system keep although another node has changed it.
fn staleness(name: &str, family: Family) -> Staleness {
    match name {
        // Its default cache is a buffer in the client that ignores `O_DIRECT`; its other one is the page cache.
        "beegfs" => Staleness::Buffers,
        // Not even ceph-fuse, whose own cache is coherent, has the kernel's pages dropped in time.
        FUSE => Staleness::End,
        NFS => Staleness::Pages,
        // SMB's leases cover the contents, as does 9p's default of not caching them. Both cache attributes.
        _ if family == Family::Unknown => Staleness::Size,
        // Lustre's locks, GPFS's tokens and Ceph's capabilities cover all that a client caches.
        _ => Staleness::Nothing,
    }
}

/// The file system that holds `path`, or that would.
pub(super) fn name_at(path: &Path) -> Option<&'static str> {
    let mut places = path.ancestors().chain([Path::new(".")]);
    let status = places.find_map(|place| rustix::fs::statfs(place).ok())?;
    identify(status.f_type as u32).map(|(name, _)| name)
}

pub(in crate::storage::local) fn caches_names(path: &Path) -> bool {
    name_at(path) == Some(NFS)
}

/// False for what is no plain file, and for a file on a block device of this machine.
pub(super) fn may_be_shared(metadata: &Metadata) -> bool {
    metadata.is_file() && rustix::fs::major(metadata.dev()) == 0
}

/// What `statx` says about direct I/O.
#[derive(Clone, Copy)]
struct DirectReport {
    memory_alignment: u32,
    /// Zero if the file does not support it.
    offset_alignment: u32,
}

/// `file` may have been opened with `O_PATH`.
pub(in crate::storage::local) fn examine(file: &File, metadata: &Metadata) -> io::Result<Findings> {
    let magic = rustix::fs::fstatfs(file)?.f_type as u32;
    let (name, family) = identify(magic).unwrap_or(("unknown", Family::Unknown));
    let staleness = if metadata.is_file() { staleness(name, family) } else { Staleness::Nothing };
    let ceph_layout = if matches!(name, CEPH | FUSE) { ceph::Layout::of(file) } else { None };
    let (name, family) = if ceph_layout.is_some() { (CEPH, Family::Network) } else { (name, family) };
    // A device node says nothing about the file system that it sits in.
    let family = if metadata.is_file() { family } else { Family::Unknown };
    let report = rustix::fs::statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
        .ok()
        .filter(|status| status.stx_mask & StatxFlags::DIOALIGN.bits() != 0)
        .map(|status| DirectReport {
            memory_alignment: status.stx_dio_mem_align,
            offset_alignment: status.stx_dio_offset_align,
        });
    let direct_alignment = direct_alignment(family, report, rustix::param::page_size() as u64, metadata.blksize());
    let geometry = Geometry {
        file_system: name.into(),
        local: !matches!(family, Family::Network | Family::Unknown),
        direct_by_default: direct_alignment.is_some() && matches!(family, Family::InPlace | Family::Overlay),
        // On GPFS this is the file system's block, of up to 16 MiB, which is also the unit that it locks.
        block_bytes: metadata.blksize().max(512),
        direct_alignment,
        stripes: if name == LUSTRE { lustre::stripes_of(file) } else { ceph_layout.map(|layout| layout.stripes) },
    };
    // With larger pages the page cache's units outgrow `CELL_BYTES`.
    let small_pages = rustix::param::page_size() == PAGE_BYTES;
    let maps_safely = small_pages && matches!(family, Family::InPlace | Family::Overlay | Family::Memory);
    // FUSE daemons and SMB clients may make inode numbers up, each node its own.
    let identity = (family != Family::Unknown).then(|| metadata.ino());
    Ok(Findings { geometry, maps_safely, staleness, identity })
}

fn direct_alignment(family: Family, report: Option<DirectReport>, page_bytes: u64, block_bytes: u64) -> Option<u64> {
    let device_bytes = match report {
        Some(report) if report.offset_alignment == 0 || report.memory_alignment as usize > PAGE_BYTES => return None,
        Some(report) => u64::from(report.offset_alignment),
        // Kernels before 6.1 and most network file systems do not answer, but these all take whole pages.
        None if matches!(family, Family::InPlace | Family::Network) && page_bytes == PAGE_BYTES as u64 => page_bytes,
        None => return None,
    };
    // A direct write must share neither a page nor a block with a buffered neighbour. Above 64 KiB, `st_blksize` is
    // a preference (a RAID stripe, a network transfer) and no block.
    let block_bytes = if family == Family::InPlace && block_bytes <= 64 << 10 { block_bytes } else { 0 };
    Some(device_bytes.max(page_bytes).max(block_bytes).next_power_of_two())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reported(memory_alignment: u32, offset_alignment: u32) -> Option<DirectReport> {
        Some(DirectReport { memory_alignment, offset_alignment })
    }

    #[test]
    fn direct_alignment_covers_sector_page_and_block() {
        assert_eq!(direct_alignment(Family::InPlace, reported(4, 512), 4096, 1024), Some(4096));
        assert_eq!(direct_alignment(Family::InPlace, reported(512, 8192), 4096, 4096), Some(8192));
        assert_eq!(direct_alignment(Family::InPlace, reported(512, 512), 65536, 4096), Some(65536));
        assert_eq!(direct_alignment(Family::InPlace, reported(512, 512), 4096, 16384), Some(16384));
        assert_eq!(direct_alignment(Family::Network, None, 4096, 4 << 20), Some(4096));
    }

    #[test]
    fn direct_io_is_off_where_it_is_denied_or_unproven() {
        assert_eq!(direct_alignment(Family::InPlace, reported(0, 0), 4096, 4096), None);
        assert_eq!(direct_alignment(Family::InPlace, reported(8192, 8192), 4096, 4096), None);
        assert_eq!(direct_alignment(Family::Memory, None, 4096, 4096), None);
        assert_eq!(direct_alignment(Family::Unknown, None, 4096, 4096), None);
    }
}
