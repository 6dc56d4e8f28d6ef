//! Deciding, while a file is opened, whether it is profiled. Rank 0's environment decides.

use std::cell::Cell;
use std::ffi::OsString;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::calls::CallKind;
use super::ledger::Ledger;
use super::profiler::{ENCLOSING, Enclosure, Profiler, Profiling};
use super::saver::Saver;
use super::setting::Setting;
use crate::Result;
use crate::comm::Communicator;
use crate::hints::Hints;
use crate::meter::{self, Cause, Stretch};

thread_local! {
    static OPEN_BEGAN: Cell<Option<Instant>> = const { Cell::new(None) };
    static IS_MPI_IO: Cell<bool> = const { Cell::new(false) };
}

/// For a layer whose ranks wait for each other before it opens a file: makes that open count from now, so that the
/// profile sees which rank came late. It holds until the result is dropped.
pub fn open_begins() -> OpenBegun {
    OPEN_BEGAN.set(Some(Instant::now()));
    OpenBegun(PhantomData)
}

/// What [`open_begins`] returns. It stays on its thread.
#[must_use]
#[derive(Debug)]
pub struct OpenBegun(PhantomData<*const ()>);

impl OpenBegun {
    /// Says that the program is opening the file through MPI-IO, so that a report gives its advice in those terms.
    pub fn through_mpi_io(self) -> Self {
        IS_MPI_IO.set(true);
        self
    }
}

impl Drop for OpenBegun {
    fn drop(&mut self) {
        OPEN_BEGAN.set(None);
        IS_MPI_IO.set(false);
    }
}

/// The value of `FCOLL_PROFILE`, unless that is a hint of one of the program's own strategies.
fn named_path(hints: &Hints) -> Option<OsString> {
    std::env::var_os("FCOLL_PROFILE").filter(|path| !path.is_empty() && !hints.knows("profile"))
}

/// Rank 0's word that a file is profiled.
#[derive(Serialize, Deserialize)]
pub(crate) struct Ticket {
    path: OsString,
    /// Tells this open from all others.
    open: u64,
}

/// An open that is measured until this is dropped.
pub(crate) struct Opening {
    named: Option<OsString>,
    /// That of the dataset or series of which the file is a part.
    enclosing: Option<Arc<Profiler>>,
    is_measured: bool,
    /// With what makes the files that are opened meanwhile a part of this one.
    own: Option<(Arc<Profiler>, Enclosure)>,
}

impl Opening {
    pub(crate) fn begin(hints: &Hints) -> Self {
        let enclosing =
            if meter::is_running() { ENCLOSING.try_with(|it| it.borrow().clone()).ok().flatten() } else { None };
        // A file that is opened for a profiled one counts towards that.
        let named = named_path(hints).filter(|_| enclosing.is_none());
        let mut is_measured = false;
        if named.is_some() && !meter::is_running() {
            let now = Instant::now();
            is_measured = meter::start(Cause::Storage, Some(OPEN_BEGAN.take().unwrap_or(now)), Stretch::default());
            meter::lap(Cause::Network, now);
        }
        Self { is_measured, named, enclosing, own: None }
    }

    /// For rank 0, which must send the result to all ranks.
    pub(crate) fn decide(&self) -> Result<Option<Ticket>> {
        let Some(named) = &self.named else { return Ok(None) };
        let path = Saver::claim(named)?.path.clone().into();
        let open = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64;
        Ok(Some(Ticket { path, open }))
    }

    /// Sets up what rank 0 has decided for the file `name`, whose own context is `comm`.
    pub(crate) fn join(&mut self, ticket: Option<Ticket>, comm: &Communicator, name: &Path) -> Profiling {
        let profiling = match ticket {
            None => Profiling { profiler: self.enclosing.clone(), is_borrowed: true },
            Some(Ticket { path, open }) => {
                let setting = (comm.rank() == 0).then(|| Setting::of(comm, IS_MPI_IO.get()));
                let ledger = Ledger::new(name.to_string_lossy().into(), comm.rank(), comm.size(), open, setting);
                let profiler = Arc::new(Profiler::new(Saver::at(path.as_ref()), ledger, comm.size()));
                self.is_measured |= meter::start(Cause::Storage, Some(Instant::now()), Stretch::default());
                self.own = Some((profiler.clone(), Enclosure::new(profiler.clone())));
                Profiling { profiler: Some(profiler), is_borrowed: false }
            }
        };
        if let Some(profiler) = &profiling.profiler {
            comm.set_observer(profiler.clone());
        }
        profiling
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        match &self.own {
            Some((profiler, _)) if self.is_measured => profiler.stop(CallKind::Open),
            None if self.is_measured => meter::stop(|_, _| ()),
            _ => {}
        }
    }
}
