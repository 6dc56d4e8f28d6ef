//! A series whose ranks, readers and rivals are on different clients, whatever the locks.

use fcoll::checkpoint::{Part, Restore, Series, State};
use fcoll::storage::simulated::Locks;
use fcoll::{Communicator, Grid, Result};

use crate::site::{Site, assert_says};

/// No share of it ends on a page.
const ELEMENTS: u64 = 300_007;
const EVERY_KIND: [Locks; 3] = [Locks::Global, Locks::PerClient, Locks::Missing];

fn share_of(comm: &Communicator, step: u64) -> (Part, Vec<u32>) {
    let block = Grid::balanced(comm.size(), 1).block(comm.rank(), &[ELEMENTS]);
    let indices = block.start[0]..block.start[0] + block.shape[0];
    (Part::block(&[ELEMENTS], &block), indices.map(|index| (step << 24 | index) as u32).collect())
}

fn save(comm: &Communicator, series: &mut Series, step: u64) -> Result<()> {
    let (part, values) = share_of(comm, step);
    series.save(step, State::new().array("values", &part, &values))
}

/// The newest step, which must be intact and hold the right values.
fn resume(comm: &Communicator, series: &mut Series) -> Result<Option<u64>> {
    let (part, mut values) = share_of(comm, 0);
    let latest = series.latest(|checkpoint| checkpoint.restore(Restore::new().array("values", &part, &mut values)))?;
    let Some(latest) = latest else { return Ok(None) };
    assert!(latest.passed_over.is_empty(), "{:?}", latest.passed_over);
    assert!(values == share_of(comm, latest.step).1, "step {} was restored wrongly", latest.step);
    Ok(Some(latest.step))
}

#[test]
fn a_series_is_saved_pruned_and_restored() {
    for locks in EVERY_KIND {
        let site = Site::with_locks(locks);
        let directory = site.path("run");
        for (ranks, steps) in [(2, 1..=3), (3, 3..=4)] {
            site.run(ranks, |rank| {
                let mut series = rank.series().keep(2).open(rank, &directory)?;
                assert_eq!(resume(rank, &mut series)?, (ranks == 3).then_some(3));
                for step in steps.clone() {
                    save(rank, &mut series, step)?;
                    assert_eq!(resume(rank, &mut series)?, Some(step));
                }
                series.close()
            });
        }
        let kept = [".fcoll-lock", "step-000000000003.safetensors", "step-000000000004.safetensors"];
        assert_eq!(site.names_in(&directory), kept);
    }
}

#[test]
fn a_reader_on_another_client_follows_the_writer() {
    let site = Site::new();
    let directory = site.path("run");
    site.run(2, |rank| {
        let solo = Communicator::solo();
        let is_writer = rank.rank() == 0;
        let open = || rank.series().keep(1).read_only(!is_writer).open(&solo, &directory);
        let writer = is_writer.then(open);
        rank.barrier()?;
        let mut series = writer.unwrap_or_else(open)?;
        for step in 1..=4 {
            if is_writer {
                save(&solo, &mut series, step)?;
            }
            rank.barrier()?;
            assert_eq!((resume(&solo, &mut series)?, series.steps()?), (Some(step), vec![step]));
            rank.barrier()?;
        }
        series.close()
    });
}

#[test]
fn with_real_locks_a_writer_on_another_client_is_refused() {
    let site = Site::with_locks(Locks::Global);
    let open_on = |client| site.alone(client, |rank| rank.series().open(rank, site.path("run")));
    let first = open_on(0).unwrap();
    assert_says(&open_on(1).unwrap_err(), "another run is writing");
    first.close().unwrap();
    open_on(1).unwrap();
}

#[test]
fn without_real_locks_the_later_writer_takes_over_and_nothing_is_damaged() {
    for locks in [Locks::PerClient, Locks::Missing] {
        let site = Site::with_locks(locks);
        site.run(2, |rank| {
            let solo = Communicator::solo();
            let mut series = rank.series().keep(1).open(&solo, site.path("run"))?;
            for (writer, step) in [(0, 1), (1, 2), (0, 3), (1, 4)] {
                rank.barrier()?;
                match (rank.rank() == writer, step) {
                    (true, 3) => assert_says(&save(&solo, &mut series, step).unwrap_err(), "has taken over"),
                    (true, _) => save(&solo, &mut series, step)?,
                    (false, _) => {}
                }
            }
            rank.barrier()?;
            assert_eq!((resume(&solo, &mut series)?, series.steps()?), (Some(4), vec![4]));
            series.close()
        });
    }
}

#[test]
fn writers_that_race_without_locks_damage_nothing() {
    for _ in 0..5 {
        let site = Site::with_locks(Locks::PerClient);
        site.run(2, |rank| {
            let solo = Communicator::solo();
            let mut series = rank.series().keep(1).open(&solo, site.path("run"))?;
            rank.barrier()?;
            let last_saved = (1..=4).take_while(|&step| save(&solo, &mut series, step).is_ok()).last();
            let newest_reported = rank.allreduce(last_saved, Option::max)?;
            assert!(resume(&solo, &mut series)? >= newest_reported);
            series.close()
        });
    }
}
