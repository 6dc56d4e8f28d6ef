//! Each parameter shapes the transfers as its help says.

use std::sync::Arc;

use fcoll::storage::simulated::SimulatedStorage;
use fcoll::storage::{Geometry, LocalStorage, OpenMode, Storage};
use fcoll::{Datatype, File, Hints, Statistics, WriteBatch};

use crate::harness::{Scratch, assert_same_bytes, hints};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const RANKS: usize = 4;
const CALL_BYTES: u64 = 4 * MIB;

/// What storage saw of one call.
#[derive(Debug, PartialEq)]
struct Seen {
    /// Rounded down to powers of two.
    transfer_bytes: Vec<u64>,
    storing_ranks: usize,
    most_in_flight: usize,
}

impl Seen {
    fn of(totals: &[Statistics]) -> Self {
        let is_used = |&class: &usize| totals.iter().any(|rank_totals| rank_totals.transfer_sizes[class] > 0);
        Self {
            transfer_bytes: (0..32).filter(is_used).map(|class| 1 << class).collect(),
            storing_ranks: totals.iter().filter(|rank_totals| rank_totals.bytes_stored > 0).count(),
            most_in_flight: totals.iter().map(|rank_totals| rank_totals.most_in_flight).max().unwrap(),
        }
    }
}

/// A write and a read of interleaved records on a shared file system, each through a file of its own.
fn write_and_read(hints: &Hints, block_bytes: u64) -> [Seen; 2] {
    let disk = SimulatedStorage::new(0);
    let geometry = Geometry { local: false, direct_by_default: false, block_bytes, ..disk.geometry().clone() };
    let options = File::options().read(true).write(true).create(true).hints(hints.clone());
    let options = options.storage(Arc::new(disk.with_geometry(geometry)));
    let record = Datatype::byte().contiguous(KIB).unwrap().resized(0, RANKS as i64 * KIB as i64).unwrap();
    [true, false].map(|is_write| {
        let totals = fcoll::threads::run(RANKS, |comm| -> fcoll::Result<_> {
            let mut file = options.open(&comm, "file")?;
            file.set_view(comm.rank() as u64 * KIB, &record)?;
            let data = vec![comm.rank() as u8 + 1; CALL_BYTES as usize / RANKS];
            if is_write {
                file.write_all(&data)?;
            } else {
                let mut back = vec![0; data.len()];
                file.read_all(&mut back)?;
                assert_same_bytes(&back, &data, "the read");
            }
            Ok(file.statistics())
        });
        Seen::of(&totals.unwrap())
    })
}

/// How deep the queue gets depends on the scheduler, but it never exceeds the cycle.
#[track_caller]
fn expect(hints: &Hints, transfer_bytes: u64, storing_ranks: usize, cycle: usize) {
    for seen in write_and_read(hints, 4 * KIB) {
        assert_eq!((&seen.transfer_bytes[..], seen.storing_ranks), (&[transfer_bytes][..], storing_ranks));
        assert!((1..=cycle).contains(&seen.most_in_flight), "{seen:?}");
    }
}

#[test]
fn a_ylib_transfer_is_a_stripe() {
    let ylib = |aggregators: usize, stripe_bytes: u64, cycle: usize| {
        hints("ylib").set("num_io_procs", aggregators).set("stripe_size", stripe_bytes).set("blocks_per_cycle", cycle)
    };
    expect(&ylib(1, 64 * KIB, 1), 64 * KIB, 1, 1);
    expect(&ylib(3, 256 * KIB, 3), 256 * KIB, 3, 3);
    expect(&ylib(2, 2 * MIB, 20), 2 * MIB, 2, 1);
    expect(&ylib(2, 64 * KIB, 20).set("queue_depth", 2), 64 * KIB, 2, 2);
}

#[test]
fn a_two_phase_transfer_is_its_buffer_within_a_domain_of_whole_stripes() {
    let two_phase = |aggregators: usize, buffer_bytes: u64| {
        hints("two_phase").set("num_io_procs", aggregators).set("cb_buffer_size", buffer_bytes)
    };
    expect(&two_phase(1, 128 * KIB), 128 * KIB, 1, 64);
    expect(&two_phase(1, 4 * MIB), 4 * MIB, 1, 1);
    expect(&two_phase(4, 4 * MIB), MIB, 4, 1);
    expect(&two_phase(4, 4 * MIB).set("stripe_size", 2 * MIB), 2 * MIB, 2, 1);
}

/// A rank that reads alone fills its whole cycle before it looks at any transfer.
#[test]
fn the_cycle_and_the_queue_depth_are_reached() {
    let individual = hints("individual").set("stripe_size", 128 * KIB);
    for (key, depth) in [("blocks_per_cycle", 6), ("blocks_per_cycle", 20), ("queue_depth", 3), ("queue_depth", 30)] {
        let scratch = Scratch::holding(&vec![b'.'; CALL_BYTES as usize]);
        let most_in_flight = scratch.run(1, &individual.clone().set(key, depth), |_, file| {
            file.read_all(&mut vec![0_u8; CALL_BYTES as usize])?;
            Ok(file.statistics().most_in_flight)
        });
        assert_eq!(most_in_flight, [depth], "{key}");
    }
}

#[test]
fn windows_are_whole_blocks_of_the_file_system() {
    for strategy in ["auto", "ylib", "two_phase"] {
        for seen in write_and_read(&hints(strategy), 2 * MIB) {
            assert!(seen.transfer_bytes.iter().all(|&bytes| bytes >= 2 * MIB), "{strategy}: {seen:?}");
        }
    }
}

#[test]
fn a_header_does_not_cost_a_distant_record_its_direct_path() {
    let record = vec![b'R'; 6 * MIB as usize];
    let scratch = Scratch::holding(b"");
    let goes_direct = LocalStorage::default().open(&scratch.path, OpenMode::READ).unwrap().geometry().direct_by_default;
    let totals = scratch.run(2, &hints("auto"), |rank, file| {
        let mut batch = WriteBatch::new();
        batch.push_at(8, &b"head"[..4 * (1 - rank)]);
        batch.push_at(20 * MIB + 100 + (rank * record.len()) as u64, &record);
        file.write_batch_all(batch)?;
        Ok(file.statistics().direct_bytes)
    });
    assert_eq!(totals.iter().sum::<u64>() > 11 * MIB, goes_direct, "{totals:?}");
    let expected = [&[0; 8][..], b"head", &vec![0; 20 * MIB as usize + 88], &record, &record].concat();
    assert_same_bytes(&scratch.bytes(), &expected, "the file");
}

#[test]
fn a_cell_is_mapped_only_if_the_call_writes_to_all_its_pages() {
    const CELL_BYTES: u64 = 2 * MIB;
    let piece = Datatype::byte().contiguous(512).unwrap().resized(0, 1024).unwrap();
    let data = vec![b'A'; CELL_BYTES as usize];
    // Two cells' worth of pieces fill both from their start, and only one from a page later.
    for (offset, whole_cells) in [(0, 2), (4 * KIB, 1)] {
        let scratch = Scratch::holding(b"");
        let is_mappable = {
            let stored = LocalStorage::default().open(&scratch.path, OpenMode::UPDATE).unwrap();
            stored.mappable(fcoll::storage::Direction::Write).is_some()
        };
        let mapped_bytes = scratch.run(1, &hints("auto"), |_, file| {
            file.set_view(offset, &piece)?;
            file.write_all(&data)?;
            Ok(file.statistics().mapped_bytes)
        });
        assert_eq!(mapped_bytes, [u64::from(is_mappable) * whole_cells * CELL_BYTES / 2]);
        let records = [[b'A'; 512], [0; 512]].concat().repeat(data.len() / 512);
        let expected = [&vec![0; offset as usize], &records[..records.len() - 512]].concat();
        assert_same_bytes(&scratch.bytes(), &expected, "the file");
    }
}

#[test]
fn ranks_that_share_a_cell_have_it_mapped_by_an_aggregator() {
    let piece = Datatype::byte().contiguous(512).unwrap().resized(0, 1024).unwrap();
    let scratch = Scratch::holding(b"");
    let stored = LocalStorage::default().open(&scratch.path, OpenMode::UPDATE).unwrap();
    let is_mappable = stored.mappable(fcoll::storage::Direction::Write).is_some();
    let mapped_bytes = scratch.run(4, &hints("auto"), |rank, file| {
        file.set_view(rank as u64 * MIB, &piece)?;
        file.write_all(&vec![b'A'; MIB as usize / 2])?;
        Ok(file.statistics().mapped_bytes)
    });
    assert_eq!(mapped_bytes.iter().sum::<u64>(), u64::from(is_mappable) * 2 * MIB);
    let records = [[b'A'; 512], [0; 512]].concat().repeat(4096);
    assert_same_bytes(&scratch.bytes(), &records[..records.len() - 512], "the file");
}

#[test]
fn a_read_of_long_pieces_skips_gaps_that_are_as_long() {
    const PIECE_BYTES: usize = 40_000;
    let scratch = Scratch::new();
    let contents: Vec<u8> = (0..100 * PIECE_BYTES).map(|offset| (offset % 251) as u8).collect();
    std::fs::write(&scratch.path, &contents).unwrap();
    let every_other = Datatype::byte().contiguous(PIECE_BYTES as u64).unwrap().resized(0, 2 * PIECE_BYTES as i64);
    let mut file = File::open(&fcoll::Communicator::solo(), &scratch.path).unwrap();
    file.set_view(0, &every_other.unwrap()).unwrap();
    let mut pieces = vec![0_u8; contents.len() / 2];
    file.read(&mut pieces).unwrap();
    assert_same_bytes(&pieces, &contents.chunks(PIECE_BYTES).step_by(2).collect::<Vec<_>>().concat(), "pieces");
    // A window's edge can cut a piece short enough for a gap beside it to be read across.
    assert!(file.statistics().bytes_stored <= (pieces.len() + 4 * PIECE_BYTES) as u64);
}
