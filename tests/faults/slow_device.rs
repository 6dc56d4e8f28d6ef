//! Large writes to a device that is slower than the page cache.

use std::sync::Arc;
use std::time::Duration;

use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{Datatype, Hints, Statistics};

use crate::scripted::Scripted;
use crate::support::{letter, on_ranks, options};

const RANK_BYTES: usize = 16 << 20;

/// Each rank's statistics after two ranks have taken turns with pieces of `piece_bytes`, whose bytes are checked.
fn write_slowly(hints: &Hints, piece_bytes: usize, syncs_first: bool) -> Vec<Statistics> {
    let disk = SimulatedStorage::new(0);
    let storage = Arc::new(Scripted::new(disk.clone(), []).with_device_time(Duration::from_millis(300)));
    let turn = Datatype::byte().contiguous(piece_bytes as u64).unwrap().resized(0, 2 * piece_bytes as i64).unwrap();
    let statistics = on_ranks(2, |comm| {
        let mut file = options(hints).storage(storage.clone()).open(comm, "file").unwrap();
        if syncs_first {
            file.sync().unwrap();
        }
        file.set_view((comm.rank() * piece_bytes) as u64, &turn).unwrap();
        file.write_all(&vec![letter(comm); RANK_BYTES]).unwrap();
        file.statistics()
    });
    let expected = [vec![b'A'; piece_bytes], vec![b'B'; piece_bytes]].concat().repeat(RANK_BYTES / piece_bytes);
    assert!(disk.contents("file").unwrap() == expected);
    statistics
}

#[test]
fn a_write_goes_on_in_the_page_cache() {
    for piece_bytes in [RANK_BYTES, 4096] {
        for statistics in write_slowly(&Hints::new(), piece_bytes, false) {
            assert!(statistics.direct_bytes > 0 && statistics.buffered_bytes > 0, "{statistics:?}");
            assert!(statistics.direct_reason.contains("slower than the page cache"), "{statistics:?}");
        }
    }
}

#[test]
fn a_sync_or_a_hint_keeps_it_direct() {
    for (hints, syncs_first) in [(Hints::new(), true), (Hints::new().set("direct", true), false)] {
        for statistics in write_slowly(&hints, RANK_BYTES, syncs_first) {
            assert_eq!(statistics.direct_bytes, RANK_BYTES as u64);
        }
    }
}
