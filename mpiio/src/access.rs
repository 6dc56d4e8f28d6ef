//! Reads and writes in all of MPI's forms, each as a batch of one entry.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use fcoll::strategies::Direction;
use fcoll::{Error, ReadBatch, Report, Request, Result, WriteBatch};

use crate::class::Class;
use crate::host::{Completion, lock};
use crate::memory::Memory;
use crate::open_file::OpenFile;
use crate::view::FileView;

/// Where in the view an access starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    /// This many etypes in.
    Offset(i64),
    Pointer,
    Shared,
    /// At the shared pointer, in rank order.
    Ordered,
}

/// The arguments of a read or a write.
pub struct Access {
    pub direction: Direction,
    pub place: Place,
    pub memory: Result<Memory>,
}

/// Where an access that has been checked lies in the file.
struct Placement {
    view: Arc<FileView>,
    position: u64,
    stored_bytes: u64,
}

/// A collective access that has its place, or the error that it will bring to the other ranks.
struct Transfer(Result<(Memory, Placement)>);

impl Transfer {
    fn writes(&self) -> WriteBatch<'_> {
        let mut batch = WriteBatch::new();
        match &self.0 {
            Ok((memory, placement)) => batch.push_view(&placement.view.bytes, placement.position, memory.source()),
            Err(error) => batch.fail(error.clone()),
        }
        batch
    }

    fn reads(&mut self) -> ReadBatch<'_> {
        let mut batch = ReadBatch::new();
        match &mut self.0 {
            Ok((memory, placement)) => batch.push_view(&placement.view.bytes, placement.position, memory.sink()),
            Err(error) => batch.fail(error.clone()),
        }
        batch
    }

    /// The bytes of memory that were transferred, as a status counts them.
    fn count(&self, verdict: Result<Report>) -> Result<u64> {
        let stored_bytes = verdict?.bytes;
        let (memory, _) = self.0.as_ref().map_err(Error::clone)?;
        memory.native_bytes(stored_bytes)
    }
}

impl OpenFile {
    #[inline]
    pub fn independent_access(&self, access: &mut Access) -> Result<u64> {
        let placement = self.place(access)?;
        let memory = access.memory.as_mut().map_err(|error| error.clone())?;
        let Placement { view, position, .. } = &placement;
        let verdict = match access.direction {
            Direction::Read => self.independent.read_at(&view.bytes, *position, memory.sink()),
            Direction::Write => self.independent.write_at(&view.bytes, *position, memory.source()),
        };
        let report = verdict.inspect_err(|_| self.take_back(access.place, &placement))?;
        memory.native_bytes(report.bytes)
    }

    pub fn collective_access(&self, access: Access) -> Result<u64> {
        let Access { direction, place, .. } = access;
        let mut transfer = self.transfer(access);
        let verdict = self.together(|file| match direction {
            Direction::Read => file.read_batch_all(transfer.reads()),
            Direction::Write => file.write_batch_all(transfer.writes()),
        });
        if let (Err(_), Ok((_, placement))) = (&verdict, &transfer.0) {
            self.take_back(place, placement);
        }
        transfer.count(verdict)
    }

    /// Does all of a split collective, as MPI allows, and keeps the count for the call named `end`.
    pub fn begin_split(&self, mut access: Access, end: &'static str) -> Result<()> {
        if let Some((pending, _)) = lock(&self.cursor).split {
            access.memory = Err(Class::IO.error(format!("a split collective is in progress: call {pending} first")));
        }
        let bytes = self.collective_access(access)?;
        lock(&self.cursor).split = Some((end, bytes));
        Ok(())
    }

    pub fn end_split(&self, end: &'static str) -> Result<u64> {
        let split = lock(&self.cursor).split.take_if(|&mut (pending, _)| pending == end);
        split.map(|(_, bytes)| bytes).ok_or_else(|| Class::IO.error(format!("{end} follows no matching begin")))
    }

    /// Starts a collective access. An error that is known already is returned, and not left for the wait.
    pub fn start_collective_access(&self, access: Access) -> Result<Started> {
        let direction = access.direction;
        let transfer = self.transfer(access);
        let mistake = transfer.0.as_ref().err().cloned();
        let request = self.together(|file| {
            Ok(match direction {
                Direction::Read => file.start_read_batch_all(transfer, Transfer::reads),
                Direction::Write => file.start_write_batch_all(transfer, Transfer::writes),
            })
        })?;
        if let Some(error) = mistake {
            // The call goes on, to bring the error to the other ranks.
            self.keep_refused(request);
            return Err(error);
        }
        if request.is_done() {
            let (verdict, transfer) = request.wait();
            return transfer.count(verdict).map(Started::Done);
        }
        Ok(Started::Running(Running(request)))
    }

    /// Puts the pointer back, so that a failed call can be repeated, unless another thread has moved it on.
    #[cold]
    fn take_back(&self, place: Place, placement: &Placement) {
        let mut cursor = lock(&self.cursor);
        if place == Place::Pointer && cursor.position == placement.position + placement.stored_bytes {
            cursor.position = placement.position;
        }
    }

    fn transfer(&self, mut access: Access) -> Transfer {
        let placement = self.place(&mut access);
        Transfer(placement.and_then(|placement| Ok((access.memory?, placement))))
    }

    /// Checks an access and advances its pointer. MPI has that go by the amount asked for, even in a short read.
    #[inline]
    fn place(&self, access: &mut Access) -> Result<Placement> {
        let view = self.view();
        let mut checked = self.check(access, &view);
        if matches!(access.place, Place::Shared | Place::Ordered) {
            self.note_shared_pointer_use();
        }
        if access.place == Place::Ordered {
            checked = self.all_valid("an ordered access", checked);
        }
        let stored_bytes = checked?;
        let position = match access.place {
            Place::Offset(offset) => view.position_of(offset)?,
            Place::Pointer => self.advance(stored_bytes)?,
            Place::Shared => self.shared_pointer.advance(stored_bytes)?,
            Place::Ordered => self.together(|file| file.advance_shared_in_order(stored_bytes))?,
        };
        Ok(Placement { view, position, stored_bytes })
    }

    /// Gives the buffer the view's representation, and returns the bytes that it then takes in the file.
    #[inline]
    fn check(&self, access: &mut Access, view: &FileView) -> Result<u64> {
        let memory = access.memory.as_mut().map_err(|error| error.clone())?;
        match access.direction {
            Direction::Read => self.mode.check_reading()?,
            Direction::Write => self.mode.check_writing()?,
        }
        if matches!(access.place, Place::Offset(_) | Place::Pointer) {
            self.mode.check_random_access()?;
        }
        memory.store_as(view.representation);
        memory.stored_bytes()
    }

    fn advance(&self, len_bytes: u64) -> Result<u64> {
        let mut cursor = lock(&self.cursor);
        let end = cursor.position.checked_add(len_bytes).filter(|&end| i64::try_from(end).is_ok());
        let end = end.ok_or_else(|| Class::ARG.error("the file pointer would pass the largest file offset"))?;
        Ok(std::mem::replace(&mut cursor.position, end))
    }
}

/// A nonblocking access, just after its start.
pub enum Started {
    /// With this many bytes of memory.
    Done(u64),
    Running(Running),
}

/// A collective access on the file's worker thread.
pub struct Running(Request<Transfer>);

impl Started {
    /// Has `completion` completed when the access ends, by whichever thread ends it.
    pub fn then(self, completion: Completion) {
        match self {
            Self::Done(bytes) => completion.complete(Ok(bytes)),
            Self::Running(Running(request)) => Watcher::watch(request, completion),
        }
    }
}

/// Polls a request whenever it wakes us. The request holds the waker, which keeps both alive until it is done.
struct Watcher(Mutex<Option<(Request<Transfer>, Completion)>>);

impl Watcher {
    fn watch(request: Request<Transfer>, completion: Completion) {
        Arc::new(Self(Mutex::new(Some((request, completion))))).wake();
    }
}

impl Wake for Watcher {
    fn wake(self: Arc<Self>) {
        let mut pending = lock(&self.0);
        let Some((request, _)) = &mut *pending else { return };
        let waker = Waker::from(self.clone());
        let Poll::Ready((verdict, transfer)) = Pin::new(request).poll(&mut Context::from_waker(&waker)) else { return };
        let outcome = transfer.count(verdict);
        // It may hold the last reference to a host datatype, and once the request completes MPI may be finalised.
        drop(transfer);
        if let Some((_, completion)) = pending.take() {
            completion.complete(outcome);
        }
    }
}
