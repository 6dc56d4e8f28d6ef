//! What the fault tests share.

use std::fmt::Debug;
use std::path::Path;

use fcoll::{Communicator, Datatype, Error, File, Hints, OpenOptions, Result, Statistics};

pub const MIB: usize = 1 << 20;
/// `None` leaves the choice to the bids, and lets small calls travel with the agreement.
pub const STRATEGIES: [Option<&str>; 4] = [None, Some("ylib"), Some("two_phase"), Some("individual")];

pub fn hints(strategy: Option<&str>) -> Hints {
    strategy.into_iter().fold(Hints::new().ignoring_environment(), |hints, name| hints.set("strategy", name))
}

pub fn every_strategy() -> impl Iterator<Item = Hints> {
    STRATEGIES.into_iter().map(hints)
}

/// Keeps what the file already holds.
pub fn options(hints: &Hints) -> OpenOptions {
    File::options().read(true).write(true).create(true).hints(hints.clone())
}

pub fn letter(comm: &Communicator) -> u8 {
    b'A' + comm.rank() as u8
}

/// `len_bytes` named bytes in every `stride_bytes`.
pub fn strided(len_bytes: usize, stride_bytes: usize) -> Datatype {
    Datatype::byte().contiguous(len_bytes as u64).unwrap().resized(0, stride_bytes as i64).unwrap()
}

/// Each rank's own outcome, where `threads::run` would give only one error.
pub fn on_ranks<T: Send>(ranks: usize, body: impl Fn(&Communicator) -> T + Sync) -> Vec<T> {
    on_nodes(ranks, 1, body)
}

pub fn on_nodes<T: Send>(ranks: usize, nodes: usize, body: impl Fn(&Communicator) -> T + Sync) -> Vec<T> {
    fcoll::threads::run_on_nodes(ranks, nodes, |comm| {
        let outcome = body(&comm);
        comm.barrier().map(|()| outcome)
    })
    .unwrap()
}

#[track_caller]
pub fn common_error<T: Debug>(outcomes: Vec<Result<T>>) -> Error {
    let errors: Vec<_> = outcomes.into_iter().map(Result::unwrap_err).collect();
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:#?}");
    errors[0].clone()
}

/// Writes `block_bytes` of each rank's letter, in rank order, and reads them back.
pub fn write_blocks(comm: &Communicator, path: &Path, hints: &Hints, block_bytes: usize) -> Result<Statistics> {
    let (block, position) = (vec![letter(comm); block_bytes], (comm.rank() * block_bytes) as u64);
    let mut file = options(hints).truncate(true).open(comm, path)?;
    file.write_at_all(position, &block)?;
    let mut read = vec![0u8; block_bytes];
    file.read_at_all(position, &mut read)?;
    assert!(read == block);
    let statistics = file.statistics();
    file.close().map(|()| statistics)
}

#[track_caller]
pub fn assert_blocks(path: &Path, ranks: usize, block_bytes: usize) {
    let expected: Vec<_> = (b'A'..).take(ranks).map(|letter| vec![letter; block_bytes]).collect();
    assert!(std::fs::read(path).unwrap() == expected.concat());
}
