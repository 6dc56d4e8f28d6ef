//! Files that go to and from h5py, netCDF4 and xarray. These tests need the packages that .ci/netcdf4.sh installs.

use std::path::Path;
use std::process::Command;

use fcoll::dataset::{Attribute, Compression, Dataset, Schema};
use fcoll::{Communicator, ErrorKind, Result, threads};
use num_complex::Complex64;

use crate::mutations::survives_mutations;
use crate::support::{blank_rows, check_values, write_rows, write_steps};

fn peer(command: &str, paths: &[&Path]) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/netcdf4/peer.py");
    assert!(Command::new("python").args([script, command]).args(paths).status().unwrap().success());
}

fn schema_at(path: &Path) -> Schema {
    Dataset::open(&Communicator::solo(), path).unwrap().schema().clone()
}

fn dimensions_of(schema: &Schema) -> Vec<(&str, Option<u64>)> {
    schema.dimensions().iter().map(|dimension| (dimension.name(), dimension.length())).collect()
}

#[test]
#[ignore = "needs Python"]
fn the_files_of_other_libraries_are_read_and_appended_to() -> Result<()> {
    let (old, new) = (tempfile::tempdir()?, tempfile::tempdir()?);
    peer("write", &[old.path()]);
    check_schemas(old.path());
    let mut appended = 0;
    for entry in std::fs::read_dir(&old)? {
        let path = entry?.path();
        let steps = threads::run(2, |comm| {
            let mut dataset = Dataset::open(&comm, &path)?;
            check_values(&mut dataset).map(|()| dataset.steps())
        })?[0];
        if steps == 0 || path.ends_with("references.h5") {
            continue;
        }
        let copy = new.path().join(path.file_name().unwrap());
        std::fs::copy(&path, &copy)?;
        for ranks in [3, 1] {
            threads::run(ranks, |comm| cut_and_append(&comm, &copy, steps))?;
        }
        appended += 1;
    }
    assert_eq!(appended, 10);
    peer("compare", &[old.path(), new.path()]);

    let refusal = Dataset::open_to_append(&Communicator::solo(), old.path().join("references.h5")).unwrap_err();
    assert!(refusal.kind() == ErrorKind::Unsupported && refusal.cause().contains("refers to an object"), "{refusal}");
    for name in ["earliest.h5", "v110.h5", "unreadable.h5", "netcdf.nc"] {
        survives_mutations(&std::fs::read(old.path().join(name))?, 25);
    }
    Ok(())
}

/// Rewrites the last two of `steps`, and adds three.
fn cut_and_append(comm: &Communicator, path: &Path, steps: u64) -> Result<()> {
    let mut dataset = Dataset::open_to_append(comm, path)?;
    dataset.truncate(steps - 2)?;
    for variable in dataset.schema().variables().to_vec() {
        match variable.has_steps() {
            true => write_rows(comm, &mut dataset, &variable, blank_rows(&variable).end.max(steps - 2)..steps + 3)?,
            false if variable.name() == "compact" => write_rows(comm, &mut dataset, &variable, 0..1)?,
            false => {}
        }
    }
    check_values(&mut dataset)?;
    dataset.close()
}

fn check_schemas(directory: &Path) {
    let title = Attribute::from("Köln, 3 °C");
    for name in ["earliest.h5", "user_block.h5", "v110.h5", "latest.h5"] {
        let schema = schema_at(&directory.join(name));
        assert_eq!((schema.variables().len(), schema.unreadable()), (72, &[][..]), "{name}");
        let expected = [("title", title.clone()), ("fixed", "abc".into()), ("names", ["a", "", "ccc"].into())];
        let numbers = [("pi", 3.25.into()), ("flag", true.into()), ("big_endian", [1_i16, 2, 3, 4].into())];
        for (key, value) in expected.into_iter().chain(numbers) {
            assert_eq!(schema.attributes().get(key), Some(&value), "{key} of {name}");
        }
        let crowd = schema.groups().iter().find(|group| group.name() == "deep/crowd").unwrap().attributes();
        assert_eq!(crowd.iter().count(), 40);
        assert_eq!(crowd.get("attribute 39"), Some(&Attribute::from(&(0..780).collect::<Vec<i64>>()[..])));
        assert_eq!(schema.find("deflated").unwrap().compression(), Compression::Deflate(4));
    }
    for name in ["large_earliest.h5", "large_v110.h5"] {
        let schema = schema_at(&directory.join(name));
        assert_eq!((schema.variables().len(), schema.unreadable().len()), (2, 2500));
    }

    let schema = schema_at(&directory.join("netcdf.nc"));
    let expected = [("x", Some(5)), ("time", None), ("y", Some(4)), ("n", Some(2)), ("inner/x", Some(3))];
    assert_eq!(dimensions_of(&schema), expected);
    let variables: Vec<String> =
        schema.variables().iter().map(|it| format!("{}({})", it.name(), it.dimensions().join(" "))).collect();
    for expected in ["time(time)", "plain(time y x)", "y(y x)", "n(x)", "scalar()", "inner/nested(time inner/x)"] {
        assert!(variables.contains(&expected.into()), "{expected} is not among {variables:?}");
    }
    let keys: Vec<&str> = schema.attributes().iter().map(|(key, _)| key).collect();
    assert_eq!(keys, ["title", "plain", "empty", "names", "pi", "history"]);
    assert_eq!(schema.attributes().get("title"), Some(&title));
    assert_eq!(schema.attributes().get("empty"), Some(&"".into()));

    for name in ["xarray_netcdf4.nc", "xarray_h5netcdf.nc"] {
        let schema = schema_at(&directory.join(name));
        assert_eq!(dimensions_of(&schema), [("time", None), ("station", Some(3))]);
        assert_eq!(schema.find("mask").unwrap().element().to_string(), "bool");
        assert_eq!(schema.attributes().get("title"), Some(&title));
    }

    let schema = schema_at(&directory.join("unreadable.h5"));
    let causes = [
        ("lzf", "LZF"),
        ("scaled", "scale-offset"),
        ("strings", "strings"),
        ("records", "records"),
        ("soft", "link"),
        ("twin", "\"/steps\""),
        (":record", "records"),
        ("virtual", "virtual"),
    ];
    for (name, cause) in causes {
        let unreadable = schema.unreadable().iter().find(|unreadable| unreadable.name == name);
        assert!(unreadable.is_some_and(|unreadable| unreadable.cause.contains(cause)), "{name}: {unreadable:?}");
    }
}

#[test]
#[ignore = "needs Python, h5dump and ncdump"]
fn other_libraries_read_and_change_our_files() -> Result<()> {
    const STEPS: u64 = 161;
    let schema = Schema::new().attribute("title", "Köln, 3 °C").attribute("names", ["a", "", "ccc"]);
    let schema = schema.attribute("long", "long ".repeat(20_000)).attribute("empty", "").attribute("flag", true);
    let schema = schema.unlimited("time").dimension("y", 30).dimension("x", 40).variable::<f64>("time", ["time"]);
    let schema = schema.variable::<f32>("deflated", ["time", "y", "x"]).attribute("units", "K").compressed();
    let schema = schema.variable::<u16>("zstd", ["time", "x"]).compression(Compression::Zstd(3));
    let schema = schema.variable::<f64>("blosc", ["y", "x"]).compression(Compression::Blosc(3));
    let schema = schema.variable::<i16>("sparse", ["time", "x"]).chunks([1, 1]).fill(-9);
    let schema = schema.attribute("blank_rows", [30, 130]).variable::<i64>("contiguous", ["y", "x"]).checksum(false);
    let schema = schema.variable::<Complex64>("complex", ["y"]).variable::<bool>("mask", ["time"]);
    let schema = schema.variable::<f32>("scalar", []).variable::<u8>("inner/nested", ["time", "x"]);

    let directory = tempfile::tempdir()?;
    for name in ["ours.nc", "ours.h5"] {
        let path = directory.path().join(name);
        threads::run(3, |comm| {
            let mut dataset = Dataset::create(&comm, &path, &schema)?;
            for variable in schema.variables() {
                let rows = variable.shape(STEPS).first().copied().unwrap_or(1);
                let blank = blank_rows(variable);
                for rows in [blank.end..rows, 0..blank.start] {
                    write_rows(&comm, &mut dataset, variable, rows)?;
                    dataset.sync()?;
                }
            }
            dataset.close()
        })?;
        peer("accept", &[&path]);
        threads::run(2, |comm| {
            let mut dataset = Dataset::open_to_append(&comm, &path)?;
            assert!(dataset.schema().find("added").is_some() && dataset.schema().attributes().get("edited").is_some());
            write_steps(&comm, &mut dataset, STEPS..STEPS + 2)?;
            check_values(&mut dataset)?;
            dataset.close()
        })?;
    }
    Ok(())
}

#[test]
#[ignore = "needs Python"]
fn libhdf5_stays_out_of_a_file_that_is_being_written() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("run.h5");
    let dataset = Dataset::create(&Communicator::solo(), &path, &Schema::new())?;
    let open = || Command::new("python").args(["-c", "import h5py, sys; h5py.File(sys.argv[1])"]).arg(&path).output();
    assert!(String::from_utf8_lossy(&open()?.stderr).contains("unable to lock file"));
    dataset.close()?;
    assert!(open()?.status.success());
    Ok(())
}
