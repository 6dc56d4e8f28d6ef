//! Opening checkpoints to look at them, and `fcoll verify`.

pub mod verify;

use std::path::{Path, PathBuf};

use fcoll::checkpoint::{Checkpoint, Series};
use fcoll::{Communicator, Error, Hints};

/// A path, and the checkpoint there or the reason that it does not open.
type Opened = (PathBuf, fcoll::Result<Checkpoint>);

/// Opens the checkpoint at `path` or, one by one, those of the series in that directory.
pub fn open_each(path: &Path) -> Box<dyn Iterator<Item = Opened>> {
    let comm = Communicator::solo();
    let only = |opened| Box::new(std::iter::once((path.to_owned(), opened)));
    if !path.is_dir() {
        return only(Checkpoint::open(&comm, path));
    }
    match series_with_steps(&comm, path, Hints::new()) {
        Ok((mut series, steps)) => {
            Box::new(steps.into_iter().map(move |step| (series.path_of(step), series.checkpoint(step))))
        }
        Err(error) => only(Err(error)),
    }
}

/// Opens a series to read it. One without checkpoints is an error.
pub fn series_with_steps(comm: &Communicator, path: &Path, hints: Hints) -> fcoll::Result<(Series, Vec<u64>)> {
    let mut series = Series::options().read_only(true).hints(hints).open(comm, path)?;
    let steps = series.steps()?;
    if steps.is_empty() {
        return Err(Error::invalid("no checkpoints here").in_file(path));
    }
    Ok((series, steps))
}
