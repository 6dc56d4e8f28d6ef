//! Communicators over every transport.

mod grid;
#[cfg(feature = "mpi")]
mod mpi;
mod processes;
mod support;
mod threads;
mod traced;
