//! What the tests of buffers and formats share.

use std::path::{Path, PathBuf};

use bytemuck::Pod;
use fcoll::{Block, Communicator, Error, File, Grid, Hints, Hyperslab, Result};
use tempfile::TempDir;

pub use crate::particle::Particle;

pub fn particle(id: u32) -> Particle {
    Particle { id, position: [0.25, 0.5, 0.75].map(|offset| f64::from(id) + offset) }
}

/// A path in a directory that lasts as long as the guard.
pub fn scratch() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("file");
    (directory, path)
}

pub fn run<T: Send>(ranks: usize, body: impl Fn(&Communicator) -> Result<T> + Sync) -> Vec<T> {
    fcoll::threads::run(ranks, |comm| body(&comm)).unwrap()
}

/// Runs `body` on a new file with default hints and under each strategy, and `check` on the bytes that it leaves.
pub fn for_each_strategy(ranks: usize, body: impl Fn(&mut File, usize) -> Result<()> + Sync, check: impl Fn(&[u8])) {
    for strategy in [None, Some("ylib"), Some("two_phase"), Some("individual")] {
        // Small windows, which cut through records and through numbers at odd offsets.
        let small = Hints::new().set("stripe_size", "4K").set("cb_buffer_size", "4K");
        let hints = strategy.map_or(Hints::new(), |name| small.set("strategy", name));
        let (_guard, path) = scratch();
        run(ranks, |comm| {
            let mut file = create(comm, &path, hints.clone())?;
            body(&mut file, comm.rank())?;
            file.close()
        });
        check(&std::fs::read(&path).unwrap());
    }
}

pub fn create(comm: &Communicator, path: &Path, hints: Hints) -> Result<File> {
    File::options().read(true).write(true).create(true).hints(hints).open(comm, path)
}

/// The error that `body` gives, which must be the same on every rank.
pub fn verdict<T>(ranks: usize, body: impl Fn(&Communicator) -> Result<T> + Sync) -> Error {
    let errors = run(ranks, |comm| Ok(body(comm).err().expect("the call must fail")));
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
    errors[0].clone()
}

#[track_caller]
pub fn assert_mentions(error: &Error, words: &str) {
    assert!(error.to_string().contains(words), "`{error}` does not mention `{words}`");
}

pub fn numbers<T: Pod>(bytes: &[u8]) -> Vec<T> {
    bytemuck::pod_collect_to_vec(bytes)
}

/// This rank's block of a 3-D array, and the linear indices of its elements.
pub fn own_block(comm: &Communicator, whole: &[u64]) -> (Hyperslab, Vec<f64>) {
    let Block { start, shape } = Grid::balanced(comm.size(), 3).block(comm.rank(), whole);
    let axis = |number: usize| start[number]..start[number] + shape[number];
    let rows = axis(0).flat_map(|z| axis(1).map(move |y| z * whole[1] + y));
    let indices = rows.flat_map(|row| axis(2).map(move |x| (row * whole[2] + x) as f64)).collect();
    (Hyperslab::block(&start, &shape), indices)
}
