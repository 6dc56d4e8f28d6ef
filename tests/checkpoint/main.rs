//! Checkpoints, from a round trip to a power cut.

mod allocation;
mod damage;
mod faults;
mod fields;
mod file_systems;
mod fixture;
mod foreign;
mod header;
mod kill;
mod mistakes;
mod model;
#[path = "../model/particle.rs"]
mod particle;
mod power;
mod rank_local;
#[path = "../model/rig.rs"]
mod rig;
mod round_trip;
mod series;
mod simulation;

use std::fmt::Debug;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use fcoll::{Block, Communicator, Error, ErrorKind, Result};

/// Runs `body` on thread ranks, all of which must succeed.
fn on_ranks<T: Send>(ranks: usize, body: impl Fn(&Communicator) -> Result<T> + Send + Sync) -> Vec<T> {
    rig::run_ranks(ranks, |comm| body(&comm)).unwrap()
}

/// Runs `body` on thread ranks, all of which must return the same error.
fn failure<T: Debug + Send>(ranks: usize, body: impl Fn(&Communicator) -> Result<T> + Send + Sync) -> Error {
    let errors = on_ranks(ranks, |comm| Ok(body(comm).unwrap_err()));
    assert!(errors.iter().all(|error| *error == errors[0]), "verdicts differ: {errors:#?}");
    errors[0].clone()
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, phrases: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for phrase in phrases {
        assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
    }
}

/// The flat indices of a block's elements, in C order.
fn indices(whole: &[u64], block: &Block) -> Vec<u64> {
    (0..whole.len()).fold(vec![0], |outer, axis| {
        let along = block.start[axis]..block.start[axis] + block.shape[axis];
        outer.iter().flat_map(|flat| along.clone().map(move |index| flat * whole[axis] + index)).collect()
    })
}

fn flip_bit(path: &Path, bit: u64) {
    let file = fs::File::options().read(true).write(true).open(path).unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, bit / 8).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << (bit % 8)], bit / 8).unwrap();
}

/// The sorted names in a directory, without the lock.
fn names_in(directory: &Path) -> Vec<String> {
    let names = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| name != ".fcoll-lock").collect();
    names.sort();
    names
}
