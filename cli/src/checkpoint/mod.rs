//! Opening checkpoints to look at them, and `fcoll verify`.

pub mod verify;

use std::path::{Path, PathBuf};

use fcoll::checkpoint::{Checkpoint, Series};
use fcoll::{Communicator, Error};

/// A path, and the checkpoint there or the reason that it does not open.
type Opened = (PathBuf, fcoll::Result<Checkpoint>);

/// Opens the checkpoint at `path` or, one by one, those of the series in that directory.
pub fn open_each(path: &Path) -> Box<dyn Iterator<Item = Opened>> {
    let comm = Communicator::solo();
    let only = |opened| Box::new(std::iter::once((path.to_owned(), opened)));
    if !path.is_dir() {
        return only(Checkpoint::open(&comm, path));
    }
    match Series::options().read_only(true).open(&comm, path).and_then(|mut series| Ok((series.steps()?, series))) {
        Ok((steps, _)) if steps.is_empty() => only(Err(Error::invalid("no checkpoints here").in_file(path))),
        Ok((steps, mut series)) => {
            Box::new(steps.into_iter().map(move |step| (series.path_of(step), series.checkpoint(step))))
        }
        Err(error) => only(Err(error)),
    }
}
