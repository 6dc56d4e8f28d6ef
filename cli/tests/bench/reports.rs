//! The table, JSON and CSV.

use crate::{Place, json, stdout};

#[test]
fn json_is_one_run_unless_more_are_asked_for() {
    // With the default method: syncing, flushing and warming.
    let report =
        json(&mut Place::new().fcoll("bench --kernel cells --size 40KiB --ranks 2 --transport threads --json"));
    assert_eq!(report["runs"].as_array().unwrap().len(), 1);
    assert_eq!((&report["correct"], &report["sync"]), (&true.into(), &true.into()));
    let figure = |key: &str| report[key].as_f64().unwrap();
    assert!((figure("mib_per_s") * figure("seconds") * 1024.0 - 40.0).abs() < 1e-6);
    assert!(figure("extra_mib_per_rank") >= 0.0);
    assert!(report["runs"][0]["phase_seconds"]["sync"].as_f64().unwrap() > 0.0);
}

#[test]
fn repeats_give_the_median_and_the_ends() {
    let report = Place::new().report("--size 4K --repeats 5 --read");
    let runs = report["runs"].as_array().unwrap();
    let mut speeds: Vec<f64> = runs.iter().map(|run| run["mib_per_s"].as_f64().unwrap()).collect();
    speeds.sort_by(f64::total_cmp);
    let figures = ["min_mib_per_s", "mib_per_s", "max_mib_per_s"].map(|key| report[key].as_f64().unwrap());
    assert_eq!(figures, [speeds[0], speeds[2], speeds[4]]);
}

#[test]
fn flags_win_over_the_environment_and_the_profile() {
    let place = Place::new();
    place.write("profile.toml", "strategy = \"two_phase\"\nstripe_size = \"64K\"\ndirect = false\n");
    let flags = "--kernel cyclic --size 256K -n 4 --hints profile.toml --strategy ylib --aggregators 2 --json";
    let report = json(place.bench(flags).env("FCOLL_STRATEGY", "individual"));
    let run = &report["runs"][0];
    assert_eq!((&run["strategy"], &run["aggregators"]), (&"ylib".into(), &2.into()));
    assert_eq!(run["transfer_sizes"], serde_json::json!({ "65536": 4 }));
    assert_eq!((&run["direct_bytes"], &run["buffered_bytes"]), (&0.into(), &(256 << 10).into()));
}

#[test]
fn the_table_has_every_section() {
    let table = stdout(&mut Place::new().bench("--size 4K -n 2"));
    assert!(table.starts_with("workload     cube: 4.00 KiB in 1 call by 2 ranks (threads)\n"), "{table}");
    for text in ["median of 3 runs", "exchange", "slowest rank", "back end", "1 x 4KiB+", "every byte verified"] {
        assert!(table.contains(text), "{text}: {table}");
    }
}

#[test]
fn a_file_name_stays_text_in_csv() {
    let (place, name) = (Place::new(), "=SUM(1,\"2\")\n.dat");
    place.write(name, include_str!("../../../fixtures/pio/unsorted.dat"));
    let text = stdout(place.bench("--csv --repeats 2 --pio-map").arg(name));
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> = reader.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 2);
    assert_eq!(rows[1]["workload"], format!("pio-map {name} x 1"));
    assert_eq!([&rows[1]["run"], &rows[1]["bytes"], &rows[1]["correct"]], ["1", "96", "true"]);
}
