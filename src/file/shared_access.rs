//! The calls of a [`File`] that use its shared pointer.

use super::batch::{Batch, Memory};
use super::counter::Counter;
use super::shared_pointer::past;
use super::{File, SharedPointer};
use crate::buffer::{Sink, Source};
use crate::engine::Report;
use crate::{Error, ErrorKind, Result};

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
        let pointer = SharedPointer::new(self.new_counter()?, self.setup().clone());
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
