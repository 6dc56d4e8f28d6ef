//! Communicators over every transport.

mod files;
mod grid;
#[cfg(feature = "mpi")]
mod mpi;
mod processes;
mod support;
mod threads;
mod traced;
