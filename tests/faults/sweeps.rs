//! Long reads through a client of a shared file system that reads ahead by itself.

use std::sync::Arc;

use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{File, Hints};

use crate::scripted::Scripted;
use crate::support::{MIB, hints, on_nodes, strided};

const RANK_BYTES: usize = 8 * MIB;

/// The most transfers that either of two ranks had queued while they read pieces in turn. Their bytes are checked.
fn most_in_flight(hints: &Hints, piece_bytes: usize, reads_ahead: bool) -> usize {
    let disk = SimulatedStorage::new(0);
    let mut geometry = disk.geometry().clone();
    geometry.local = false;
    geometry.direct_by_default = false;
    let disk = disk.with_geometry(geometry);
    let period: Vec<u8> = (0..251).collect();
    let contents = &period.repeat(2 * RANK_BYTES / period.len() + 1)[..2 * RANK_BYTES];
    disk.put("file", contents).unwrap();

    let storage = Arc::new(Scripted::new(disk, []).reading_ahead(reads_ahead));
    let depths = on_nodes(2, 2, |comm| {
        let options = File::options().read(true).hints(hints.clone()).storage(storage.clone());
        let mut file = options.open(comm, "file").unwrap();
        file.set_view((comm.rank() * piece_bytes) as u64, &strided(piece_bytes, 2 * piece_bytes)).unwrap();
        let mut read = vec![0_u8; RANK_BYTES];
        file.read_all(&mut read).unwrap();
        let own_pieces = contents.chunks(piece_bytes).skip(comm.rank()).step_by(2);
        assert!(read.chunks(piece_bytes).eq(own_pieces));
        file.statistics().most_in_flight
    });
    depths.into_iter().max().unwrap()
}

#[test]
fn windows_that_follow_each_other_are_read_one_at_a_time() {
    for (strategy, piece_bytes) in [("individual", RANK_BYTES), ("two_phase", 4096)] {
        assert_eq!(most_in_flight(&hints(Some(strategy)), piece_bytes, true), 0, "{strategy}");
        assert!(most_in_flight(&hints(Some(strategy)), piece_bytes, false) > 0, "{strategy}");
    }
}

#[test]
fn windows_that_lie_apart_are_queued() {
    let every_other_window = hints(Some("ylib")).set("num_io_procs", 2);
    assert!(most_in_flight(&every_other_window, 4096, true) > 0);
}

#[test]
fn a_depth_that_the_user_chose_is_kept() {
    assert!(most_in_flight(&hints(None).set("queue_depth", 4), RANK_BYTES, true) > 0);
}
