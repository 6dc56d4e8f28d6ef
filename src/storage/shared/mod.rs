//! Keeps the promises of [`Storage`](super::Storage) on file systems whose clients cache without telling each other.
//!
//! An NFS client trusts the sizes, pages and names that it has seen, and writes back a whole page when one byte of it
//! has changed. The real file systems and the simulated one each offer the few calls that get past those caches, and
//! this module decides when to make them.

mod file;
pub(super) mod names;

pub(super) use file::{ClientFile, Staleness, keep_coherent};
