//! What the tests of datasets share.

use std::fmt::Debug;

use fcoll::dataset::{Dataset, Format, Restore};
use fcoll::{Communicator, Error, ErrorKind, Result};

/// The formats of this build.
pub const FORMATS: &[Format] = match cfg!(feature = "netcdf4") {
    true => &[Format::Zarr, Format::NetcdfClassic, Format::Netcdf4, Format::Hdf5],
    false => &[Format::Zarr, Format::NetcdfClassic],
};

pub fn directory() -> tempfile::TempDir {
    crate::rig::directory_in(env!("CARGO_TARGET_TMPDIR"))
}

#[track_caller]
pub fn run<T: Send>(ranks: usize, body: impl Fn(&Communicator) -> Result<T> + Sync) -> Vec<T> {
    crate::rig::run_ranks(ranks, |comm| body(&comm)).unwrap()
}

#[track_caller]
pub fn whole(dataset: &mut Dataset, name: &str) -> Vec<f64> {
    let mut values = Vec::new();
    dataset.read(Restore::new().whole(name, &mut values)).unwrap();
    values
}

#[track_caller]
pub fn refused<T: Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "expected {kind:?} and {words:?}: {error:?}");
    error
}

/// NaN equals NaN here.
pub fn are_same(a: &[f64], b: &[f64]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b || (a.is_nan() && b.is_nan()))
}

/// The seeds of a property test: the first `count`, or those that `DATASET_SEEDS=FIRST..END` names.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let Ok(text) = std::env::var("DATASET_SEEDS") else { return 0..count };
    let (first, end) = text.split_once("..").expect("DATASET_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}
