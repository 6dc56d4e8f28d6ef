//! Small inputs with known answers, under every strategy.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;

use fcoll::storage::simulated::{Faults, SimulatedStorage};
use fcoll::{Hints, Result, WriteBatch};
use tempfile::tempdir;

use crate::scripted::Scripted;
use crate::support::{MIB, common_error, every_strategy, letter, on_ranks, options, strided};

/// Each strategy: through the page cache, past it wherever possible, and with direct I/O and the mapping both on.
fn every_path() -> impl Iterator<Item = Hints> {
    every_strategy().flat_map(|hints| {
        [(false, false), (true, false), (true, true)]
            .map(|(direct, mapping)| hints.clone().set("direct", direct).set("mapping", mapping))
    })
}

#[test]
fn more_pieces_than_the_queue_is_deep() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    for hints in every_path() {
        fs::write(&path, [b'.'; 8000]).unwrap();
        fcoll::threads::run(1, |comm| {
            let mut file = options(&hints.clone().set("queue_depth", 8)).open(&comm, &path)?;
            file.set_view(0, &strided(3, 8))?;
            file.write_all(&[b'A'; 3000])?;
            assert!(fs::read(&path)? == b"AAA.....".repeat(1000));
            file.write_at_all(0, &[b'B'; 3000])?;
            file.close()
        })
        .unwrap();
        assert!(fs::read(&path).unwrap() == b"BBB.....".repeat(1000));
    }
}

#[test]
fn unaligned_direct_io_spares_its_neighbours() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    let memory = vec![b'A'; 5 * MIB];
    let odd = &memory[1 - memory.as_ptr().addr() % 2..];
    for (hints, len_bytes) in every_path().flat_map(|hints| [(hints.clone(), 5000), (hints, 4 * MIB + 5000)]) {
        for old_bytes in [len_bytes + 5000, 0] {
            let mut expected = vec![b'.'; old_bytes];
            fs::write(&path, &expected).unwrap();
            fcoll::threads::run(1, |comm| {
                let (mut file, mut read) = (options(&hints).open(&comm, &path)?, vec![0u8; len_bytes + 1]);
                file.write_at_all(100, &odd[..len_bytes])?;
                file.read_at_all(100, &mut read[1..])?;
                assert!(read[1..] == odd[..len_bytes]);
                file.close()
            })
            .unwrap();
            expected.extend_from_slice(&vec![0; (100 + len_bytes).saturating_sub(old_bytes)]);
            expected[100..][..len_bytes].copy_from_slice(&odd[..len_bytes]);
            assert!(fs::read(&path).unwrap() == expected);
        }
    }
}

#[test]
fn the_gap_of_a_sparse_write_takes_no_disk() {
    const FAR: u64 = 1 << 40;
    for hints in every_path() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fcoll::threads::run(2, |comm| {
            let (data, mut batch) = (vec![letter(&comm); [4, 4 * MIB][comm.rank()]], WriteBatch::new());
            batch.push_at(comm.rank() as u64 * FAR, &data);
            let mut shared = options(&hints).open(&comm, file.path())?;
            shared.write_batch_all(batch)?;
            shared.close()
        })
        .unwrap();
        let (metadata, mut bytes) = (file.as_file().metadata().unwrap(), [9; 4]);
        assert_eq!(metadata.len(), FAR + 4 * MIB as u64);
        assert!(metadata.blocks() * 512 < 16 * MIB as u64);
        for (offset, expected) in [(2, b"AA\0\0"), (FAR - 2, b"\0\0BB")] {
            file.as_file().read_exact_at(&mut bytes, offset).unwrap();
            assert_eq!(&bytes, expected);
        }
    }
}

/// Two ranks write 1 MiB each. Returns their verdicts, and whether the file is right.
fn write_by_script(hints: &Hints, script: Vec<io::Result<usize>>) -> (Vec<Result<()>>, bool) {
    let disk = SimulatedStorage::new(0);
    let storage = Arc::new(Scripted::new(disk.clone(), script));
    let data = (0..=250).collect::<Vec<u8>>().repeat(2 * MIB / 250);
    let verdicts = on_ranks(2, |comm| {
        let mut file = options(hints).storage(storage.clone()).open(comm, "file")?;
        file.write_at_all((comm.rank() * MIB) as u64, &data[comm.rank() * MIB..][..MIB]).map(drop)
    });
    assert!(storage.is_played_out());
    (verdicts, disk.contents("file").unwrap() == data[..2 * MIB])
}

#[test]
fn the_rest_of_a_short_completion_is_sent_again() {
    for hints in every_path() {
        let script = vec![Ok(100_000), Err(ErrorKind::WouldBlock.into()), Err(ErrorKind::Interrupted.into()), Ok(1)];
        assert_eq!(write_by_script(&hints, script), (vec![Ok(()), Ok(())], true));
    }
}

#[test]
fn zero_progress_is_an_error() {
    for hints in every_path() {
        let error = common_error(write_by_script(&hints, vec![Ok(100_000), Ok(0)]).0);
        assert!(error.cause().contains("accepted no bytes") && error.offset().is_some(), "{error}");
    }
}

#[test]
fn storage_that_only_ever_says_try_again_is_an_error() {
    let storage = Arc::new(SimulatedStorage::new(0).with_faults(Faults { again: 1.0, ..Faults::default() }));
    let write = |comm: &_| options(&Hints::new()).storage(storage.clone()).open(comm, "file")?.write_all(b"x");
    assert_eq!(common_error(on_ranks(2, write)).io_kind(), Some(ErrorKind::WouldBlock));
}

#[test]
fn a_full_disk_is_no_space_on_every_rank() {
    for hints in every_path() {
        let disk = SimulatedStorage::new(0);
        disk.set_quota(8 * MIB as u64);
        // A script hides `allocate`, so that the disk fills in the middle of the exchange.
        let storages: [Arc<dyn fcoll::storage::Storage>; 2] =
            [Arc::new(disk.clone()), Arc::new(Scripted::new(disk, []))];
        for storage in storages {
            let error = common_error(on_ranks(3, |comm| {
                let mut file = options(&hints).storage(storage.clone()).open(comm, "file")?;
                file.set_view((comm.rank() * 4096) as u64, &strided(4096, 3 * 4096))?;
                file.write_all(&vec![letter(comm); 8 * MIB])
            }));
            assert_eq!(error.io_kind(), Some(ErrorKind::StorageFull), "{error}");
        }
    }
}
