//! What each call does and refuses, in every format.

use std::path::Path;

use fcoll::array::{Complex, f16};
use fcoll::dataset::{Attribute, Dataset, DatasetOptions, Format, Part, Restore, Schema, State};
use fcoll::{Communicator, Error, ErrorKind, Hyperslab, Result};

use crate::support::{FORMATS, are_same, directory, refused, run, whole};

fn in_each_format(ranks: usize, body: impl Fn(&Communicator, &DatasetOptions, &Path) -> Result<()> + Sync) {
    for &format in FORMATS {
        println!("in {format}");
        let directory = directory();
        run(ranks, |comm| body(comm, &Dataset::options().format(format), &directory.path().join("data")));
    }
}

fn series() -> Schema {
    let schema = Schema::new().unlimited("time").dimension("x", 6);
    schema.variable::<f64>("time", ["time"]).variable::<i16>("level", ["time", "x"]).variable::<f32>("x", ["x"])
}

fn append_step(comm: &Communicator, dataset: &mut Dataset) -> Result<()> {
    let (time, part) = (dataset.steps() as f64, Part::balanced(comm, &[6]));
    let levels = vec![time as i32; part.memory_elements() as usize];
    dataset.append(State::new().value("time", &time).array("level", &part, &levels))
}

#[test]
fn a_schema_comes_back_with_its_attributes() {
    in_each_format(2, |comm, options, path| {
        let schema = Schema::new().attribute("title", "Föhn, 007").attribute("years", [1999_i32, 2027]);
        let schema = schema.unlimited("time").dimension("x", 3).variable::<f32>("wind", ["time", "x"]);
        options.create(comm, path, &schema.attribute("units", "m/s").attribute("scale", 0.5).fill(-9.0))?.close()?;

        let dataset = Dataset::open(comm, path)?;
        let (schema, wind) = (dataset.schema(), dataset.schema().find("wind").unwrap());
        let numbers = |attribute: Option<&Attribute>| attribute.unwrap().numbers().unwrap().to_vec::<f64>().unwrap();
        assert_eq!(schema.attributes().get("title").and_then(Attribute::text), Some("Föhn, 007"));
        assert_eq!(numbers(schema.attributes().get("years")), [1999.0, 2027.0]);
        assert_eq!(schema.unlimited_dimension().unwrap().name(), "time");
        assert_eq!((wind.dimensions(), dataset.shape("wind")?), (&["time", "x"].map(String::from)[..], vec![0, 3]));
        assert_eq!(wind.attributes().get("units").and_then(Attribute::text), Some("m/s"));
        assert_eq!((numbers(wind.attributes().get("scale")), wind.fill().to_vec::<f32>()?), (vec![0.5], vec![-9.0]));
        Ok(())
    });
}

#[test]
fn a_refused_call_changes_nothing() {
    use ErrorKind::{InvalidInput, Mismatch};
    in_each_format(3, |comm, options, path| {
        let mut dataset = options.create(comm, path, &series())?;
        append_step(comm, &mut dataset)?;
        let (rank, all, six) = (comm.rank(), Part::all(&[6]), [1_i32; 6]);
        let level = || State::new().array("level", &all, &six);
        refused(dataset.append(State::new().value("tiem", &1.0)), InvalidInput, "no variable \"tiem\"; it has [\"");
        refused(dataset.append(State::new().replicated("level", &[1; 5])), InvalidInput, "has shape [6]");
        refused(dataset.append(State::new().value("time", &(rank as f64))), Mismatch, "variable \"time\"");
        refused(dataset.append(if rank == 1 { State::new() } else { level() }), Mismatch, "rank 1 has nothing");
        refused(dataset.append(level().array("level", &all, &six)), InvalidInput, "given twice");
        refused(dataset.append(level().metadata("note", "text")), InvalidInput, "attributes");
        refused(dataset.write(level()), InvalidInput, "write_at");
        refused(dataset.write_at(rank as u64, level()), Mismatch, "the step");
        refused(dataset.write_at(u64::MAX, level()), InvalidInput, "limit");
        refused(dataset.write_at(1 << 61, level()), InvalidInput, "limit");
        let too_high = [if rank == 2 { 40_000 } else { 1 }; 6];
        let error = refused(dataset.append(State::new().array("level", &all, &too_high)), InvalidInput, "40000");
        assert_eq!((error.rank(), error.path()), (Some(2), Some(path)));
        refused(dataset.truncate(2), InvalidInput, "the dataset has 1");
        refused(dataset.read_at(1, Restore::new().value("time", &mut 0.0)), InvalidInput, "no step 1");
        refused(dataset.read(Restore::new().value("time", &mut 0.0)), InvalidInput, "read_at");

        append_step(comm, &mut dataset)?;
        dataset.close()?;
        let mut dataset = Dataset::open(comm, path)?;
        refused(dataset.append(level()), InvalidInput, "opened to read");
        refused(dataset.read(Restore::new().whole("x", &mut Vec::<u8>::new())), InvalidInput, "variable \"x\"");
        assert_eq!(whole(&mut dataset, "level"), [[0.0; 6], [1.0; 6]].concat());
        Ok(())
    });
}

#[test]
fn a_wrong_schema_is_refused_before_anything_is_created() {
    let x = || Schema::new().unlimited("t").dimension("x", 4);
    let cases = [
        (x().variable::<f32>("v", ["y"]), "\"y\" has not been declared"),
        (x().variable::<f32>("v", ["x", "t"]), "must be its first"),
        (x().variable::<[f32; 3]>("v", ["x"]), "give each field a variable"),
        (x().variable::<f32>("v", ["x"]).variable::<f32>("v", ["x"]), "taken"),
        (x().variable::<f32>("../v", ["x"]), "dots"),
        (x().variable::<u8>("v", ["x"]).fill(300), "fill value"),
        (x().variable::<u8>("v", ["x"]).chunks([0]), "cannot have chunks"),
        (x().variable::<u8>("v", ["x"]).chunks([1 << 40]), "1 GiB"),
        (x().unlimited("u"), "only one dimension"),
        (x().compressed(), "must follow"),
    ];
    in_each_format(2, |comm, options, path| {
        for (schema, words) in &cases {
            refused(options.create(comm, path, schema), ErrorKind::InvalidInput, words);
        }
        let own = Schema::new().dimension("x", 1 + comm.rank() as u64).variable::<f32>("v", ["x"]);
        refused(options.create(comm, path, &own), ErrorKind::Mismatch, "f32 (x = 2)");
        refused(Dataset::create(comm, path, &x()), ErrorKind::InvalidInput, ".zarr");
        assert_eq!(Dataset::open(comm, path).unwrap_err().io_kind(), Some(std::io::ErrorKind::NotFound));
        Ok(())
    });
}

#[test]
fn a_run_resumes_only_what_it_recognises() {
    in_each_format(2, |comm, options, path| {
        let mut dataset = options.open_or_create(comm, path, &series())?;
        (0..3).try_for_each(|_| append_step(comm, &mut dataset))?;
        refused(options.open_to_append(comm, path), ErrorKind::InvalidInput, "another writer");
        refused(options.create(comm, path, &series()), ErrorKind::InvalidInput, "another writer");
        dataset.close()?;

        let other = Schema::new().unlimited("time").dimension("x", 7).variable::<i16>("level", ["time", "x"]);
        refused(options.open_or_create(comm, path, &other), ErrorKind::InvalidInput, "x = 6), not i16 (time, x = 7)");
        let mut dataset = options.open_or_create(comm, path, &series())?;
        dataset.truncate(1)?;
        dataset.append(State::new())?;
        assert!(are_same(&whole(&mut dataset, "time"), &[0.0, f64::NAN]));
        dataset.close()?;
        assert_eq!(options.create(comm, path, &other)?.steps(), 0);
        Ok(())
    });
}

#[test]
fn readers_see_steps_once_they_are_synced() {
    in_each_format(2, |comm, options, path| {
        let mut dataset = options.create(comm, path, &series())?;
        for step in 0..3 {
            append_step(comm, &mut dataset)?;
            assert_eq!(Dataset::open(comm, path)?.steps(), step);
            dataset.sync()?;
            assert_eq!(whole(&mut Dataset::open(comm, path)?, "time").last(), Some(&(step as f64)));
        }
        dataset.close()
    });
}

#[test]
fn steps_that_are_read_in_turn_are_right_also_where_the_turn_breaks() {
    const LENGTH: usize = 10_000;
    in_each_format(2, |comm, options, path| {
        let schema = Schema::new().unlimited("time").dimension("x", LENGTH as u64).variable::<f64>("v", ["time", "x"]);
        let mut dataset = options.create(comm, path, &schema.variable::<f64>("time", ["time"]))?;
        let mut times: Vec<f64> = (0..12).map(f64::from).collect();
        for time in &times {
            dataset.append(State::new().value("time", time).replicated("v", &vec![*time; LENGTH]))?;
        }
        for (turn, step) in [0, 1, 2, 3, 4, 5, 6, 7, 3, 5, 7, 9, 11, 11, 11, 11, 0].into_iter().enumerate() {
            if turn == 4 {
                times[5] = -1.0;
                dataset.write_at(5, State::new().value("time", &-1.0).replicated("v", &vec![-1.0; LENGTH]))?;
            }
            let (mut time, mut values) = (0.5, Vec::<f64>::new());
            dataset.read_at(step as u64, Restore::new().value("time", &mut time).whole("v", &mut values))?;
            assert!(time == times[step] && values == vec![time; LENGTH], "step {step}");
        }
        dataset.close()
    });
}

#[test]
fn dropping_a_dataset_keeps_its_steps() {
    for &format in FORMATS {
        let directory = directory();
        let path = directory.path().join("data");
        run(3, |comm| {
            let mut dataset = Dataset::options().format(format).create(comm, &path, &series())?;
            append_step(comm, &mut dataset)?;
            dataset.append_in_background(State::new().value("time", &7.0))
        });
        assert_eq!(run(1, |comm| Ok(whole(&mut Dataset::open(comm, &path)?, "time"))), [[0.0, 7.0]]);
    }
}

#[test]
fn a_rank_that_leaves_early_fails_the_others_with_its_own_cause() {
    for (&format, goes_to_barrier) in FORMATS.iter().flat_map(|format| [(format, false), (format, true)]) {
        let directory = directory();
        let outcome = fcoll::threads::run(3, |comm| {
            let mut dataset = Dataset::options().format(format).create(&comm, directory.path().join("d"), &series())?;
            append_step(&comm, &mut dataset)?;
            if comm.rank() == 1 {
                return Err(Error::invalid("the solver diverged"));
            }
            if goes_to_barrier { comm.barrier() } else { append_step(&comm, &mut dataset) }
        });
        refused(outcome, ErrorKind::InvalidInput, "the solver diverged");
    }
}

#[test]
fn a_gap_keeps_its_fill_where_chunks_are_cut_finer_than_the_writes() {
    in_each_format(1, |comm, options, path| {
        let schema = Schema::new().dimension("x", 8).variable::<f64>("v", ["x"]).chunks([3]).fill(9.0);
        let mut dataset = options.create(comm, path, &schema)?;
        let part = Part::slab(&[8], &Hyperslab::new(&[0], &[4], &[2], &[2]));
        dataset.write(State::new().array("v", &part, &[1.0, 2.0, 3.0, 4.0]))?;
        assert_eq!(whole(&mut dataset, "v"), [1.0, 2.0, 9.0, 9.0, 3.0, 4.0, 9.0, 9.0]);
        dataset.close()
    });
}

#[test]
fn particles_go_in_rank_order() {
    in_each_format(3, |comm, options, path| {
        let schema = Schema::new().unlimited("time").dimension("particle", 4).dimension("axis", 2);
        let schema = schema.variable::<f64>("position", ["time", "particle", "axis"]).fill(-1.0);
        let mut dataset = options.create(comm, path, &schema)?;
        let positions = vec![[comm.rank() as f64; 2]; comm.rank()];
        dataset.append(State::new().per_rank("position", positions.as_flattened()))?;
        refused(dataset.append(State::new().per_rank("position", &[0.0; 4])), ErrorKind::InvalidInput, "room for 4");
        assert_eq!(whole(&mut dataset, "position"), [1.0, 1.0, 2.0, 2.0, 2.0, 2.0, -1.0, -1.0]);
        let mut own: Vec<f64> = Vec::new();
        dataset.read_at(0, Restore::new().per_rank("position", &mut own))?;
        assert_eq!(own, [&[1.0, 1.0][..], &[2.0, 2.0], &[2.0, 2.0, -1.0, -1.0]][comm.rank()]);
        dataset.close()?;

        let mut events =
            options.create(comm, path, &Schema::new().unlimited("event").variable::<u8>("id", ["event"]))?;
        (0..2).try_for_each(|_| events.append(State::new().per_rank("id", &vec![comm.rank() as u8; comm.rank()])))?;
        events.append(State::new().per_rank("id", &[0_u8; 0]))?;
        assert_eq!(whole(&mut events, "id"), [1.0, 2.0, 2.0, 1.0, 2.0, 2.0]);
        events.close()
    });
}

#[test]
fn booleans_halves_and_complex_numbers_come_back() {
    let directory = directory();
    run(2, |comm| {
        let schema = Schema::new().dimension("x", 2).dimension("none", 0).variable::<bool>("mask", ["x"]);
        let schema = schema.variable::<f16>("half", ["x"]).variable::<Complex<f32>>("wave", ["x"]).compressed();
        let mut dataset =
            Dataset::create(comm, directory.path().join("a.ZARR/"), &schema.variable::<u8>("empty", ["none"]))?;
        let (mask, half, wave) = ([true, false], [f16::from_f32(0.5); 2], [Complex::new(1.0_f32, -2.0); 2]);
        dataset.write(State::new().replicated("mask", &mask).replicated("half", &half).replicated("wave", &wave))?;
        refused(dataset.append(State::new()), ErrorKind::InvalidInput, "no unlimited dimension");

        let (mut read_mask, mut read_wave) = ([false; 2], [Complex::new(0.0_f64, 0.0); 2]);
        dataset.read(Restore::new().replicated("mask", &mut read_mask).replicated("wave", &mut read_wave))?;
        assert_eq!((dataset.format(), read_mask, read_wave[1]), (Format::Zarr, mask, Complex::new(1.0, -2.0)));
        assert_eq!((whole(&mut dataset, "half"), whole(&mut dataset, "empty")), (vec![0.5; 2], vec![]));
        dataset.close()
    });
}
