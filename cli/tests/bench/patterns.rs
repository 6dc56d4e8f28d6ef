//! Replaying what `FCOLL_RECORD` saved.

use crate::{Place, stdout};

#[test]
fn a_recorded_run_is_replayed_byte_for_byte() {
    let place = Place::new();
    for (kernel, calls) in [("tiles", 1), ("fields", 4), ("small", 4), ("sparse", 1), ("idle", 1), ("shuffled", 1)] {
        let flags = format!("--kernel {kernel} --size 48K -n 3 --displacement 5 --json --file original --force --keep");
        stdout(place.bench(&flags).env("FCOLL_RECORD", format!("{kernel}.json")));
        assert!(place.written(&format!("--pattern {kernel}.json")) == place.read("original"), "{kernel}");
        let report = place.report(&format!("--pattern {kernel}.json --read"));
        assert_eq!((&report["ranks"], &report["calls"]), (&3.into(), &calls.into()), "{kernel}");
    }
    place.refuses("--pattern tiles.json -n 2", "is for 3 ranks");
    place.refuses("--pattern tiles.json --pattern-file 1", "there is no file 1");
    place.refuses("--pattern tiles.json --export export", "MPI-IO has no batches");
}

#[test]
fn a_checkpoint_is_replayed_with_its_declared_region() {
    let place = Place::new();
    stdout(place.fcoll("bench --no-settle --checkpoint --size 300K -n 2 --json").env("FCOLL_RECORD", "pattern.json"));
    let pattern = fcoll::pattern::Pattern::load(place.path("pattern.json")).unwrap();
    let declares =
        |file: &fcoll::pattern::RecordedFile| (0..file.calls()).any(|call| file.call(0, call).declared.is_some());
    assert!(pattern.files.iter().any(declares));
    for index in 0..pattern.files.len() {
        for flags in ["", "--read", "--interface nonblocking", "--interface independent"] {
            place.report(&format!("--pattern pattern.json --pattern-file {index} {flags}"));
        }
    }
}
