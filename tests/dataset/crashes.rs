//! Power cuts and failing storage at any moment of a run, on the simulated disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use fcoll::dataset::{Dataset, DatasetOptions, Format, Part, Schema, State};
use fcoll::storage::simulated::{Faults, SimulatedStorage};
use fcoll::{Block, Communicator, ErrorKind, Grid, Result};

use crate::support::{FORMATS, seeds, whole};

const ROWS: u64 = 5;
const COLUMNS: u64 = 7;
const STEPS: u64 = 6;

/// Chunks that span steps, shards that span chunks, and plain chunks.
fn schema() -> Schema {
    let field = ["time", "y", "x"];
    let schema = Schema::new().unlimited("time").dimension("y", ROWS).dimension("x", COLUMNS);
    let schema = schema.variable::<f64>("time", ["time"]);
    let schema = schema.variable::<f32>("sharded", field).chunks([2, 3, 4]).shards([4, 6, 4]).compressed();
    schema.variable::<f32>("plain", field).chunks([1, 5, 4]).shards([1, 5, 4])
}

fn options(format: Format, storage: SimulatedStorage) -> DatasetOptions {
    Dataset::options().format(format).storage(Arc::new(storage))
}

/// `era` tells a step that was written again from the one that was cut away.
fn append(comm: &Communicator, dataset: &mut Dataset, era: u64) -> Result<()> {
    let time = (100 * era + dataset.steps()) as f64;
    let block: Block = Grid::balanced(comm.size(), 2).block(comm.rank(), &[ROWS, COLUMNS]);
    let (part, values) = (Part::block(&[ROWS, COLUMNS], &block), vec![time; block.elements() as usize]);
    dataset.append(State::new().value("time", &time).array("sharded", &part, &values).array("plain", &part, &values))
}

/// What has been promised so far.
#[derive(Default)]
struct Promises {
    /// One more than the steps that must survive, or 0 until the dataset has been created.
    steps_and_one: AtomicU64,
}

fn simulate(comm: &Communicator, options: &DatasetOptions, promises: &Promises) -> Result<()> {
    let promise = |steps: u64| {
        if comm.rank() == 0 {
            promises.steps_and_one.store(steps + 1, Ordering::SeqCst);
        }
    };
    let mut dataset = options.create(comm, "run", &schema())?;
    promise(0);
    for step in 1..=STEPS {
        append(comm, &mut dataset, 0)?;
        if step % 3 != 2 {
            dataset.sync()?;
            promise(step);
        }
    }
    promise(3);
    dataset.truncate(3)?;
    (0..2).try_for_each(|_| append(comm, &mut dataset, 1))?;
    dataset.close()?;
    promise(5);
    Ok(())
}

/// Every step is whole, and a new one starts from the fill value.
fn check_survivor(comm: &Communicator, options: &DatasetOptions, promises: &Promises) -> Result<()> {
    let promised = promises.steps_and_one.load(Ordering::SeqCst).checked_sub(1);
    if promised.is_some() {
        assert!(Some(options.open(comm, "run")?.steps()) >= promised);
    }
    let mut dataset = options.open_or_create(comm, "run", &schema())?;
    let times = whole(&mut dataset, "time");
    assert!(times.len() as u64 >= promised.unwrap_or(0));
    assert!((0..).zip(&times).all(|(step, time)| time % 100.0 == f64::from(step)), "{times:?}");
    dataset.append(State::new())?;
    for name in ["sharded", "plain"] {
        let values = whole(&mut dataset, name);
        let steps: Vec<&[f64]> = values.chunks((ROWS * COLUMNS) as usize).collect();
        assert!(steps.iter().zip(&times).all(|(step, time)| step.iter().all(|value| value == time)), "{name}");
        assert!(steps[times.len()].iter().all(|value| value.is_nan()), "{name} has stale values");
    }
    dataset.close()
}

#[test]
fn a_power_cut_loses_no_synced_step_and_leaves_no_half_one() {
    for &format in FORMATS {
        let undisturbed = SimulatedStorage::new(0);
        fcoll::threads::run(3, |comm| simulate(&comm, &options(format, undisturbed.clone()), &Promises::default()))
            .unwrap();
        assert_eq!(undisturbed.violations(), [""; 0]);
        for seed in seeds(150) {
            println!("seed {seed} in {format}");
            let (storage, promises) = (SimulatedStorage::new(seed), Promises::default());
            storage.cut_power_after(Rng::with_seed(seed).u64(..undisturbed.operations()));
            let options = options(format, storage.clone());
            if let Err(error) = fcoll::threads::run(3, |comm| simulate(&comm, &options, &promises)) {
                assert_eq!(error.kind(), ErrorKind::Io, "{error}");
            }
            storage.restart();
            fcoll::threads::run(2, |comm| check_survivor(&comm, &options, &promises)).unwrap();
        }
    }
}

#[test]
fn a_failure_of_storage_reaches_every_rank_and_loses_no_synced_step() {
    for (seed, &format) in seeds(40).flat_map(|seed| FORMATS.iter().map(move |format| (seed, format))) {
        println!("seed {seed} in {format}");
        let (storage, promises) = (SimulatedStorage::new(seed), Promises::default());
        let verdicts = fcoll::threads::run(3, |comm| -> Result<_> {
            let harmless = Faults::harmless(3 * seed + comm.rank() as u64);
            let faults = Faults { no_space: 0.003, io_error: 0.001, failed_sync: 0.003, ..harmless };
            Ok(simulate(&comm, &options(format, storage.with_faults(faults)), &promises).err())
        });
        let verdicts = verdicts.unwrap();
        assert!(verdicts.iter().all(|verdict| *verdict == verdicts[0]), "{verdicts:?}");
        storage.restart();
        fcoll::threads::run(2, |comm| check_survivor(&comm, &options(format, storage.clone()), &promises)).unwrap();
    }
}
