//! Commits: power cuts, the reuse of space, and readers beside a writer.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use fcoll::dataset::{Dataset, Schema};
use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{Communicator, Hints, Result, threads};

use crate::support::{check_values, on, write_rows, write_steps};

const PATH: &str = "run.nc";

/// Appending rewrites the chunks of `time` and `deflated`, and gives `fine` a new leaf every third step.
fn schema() -> Schema {
    let schema = Schema::new().unlimited("time").dimension("x", 20).variable::<f64>("time", ["time"]);
    let schema = schema.variable::<f32>("deflated", ["time", "x"]).chunks([3, 16]).compressed();
    schema.variable::<u8>("fine", ["time", "x"]).chunks([1, 1]).checksum(false)
}

#[test]
fn a_power_cut_leaves_exactly_one_commit() -> Result<()> {
    /// The steps of each commit. A writer starts anew before the last two.
    const COMMITS: [u64; 8] = [0, 2, 3, 7, 4, 5, 8, 9];
    let run = |storage: &SimulatedStorage, done: &AtomicU64| {
        threads::run(2, |comm| {
            let mut dataset = on(storage).create(&comm, PATH, &schema())?;
            for (number, &[before, steps]) in (1..).zip(COMMITS.array_windows()) {
                done.store(number, SeqCst);
                if number == 6 {
                    dataset.close()?;
                    dataset = on(storage).open_to_append(&comm, PATH)?;
                }
                match steps < before {
                    true => dataset.truncate(steps)?,
                    false => write_steps(&comm, &mut dataset, before..steps).and_then(|()| dataset.sync())?,
                }
            }
            dataset.close()
        })
    };
    let unbroken = SimulatedStorage::new(0);
    run(&unbroken, &AtomicU64::new(0))?;
    for operations in (0..unbroken.operations()).step_by(2) {
        let (storage, done) = (SimulatedStorage::new(operations), AtomicU64::new(0));
        storage.cut_power_after(operations);
        let _ = run(&storage, &done);
        storage.restart();
        let (comm, done) = (Communicator::solo(), done.into_inner() as usize);
        if done == 0 && storage.contents(PATH).is_err() {
            continue;
        }
        let mut dataset = on(&storage).open(&comm, PATH)?;
        let steps = dataset.steps();
        assert!(COMMITS[done.saturating_sub(1)..=done].contains(&steps), "{steps} steps after {done} commits");
        check_values(&mut dataset)?;

        let mut dataset = on(&storage).open_to_append(&comm, PATH)?;
        write_steps(&comm, &mut dataset, steps..steps + 1)?;
        check_values(&mut dataset)?;
        dataset.close()?;
    }
    Ok(())
}

#[test]
fn syncing_reopening_and_cutting_back_leak_no_space() -> Result<()> {
    let (comm, storage) = (Communicator::solo(), SimulatedStorage::new(0));
    on(&storage).create(&comm, PATH, &schema())?.close()?;
    let mut sizes = Vec::new();
    for round in 0..30 {
        let mut dataset = on(&storage).open_to_append(&comm, PATH)?;
        if round % 3 == 2 {
            dataset.truncate(7)?;
        }
        for first_step in [0, 4, 8] {
            write_steps(&comm, &mut dataset, first_step..first_step + 4)?;
            dataset.sync()?;
        }
        check_values(&mut dataset)?;
        dataset.close()?;
        sizes.push(storage.contents(PATH)?.len());
    }
    let largest_early = sizes[..6].iter().max().unwrap();
    assert!(sizes.iter().all(|&size| size < largest_early * 3 / 2), "{sizes:?}");
    Ok(())
}

#[test]
fn cutting_back_shrinks_the_file() -> Result<()> {
    let (comm, storage) = (Communicator::solo(), SimulatedStorage::new(0));
    let schema = Schema::new().unlimited("time").dimension("x", 4096).variable::<f64>("time", ["time"]);
    let mut dataset = on(&storage).create(&comm, PATH, &schema.variable::<f64>("field", ["time", "x"]))?;
    write_steps(&comm, &mut dataset, 0..40)?;
    dataset.truncate(2)?;
    assert!(storage.contents(PATH)?.len() < 3 * 8 * 4096);
    check_values(&mut dataset)
}

#[test]
fn a_reader_keeps_its_steps_while_a_writer_reuses_their_space() -> Result<()> {
    let (comm, storage) = (Communicator::solo(), SimulatedStorage::new(0));
    let mut writer = on(&storage).create(&comm, PATH, &schema())?;
    write_steps(&comm, &mut writer, 0..2)?;
    writer.sync()?;
    let mut reader = on(&storage).open(&comm, PATH)?;
    for step in 2..12 {
        write_steps(&comm, &mut writer, step..step + 1)?;
        check_values(&mut reader)?;
        writer.sync()?;
    }
    assert_eq!(reader.steps(), 2);
    writer.truncate(1)?;
    let error = check_values(&mut reader).unwrap_err();
    assert!(error.cause().contains("cut it back to 1 steps"), "{error}");
    Ok(())
}

#[test]
fn readers_that_race_a_writer_never_get_a_wrong_value() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join(PATH);
    let mut writer = Dataset::create(&Communicator::solo(), &path, &schema())?;
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            threads::run(2, |comm| {
                while !comm.allreduce(is_done.load(SeqCst), |a, b| a || b)? {
                    check_values(&mut Dataset::open(&comm, &path)?)?;
                }
                Ok(())
            })
        });
        let comm = Communicator::solo();
        let written = (0..100).try_for_each(|step| {
            write_steps(&comm, &mut writer, step..step + 1)?;
            write_rows(&comm, &mut writer, &schema().variables()[2], 0..1)?;
            writer.sync()
        });
        is_done.store(true, SeqCst);
        written.and(reader.join().unwrap().map(drop))
    })
}

#[test]
fn space_that_was_allocated_ahead_is_given_back_without_a_close() -> Result<()> {
    const STEP_BYTES: u64 = 256 << 10;
    let (comm, storage) = (Communicator::solo(), SimulatedStorage::new(0));
    let schema = Schema::new().unlimited("time").dimension("x", STEP_BYTES / 8).variable::<f64>("field", ["time", "x"]);
    let mut dataset = on(&storage).hints(Hints::new().set("direct", true)).create(&comm, PATH, &schema)?;
    write_steps(&comm, &mut dataset, 0..1)?;
    dataset.sync()?;
    assert!(storage.contents(PATH)?.len() as u64 > 2 * STEP_BYTES);
    drop(dataset);
    assert!((storage.contents(PATH)?.len() as u64) < 2 * STEP_BYTES);
    check_values(&mut on(&storage).open(&comm, PATH)?)
}

#[test]
fn a_second_writer_is_refused() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let (comm, path) = (Communicator::solo(), directory.path().join(PATH));
    let first = Dataset::create(&comm, &path, &schema())?;
    for second in [Dataset::open_to_append(&comm, &path), Dataset::create(&comm, &path, &schema())] {
        assert!(second.unwrap_err().cause().contains("another writer"));
    }
    first.close()?;
    Dataset::open_to_append(&comm, &path)?.close()
}
