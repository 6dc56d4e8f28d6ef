//! The collectives that run on the tree alone.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;

use super::ranks::check_rank;
use super::{Communicator, wire};
use crate::Result;

/// What a collective can carry: any type that serde can write and read back.
pub trait Value: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Value for T {}

fn concatenate<T>(mut lower: Vec<T>, mut higher: Vec<T>) -> Vec<T> {
    lower.append(&mut higher);
    lower
}

/// Collectives. None returns on any rank before all have entered it. Functions that combine values must be
/// associative; they get the lower ranks' value first, so they need not be commutative.
impl Communicator {
    /// Combines every rank's `value`, runs `decide` on the total on rank 0, and returns its result on all ranks.
    ///
    /// Ranks that give different `operation` names all get an [`ErrorKind::Mismatch`](crate::ErrorKind::Mismatch)
    /// error that quotes two of them.
    pub fn agree<T: Value, R: Value>(
        &self,
        operation: &'static str,
        value: T,
        combine: impl FnMut(T, T) -> T,
        decide: impl FnOnce(T) -> R,
    ) -> Result<R> {
        self.collective(operation, |call| call.agree(Ok(value), combine, decide))
    }

    /// Like [`agree`](Self::agree), for a call in which there is usually nothing to decide. If every rank says that it
    /// `is_clear`, `decide` does not run and the result is `None`, one message sooner.
    pub fn agree_unless_clear<T: Value, R: Value>(
        &self,
        operation: &'static str,
        is_clear: bool,
        value: T,
        combine: impl FnMut(T, T) -> T,
        decide: impl FnOnce(T) -> R,
    ) -> Result<Option<R>> {
        self.collective(operation, |call| call.agree_unless_clear(is_clear, Ok(value), combine, decide))
    }

    /// Gives every rank the error of the lowest rank that brings one.
    pub fn all_succeed(&self, operation: &'static str, own: Result<()>) -> Result<()> {
        let verdict = self.agree_unless_clear(operation, own.is_ok(), own, Result::and, |all| all)?;
        verdict.unwrap_or(Ok(()))
    }

    /// Waits for all ranks.
    pub fn barrier(&self) -> Result<()> {
        self.all_succeed("barrier", Ok(()))
    }

    /// The combination of all ranks' values.
    pub fn allreduce<T: Value>(&self, value: T, combine: impl FnMut(T, T) -> T) -> Result<T> {
        self.agree("allreduce", value, combine, |total| total)
    }

    /// The `value` of rank `root`. The other ranks' values are ignored.
    pub fn broadcast<T: Value>(&self, root: usize, value: T) -> Result<T> {
        self.collective(&format!("broadcast from rank {root}"), |call| {
            let offered = check_rank(root, self.size()).map(|()| (self.rank() == root).then_some(value));
            call.agree(offered, Option::or, |value| value.expect("all ranks named the same root, and it exists"))
        })
    }

    /// All ranks' values, in rank order, on rank `root`; `None` on the others.
    pub fn gather<T: Value>(&self, root: usize, value: T) -> Result<Option<Vec<T>>> {
        self.collective(&format!("gather to rank {root}"), |call| {
            let encoded = check_rank(root, self.size()).and_then(|()| wire::encode(&value));
            let mut all = Vec::new();
            call.agree(encoded.map(|bytes| vec![ByteBuf::from(bytes)]), concatenate, |total| all = total)?;
            if root != 0 && self.rank() == 0 {
                call.send(root, call.or_abort(wire::encode(&all))?)?;
            } else if root != 0 && self.rank() == root {
                all = call.or_abort(wire::decode(&call.receive(0)?))?;
            }
            let values = (self.rank() == root).then(|| all.iter().map(|bytes| wire::decode(bytes)).collect());
            call.or_abort(values.transpose())
        })
    }

    /// All ranks' values, in rank order.
    pub fn allgather<T: Value>(&self, value: T) -> Result<Vec<T>> {
        self.allgather_for("allgather", value)
    }

    pub(super) fn allgather_for<T: Value>(&self, operation: &'static str, value: T) -> Result<Vec<T>> {
        self.agree(operation, vec![value], concatenate, |all| all)
    }

    /// The combination of the values of ranks 0 to this one.
    pub fn scan<T: Value>(&self, value: T, mut combine: impl FnMut(T, T) -> T) -> Result<T> {
        Ok(match self.prefix("scan", &value, &mut combine)? {
            Some(lower) => combine(lower, value),
            None => value,
        })
    }

    /// The combination of the values of the ranks below this one; `None` on rank 0.
    pub fn exclusive_scan<T: Value>(&self, value: T, combine: impl FnMut(T, T) -> T) -> Result<Option<T>> {
        self.prefix("exclusive_scan", &value, combine)
    }

    fn prefix<T: Value>(&self, operation: &str, value: &T, mut combine: impl FnMut(T, T) -> T) -> Result<Option<T>> {
        // Copying through the encoding spares callers a `Clone` bound.
        let copy = |value: &T| wire::decode::<T>(&wire::encode(value)?);
        self.collective(operation, |call| {
            // For each child: the total from this rank up to just below that child.
            let mut below_child = Vec::new();
            let total = call.reduce(copy(value), |lower, higher| {
                below_child.push(copy(&lower));
                combine(lower, higher)
            })?;
            let prefix: Result<Option<T>> = match total {
                Some(total) => total.map(|_| None),
                None => call.read_verdict(&call.receive_from_parent()?)?,
            };
            for child in self.0.group.children().rev() {
                let mut theirs = match &prefix {
                    Ok(lower) => {
                        let within = call.or_abort(below_child.pop().expect("success means all were combined"))?;
                        let lower = call.or_abort(lower.as_ref().map(copy).transpose())?;
                        Ok(Some(match lower {
                            Some(lower) => combine(lower, within),
                            None => within,
                        }))
                    }
                    Err(verdict) => Err(verdict.clone()),
                };
                let frame = call.frame(&mut theirs);
                if prefix.is_ok() {
                    call.or_abort(theirs)?;
                }
                call.send(child, frame)?;
            }
            prefix
        })
    }
}
