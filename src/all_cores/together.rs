//! Runs the ranks of one collective call, each on a thread of its own.

use super::workers::{Job, run_all};
use crate::{Error, ErrorKind, Result};

/// Runs `own` on this thread and `job` on another for each of `inputs`, and returns their results in that order.
///
/// They may wait for each other, so either all of them run or none does. Of several errors, the result is one that is
/// not merely the echo of another.
pub(super) fn together<I: Send, R: Send>(
    own: impl FnOnce() -> Result<R>,
    inputs: impl Iterator<Item = I>,
    job: impl Fn(I) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let inputs: Vec<I> = inputs.collect();
    let mut others: Vec<Option<Result<R>>> = inputs.iter().map(|_| None).collect();
    let mut jobs: Vec<Job<'_>> = Vec::new();
    for (input, outcome) in inputs.into_iter().zip(&mut others) {
        jobs.push(Box::new(|| *outcome = Some(job(input))));
    }
    let own_outcome = run_all(own, jobs).map_err(|error| Error::io("start a thread", &error))?;

    let outcomes: Vec<Result<R>> = [own_outcome].into_iter().chain(others.into_iter().flatten()).collect();
    let errors = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
    match errors.min_by_key(|error| error.kind() == ErrorKind::PeerFailed) {
        Some(error) => Err(error.clone()),
        None => outcomes.into_iter().collect(),
    }
}
