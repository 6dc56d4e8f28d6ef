//! Ranks of an MPI job, on any number of machines.
//!
//! [`from_fortran`] and [`from_c`] use whichever MPI the process has loaded, and need none to build. The `mpi` feature
//! adds communicators of the `mpi` crate, and starts MPI for a program that has not.
//!
//! Each communicator made here takes one duplicate of the application's, which its own duplicates, parts and files
//! then share. Dropping the last of those frees the duplicate, and is collective like `MPI_Comm_free`.
#![allow(unsafe_code)]

#[cfg(shared_mpi)]
mod built_for;
mod constants;
mod finalize;
mod functions;
mod library;
mod link;
mod loaded;
mod requests;
mod setup;
mod symbols;
mod transport;
#[cfg(feature = "mpi")]
mod world;

use std::sync::Arc;

/// The version of the `mpi` crate that this module takes communicators from.
#[cfg(feature = "mpi")]
pub use ::mpi as rsmpi;
pub use transport::MpiTransport;
#[cfg(feature = "mpi")]
pub use world::{from_communicator, from_raw, run};

use self::functions::Handle;
use self::loaded::{LoadedMpi, Names};
use super::Communicator;
use crate::{Error, Result};

/// Collective: a communicator of the same ranks as `handle`, which comes from Fortran, from `MPI_Comm_c2f` or from
/// mpi4py's `py2f()`, and is not freed. An inter-communicator is refused.
///
/// Without `MPI_THREAD_MULTIPLE`, only the thread that initialised MPI may use the result; any other gets an error.
/// `MPI_Finalize` waits for its background saves and appends, and closes it. After that its calls fail,
/// and dropping it does nothing.
///
/// # Safety
/// `handle` is a live communicator or `MPI_COMM_NULL`, if MPI is live. If it comes from a session, the result is used
/// only as that session's thread level allows, and is dropped before the session ends.
pub unsafe fn from_fortran(handle: i32) -> Result<Communicator> {
    let loaded = LoadedMpi::find()?;
    let mpi = Arc::new(loaded.bind(Names::Usual)?);
    if mpi.is_finalized() {
        return Err(setup::finalized());
    }
    // SAFETY: MPI is live, unless the handle is predefined or comes from a session. Converting it changes nothing.
    let comm = unsafe { loaded.communicator(&mpi.constants, handle) }?;
    // SAFETY: by the caller's promises. A session has no `MPI_Finalize` to guard against.
    let transport = unsafe {
        if mpi.is_initialized() { MpiTransport::guarded(mpi, comm) } else { MpiTransport::unguarded(mpi, comm) }
    };
    transport.map(Communicator::new)
}

/// Collective: a communicator of the same ranks as `comm`, which is an `MPI_Comm` in any binding of C's interface and
/// is not freed. An inter-communicator is refused.
///
/// This is for libraries that extend MPI. Profilers do not see the result's messages, and it stays usable inside the
/// callbacks of `MPI_Finalize`. After that its calls fail, and dropping it does nothing.
///
/// # Safety
/// `comm` is a live communicator or `MPI_COMM_NULL`. No thread finalises MPI during a call on the result. Under
/// `MPI_THREAD_SERIALIZED`, no other thread is in MPI during such a call. If `comm` comes from a session, the result is
/// used only as that session's thread level allows, and is dropped before the session ends.
pub unsafe fn from_c<C: Copy>(comm: C) -> Result<Communicator> {
    let loaded = LoadedMpi::find()?;
    let mpi = Arc::new(loaded.bind(Names::Unprofiled)?);
    let handle_bytes = if mpi.has_int_handles { size_of::<i32>() } else { size_of::<usize>() };
    if size_of::<C>() != handle_bytes {
        let version = loaded.version()?;
        return Err(Error::invalid(format!("the communicator is of another MPI than this process's {version:?}")));
    }
    // SAFETY: by the caller's promises.
    unsafe { MpiTransport::unguarded(mpi, Handle::of_raw(comm)) }.map(Communicator::new)
}

/// The first line of `MPI_Get_library_version`, of the MPI that the process has loaded. It need not be initialised.
pub fn loaded_version() -> Result<String> {
    LoadedMpi::find()?.version()
}
