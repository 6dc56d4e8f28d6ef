//! Steps so long that their writes outlast the call, and their reads start before it.

use std::sync::Arc;

use fcoll::dataset::{Dataset, DatasetOptions, Format, Part, Restore, Schema, State};
use fcoll::storage::simulated::{Faults, SimulatedStorage};
use fcoll::{Communicator, ErrorKind, Hints, Result};

use crate::support::{FORMATS, directory, run, seeds};

/// A step is a little over 1 MiB, and ends inside a page.
const LENGTH: u64 = 135_001;

fn schema() -> Schema {
    Schema::new().unlimited("time").dimension("x", LENGTH).variable::<f64>("v", ["time", "x"])
}

fn options(format: Format) -> DatasetOptions {
    Dataset::options().format(format).hints(Hints::new().set("direct", true))
}

fn write(comm: &Communicator, dataset: &mut Dataset, step: u64, value: f64) -> Result<()> {
    let part = Part::balanced(comm, &[LENGTH]);
    dataset.write_at(step, State::new().array("v", &part, &vec![value; part.memory_elements() as usize]))
}

/// The one value that this rank's part of a step holds.
fn read(comm: &Communicator, dataset: &mut Dataset, step: u64) -> Result<f64> {
    let part = Part::balanced(comm, &[LENGTH]);
    let mut values = vec![-1.0; part.memory_elements() as usize];
    dataset.read_at(step, Restore::new().array("v", &part, &mut values))?;
    assert!(values.iter().all(|value| *value == values[0]), "step {step} is mixed");
    Ok(values[0])
}

#[test]
fn an_append_is_overwritten_and_read_at_once_and_a_failed_one_is_never_counted() {
    let mut closed_runs = 0;
    for (seed, &format) in seeds(8).flat_map(|seed| FORMATS.iter().map(move |format| (seed, format))) {
        println!("seed {seed} in {format}");
        let storage = SimulatedStorage::new(seed);
        let simulate = |comm: &Communicator| {
            let io_error = if seed % 2 == 0 { 0.0 } else { 0.01 };
            let faults = Faults { io_error, ..Faults::harmless(2 * seed + comm.rank() as u64) };
            let options = options(format).storage(Arc::new(storage.with_faults(faults)));
            let mut dataset = options.create(comm, "run", &schema())?;
            for (step, value) in [(0, 0.0), (1, 9.0), (1, 1.0), (2, 2.0)] {
                write(comm, &mut dataset, step, value)?;
            }
            assert_eq!(read(comm, &mut dataset, 2)?, 2.0);
            write(comm, &mut dataset, 3, 3.0)?;
            dataset.close()
        };
        let verdicts = fcoll::threads::run(2, |comm| -> Result<_> { Ok(simulate(&comm)) }).unwrap();
        assert_eq!(verdicts[0], verdicts[1]);
        closed_runs += usize::from(verdicts[0].is_ok());

        storage.restart();
        let check = |comm: Communicator| -> Result<()> {
            let Ok(mut dataset) = options(format).storage(Arc::new(storage.clone())).open(&comm, "run") else {
                assert!(verdicts[0].is_err());
                return Ok(());
            };
            assert!(dataset.steps() == 4 || verdicts[0].is_err());
            for step in 0..dataset.steps() {
                assert_eq!(read(&comm, &mut dataset, step)?, step as f64);
            }
            Ok(())
        };
        fcoll::threads::run(2, check).unwrap();
    }
    assert!(closed_runs >= FORMATS.len());
}

#[test]
fn a_lost_write_that_surfaces_in_a_read_is_never_counted() {
    for &format in FORMATS {
        let (storage, comm) = (SimulatedStorage::new(0), Communicator::solo());
        let options = options(format).storage(Arc::new(storage.clone()));
        let mut dataset = options.create(&comm, "run", &schema()).unwrap();
        storage.set_quota(LENGTH);
        let failed = write(&comm, &mut dataset, 0, 1.0).and_then(|()| read(&comm, &mut dataset, 0));
        assert_eq!(failed.unwrap_err().kind(), ErrorKind::Io, "in {format}");
        storage.set_quota(u64::MAX);
        assert!(dataset.close().is_err(), "in {format}");
        assert_eq!(options.open(&comm, "run").unwrap().steps(), 0, "in {format}");
    }
}

#[test]
fn a_closed_file_keeps_no_space_that_was_allocated_ahead() {
    for &format in FORMATS.iter().filter(|&&format| format != Format::Zarr) {
        let directory = directory();
        let path = directory.path().join("run");
        run(2, |comm| {
            let mut dataset = options(format).create(comm, &path, &schema())?;
            (0..3).try_for_each(|step| write(comm, &mut dataset, step, 1.0))?;
            dataset.close()
        });
        let file_bytes = path.metadata().unwrap().len();
        assert!(file_bytes < 4 * 8 * LENGTH, "{file_bytes} bytes in {format}");
    }
}

#[test]
fn reading_ahead_beside_a_writer_gives_each_value_old_or_new() {
    const STEPS: u64 = 8;
    for &format in FORMATS {
        let directory = directory();
        let path = directory.path().join("run");
        run(1, |comm| {
            let mut writer = options(format).create(comm, &path, &schema())?;
            (0..STEPS).try_for_each(|step| write(comm, &mut writer, step, step as f64))?;
            writer.sync()?;
            let mut reader = options(format).open(comm, &path)?;
            for step in 0..STEPS {
                if step == 4 {
                    // Each rewritten step may take the space of the one before.
                    for later in step..STEPS {
                        write(comm, &mut writer, later, later as f64 + 0.5)?;
                        writer.sync()?;
                    }
                }
                let mut values: Vec<f64> = Vec::new();
                reader.read_at(step, Restore::new().whole("v", &mut values))?;
                assert!(values.iter().all(|value| value.floor() == step as f64), "in {format}");
            }
            writer.close()
        });
    }
}

#[test]
fn steps_of_odd_shapes_read_back_in_any_order() {
    const STEPS: u64 = 5;
    // The rows of the first are longer than a chunk, and the second's steps end within a chunk.
    let shapes = [[2, 1, 131_075], [3, 211, 307]];
    let value = |step: u64, index: u64| (1_000_000 * step + index) as f64;
    for (shape, &format) in shapes.into_iter().flat_map(|shape| FORMATS.iter().map(move |format| (shape, format))) {
        let directory = directory();
        let path = directory.path().join("run");
        let schema = Schema::new().unlimited("t").dimension("z", shape[0]).dimension("y", shape[1]);
        let schema = schema.dimension("x", shape[2]).variable::<i16>("t", ["t"]).variable::<u8>("fixed", ["z"]);
        let schema = schema.variable::<f64>("v", ["t", "z", "y", "x"]);
        let step_of = |step| Vec::from_iter((0..shape.iter().product()).map(|index| value(step, index)));
        let mut dataset = options(format).create(&Communicator::solo(), &path, &schema).unwrap();
        for step in 0..STEPS {
            dataset.append(State::new().value("t", &step).array("v", &Part::all(&shape), &step_of(step))).unwrap();
        }
        dataset.close().unwrap();

        run(2, |comm| {
            let mut dataset = options(format).open(comm, &path)?;
            for step in (0..STEPS).chain([1, 1, 1]) {
                let (mut time, mut values) = (0_u64, Vec::<f64>::new());
                dataset.read_at(step, Restore::new().value("t", &mut time).whole("v", &mut values))?;
                assert!(time == step && values == step_of(step), "step {step} of {shape:?} in {format}");
            }
            Ok(())
        });
    }
}
