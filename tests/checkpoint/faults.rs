//! A failing disk: errors are shared, never mistaken for damage, and never lost.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::{io, thread};

use fcoll::checkpoint::Series;
use fcoll::storage::Storage;
use fcoll::storage::simulated::{Faults, SimulatedStorage};
use fcoll::{Communicator, ErrorKind, Result};

use crate::power::{open, recover, run};
use crate::simulation::{Simulation, resume, save_steps};
use crate::{assert_error, failure, on_ranks};

#[test]
fn short_and_interrupted_transfers_change_nothing() {
    for seed in 0..10 {
        let disk = SimulatedStorage::new(seed).with_faults(Faults::harmless(seed));
        assert_eq!(run(&disk, 1 + seed as usize % 3, false), Some(2));
        assert_eq!(recover(&disk, Some(2)), Some(2));
    }
}

#[test]
fn a_failed_write_or_sync_never_costs_a_reported_checkpoint() {
    let mut failed_runs = 0;
    for seed in 0..100 {
        let disk = SimulatedStorage::new(seed);
        let faults = Faults { seed, no_space: 0.03, io_error: 0.005, failed_sync: 0.08, ..Faults::default() };
        let reported = run(&disk.with_faults(faults), 1 + seed as usize % 3, seed % 2 == 0);
        failed_runs += u32::from(reported != Some(2));
        recover(&disk, reported);
    }
    assert!(failed_runs > 30, "only {failed_runs} runs met a fault");
}

#[test]
fn a_passing_io_error_is_not_damage() {
    let disk = SimulatedStorage::new(1);
    let keeping_all = |comm: &_, disk: SimulatedStorage| Series::options().storage(Arc::new(disk)).open(comm, "run");
    on_ranks(2, |comm| save_steps(comm, &mut keeping_all(comm, disk.clone())?, &[1, 2]));
    let mut errors = 0;
    for seed in 0..200 {
        let flaky = disk.with_faults(Faults { seed, io_error: 0.05, ..Faults::default() });
        match on_ranks(2, |comm| Ok(keeping_all(comm, flaky.clone()).and_then(|mut series| resume(comm, &mut series))))
            .remove(0)
        {
            Ok(resumed) => assert_eq!(resumed, Some((2, vec![]))),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Io, "{error}");
                errors += 1;
            }
        }
    }
    assert!((20..180).contains(&errors), "{errors} errors");
}

#[test]
fn what_a_restore_has_read_is_not_read_again_to_verify() {
    let (disk, comm) = (SimulatedStorage::new(1), Communicator::solo());
    let mut series = open(&comm, &disk).unwrap();
    save_steps(&comm, &mut series, &[1]).unwrap();
    let mut operations = 0;
    series
        .latest(|checkpoint| Simulation::new(&comm).restore(checkpoint).map(|_| operations = disk.operations()))
        .unwrap();
    assert_eq!(disk.operations(), operations);
}

/// A disk that holds step 1 and has no room for another checkpoint.
fn full_disk() -> SimulatedStorage {
    let disk = SimulatedStorage::new(1);
    on_ranks(2, |comm| save_steps(comm, &mut open(comm, &disk)?, &[1]));
    disk.set_quota(100_000);
    disk
}

fn start_doomed_save(comm: &Communicator, disk: &SimulatedStorage) -> Series {
    let mut series = open(comm, disk).unwrap();
    series.save_in_background(2, Simulation::new(comm).at(2)).unwrap();
    series
}

#[test]
fn a_background_failure_is_returned_by_whichever_call_comes_next() {
    let next_calls: [fn(Series) -> Result<()>; 5] = [
        |mut series| series.wait().inspect_err(|_| series.wait().unwrap()),
        |mut series| series.save(3, Default::default()),
        |mut series| series.save_in_background(3, Default::default()),
        |mut series| series.latest(|_| Ok(())).map(drop),
        Series::close,
    ];
    for next_call in next_calls {
        let disk = full_disk();
        let error = failure(3, |comm| next_call(start_doomed_save(comm, &disk)));
        assert_error(&error, ErrorKind::Io, &["in the background: saving step 2"]);
        assert_eq!(error.io_kind(), Some(io::ErrorKind::StorageFull));
        assert_eq!(disk.list("runs/first".as_ref()).unwrap(), [".fcoll-lock", "step-000000000001.safetensors"]);
    }
}

#[test]
fn dropping_a_series_does_not_lose_a_background_failure() {
    let disk = full_disk();
    let messages = on_ranks(2, |comm| {
        let series = start_doomed_save(comm, &disk);
        Ok(*catch_unwind(AssertUnwindSafe(|| drop(series))).unwrap_err().downcast::<String>().unwrap())
    });
    assert!(messages.iter().all(|message| message.contains("saving step 2") && message.contains("No space")));

    // A second panic would abort the process and hide the first.
    let first = thread::spawn(move || {
        let _series = start_doomed_save(&Communicator::solo(), &disk);
        panic!("the solver diverged")
    });
    assert_eq!(first.join().unwrap_err().downcast_ref(), Some(&"the solver diverged"));
}

#[test]
fn a_rank_that_leaves_fails_the_save_instead_of_hanging_it() {
    let disk = SimulatedStorage::new(1);
    let verdicts = on_ranks(3, |comm| {
        let mut series = open(comm, &disk)?;
        save_steps(comm, &mut series, &[1])?;
        comm.barrier()?;
        Ok((comm.rank() != 1).then(|| save_steps(comm, &mut series, &[2]).unwrap_err().kind()))
    });
    assert_eq!(verdicts, [Some(ErrorKind::PeerFailed), None, Some(ErrorKind::PeerFailed)]);
    assert_eq!(recover(&disk, Some(1)), Some(1));
}
