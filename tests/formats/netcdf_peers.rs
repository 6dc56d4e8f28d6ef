//! netCDF classic files exchanged with netCDF4, xarray, scipy and `ncdump`. `.ci/formats.sh` runs these tests.

use std::path::Path;
use std::process::Command;

use fcoll::array::Complex;
use fcoll::dataset::{Attribute, Dataset, Format, Part, Schema, State};
use fcoll::{Communicator, Result};

use crate::netcdf::{classic, whole};
use crate::support::run;

fn python(function: &str, directory: &Path) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/python/netcdf_peer.py");
    assert!(Command::new("python").arg(script).arg(function).arg(directory).status().unwrap().success());
}

/// Each element holds its flat index.
fn indices(count: usize) -> Vec<f64> {
    (0..count).map(|index| index as f64).collect()
}

fn check_and_append(comm: &Communicator, path: &Path) -> Result<()> {
    let mut dataset = Dataset::open_to_append(comm, path)?;
    assert_eq!((dataset.format(), dataset.steps()), (Format::NetcdfClassic, 2), "{}", path.display());
    let schema = dataset.schema().clone();
    assert_eq!(schema.attributes().get("title").and_then(Attribute::text), Some("odd length"));
    for variable in schema.variables().iter().filter(|variable| !variable.is_text()) {
        let count = variable.shape(2).iter().product::<u64>() as usize;
        assert_eq!(whole::<f64>(&mut dataset, variable.name()), indices(count), "{}", path.display());
    }
    let count = schema.find("count").unwrap();
    assert_eq!(count.attributes().get("range").unwrap().numbers().unwrap().to_vec::<f64>()?, [0.5, 8.0]);
    assert_eq!(schema.unreadable(), []);
    if schema.find("label").is_some() {
        assert_eq!(whole::<u8>(&mut dataset, "label"), b"aaaaaa");
    }
    dataset.append(State::new().replicated("count", &[6, 7, 8]))?;
    dataset.close()
}

#[test]
#[ignore = "needs netCDF4, xarray and scipy"]
fn other_programs_files_are_read_and_appended_to() {
    let directory = tempfile::tempdir().unwrap();
    python("write", directory.path());
    let paths: Vec<_> = std::fs::read_dir(&directory).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), 12);
    for path in paths {
        run(2, |comm| check_and_append(comm, &path));
    }
    python("check_appended", directory.path());
}

#[test]
#[ignore = "needs netCDF4, xarray and ncdump"]
fn other_programs_read_every_type() {
    let directory = tempfile::tempdir().unwrap();
    let grid = ["t", "y", "x"];
    let schema = Schema::new().attribute("title", "Föhn").attribute("empty", "").attribute("levels", [1_u16, 2, 3]);
    let schema = schema.unlimited("t").dimension("y", 3).dimension("x", 5);
    let schema = schema.variable::<i8>("i1", grid).variable::<i16>("i2", grid).variable::<i32>("i4", grid);
    let schema = schema.variable::<u8>("u1", grid).variable::<u16>("u2", grid).variable::<u32>("u4", grid);
    let schema = schema.variable::<i64>("i8", grid).variable::<u64>("u8", grid);
    let schema = schema.variable::<f32>("f4", grid).variable::<f64>("f8", grid).attribute("units", "°C");
    let numbers: Vec<String> = schema.variables().iter().map(|variable| variable.name().into()).collect();
    let schema = schema.variable::<bool>("wet", ["x"]).variable::<Complex<f32>>("wave", ["t"]);
    let schema = schema.variable::<i16>("missing", ["y"]).fill(-5).variable::<f64>("scalar", []);
    run(3, |comm| {
        let mut dataset = classic().create(comm, directory.path().join("types.nc"), &schema)?;
        let (part, values) = (Part::all(&[2, 3, 5]), indices(30));
        let state = numbers.iter().fold(State::new(), |state, name| state.array(name, &part, &values));
        let waves = [Complex::new(1_f32, 2.0), Complex::new(3.0, 4.0)];
        let state = state.replicated("wave", &waves).replicated("wet", &[true, false, false, true, true]);
        dataset.append(state.value("scalar", &0.5))?;
        dataset.close()?;

        let alone = Schema::new().unlimited("t").dimension("x", 3).variable::<i8>("only", ["t", "x"]);
        let mut dataset = classic().create(comm, directory.path().join("unpadded.nc"), &alone)?;
        dataset.append(State::new().replicated_from("only", &[3, 3], &indices(9)))?;
        dataset.close()?;
        classic().create(comm, directory.path().join("empty.nc"), &Schema::new())?.close()
    });
    python("check_types", directory.path());
}
