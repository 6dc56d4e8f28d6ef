//! What `sync` promises.

use std::sync::Arc;

use fcoll::Hints;
use fcoll::storage::simulated::{Faults, SimulatedStorage};
use fcoll::storage::{Geometry, Storage};

use crate::support::{common_error, every_strategy, letter, on_ranks, options};

#[test]
fn a_failed_sync_stays_failed_on_every_rank() {
    // Faults that fail the first sync and no other, so that a retry which reached the disk would succeed.
    let once = Faults { failed_sync: 0.2, ..Faults::default() };
    let fails_once = |seed| {
        let disk = SimulatedStorage::new(0).with_faults(Faults { seed, ..once });
        [(); 5].map(|()| disk.sync_directory("/".as_ref()).is_err()) == [true, false, false, false, false]
    };
    let once = Faults { seed: (0..).find(|&seed| fails_once(seed)).unwrap(), ..once };
    // On a network file system every rank syncs, and the last one's failure must count too.
    for (local, unlucky) in [(true, 0), (false, 2)] {
        let disk = SimulatedStorage::new(0);
        let disk = disk.with_geometry(Geometry { local, ..disk.geometry().clone() });
        let verdicts = on_ranks(3, |comm| {
            let storage = disk.with_faults(if comm.rank() == unlucky { once } else { Faults::default() });
            let mut file = options(&Hints::new()).storage(Arc::new(storage)).open(comm, "file").unwrap();
            file.write_at_all(comm.rank() as u64, &[letter(comm)]).unwrap();
            [file.sync(), file.sync(), file.write_all(b"x").map(drop), file.close()]
        });
        assert_eq!(disk.failures(), ["sync"]);
        for step in 0..4 {
            let error = common_error(verdicts.iter().map(|verdicts| verdicts[step].clone()).collect());
            assert!(error.cause().contains("cannot sync") && error.rank() == Some(unlucky), "{error}");
        }
    }
}

#[test]
fn a_new_file_that_was_reported_synced_survives_a_power_cut() {
    for hints in every_strategy() {
        let (mut kept, mut cut_short) = (0, 0);
        for seed in 0..100 {
            let disk = SimulatedStorage::new(seed);
            disk.cut_power_after(seed % 20);
            let verdicts = on_ranks(2, |comm| {
                let options = options(&hints.clone().set("direct", true)).storage(Arc::new(disk.clone()));
                let mut file = options.open(comm, "file")?;
                file.write_at_all(comm.rank() as u64 * 8192, &[letter(comm); 8192])?;
                file.sync()
            });
            disk.restart();
            if verdicts.iter().any(Result::is_ok) {
                assert!(disk.contents("file").unwrap() == [[b'A'; 8192], [b'B'; 8192]].concat());
                kept += 1;
            } else {
                common_error(verdicts);
                cut_short += 1;
            }
        }
        assert!(kept > 10 && cut_short > 10);
    }
}
