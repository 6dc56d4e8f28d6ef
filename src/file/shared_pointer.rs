//! A file pointer that all ranks share, and that any of them advances without the others' help.
//!
//! The pointer is a base, which the ranks learn in collective calls, plus a counter of the bytes that independent calls
//! have taken since.

use std::sync::{Arc, Mutex, MutexGuard};

use super::counter::Counter;
use crate::comm::Communicator;
use crate::engine::Setup;
use crate::mutex::lock;
use crate::{Error, Result};

/// A [`File`](super::File)'s shared pointer, for use from any thread. It counts bytes of the view, which must
/// be the same on all ranks.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let path = directory.path().join("log");
/// fcoll::threads::run(3, |comm| {
///     let mut file = fcoll::File::create(&comm, &path)?;
///     file.share_pointer()?;
///     for _ in 0..comm.rank() {
///         file.write_shared(b"event\n")?;
///     }
///     file.close()
/// })?;
/// assert_eq!(std::fs::read(&path)?, b"event\nevent\nevent\n");
/// # Ok::<(), fcoll::Error>(())
/// ```
#[derive(Clone)]
pub struct SharedPointer {
    /// The lock is for this rank's threads, which share a descriptor and so its range locks.
    state: Arc<Mutex<State>>,
    setup: Setup,
}

struct State {
    base: u64,
    /// Whether this rank has used the counter since the last collective call.
    counted: bool,
    counter: Counter,
}

impl SharedPointer {
    pub(super) fn new(counter: Counter, setup: Setup) -> Self {
        let state = State { base: 0, counted: false, counter };
        Self { state: Arc::new(Mutex::new(state)), setup }
    }

    /// Where the pointer is now.
    pub fn position(&self) -> Result<u64> {
        self.advance(0)
    }

    /// Takes the next `len_bytes` for this rank, and returns where they start. Independent.
    pub fn advance(&self, len_bytes: u64) -> Result<u64> {
        let mut state = self.state();
        let base = state.base;
        let before = state.counter.update(|taken| past(base.saturating_add(taken), len_bytes).map(|end| end - base));
        state.counted |= state.counter.is_open();
        before.map(|taken| base + taken).map_err(|error| self.setup.own(error))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// Once all ranks have come, moves the pointer to `target(its position, their values combined)`, and returns
    /// where it was.
    pub(super) fn move_together(
        &self,
        comm: &Communicator,
        operation: &'static str,
        value: Result<u64>,
        combine: impl Fn(u64, u64) -> Result<u64>,
        target: impl FnOnce(u64, u64) -> Result<u64>,
    ) -> Result<u64> {
        let mut state = self.state();
        let own = value.map(|value| (value, state.counted));
        let combine = |lower: Result<(u64, bool)>, higher: Result<(u64, bool)>| {
            let (lower, higher) = (lower?, higher?);
            Ok((combine(lower.0, higher.0)?, lower.1 || higher.1))
        };
        let decide = |all: Result<(u64, bool)>| {
            let ((value, counted), base) = (all?, state.base);
            let taken = if counted { state.counter.update(Ok)? } else { 0 };
            let after = target(base + taken, value)?;
            if taken > 0 {
                state.counter.update(|_| Ok(0))?;
            }
            Ok((base + taken, after))
        };
        let verdict: Result<_> = comm.agree(operation, own, combine, decide)?;
        let (before, after) = verdict.map_err(|error| error.in_file(&*self.setup.path))?;
        (state.base, state.counted) = (after, false);
        Ok(before)
    }

    /// The agreement of a new view, which rewinds the pointer unless `own` is an error on some rank.
    pub(super) fn rewind(&self, comm: &Communicator, own: Result<()>) -> Result<()> {
        self.move_together(comm, "set_view", own.map(|()| 0), |_, _| Ok(0), |_, _| Ok(0)).map(drop)
    }

    /// Removes the counter's file, if it has a name. Collective.
    pub(super) fn close(&self, comm: &Communicator) -> Result<()> {
        self.state().counter.close(comm)
    }
}

pub(super) fn past(position: u64, len_bytes: u64) -> Result<u64> {
    let end = position.checked_add(len_bytes).filter(|&end| end <= i64::MAX as u64);
    end.ok_or_else(|| Error::invalid("the shared pointer would pass the largest file offset"))
}
