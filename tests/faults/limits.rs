//! Real limits, which the caller sets up.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use fcoll::storage::{LocalStorage, OpenMode, Storage};
use fcoll::{Hints, Result, Statistics};
use rustix::process::{Resource, geteuid, getrlimit};
use tempfile::tempdir;

use crate::support::{
    MIB, assert_blocks, common_error, every_strategy, letter, on_ranks, options, strided, write_blocks,
};

const PIECE_BYTES: usize = 1024;
const RECORDS: usize = 8 * MIB / PIECE_BYTES;

fn has_direct_io() -> bool {
    LocalStorage::default().adopt(tempfile::tempfile().unwrap()).unwrap().geometry().direct_alignment.is_some()
}

/// Leaves about 8 MiB free in `directory`.
fn fill_up(directory: &Path) {
    let space = rustix::fs::statvfs(directory).unwrap();
    assert!(space.f_blocks * space.f_frsize <= 512 * MIB as u64, "TMPDIR must be a file system of at most 512 MiB");
    let ballast = LocalStorage::default().open(&directory.join("ballast"), OpenMode::CREATE).unwrap();
    assert!(ballast.allocate(0..space.f_bavail * space.f_frsize - 8 * MIB as u64).unwrap());
}

/// Frees a file's blocks at once. After a removal, XFS would do it in the background.
fn empty(path: &Path) {
    fs::File::create(path).unwrap();
}

/// Three ranks write 24 MiB, as one piece each in every record.
fn write_records(path: &Path, hints: &Hints, record_bytes: usize) -> Vec<Result<Statistics>> {
    on_ranks(3, |comm| {
        let mut file = options(hints).open(comm, path)?;
        file.set_view((comm.rank() * PIECE_BYTES) as u64, &strided(PIECE_BYTES, record_bytes))?;
        file.write_all(&vec![letter(comm); RECORDS * PIECE_BYTES])?;
        file.sync()?;
        Ok(file.statistics())
    })
}

/// Checks the failure, and that the same write works once there is room. Returns the statistics of that.
fn overfill(hints: &Hints, hole_bytes: usize) -> Vec<Statistics> {
    let directory = tempdir().unwrap();
    let (path, record_bytes) = (directory.path().join("file"), 3 * PIECE_BYTES + hole_bytes);
    let old = vec![b'.'; 100 * record_bytes];
    fs::write(&path, &old).unwrap();
    fill_up(directory.path());

    let error = common_error(write_records(&path, hints, record_bytes));
    assert_eq!(error.io_kind(), Some(ErrorKind::StorageFull), "{error}");
    let left = fs::read(&path).unwrap();
    assert!((old.len()..=RECORDS * record_bytes - hole_bytes).contains(&left.len()));
    let holes = [vec![b'.'; hole_bytes], vec![0; hole_bytes]];
    let hole_of = |record: usize| &holes[usize::from(record >= 100)][..];
    for (record, bytes) in left.chunks(record_bytes).enumerate() {
        assert!(hole_of(record).starts_with(bytes.get(3 * PIECE_BYTES..).unwrap_or(&[])), "hole {record} changed");
    }

    empty(&directory.path().join("ballast"));
    let statistics = write_records(&path, hints, record_bytes).into_iter().map(Result::unwrap).collect();
    let pieces = [b'A', b'B', b'C'].map(|letter| [letter; PIECE_BYTES]).concat();
    let expected = (0..RECORDS).flat_map(|record| [&pieces, hole_of(record)]).collect::<Vec<_>>().concat();
    assert!(fs::read(&path).unwrap() == expected[..expected.len() - hole_bytes]);
    empty(&path);
    statistics
}

#[test]
#[ignore = "needs TMPDIR on a small file system of its own"]
fn a_full_file_system_is_no_space_on_every_path() {
    let (mut direct_bytes, mut buffered_bytes, mut mapped_bytes) = (0, 0, 0);
    for hints in every_strategy() {
        let with = |direct: bool, mapping: bool| hints.clone().set("direct", direct).set("mapping", mapping);
        // Dense writes fail when they allocate, those with holes in the middle of the exchange.
        let paths =
            [(with(true, false), 0), (with(false, false), 0), (with(false, false), 64), (with(false, true), 64)];
        for statistics in paths.iter().flat_map(|(hints, hole_bytes)| overfill(hints, *hole_bytes)) {
            direct_bytes += statistics.direct_bytes;
            buffered_bytes += statistics.buffered_bytes;
            mapped_bytes += statistics.mapped_bytes;
        }
    }
    assert!((direct_bytes > 0) == has_direct_io() && buffered_bytes > 0 && mapped_bytes > 0);
}

#[test]
#[ignore = "needs TMPDIR on a small file system of its own"]
fn a_full_file_system_fails_direct_writes_in_flight() {
    for hints in every_strategy().flat_map(|hints| ["auto", "pwritev"].map(|name| hints.clone().set("backend", name))) {
        let (directory, hints) = (tempdir().unwrap(), hints.set("direct", true).set("mapping", false));
        fill_up(directory.path());
        // The gaps keep the range from being allocated beforehand.
        let error = common_error(on_ranks(3, |comm| {
            let mut file = options(&hints).open(comm, directory.path().join("file"))?;
            file.write_at_all((comm.rank() * 16 * MIB) as u64, &vec![letter(comm); 8 * MIB])
        }));
        assert!(error.io_kind() == Some(ErrorKind::StorageFull) && error.cause().contains("cannot write"), "{error}");
        ["file", "ballast"].iter().for_each(|name| empty(&directory.path().join(name)));
    }
}

#[test]
#[ignore = "needs a user other than root, with `ulimit -l 64`"]
fn a_tight_memlock_limit_changes_nothing() {
    assert!(!geteuid().is_root() && getrlimit(Resource::Memlock).current == Some(64 << 10));
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    for hints in every_strategy() {
        let hints = hints.set("num_io_procs", 16).set("direct", true);
        let statistics = on_ranks(16, |comm| write_blocks(comm, &path, &hints, 2 * MIB).unwrap());
        assert_blocks(&path, 16, 2 * MIB);
        assert!(statistics.iter().all(|statistics| (statistics.direct_bytes > 0) == has_direct_io()));
    }
}
