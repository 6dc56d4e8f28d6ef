//! `fcoll bench --job`.

use super::*;

fn job(place: &Place, flags: &str) -> Command {
    place.fcoll(&format!("bench --no-settle --json --size 4MiB {flags}"))
}

#[test]
fn every_job_is_verified_and_leaves_nothing_behind() {
    let place = Place::new();
    let cases = [
        ("--job plain --format checkpoint --ranks 3", 4),
        ("--job plain --ranks 2 --transport processes", 4),
        ("--job compressed --format zarr --ranks 3", 4),
        ("--job steps --format zarr --ranks 2 --read", 4),
        ("--job state --ranks 2 --read", 8),
    ];
    let with_hdf5 =
        [("--job compressed --format hdf5 --ranks 3", 4), ("--job steps --format hdf5 --ranks 2 --read", 4)];
    for (flags, mib) in cases.into_iter().chain(with_hdf5.into_iter().filter(|_| cfg!(feature = "hdf5"))) {
        let report = json(&mut job(&place, flags));
        assert_eq!(report["correct"], true, "{flags}");
        assert_eq!(report["bytes"].as_u64().unwrap() >> 20, mib, "{flags}");
        assert!(report["stored_bytes"].as_u64().unwrap() > 0 && report["mib_per_s"].as_f64().unwrap() > 0.0);
        assert_eq!(place.names(), [""; 0]);
    }
}

#[test]
fn a_format_that_cannot_do_the_job_is_refused() {
    let place = Place::new();
    for (flags, cause) in
        [("--job compressed --format netcdf", "compression"), ("--job steps --format checkpoint", "steps")]
    {
        let output = job(&place, flags).output().unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause), "{flags}");
    }
}
