//! `fcoll inspect` and `fcoll verify`.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use fcoll::Communicator;
use fcoll::checkpoint::{Series, State};
use serde_json::{Value, json};
use tempfile::tempdir;

/// The exit status, and all that the command printed.
fn fcoll(arguments: &[&str], path: &Path) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_fcoll")).args(arguments).arg(path).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Saves steps 1 and 2, and returns the second file.
fn save_series(directory: &Path) -> PathBuf {
    let mut series = Series::open(&Communicator::solo(), directory).unwrap();
    let velocity = vec![[1.0_f64; 2]; 20_000];
    for step in [1, 2] {
        let state = State::new().replicated("velocity", &velocity).per_rank("\x1b[2Jids", &[1_u16, 2, 3]);
        series.save(step, state.metadata("time", &json!({"dt": 0.1}))).unwrap();
    }
    series.path_of(2)
}

#[test]
fn inspect_lists_arrays_and_metadata_as_text_or_json() {
    let directory = tempdir().unwrap();
    let file = save_series(directory.path());
    let (status, text) = fcoll(&["inspect"], &file);
    for phrase in ["step 2", "F64 [20000, 2], 312.50 KiB", r"\u{1b}[2Jids  U16 [3], 6 B, per rank", r#"{"dt":0.1}"#] {
        assert!(status == 0 && text.contains(phrase), "{text}");
    }

    let (status, lines) = fcoll(&["inspect", "--json"], directory.path());
    let listed: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((status, listed.len(), &listed[1]["step"]), (0, 2, &json!(2)));
    assert_eq!(listed[1]["metadata"], json!({"time": {"dt": 0.1}}));
    let velocity = json!({
        "name": "velocity", "dtype": "F64", "shape": [20000, 2], "record": null, "saved_ranks": null,
        "element_type": "f64", "rank_local": false, "offset_bytes": 4112, "size_bytes": 320000,
    });
    assert_eq!(listed[1]["arrays"][1], velocity);

    fs::write(&file, "not a checkpoint\n".repeat(9)).unwrap();
    let (status, text) = fcoll(&["inspect"], &file);
    assert!(status == 1 && text.contains("does not start as an fcoll checkpoint"), "{text}");
}

#[test]
fn verify_names_every_damaged_range_and_tells_damage_from_other_failures() {
    let directory = tempdir().unwrap();
    let path = save_series(directory.path());
    let (status, text) = fcoll(&["verify"], directory.path());
    assert_eq!((status, text.matches(": intact").count()), (0, 2), "{text}");

    let file = fs::File::options().write(true).open(&path).unwrap();
    for offset in [70_000, 200_000] {
        file.write_all_at(b"x", offset).unwrap();
    }
    let (status, text) = fcoll(&["verify"], directory.path());
    assert_eq!((status, text.matches(": intact").count(), text.matches("DAMAGED").count()), (1, 1, 2), "{text}");
    assert!(
        text.contains("bytes 65536..131072") && text.contains(r#""velocity" from [3839, 0] to [7934, 1]"#),
        "{text}"
    );

    file.set_len(100_000).unwrap();
    let (status, text) = fcoll(&["verify"], &path);
    assert!(status == 1 && text.contains(r#"ends in array "velocity""#), "{text}");

    assert_eq!(fcoll(&["verify"], &directory.path().join("missing")).0, 2);
    assert_eq!(fcoll(&["verify"], tempdir().unwrap().path()).0, 2);
}

#[test]
fn bench_times_every_case_and_leaves_nothing_behind() {
    let directory = tempdir().unwrap();
    let arguments = ["bench", "--checkpoint", "--size", "300KiB", "--ranks", "3", "--no-settle", "--json", "--dir"];
    let (status, text) = fcoll(&arguments, directory.path());
    assert_eq!(status, 0, "{text}");
    let report: Value = serde_json::from_str(text.lines().next().unwrap()).unwrap();
    let cases = &report["cases"];
    for (case, baseline) in [("save", "plain_write"), ("restore", "plain_read"), ("small_arrays", "one_array")] {
        assert_eq!(cases[case]["bytes"], cases[baseline]["bytes"]);
        let speed = |case: &str| cases[case]["mib_per_s"].as_f64().unwrap();
        assert_eq!(cases[case]["relative_speed"], speed(case) / speed(baseline));
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}
