//! How one rank's part of a program ended.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering;

use super::Communicator;
use crate::{Error, ErrorKind};

pub(super) struct Ending<T, E> {
    pub result: Result<T, E>,
    pub panicked: bool,
    /// Whether the rank was given an error that another rank caused.
    pub is_bystander: bool,
}

impl<T, E: From<Error>> Ending<T, E> {
    /// Runs `body`, turning a panic into an error.
    pub fn of(body: impl FnOnce(Communicator) -> Result<T, E>, comm: Communicator) -> Self {
        let (rank, bystander) = (comm.rank(), comm.bystander_flag());
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| body(comm)));
        let panicked = outcome.is_err();
        let result = outcome.unwrap_or_else(|payload| {
            let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
            let cause = text.map_or("panicked".into(), |text| format!("panicked: {text}"));
            Err(Error::new(ErrorKind::PeerFailed, cause).on_rank(rank).into())
        });
        Self { result, panicked, is_bystander: bystander.load(Ordering::Relaxed) }
    }
}
