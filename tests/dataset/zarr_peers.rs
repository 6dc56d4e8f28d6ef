//! Zarr stores exchanged with zarr, xarray and TensorStore. `.ci/datasets.sh` runs these tests.

use std::path::Path;
use std::process::Command;

use fcoll::array::{Complex, f16};
use fcoll::dataset::{Attribute, Compression, Dataset, Part, Restore, Schema, State};
use fcoll::{ErrorKind, Grid};

use crate::support::{directory, refused, run, whole};

const SHAPE: [u64; 3] = [3, 90, 200];

fn python(function: &str, directory: &Path) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dataset/python/zarr_peer.py");
    assert!(Command::new("python").arg(script).arg(function).arg(directory).status().unwrap().success());
}

/// As in the script. In a float, the bytes are of every sort that a codec tells apart.
fn value(index: u64) -> f64 {
    (index / 64) as f64 + (index * index * 40_503 % 65_521) as f64 / 65_536.0
}

#[test]
#[ignore = "needs zarr, xarray and TensorStore"]
fn other_programs_read_what_fcoll_writes() {
    let directory = directory();
    let mut schema = Schema::new().attribute("title", "Föhn").unlimited("time");
    schema = schema.dimension("y", SHAPE[1]).dimension("x", SHAPE[2]);
    schema = schema.variable::<f64>("time", ["time"]).attribute("units", "days since 2027-01-01");
    schema = schema.variable::<f32>("missing", ["time"]).fill(-9.0).variable::<Complex<f32>>("wave", []);
    schema = schema.variable::<bool>("mask", []).variable::<f16>("half", []).variable::<i32>("inner/count", []);
    let compressions = [Compression::None, Compression::Default, Compression::Zstd(3), Compression::Deflate(1)];
    let mut fields = Vec::new();
    for (number, compression) in compressions.into_iter().enumerate() {
        for layout in ["default", "chunks", "shards"] {
            fields.push(format!("field_{number}_{layout}"));
            schema = schema.variable::<f64>(fields.last().unwrap(), ["time", "y", "x"]).compression(compression);
            schema = match layout {
                "chunks" => schema.chunks([2, 64, 150]).shards([2, 64, 150]).checksum(false),
                "shards" => schema.chunks([1, 7, 30]).shards([2, 28, 90]),
                _ => schema,
            };
        }
    }
    run(3, |comm| {
        let mut dataset = Dataset::create(comm, directory.path().join("ours.zarr"), &schema)?;
        let scalars = State::new().value("mask", &true).value("half", &0.5).value("inner/count", &7);
        dataset.write(scalars.value("wave", &const { Complex::new(1.0, -2.0) }))?;
        let block = Grid::new(&[1, 3])?.block(comm.rank(), &SHAPE[1..]);
        let part = Part::block(&SHAPE[1..], &block);
        for step in 0..SHAPE[0] {
            let row = |y: u64| ((step * SHAPE[1] + y) * SHAPE[2] + block.start[1]..).take(block.shape[1] as usize);
            let values: Vec<f64> = (0..SHAPE[1]).flat_map(row).map(value).collect();
            let state = State::new().value("time", &step);
            dataset.append(fields.iter().fold(state, |state, name| state.array(name, &part, &values)))?;
            dataset.sync()?;
        }
        dataset.close()
    });
    python("check_ours", directory.path());
}

#[test]
#[ignore = "needs zarr, xarray and TensorStore"]
fn what_other_programs_write_is_read_and_appended_to() {
    let directory = directory();
    python("write", directory.path());
    let expected: Vec<f64> = (0..SHAPE.iter().product()).map(value).collect();
    run(3, |comm| {
        for (store, fields) in [("xarray.zarr", 1), ("zarr.zarr", 12), ("tensorstore.zarr", 3)] {
            let mut dataset =
                Dataset::options().unlimited("time").open_to_append(comm, directory.path().join(store))?;
            let names = dataset.schema().variables().iter().map(|variable| variable.name().to_owned());
            let names: Vec<String> = names.filter(|name| name.starts_with("field")).collect();
            assert_eq!((names.len(), dataset.steps()), (fields, 3), "{store}");
            for name in &names {
                assert!(whole(&mut dataset, name) == expected, "{name} of {store}");
            }
            let first_step = &expected[..expected.len() / 3];
            dataset.append(
                names.iter().fold(State::new(), |state, name| state.replicated_from(name, &SHAPE[1..], first_step)),
            )?;
            dataset.close()?;
        }

        let mut dataset = Dataset::open(comm, directory.path().join("xarray.zarr"))?;
        let field = dataset.schema().find("field").unwrap();
        assert_eq!(field.attributes().get("units").and_then(Attribute::text), Some("K"));
        assert!(field.attributes().get("_FillValue").unwrap().numbers().unwrap().to_vec::<f64>()?[0].is_nan());
        refused(dataset.read(Restore::new().whole("label", &mut Vec::<u8>::new())), ErrorKind::Unsupported, "its type");

        let mut odd = Dataset::open(comm, directory.path().join("odd.zarr"))?;
        for (name, words) in [("transposed", "\"transpose\""), ("blosclz", "\"blosclz\"")] {
            refused(odd.read(Restore::new().whole(name, &mut Vec::<f64>::new())), ErrorKind::Unsupported, words);
        }
        assert_eq!(whole(&mut odd, "sparse"), [5.0, 5.0, 1.0, 5.0]);
        assert_eq!(whole(&mut Dataset::open(comm, directory.path().join("lone.zarr"))?, "lone"), [0.0, 1.0, 2.0]);
        refused(Dataset::open(comm, directory.path().join("old.zarr")), ErrorKind::Unsupported, "version 2");
        Ok(())
    });
    python("check_appended", directory.path());
}
