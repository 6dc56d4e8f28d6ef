//! What is particular to Zarr: its directories, its documents, and damage to either.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use fcoll::dataset::{Dataset, Format, Restore, Schema, State};
use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{Communicator, ErrorKind, Result};
use serde_json::{Value, json};

use crate::support::{directory, refused, seeds, whole};

fn schema() -> Schema {
    let schema = Schema::new().unlimited("t").dimension("x", 8);
    let schema = schema.variable::<f32>("v", ["t", "x"]).chunks([1, 4]).shards([4, 8]).compressed().attribute("a", 1.5);
    schema.variable::<i16>("group/w", ["x"]).chunks([4]).shards([4])
}

fn values() -> Vec<f64> {
    (0..16).map(f64::from).collect()
}

fn fill(mut dataset: Dataset) -> Result<()> {
    let values = values();
    dataset.append(State::new().replicated_from("v", &[2, 8], &values).replicated("group/w", &values[..8]))?;
    dataset.close()
}

fn store_in(directory: &Path) -> PathBuf {
    let path = directory.join("a.zarr");
    fill(Dataset::create(&Communicator::solo(), &path, &schema()).unwrap()).unwrap();
    path
}

fn read(path: &Path, name: &str) -> Result<Vec<f64>> {
    let mut values = Vec::new();
    Dataset::open(&Communicator::solo(), path)?.read(Restore::new().whole(name, &mut values))?;
    Ok(values)
}

fn edit(path: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn edit_document(path: impl AsRef<Path>, pointer: &str, value: Value) {
    edit(path, |bytes| {
        let mut document: Value = serde_json::from_slice(bytes).unwrap();
        *document.pointer_mut(pointer).unwrap() = value;
        *bytes = document.to_string().into();
    });
}

#[test]
fn creating_a_store_removes_nothing_but_a_store() {
    let (directory, comm) = (directory(), Communicator::solo());
    let thesis = directory.path().join("thesis.zarr");
    fs::create_dir(&thesis).unwrap();
    fs::write(thesis.join("chapter.tex"), "words").unwrap();
    refused(Dataset::create(&comm, &thesis, &schema()), ErrorKind::InvalidInput, "no zarr.json");
    assert!(Dataset::open_or_create(&comm, &thesis, &schema()).is_err());
    fs::write(thesis.join("zarr.json"), "{}").unwrap();
    refused(Dataset::create(&comm, &thesis, &schema()), ErrorKind::InvalidInput, "zarr_format");
    assert_eq!(fs::read_dir(&thesis).unwrap().count(), 2);

    let path = store_in(directory.path());
    let notes = [path.join("notes.txt"), path.join("v/notes.txt"), path.join("group/notes.txt")];
    notes.iter().for_each(|note| fs::write(note, "mine").unwrap());
    fs::create_dir(directory.path().join("linked")).unwrap();
    fs::copy(path.join("group/w/zarr.json"), directory.path().join("linked/zarr.json")).unwrap();
    std::os::unix::fs::symlink(directory.path().join("linked"), path.join("link")).unwrap();
    let mut replaced =
        Dataset::create(&comm, &path, &Schema::new().dimension("x", 8).variable::<u8>("v", ["x"])).unwrap();
    assert_eq!(whole(&mut replaced, "v"), [0.0; 8]);
    assert!(notes.iter().all(|note| note.exists()) && directory.path().join("linked/zarr.json").exists());
    assert!(!path.join("group/w").exists() && !path.join("v/c.0.0").exists());
}

#[test]
fn a_power_cut_while_replacing_a_store_never_mixes_old_and_new() {
    let comm = Communicator::solo();
    for operations in 0.. {
        let storage = SimulatedStorage::new(operations);
        let options = Dataset::options().format(Format::Zarr).storage(Arc::new(storage.clone()));
        fill(options.create(&comm, "a", &schema()).unwrap()).unwrap();
        storage.cut_power_after(operations);
        let is_done = options.create(&comm, "a", &schema()).is_ok();
        storage.restart();
        let mut dataset = options.open_or_create(&comm, "a", &schema()).unwrap();
        let found = (whole(&mut dataset, "v"), whole(&mut dataset, "group/w"));
        assert!(found == (vec![], vec![0.0; 8]) || (!is_done && found == (values(), values()[..8].to_vec())));
        if is_done {
            break;
        }
    }
}

#[test]
fn a_damaged_chunk_is_named_and_spares_the_others() {
    let directory = directory();
    let path = store_in(directory.path());
    edit(path.join("v/c.0.0"), |bytes| *bytes.last_mut().unwrap() ^= 1);
    let error =
        refused(read(&path, "v"), ErrorKind::Damaged, "the chunk of \"v\" at [1, 4]: it does not match its checksum");
    assert!(error.path().is_some());
    let mut dataset = Dataset::open(&Communicator::solo(), &path).unwrap();
    assert!(dataset.read_at(1, Restore::new().whole("v", &mut Vec::<f32>::new())).is_err());
    let mut first_step: Vec<f64> = Vec::new();
    dataset.read_at(0, Restore::new().whole("v", &mut first_step)).unwrap();
    assert_eq!(first_step, values()[..8]);

    edit(path.join("v/c.0.0"), |bytes| bytes[8..16].copy_from_slice(&(1_u64 << 50).to_le_bytes()));
    refused(read(&path, "v"), ErrorKind::Damaged, "at [0, 0]: it is stored in 1125899906842624 bytes");
    edit(path.join("v/c.0.0"), |bytes| bytes.truncate(20));
    refused(read(&path, "v"), ErrorKind::Damaged, "the index alone takes 128");
    edit(path.join("group/w/c.1"), Vec::clear);
    refused(read(&path, "group/w"), ErrorKind::Damaged, "\"group/w\" at [4]");
}

#[test]
fn documents_that_cannot_be_followed_are_refused_with_the_cause() {
    use ErrorKind::{Damaged, InvalidInput, Unsupported};
    let cases = [
        ("/shape/0", json!(1_u64 << 62), Damaged, "larger than 2^62 bytes"),
        ("/shape/0", json!(1_u64 << 55), InvalidInput, "cannot hold"),
        ("/shape/0", json!(-1), Damaged, "shape"),
        ("/chunk_grid/configuration/chunk_shape/0", json!(1_u64 << 40), Damaged, "1 GiB"),
        ("/chunk_grid/configuration/chunk_shape/0", json!(0), Damaged, "cannot have chunks"),
        ("/chunk_grid/name", json!("rectilinear"), Unsupported, "\"rectilinear\""),
        ("/data_type", json!("string"), Unsupported, "\"string\""),
        ("/codecs/1/name", json!("numcodecs.lzma"), Unsupported, "\"numcodecs.lzma\""),
        ("/fill_value", json!(1e9), Damaged, "fill value"),
        ("/zarr_format", json!(4), Unsupported, "version 4"),
    ];
    for (pointer, value, kind, words) in cases {
        let directory = directory();
        let path = store_in(directory.path());
        edit_document(path.join("group/w/zarr.json"), pointer, value);
        refused(read(&path, "group/w"), kind, words);
    }
}

#[test]
fn a_document_as_an_editor_saves_it_means_the_same() {
    let directory = directory();
    let path = store_in(directory.path());
    for document in ["zarr.json", "v/zarr.json"] {
        edit(path.join(document), |bytes| {
            *bytes = format!("\u{FEFF}{}\r\n\r\n", String::from_utf8_lossy(bytes).replace('\n', "\r\n")).into();
        });
    }
    assert_eq!(read(&path, "v").unwrap(), values());
}

#[test]
fn steps_that_somebody_else_added_to_one_array_are_not_cut_away() {
    let (directory, comm) = (directory(), Communicator::solo());
    let path = directory.path().join("a.zarr");
    fill(Dataset::create(&comm, &path, &schema().variable::<u8>("t", ["t"])).unwrap()).unwrap();
    edit_document(path.join("v/zarr.json"), "/shape/0", json!(9));
    edit_document(path.join("zarr.json"), "/consolidated_metadata/metadata/v/shape/0", json!(9));
    refused(Dataset::open_to_append(&comm, &path), ErrorKind::Damaged, "\"t\" has 2 steps, but \"v\" has 9");
}

/// Replaces a random value somewhere inside `value`.
fn mutate(random: &mut Rng, value: &mut Value) {
    let children: Vec<&mut Value> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..12) > 0) {
        return mutate(random, child);
    }
    let numbers = json!([0, 1, 3, -1, 0.5, 65_536, 1_u64 << 32, 1_u64 << 61, u64::MAX, 1e300]);
    let others =
        json!([null, true, "", "NaN", "0xffffffffffffffffff", "t", "bool", "complex128", [], {}, [[]], [1, 2, 3]]);
    let pool = if value.is_number() && random.u8(..4) > 0 { numbers } else { others };
    *value = random.choice(pool.as_array().unwrap()).unwrap().clone();
}

#[test]
fn mutated_stores_never_panic() {
    let comm = Communicator::solo();
    for seed in seeds(600) {
        let mut random = Rng::with_seed(seed);
        let storage = SimulatedStorage::new(seed);
        let options = Dataset::options().format(Format::Zarr).storage(Arc::new(storage.clone()));
        fill(options.create(&comm, "a", &schema()).unwrap()).unwrap();
        let file = random
            .choice(["a/zarr.json", "a/v/zarr.json", "a/v/zarr.json", "a/group/w/zarr.json", "a/v/c.0.0"])
            .unwrap();
        let mut bytes = storage.contents(file).unwrap();
        match serde_json::from_slice::<Value>(&bytes) {
            Ok(mut document) if random.u8(..8) > 0 => {
                (0..random.u8(1..3)).for_each(|_| mutate(&mut random, &mut document));
                bytes = document.to_string().into();
            }
            _ => {
                let position = random.usize(..bytes.len());
                bytes[position] = random.u8(..);
            }
        }
        println!("seed {seed}: {}", String::from_utf8_lossy(&bytes));
        storage.put(file, &bytes).unwrap();

        let opened = if random.bool() { options.open(&comm, "a") } else { options.open_to_append(&comm, "a") };
        let Ok(mut dataset) = opened else { continue };
        for name in ["v", "group/w"] {
            if dataset.shape(name).is_ok_and(|shape| shape.iter().all(|&length| length <= 16)) {
                let _ = dataset.read(Restore::new().whole(name, &mut Vec::<f64>::new()));
            }
        }
        let _ = dataset.append(State::new().replicated("v", &[1.0; 8]));
        let _ = dataset.close();
    }
}
