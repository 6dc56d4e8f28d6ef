//! `fcoll bench --simulate`.

use crate::{Place, expected, stdout};

const SMALL: &str = "--simulate --slowdown 2 --ranks 8 --targets 4 --size 2M";

#[test]
fn a_simulated_run_stores_the_real_bytes_and_cannot_beat_its_targets() {
    let place = Place::new();
    assert!(place.written(&format!("{SMALL} --kernel cyclic")) == expected(2 << 20, |_| true));
    for flags in ["", "--read", "--overwrite", "--interface nonblocking"] {
        let report = place.report(&format!("{SMALL} --kernel contiguous {flags}"));
        let (machine, run) = (&report["simulated"], &report["runs"][0]["simulated"]);
        assert_eq!((&machine["nodes"], &machine["aggregate_mib_per_s"]), (&2.into(), &400.0.into()));
        let share = run["bandwidth_share"].as_f64().unwrap();
        // The file has two stripes, so it reaches two of the four targets.
        assert!(share > 0.0 && share < 0.5, "{flags}: {share}");
        assert!((400.0 * share / report["mib_per_s"].as_f64().unwrap() - 1.0).abs() < 1e-9);
        assert_eq!(run["wall_seconds"].as_f64().unwrap(), 2.0 * report["seconds"].as_f64().unwrap());
    }
}

#[test]
fn locks_pass_only_where_nodes_write_to_one_stripe() {
    let place = Place::new();
    let lock_passes = |flags: &str| {
        let report = place.report(&format!("{SMALL} --kernel contiguous --interface independent {flags}"));
        report["runs"][0]["simulated"]["lock_passes"].as_u64().unwrap()
    };
    assert_eq!([lock_passes("--nodes 2"), lock_passes("--nodes 8 --read")], [0, 0]);
    assert!(lock_passes("--nodes 8") >= 6);
}

#[test]
fn the_table_and_the_csv_say_that_they_are_simulated() {
    let place = Place::new();
    let table = stdout(&mut place.bench(&format!("{SMALL} --repeats 1")));
    for words in ["2 nodes; 4 targets of 100.0 MiB/s", "MiB/s, simulated", "of the aggregate bandwidth", "lock pass"] {
        assert!(table.contains(words), "{table}");
    }
    let csv = stdout(&mut place.bench(&format!("{SMALL} --csv")));
    assert!(csv.lines().next().unwrap().ends_with("simulated_bandwidth_share,simulated_lock_passes"), "{csv}");
    assert!(place.report("--size 1M").get("simulated").is_none());
}

#[test]
fn an_impossible_machine_is_refused() {
    let place = Place::new();
    place.refuses("--targets 4", "--simulate");
    place.refuses("--simulate --transport processes", "cannot be used with");
    place.refuses("--simulate --checkpoint", "cannot be used with");
    place.refuses("--simulate --ranks 2 --nodes 3", "more than the 2 ranks");
    place.refuses("--simulate --target-stripe 1000", "a multiple of 4096");
}

/// Short stripes keep this quick, and each target still gets several.
#[test]
fn with_default_hints_no_lock_passes_between_nodes() {
    let place = Place::new();
    let machine = "--simulate --nodes 8 --targets 16 --target-stripe 64K --latency 0s --slowdown 1 --size 3M";
    let kernels = "contiguous records cube tiles cells cyclic amr irregular fields small pieces structs transposed btio \
                   skewed idle sparse append shuffled";
    for kernel in kernels.split_whitespace() {
        let ranks = if kernel == "btio" { 36 } else { 32 };
        let report = place.report(&format!("{machine} --ranks {ranks} --kernel {kernel}"));
        assert_eq!(report["runs"][0]["simulated"]["lock_passes"], 0, "{kernel}");
    }
}

#[test]
fn many_nodes_fetch_the_range_of_a_small_read_once() {
    let place = Place::new();
    let requests = |flags: &str| {
        let report = place.report(&format!("--simulate --latency 0s --slowdown 1 --kernel small --read {flags}"));
        report["runs"][0]["simulated"]["requests"].as_u64().unwrap()
    };
    // Both make four calls. Two ranks fetch so little that an exchange would cost more.
    assert_eq!([requests("--ranks 32 --size 512K"), requests("--ranks 2 --nodes 2 --size 32K")], [4, 8]);
}
