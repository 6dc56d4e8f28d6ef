//! Other writers of the same file, at the same time, lose nothing.

use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::thread;
use std::time::Duration;

use fcoll::{Communicator, Hints, WriteBatch};
use tempfile::NamedTempFile;

use crate::support::{MIB, every_strategy, letter, options, strided};

#[test]
fn a_plain_writer_in_the_holes_is_not_undone() {
    const PIECE_BYTES: usize = 200;
    const RECORDS: usize = 8000;
    for hints in every_strategy().flat_map(|hints| [true, false].map(|mapping| hints.clone().set("mapping", mapping))) {
        let file = NamedTempFile::new().unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                for record in 0..RECORDS {
                    file.as_file().write_all_at(&[b'n'; PIECE_BYTES], ((3 * record + 2) * PIECE_BYTES) as u64).unwrap();
                }
            });
            fcoll::threads::run(2, |comm| {
                let mut shared = options(&hints).open(&comm, file.path())?;
                shared.set_view((comm.rank() * PIECE_BYTES) as u64, &strided(PIECE_BYTES, 3 * PIECE_BYTES))?;
                for _ in 0..2 {
                    shared.write_at_all(0, &vec![letter(&comm); RECORDS * PIECE_BYTES])?;
                }
                shared.close()
            })
            .unwrap();
        });
        let record = [b'A', b'B', b'n'].map(|letter| [letter; PIECE_BYTES]).concat();
        assert!(fs::read(file.path()).unwrap() == record.repeat(RECORDS));
    }
}

/// A store through a mapping dirties 2 MiB around it, and writing that back would undo a direct write beside it.
#[test]
fn a_scattering_rank_does_not_undo_a_direct_write_beside_it() {
    const ROUNDS: usize = 24;
    for (direct, block_bytes) in [("auto", 5 * MIB), ("true", MIB)] {
        let (file, round_bytes) = (NamedTempFile::new().unwrap(), MIB + block_bytes);
        file.as_file().set_len((ROUNDS * round_bytes) as u64).unwrap();
        fcoll::threads::run(2, |comm| {
            let shared = options(&Hints::new().ignoring_environment().set("direct", direct));
            let mut shared = shared.open(&comm, file.path())?;
            let data = vec![letter(&comm); [MIB / 2, block_bytes][comm.rank()]];
            let file_type = strided(2048, [4096, 2048][comm.rank()]);
            for round in 0..ROUNDS {
                let mut batch = WriteBatch::new();
                batch.push((round * round_bytes + comm.rank() * MIB) as u64, &file_type, &data);
                comm.barrier()?;
                shared.write_batch(batch)?;
            }
            shared.sync()?;
            shared.close()
        })
        .unwrap();
        let round = [[[b'A'; 2048], [0; 2048]].concat().repeat(MIB / 4096), vec![b'B'; block_bytes]].concat();
        assert!(fs::read(file.path()).unwrap() == round.repeat(ROUNDS));
    }
}

/// Both ranks name the first half of every 2 MiB, so their bytes add up to the range although it has holes.
#[test]
fn a_scattering_handle_does_not_undo_a_write_whose_overlaps_hide_its_holes() {
    const CELLS: usize = 8;
    let cell = [vec![b'B'; MIB], [[b'n'; 2048], [0; 2048]].concat().repeat(MIB / 4096)].concat();
    for (pace, hints) in (0..8).flat_map(|step| every_strategy().map(move |hints| (step * 100, hints))) {
        let file = NamedTempFile::new().unwrap();
        file.as_file().set_len((2 * CELLS * MIB) as u64).unwrap();
        let (direct_data, scattered_data) = (vec![b'B'; CELLS * MIB], vec![b'n'; MIB / 2]);
        let write = |comm: Communicator| {
            let mut shared = options(&hints).open(&comm, file.path())?;
            shared.set_view(0, &strided(MIB, 2 * MIB))?;
            shared.write_all(&direct_data)?;
            shared.close()
        };
        thread::scope(|scope| {
            let writer = scope.spawn(|| fcoll::threads::run(2, write).unwrap());
            let mut own = options(&hints).open(&Communicator::solo(), file.path()).unwrap();
            // The two must meet: start once the other write has its blocks, and try several paces.
            while file.as_file().metadata().unwrap().blocks() == 0 && !writer.is_finished() {}
            for hole in (0..CELLS).map(|cell| (2 * cell + 1) * MIB) {
                thread::sleep(Duration::from_micros(pace));
                own.set_view(hole as u64, &strided(2048, 4096)).unwrap();
                own.write(&scattered_data).unwrap();
            }
        });
        assert!(fs::read(file.path()).unwrap() == cell.repeat(CELLS), "{hints:?}");
    }
}
