//! `fcoll convert`, and `fcoll inspect` on datasets and npy files.

use std::fs;
use std::path::Path;
use std::process::Command;

use fcoll::array::{Complex, bf16};
use fcoll::checkpoint::Series;
use fcoll::dataset::{Dataset, Format, Part, Restore, Schema, State};
use fcoll::formats::npy::{Header, NpyFile};
use fcoll::{Communicator, Element, Order};
use serde_json::{Value, json};
use tempfile::tempdir;

/// The suffixes of this build's formats.
const SUFFIXES: &[&str] = if cfg!(feature = "hdf5") { &["zarr", "cdf", "nc", "h5"] } else { &["zarr", "nc"] };

/// Whether the command succeeded, and all that it printed.
fn fcoll(directory: &Path, arguments: &str) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fcoll"));
    let output = command.current_dir(directory).args(arguments.split(' ')).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn succeeds(directory: &Path, arguments: &str) -> String {
    let (succeeded, text) = fcoll(directory, arguments);
    assert!(succeeded, "{arguments}: {text}");
    text
}

fn listing(directory: &Path, name: &str) -> Value {
    serde_json::from_str(&succeeds(directory, &format!("inspect --json {name}"))).unwrap()
}

fn values<T: Element + Default>(path: &Path, variable: &str) -> Vec<T> {
    let mut values = Vec::new();
    Dataset::open(&Communicator::solo(), path).unwrap().read(Restore::new().whole(variable, &mut values)).unwrap();
    values
}

/// Three steps of a field of `rows` x 1000, whose elements hold their flat indices.
fn write_run(path: &Path, rows: u64) -> Vec<u32> {
    let schema = Schema::new().attribute("title", "a \x1b[2Jstorm").attribute("scale", 0.1_f32);
    let schema = schema.unlimited("time").dimension("y", rows).dimension("x", 1000).dimension("side", 2);
    let schema = schema.variable::<f64>("time", ["time"]).attribute("range", [0, 9]).fill(f64::NAN);
    let schema = schema.variable::<u32>("index", ["time", "y", "x"]).compressed();
    let schema = schema.variable::<bool>("wet", ["side"]).variable::<Complex<f32>>("phase", []);
    let indices: Vec<u32> = (0..3000 * rows as u32).collect();
    let mut dataset = Dataset::create(&Communicator::solo(), path, &schema).unwrap();
    let state =
        State::new().replicated("time", &[0.0, 0.5, 1.0]).array("index", &Part::all(&[3, rows, 1000]), &indices);
    dataset.append(state.replicated("wet", &[false, true]).value("phase", &Complex::new(1_f32, 2.0))).unwrap();
    dataset.close().unwrap();
    indices
}

#[test]
fn text_stays_text_through_every_format() {
    let directory = tempdir().unwrap();
    let schema = Schema::new().unlimited("time").dimension("letter", 3);
    let schema = schema.text_variable("day", ["time", "letter"]).fill(b'?');
    let mut dataset = Dataset::create(&Communicator::solo(), directory.path().join("first.cdf"), &schema).unwrap();
    dataset.write_at(1, State::new().replicated("day", b"Tue")).unwrap();
    dataset.close().unwrap();
    let mut input = "first.cdf".to_owned();
    for suffix in SUFFIXES {
        let output = format!("next.{suffix}");
        succeeds(directory.path(), &format!("convert {input} {output}"));
        let variable = &listing(directory.path(), &output)["variables"][0];
        assert_eq!((&variable["element_type"], &variable["fill"]), (&json!("char"), &json!(b'?')), "{suffix}");
        assert_eq!(values::<u8>(&directory.path().join(&output), "day"), b"???Tue");
        input = output;
    }
}

#[test]
fn inspect_lists_a_dataset_of_any_format_whatever_its_name() {
    for suffix in SUFFIXES {
        let directory = tempdir().unwrap();
        let path = directory.path().join(format!("run.{suffix}"));
        write_run(&path, 4);
        fs::rename(&path, directory.path().join("run")).unwrap();
        let text = succeeds(directory.path(), "inspect run");
        let phrases = ["3 steps", "3, unlimited", "u32 (time, y, x), 46.88 KiB", "scale = 0.1", "range = [0,9]"];
        assert!(phrases.iter().all(|phrase| text.contains(phrase)) && !text.contains('\x1b'), "{text}");

        let listing = listing(directory.path(), "run");
        assert_eq!((&listing["steps"], &listing["attributes"]["title"]), (&json!(3), &json!("a \x1b[2Jstorm")));
        let variables = listing["variables"].as_array().unwrap();
        let variable = |name: &str| variables.iter().find(|variable| variable["name"] == name).unwrap();
        assert_eq!((&variable("index")["shape"], &variable("time")["fill"]), (&json!([3, 4, 1000]), &json!("NaN")));
    }
}

#[test]
fn every_format_converts_to_every_other() {
    let directory = tempdir().unwrap();
    for from in SUFFIXES {
        let input = directory.path().join(format!("run.{from}"));
        let indices = write_run(&input, 7);
        let before = Dataset::open(&Communicator::solo(), &input).unwrap().schema().clone();
        for to in SUFFIXES {
            succeeds(directory.path(), &format!("convert run.{from} from-{from}.{to} --ranks 3"));
            let output = directory.path().join(format!("from-{from}.{to}"));
            let after = Dataset::open(&Communicator::solo(), &output).unwrap().schema().clone();
            assert_eq!(after.unlimited_dimension(), before.unlimited_dimension());
            assert_eq!(after.attributes().get("title"), before.attributes().get("title"));
            for variable in before.variables() {
                let copy = after.find(variable.name()).unwrap();
                assert_eq!((copy.element(), copy.dimensions()), (variable.element(), variable.dimensions()));
                assert_eq!(copy.attributes().iter().count(), variable.attributes().iter().count());
            }
            assert_eq!(values::<u32>(&output, "index"), indices);
            assert_eq!(values::<f64>(&output, "time"), [0.0, 0.5, 1.0]);
            assert_eq!(values::<bool>(&output, "wet"), [false, true]);
            assert_eq!(values::<Complex<f32>>(&output, "phase"), [Complex::new(1.0, 2.0)]);
        }
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), SUFFIXES.len() * (SUFFIXES.len() + 1));
}

#[test]
fn an_array_that_takes_several_calls_is_copied_whole() {
    let directory = tempdir().unwrap();
    let (shape, indices) = ([5, 1001, 1000], Vec::from_iter(0..5_005_000_u32));
    let header = Header::new("<u4", &shape).unwrap();
    let mut file = NpyFile::create(&Communicator::solo(), directory.path().join("cube.npy"), &header).unwrap();
    file.write_all(&Part::all(&shape), &indices).and_then(|_| file.close()).unwrap();
    succeeds(directory.path(), "convert cube.npy cube.cdf --ranks 1");
    assert!(values::<u32>(&directory.path().join("cube.cdf"), "data") == indices);
}

#[test]
fn an_npy_file_is_listed_and_converted_in_either_order() {
    let directory = tempdir().unwrap();
    let header = Header::new(">i2", &[2, 3]).unwrap().with_order(Order::Fortran);
    let mut file = NpyFile::create(&Communicator::solo(), directory.path().join("grid"), &header).unwrap();
    file.write_all(&Part::all(&[2, 3]), &[1_i16, 2, 3, 4, 5, 6]).and_then(|_| file.close()).unwrap();
    assert_eq!(succeeds(directory.path(), "inspect grid"), "grid: npy, i16 [2, 3] in Fortran order, 12 B\n");
    succeeds(directory.path(), "convert grid copy --format netcdf-classic --ranks 2");
    let output = directory.path().join("copy");
    assert_eq!(Format::of_path(&output).unwrap(), Format::NetcdfClassic);
    assert_eq!(values::<i16>(&output, "data"), [1, 2, 3, 4, 5, 6]);
}

#[derive(Clone, Copy)]
struct Particle {
    id: u16,
    position: [f64; 2],
}
fcoll::record!(Particle { id, position });

/// Step 10 has two particles, and step 20 one.
fn save_series(directory: &Path) -> Series {
    let mut series = Series::open(&Communicator::solo(), directory.join("saved")).unwrap();
    for (step, ids) in [(10, &[1, 2][..]), (20, &[3])] {
        let particle = |&id: &u16| Particle { id, position: [f64::from(id), -f64::from(id)] };
        let (particles, field) = (Vec::from_iter(ids.iter().map(particle)), [step as f32; 6]);
        let state = State::new().per_rank("dust", &particles).array("field", &Part::all(&[2, 3]), &field);
        let state = state.metadata("time", &(step as f64 / 4.0)).metadata("model", "dry");
        series.save(step, state.metadata("phase", &format!("p{step}"))).unwrap();
    }
    series
}

#[test]
fn a_series_becomes_steps_and_a_checkpoint_fixed_variables() {
    let directory = tempdir().unwrap();
    let last = save_series(directory.path()).path_of(20);
    for suffix in SUFFIXES {
        succeeds(directory.path(), &format!("convert saved run.{suffix} --ranks 2 --compress"));
        let output = directory.path().join(format!("run.{suffix}"));
        assert_eq!(values::<u64>(&output, "step"), [10, 20]);
        assert_eq!(values::<f64>(&output, "time"), [2.5, 5.0]);
        assert_eq!(values::<f32>(&output, "field"), [[10.0; 6], [20.0; 6]].concat());
        assert_eq!(values::<u64>(&output, "dust.length0"), [2, 1]);
        assert_eq!(values::<u16>(&output, "dust.id"), [1, 2, 3, 0]);
        let positions = values::<f64>(&output, "dust.position");
        assert!(positions[..6] == [1.0, -1.0, 2.0, -2.0, 3.0, -3.0] && positions[6..].iter().all(|it| it.is_nan()));
        let attributes = &listing(directory.path(), &format!("run.{suffix}"))["attributes"];
        assert!(attributes["model"] == "dry" && attributes["phase"].to_string().contains("p10"), "{attributes}");

        let file_name = last.file_name().unwrap().display();
        succeeds(directory.path(), &format!("convert saved/{file_name} last.{suffix}"));
        assert_eq!(values::<f64>(&directory.path().join(format!("last.{suffix}")), "dust.position"), [3.0, -3.0]);
        let attributes = &listing(directory.path(), &format!("last.{suffix}"))["attributes"];
        assert_eq!(*attributes, json!({"step": 20, "time": 5.0, "model": "dry", "phase": "p20"}));
    }
}

#[test]
fn floats_of_16_bits_keep_their_values_in_every_format() {
    let directory = tempdir().unwrap();
    let weights = [1.5, -3e30].map(bf16::from_f32);
    let mut series = Series::open(&Communicator::solo(), directory.path().join("saved")).unwrap();
    series.save(0, State::new().replicated("weights", &weights)).unwrap();
    for suffix in SUFFIXES {
        succeeds(directory.path(), &format!("convert saved model.{suffix}"));
        assert_eq!(values::<bf16>(&directory.path().join(format!("model.{suffix}")), "weights"), weights);
    }
}

#[test]
fn a_dimension_of_a_zarr_store_becomes_unlimited_only_if_it_always_comes_first() {
    let directory = tempdir().unwrap();
    let schema = Schema::new().dimension("t", 2).dimension("x", 3).variable::<u8>("x", ["x"]);
    let schema = schema.variable::<u8>("field", ["t", "x"]);
    Dataset::create(&Communicator::solo(), directory.path().join("in.zarr"), &schema).unwrap().close().unwrap();
    succeeds(directory.path(), "convert in.zarr out.cdf --unlimited t");
    assert_eq!(listing(directory.path(), "out.cdf")["steps"], 2);
    for name in ["x", "missing"] {
        let (succeeded, text) = fcoll(directory.path(), &format!("convert in.zarr out.zarr --unlimited {name}"));
        assert!(!succeeded && text.contains(&format!("{name:?}")), "{text}");
    }
}

#[test]
fn a_failure_names_its_cause_and_leaves_nothing_behind() {
    let directory = tempdir().unwrap();
    let last = save_series(directory.path()).path_of(20);
    let mut bytes = fs::read(&last).unwrap();
    let inside_data = bytes.len() - 12;
    bytes[inside_data] ^= 1;
    fs::write(&last, bytes).unwrap();
    fs::write(directory.path().join("notes.nc"), "not a dataset").unwrap();
    let cases = [
        ("convert saved out.cdf", "do not match their checksums"),
        ("convert saved notes.nc", "notes.nc exists"),
        ("convert saved out.txt", "give --format"),
        ("convert saved missing/out.cdf", "cannot create missing/out.cdf"),
        ("convert missing.zarr out.cdf", "missing.zarr"),
        ("convert notes.nc out.cdf", "no Zarr store, netCDF file or HDF5 file"),
        ("inspect notes.nc", "no Zarr store, netCDF file or HDF5 file"),
    ];
    for (arguments, cause) in cases {
        let (succeeded, text) = fcoll(directory.path(), arguments);
        assert!(!succeeded && text.contains(cause), "{arguments}: {text}");
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 2);
    assert_eq!(fs::read(directory.path().join("notes.nc")).unwrap(), b"not a dataset");
}
