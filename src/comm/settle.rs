//! Agreeing that every rank is ready, and then letting rank 0 act for all.

use serde::{Deserialize, Serialize};

use super::collectives::Value;
use super::communicator::Communicator;
use crate::{Error, ErrorKind, Result};

/// Named values that must be the same on all ranks. A name completes the sentence "ranks differ on …".
pub(crate) type Listing = Vec<(String, String)>;

/// What a range of ranks has listed alike.
#[derive(Serialize, Deserialize)]
struct Listed {
    first_rank: usize,
    listing: Listing,
}

impl Listed {
    fn quote(&self, name: &str) -> String {
        match self.listing.iter().find(|(listed, _)| listed == name) {
            Some((_, value)) => format!("`{value}`"),
            None => "nothing".into(),
        }
    }

    /// Joins the next higher ranks to these, or names the first value on which they differ.
    fn join(self, higher: Self) -> Result<Self> {
        if self.listing == higher.listing {
            return Ok(self);
        }
        for (name, _) in self.listing.iter().chain(&higher.listing) {
            let ours = self.quote(name);
            let theirs = higher.quote(name);
            if ours != theirs {
                let cause = format!(
                    "ranks differ on {name}: rank {} has {ours}, rank {} has {theirs}",
                    self.first_rank, higher.first_rank
                );
                return Err(Error::new(ErrorKind::Mismatch, cause));
            }
        }
        Ok(self)
    }
}

impl Communicator {
    /// Gives every rank the same verdict. If a rank brings an error, or two list different values, that is the verdict.
    /// Otherwise `action` runs on rank 0, and its outcome is.
    pub(crate) fn settle_alike<T: Value>(
        &self,
        operation: &'static str,
        own: Result<Listing>,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let listed = own.map(|listing| Listed { first_rank: self.rank(), listing });
        let join = |lower: Result<Listed>, higher: Result<Listed>| lower?.join(higher?);
        self.agree(operation, listed, join, |all| all.and_then(|_| action()))?
    }

    /// [`settle_alike`](Self::settle_alike) with nothing to compare.
    pub(crate) fn settle<T: Value>(
        &self,
        operation: &'static str,
        own: Result<()>,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.settle_alike(operation, own.map(|()| Listing::new()), action)
    }

    /// Runs `action` on rank 0 once every rank has arrived, and gives all of them its outcome.
    pub(crate) fn on_first_rank<T: Value>(
        &self,
        operation: &'static str,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.settle(operation, Ok(()), action)
    }
}
