//! What is particular to netCDF classic: its types, its limits, its one writer, and what a crash leaves of it.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;

use fcoll::array::{Complex, f16};
use fcoll::dataset::{Dataset, DatasetOptions, Format, Part, Restore, Schema, State};
use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{Block, Communicator, Element, ErrorKind, Result};

use crate::support::{assert_mentions, run, scratch, verdict};

pub fn classic() -> DatasetOptions {
    Dataset::options().format(Format::NetcdfClassic)
}

pub fn whole<T: Element + Default>(dataset: &mut Dataset, name: &str) -> Vec<T> {
    let mut values = Vec::new();
    dataset.read(Restore::new().whole(name, &mut values)).unwrap();
    values
}

fn counter() -> Schema {
    Schema::new().unlimited("t").dimension("x", 3).variable::<i32>("count", ["t"]).variable::<i16>("map", ["x"]).fill(9)
}

fn count_to(dataset: &mut Dataset, end: i32) -> Result<()> {
    (dataset.steps() as i32..end).try_for_each(|step| dataset.append(State::new().value("count", &step)))
}

fn create_counter(path: &Path, steps: i32) {
    let mut dataset = classic().create(&Communicator::solo(), path, &counter()).unwrap();
    count_to(&mut dataset, steps).and_then(|()| dataset.close()).unwrap();
}

#[test]
fn booleans_complex_numbers_and_half_floats_come_back_and_resume() {
    let (_guard, path) = scratch();
    let schema = Schema::new().unlimited("t").dimension("x", 2).variable::<bool>("wet", ["t", "x"]);
    let schema =
        schema.variable::<Complex<f64>>("wave", ["t"]).fill(Complex::new(7.0, 7.0)).variable::<f16>("half", ["t"]);
    let comm = Communicator::solo();
    let (wave, half) = (Complex::new(1.0, -2.0), f16::from_f32(0.375));
    for state in
        [State::new().replicated("wet", &[true, false]).value("wave", &wave), State::new().value("half", &half)]
    {
        let mut dataset = classic().open_or_create(&comm, &path, &schema).unwrap();
        dataset.append(state).and_then(|()| dataset.close()).unwrap();
    }
    let mut dataset = Dataset::open(&comm, &path).unwrap();
    assert_eq!(dataset.schema().dimensions(), schema.dimensions());
    for name in ["wet", "wave"] {
        let (found, declared) = (dataset.schema().find(name).unwrap(), schema.find(name).unwrap());
        assert_eq!((found.element(), found.attributes()), (declared.element(), declared.attributes()));
    }
    assert_eq!(whole::<bool>(&mut dataset, "wet"), [true, false, false, false]);
    assert_eq!(whole::<Complex<f64>>(&mut dataset, "wave"), [wave, Complex::new(7.0, 7.0)]);
    assert!(matches!(whole::<f16>(&mut dataset, "half")[..], [first, second] if first.is_nan() && second == half));
}

#[test]
fn what_the_format_cannot_hold_is_refused_and_the_old_file_stays() {
    let (directory, path) = scratch();
    create_counter(&path, 2);
    let before = fs::read(&path).unwrap();
    let with_x = || Schema::new().dimension("x", 1 << 20);
    let cases = [
        (with_x().variable::<f32>("surface/wind", ["x"]), "no groups"),
        (with_x().variable::<i128>("wide", ["x"]), "no type that holds i128"),
        (with_x().variable::<f32>("-wind", ["x"]), "begins with a letter"),
        (with_x().attribute("m/s", 1), "has no `/`"),
        (with_x().dimension("none", 0), "can be empty"),
        (with_x().variable::<Complex<f32>>("z", ["x"]).fill(Complex::new(0_f32, 1.0)), "both parts"),
        (with_x().variable::<f32>("a", ["x"; 3]).variable::<f32>("b", ["x"; 3]), "beyond the largest file"),
    ];
    for (schema, cause) in cases {
        assert_mentions(&verdict(2, |comm| classic().create(comm, &path, &schema)), cause);
    }
    assert_eq!((fs::read(&path).unwrap(), fs::read_dir(&directory).unwrap().count()), (before, 1));

    let missing = directory.path().join("missing/run.nc");
    assert_eq!(verdict(2, |comm| classic().create(comm, &missing, &counter())).path(), Some(&*missing));
}

#[test]
fn a_step_beyond_the_largest_file_is_refused_and_costs_no_other() {
    let (_guard, path) = scratch();
    run(2, |comm| {
        let mut dataset = classic().create(comm, &path, &counter())?;
        count_to(&mut dataset, 2)?;
        assert_mentions(&dataset.write_at(1 << 61, State::new().value("count", &0)).unwrap_err(), "past the limit");
        dataset.close()?;
        assert_eq!(whole::<i32>(&mut Dataset::open(comm, &path)?, "count"), [0, 1]);
        Ok(())
    });
}

#[test]
fn a_file_that_is_cut_short_is_damaged_also_while_it_is_open() {
    let (_guard, path) = scratch();
    create_counter(&path, 3);
    let mut dataset = Dataset::open(&Communicator::solo(), &path).unwrap();
    let file = fs::File::options().write(true).open(&path).unwrap();
    file.set_len(file.metadata().unwrap().len() - 1).unwrap();
    let error = dataset.read(Restore::new().whole("count", &mut Vec::<i32>::new())).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Damaged);
    assert_mentions(&verdict(2, |comm| Dataset::open_to_append(comm, &path)), "cut short: variable \"count\"");
}

#[test]
fn a_second_writer_is_refused_and_a_reader_sees_the_synced_steps() {
    let (_guard, path) = scratch();
    let comm = Communicator::solo();
    let mut writer = classic().create(&comm, &path, &counter()).unwrap();
    count_to(&mut writer, 1).unwrap();
    let mut early = Dataset::open(&comm, &path).unwrap();
    assert_eq!((early.steps(), whole::<i16>(&mut early, "map")), (0, vec![9; 3]));

    count_to(&mut writer, 2).and_then(|()| writer.sync()).and_then(|()| count_to(&mut writer, 3)).unwrap();
    assert_eq!(whole::<i32>(&mut Dataset::open(&comm, &path).unwrap(), "count"), [0, 1]);
    assert_mentions(&verdict(2, |comm| Dataset::open_to_append(comm, &path)), "another writer");
    assert_mentions(&verdict(2, |comm| classic().create(comm, &path, &counter())), "another writer");
    writer.close().unwrap();
    assert_eq!(Dataset::open_to_append(&comm, &path).unwrap().steps(), 3);
}

#[test]
fn creating_replaces_the_file_behind_a_link_and_keeps_its_permissions() {
    let (directory, path) = scratch();
    create_counter(&path, 1);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    let link = directory.path().join("link.nc");
    symlink(&path, &link).unwrap();
    create_counter(&link, 2);
    assert!(link.is_symlink());
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(Dataset::open(&Communicator::solo(), &path).unwrap().steps(), 2);
}

#[test]
fn a_crash_before_the_first_sync_leaves_fill_values() {
    let comm = Communicator::solo();
    let element = |index| Part::block(&[3], &Block { start: vec![index], shape: vec![1] });
    for seed in 0..8 {
        let disk = SimulatedStorage::new(seed);
        let options = classic().storage(Arc::new(disk.clone()));
        let mut dataset = options.create(&comm, "run.nc", &counter()).unwrap();
        dataset.append(State::new().array("map", &element(1), &[1_i16])).unwrap();
        disk.restart();
        dataset.close().unwrap_err();

        assert_eq!(whole::<i16>(&mut options.open(&comm, "run.nc").unwrap(), "map"), [9; 3]);
        let mut dataset = options.open_to_append(&comm, "run.nc").unwrap();
        dataset.write(State::new().array("map", &element(0), &[2_i16])).and_then(|()| dataset.close()).unwrap();
        assert_eq!(whole::<i16>(&mut options.open(&comm, "run.nc").unwrap(), "map"), [2, 9, 9]);
    }
}

#[test]
fn a_jump_over_many_records_fills_them_all() {
    let (_guard, path) = scratch();
    // So many stretches of fill values that the records take several calls.
    let names: Vec<String> = (0..3000).map(|number| format!("v{number}")).collect();
    let declare = |schema: Schema, (name, fill)| schema.variable::<i64>(name, ["t"]).fill(fill);
    let schema = names.iter().zip(0_i64..).fold(Schema::new().unlimited("t"), declare);
    let mut dataset = classic().create(&Communicator::solo(), &path, &schema).unwrap();
    dataset.write_at(49, State::new().value("v5", &-1)).unwrap();
    assert_eq!(whole::<i64>(&mut dataset, "v5"), [vec![5; 49], vec![-1]].concat());
    assert_eq!(whole::<i64>(&mut dataset, "v2999"), [2999; 50]);
    dataset.close().unwrap();
}
