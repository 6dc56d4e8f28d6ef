//! Power cuts at every operation of a run, on a disk that then loses any unsynced write, rename or removal.

use std::sync::Arc;

use fcoll::checkpoint::Series;
use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{Communicator, Result};

use crate::on_ranks;
use crate::simulation::{Simulation, resume};

/// Keeping only one leaves no margin: the old checkpoint must outlive the commit of the new.
pub fn open(comm: &Communicator, disk: &SimulatedStorage) -> Result<Series> {
    Series::options().keep(1).storage(Arc::new(disk.clone())).open(comm, "runs/first")
}

/// Resumes, saves that step again and then two more. Returns the last step that any rank was told is safe.
pub fn run(disk: &SimulatedStorage, ranks: usize, in_background: bool) -> Option<u64> {
    let reported = on_ranks(ranks, |comm| {
        let mut reported = None;
        let mut simulation = Simulation::new(comm);
        let verdict = open(comm, disk).and_then(|mut series| {
            let first = simulation.resume(&mut series)?.map_or(0, |latest| latest.step);
            for step in first..first + 3 {
                match in_background {
                    true => series.save_in_background(step, simulation.at(step)).and_then(|()| series.wait())?,
                    false => series.save(step, simulation.at(step))?,
                }
                reported = Some(step);
            }
            Ok(())
        });
        Ok((reported, verdict))
    });
    assert!(reported.iter().all(|verdict| *verdict == reported[0]), "verdicts differ: {reported:#?}");
    reported[0].0
}

/// Brings the power back, and asserts that the series is whole and no older than `reported`.
pub fn recover(disk: &SimulatedStorage, reported: Option<u64>) -> Option<u64> {
    disk.restart();
    let resumed = on_ranks(1, |comm| resume(comm, &mut open(comm, disk)?)).remove(0);
    assert!(resumed.iter().all(|(_, passed_over)| passed_over.is_empty()), "a torn file has its name: {resumed:?}");
    let step = resumed.map(|(step, _)| step);
    assert!(step >= reported, "step {reported:?} was reported, but the series resumes from {step:?}");
    assert_eq!(disk.violations(), [""; 0]);
    step
}

#[test]
fn a_power_cut_at_any_moment_keeps_the_last_reported_checkpoint() {
    let mut cuts = 0;
    // A run takes about 50 operations. Each pass over them loses different writes.
    for ranks in [1, 2, 3].repeat(4) {
        for operations in 0.. {
            cuts += 1;
            let disk = SimulatedStorage::new(cuts);
            disk.cut_power_after(operations);
            let reported = run(&disk, ranks, cuts % 2 == 0);
            recover(&disk, reported);
            if reported == Some(2) {
                break;
            }
        }
    }
    assert!(cuts >= 500, "only {cuts} cuts");
    println!("{cuts} power cuts");
}

#[test]
fn a_run_gets_ahead_through_one_power_cut_after_another() {
    let mut random = fastrand::Rng::with_seed(3);
    let disk = SimulatedStorage::new(3);
    let mut safe = None;
    for _ in 0..100 {
        disk.cut_power_after(random.u64(..100));
        safe = recover(&disk, safe.max(run(&disk, random.usize(1..=4), random.bool())));
    }
    assert!(safe > Some(10), "only step {safe:?} was reached");
}
