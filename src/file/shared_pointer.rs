//! A file pointer that all ranks share, and that any of them advances without the others' help.
//!
//! The pointer is a base, which the ranks learn in collective calls, plus a counter of the bytes that independent calls
//! have taken since.

use std::sync::{Arc, Mutex, MutexGuard};

use super::File;
use super::batch::{Batch, Memory};
use super::counter::Counter;
use crate::buffer::{Sink, Source};
use crate::comm::Communicator;
use crate::engine::{Report, Setup};
use crate::mutex::lock;
use crate::{Error, ErrorKind, Result};

/// A [`File`]'s shared pointer, for use from any thread. It counts bytes of the view, which must be the same on all
/// ranks.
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
    fn move_together(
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

impl File {
    /// Gives the file a shared pointer, at the start of the view, or returns the one it has. Collective.
    ///
    /// A new view rewinds it. Across nodes, its independent use needs a writable directory and locks that hold on all
    /// of them, and otherwise fails with the cause. Its collective use needs neither.
    pub fn share_pointer(&mut self) -> Result<SharedPointer> {
        if let Some(pointer) = &self.shared_pointer {
            return Ok(pointer.clone());
        }
        self.finish_requests();
        let state = State { base: 0, counted: false, counter: self.new_counter()? };
        let pointer = SharedPointer { state: Arc::new(Mutex::new(state)), setup: self.setup().clone() };
        Ok(self.shared_pointer.insert(pointer).clone())
    }

    fn new_counter(&mut self) -> Result<Counter> {
        let is_one_node = (0..self.comm.size()).all(|rank| self.comm.node_of(rank) == 0);
        if is_one_node && let Some(counter) = Counter::in_memory(&self.comm)? {
            return Ok(counter);
        }
        // Locks on a file that is only read never conflict, so there the counter has to test them.
        let can_probe = self.collective.permits.write;
        if can_probe {
            match self.check_locks() {
                Ok(()) => {}
                Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Io) => {
                    return Ok(Counter::refusing(error));
                }
                Err(error) => return Err(error),
            }
        }
        Counter::beside(&self.comm, self.place.as_ref(), !can_probe)
    }

    /// Appends `data` at the [shared pointer](Self::share_pointer), and returns where it went. Independent: the ranks'
    /// appends follow one another in no set order, with neither gaps nor overlaps.
    pub fn write_shared<'a>(&mut self, data: impl Into<Source<'a>>) -> Result<(u64, Report)> {
        self.run_shared(data.into())
    }

    /// Reads into `data` from the [shared pointer](Self::share_pointer), and returns where it came from. Independent.
    /// The pointer advances by the size of `data`, even past the end of the file.
    pub fn read_shared<'a>(&mut self, data: impl Into<Sink<'a>>) -> Result<(u64, Report)> {
        self.run_shared(data.into())
    }

    /// Moves the [shared pointer](Self::share_pointer). Collective, with one position on all ranks.
    pub fn seek_shared(&mut self, position: u64) -> Result<()> {
        let same = |lower, higher| {
            let cause = format!("ranks differ on the shared pointer's position: {lower} and {higher}");
            if lower == higher { Ok(lower) } else { Err(Error::new(ErrorKind::Mismatch, cause)) }
        };
        self.finish_requests();
        self.pointer()?.move_together(&self.comm, "seek_shared", Ok(position), same, |_, to| past(to, 0)).map(drop)
    }

    /// Takes `len_bytes` at the [shared pointer](Self::share_pointer) for each rank, in rank order and after all their
    /// earlier independent calls, and returns where this rank's start. Collective.
    pub fn advance_shared_in_order(&mut self, len_bytes: u64) -> Result<u64> {
        self.finish_requests();
        let start = self.pointer()?.move_together(&self.comm, "advance_shared_in_order", Ok(len_bytes), past, past)?;
        Ok(start + self.comm.exclusive_scan(len_bytes, |lower, higher| lower + higher)?.unwrap_or(0))
    }

    fn run_shared<'a, M: Memory<'a>>(&mut self, data: M) -> Result<(u64, Report)> {
        // A call that cannot work must leave no gap.
        let len_bytes = self.independent.handle.permits.check(M::DIRECTION).and_then(|()| data.stream_bytes());
        let position = self.pointer()?.advance(len_bytes.map_err(|error| self.setup().own(error))?)?;
        Ok((position, self.independent.handle.run(Batch::<M>::single(&self.view, position, data))?))
    }

    fn pointer(&self) -> Result<&SharedPointer> {
        let missing = || self.setup().own(Error::invalid("the file has no shared pointer: call `share_pointer` first"));
        self.shared_pointer.as_ref().ok_or_else(missing)
    }
}

fn past(position: u64, len_bytes: u64) -> Result<u64> {
    let end = position.checked_add(len_bytes).filter(|&end| end <= i64::MAX as u64);
    end.ok_or_else(|| Error::invalid("the shared pointer would pass the largest file offset"))
}
