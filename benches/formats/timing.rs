//! Clocks that all ranks start and stop together.

use std::io;
use std::path::Path;
use std::time::Instant;

use fcoll::{Communicator, File, Result, Sink, Source};

pub fn remove(path: &Path) -> io::Result<()> {
    if path.exists() { std::fs::remove_file(path) } else { Ok(()) }
}

/// The seconds that the slowest rank takes.
pub fn seconds(comm: &Communicator, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    comm.barrier()?;
    let began = Instant::now();
    work()?;
    comm.allreduce(began.elapsed().as_secs_f64(), f64::max)
}

/// Likewise, for work that creates the file at `path`.
pub fn seconds_to_create(comm: &Communicator, path: &Path, work: impl FnOnce() -> Result<()>) -> Result<f64> {
    if comm.rank() == 0 {
        remove(path)?;
    }
    seconds(comm, work)
}

pub fn write(
    comm: &Communicator,
    path: &Path,
    (offset, file_type): &(u64, fcoll::Datatype),
    data: Source<'_>,
) -> Result<()> {
    let mut file = File::create(comm, path)?;
    file.set_view(*offset, file_type)?;
    file.write_all(data)?;
    file.sync()?;
    file.close()
}

pub fn read(
    comm: &Communicator,
    path: &Path,
    (offset, file_type): &(u64, fcoll::Datatype),
    data: Sink<'_>,
) -> Result<()> {
    let mut file = File::open(comm, path)?;
    file.set_view(*offset, file_type)?;
    file.read_all(data)?;
    file.close()
}

/// The median of each of the times that `run` gives. They alternate, so that noise hits all alike.
pub fn medians<const N: usize>(
    repeats: std::num::NonZeroUsize,
    mut run: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let mut runs = (0..repeats.get()).map(|_| run()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|column| {
        runs.sort_by(|a, b| a[column].total_cmp(&b[column]));
        runs[runs.len() / 2][column]
    }))
}

pub fn mib_per_second(bytes: u64, seconds: f64) -> f64 {
    bytes as f64 / f64::from(1 << 20) / seconds
}
