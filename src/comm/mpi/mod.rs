//! Ranks of an MPI job, on any number of machines. Needs the `mpi` feature.
//!
//! Each communicator made here takes one duplicate of the application's, which its own duplicates, parts and files
//! then share. Dropping the last of those frees the duplicate, and is collective like `MPI_Comm_free`.
#![allow(unsafe_code)]

mod finalize;
mod link;
mod requests;
mod setup;
mod transport;

/// The version of the `mpi` crate that this module takes communicators from.
pub use ::mpi as rsmpi;
pub use transport::MpiTransport;

use super::Communicator;
use super::ending::Ending;
use crate::{Error, ErrorKind, Result};

/// Collective: a communicator of the same ranks as `comm`. An inter-communicator is refused.
///
/// Without `MPI_THREAD_MULTIPLE`, only the calling thread may use the result; any other gets an error.
pub fn from_communicator(comm: &impl rsmpi::topology::Communicator) -> Result<Communicator> {
    MpiTransport::new(comm).map(Communicator::new)
}

/// Collective: a communicator of the same ranks as a handle from C, Fortran or Python, which is not freed.
///
/// # Safety
/// As for [`MpiTransport::from_raw`].
pub unsafe fn from_raw(comm: rsmpi::ffi::MPI_Comm) -> Result<Communicator> {
    // SAFETY: the caller makes the same promises.
    unsafe { MpiTransport::from_raw(comm) }.map(Communicator::new)
}

/// Runs `body` on `MPI_COMM_WORLD`. A panic in it is returned as an error.
///
/// Unless the program has initialised MPI, this does so, asking for `MPI_THREAD_MULTIPLE`, and finalises it on return.
/// After a panic it does not finalise, so that the launcher ends the job when this process exits.
pub fn run<T, E: From<Error>>(body: impl FnOnce(Communicator) -> Result<T, E>) -> Result<T, E> {
    let universe = rsmpi::initialize_with_threading(rsmpi::Threading::Multiple);
    let comm = Communicator::new(MpiTransport::world()?);
    if let Some(launched) = super::launch::launched_mpi_ranks().filter(|&launched| launched > 1 && comm.size() == 1) {
        let cause = format!(
            "the launcher started {launched} ranks, but MPI sees this one alone: \
             use the mpiexec of the MPI that the program was built with"
        );
        return Err(Error::new(ErrorKind::Mismatch, cause).into());
    }
    let ending = Ending::of(body, comm);
    if ending.panicked {
        std::mem::forget(universe);
    }
    ending.result
}
