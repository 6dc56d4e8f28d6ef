//! Metadata work that one rank does for all.

use crate::{Error, ErrorKind, File, Result};

/// Runs `work` on rank 0 and gives every rank its result, provided that all ranks describe the same `request`.
pub(super) fn on_root<T: serde::Serialize + serde::de::DeserializeOwned>(
    file: &File,
    operation: &'static str,
    request: &str,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let same = |lower: Result<(usize, String)>, higher: Result<(usize, String)>| match (lower?, higher?) {
        (lower, higher) if lower.1 == higher.1 => Ok(lower),
        ((rank, request), (other_rank, other)) => Err(Error::new(
            ErrorKind::Mismatch,
            format!("cannot {operation}: rank {rank} asks for {request}, but rank {other_rank} for {other}"),
        )),
    };
    let comm = file.communicator();
    let verdict =
        comm.agree(operation, Ok((comm.rank(), request.to_owned())), same, |agreed| agreed.and_then(|_| work()));
    verdict?.map_err(|error| error.in_file(file.path()))
}
