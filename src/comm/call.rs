//! One collective call in progress, and the walk up and down the tree with which every one begins.
//!
//! Because all collectives start with the same messages between the same ranks, ranks in different ones still meet,
//! see each other's operation names, and get one verdict. Such a verdict leaves the context in step and usable.
//!
//! Often a rank needs nothing from the walk but to hear that the others need nothing either: it is *clear*. Rank 0 then
//! tells its last child so without waiting for it. Their messages cross, and two clear ranks are done in one hop
//! instead of two. If the last child's ranks are not clear, it ignores that message, and the verdict follows as usual.

use std::cell::{Cell, RefCell};
use std::sync::{MutexGuard, TryLockError};
use std::{iter, mem};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::label::COLLECTIVE;
use super::observer::Observed;
use super::{Communicator, Message, wire};
use crate::meter::{self, Pace};
use crate::{Error, ErrorKind, Result};

/// Room for a name and a summary, so that most frames are allocated once.
const FRAME_BYTES: usize = 248;
/// The longest frame whose memory is kept: a little over what a small write carries.
const SPARE_FRAME_BYTES: usize = 256 << 10;

/// What precedes a value in the tree. A frame starts with a `Result` of this, whose error replaces the value.
#[derive(Serialize, Deserialize)]
struct Heading<'a> {
    operation: &'a str,
    /// Whether all the ranks that the sender has heard of are clear.
    is_clear: bool,
    /// Only while the call is being profiled.
    pace: Option<Pace>,
}

pub(super) struct Call<'a> {
    pub comm: &'a Communicator,
    operation: &'a str,
    /// Whether this rank, and all that it has heard of so far, are clear.
    is_clear: Cell<bool>,
    spare_frame: RefCell<MutexGuard<'a, Vec<u8>>>,
}

impl Communicator {
    /// Runs `steps`, which begin with the walk, as one collective call.
    pub(super) fn collective<R>(&self, operation: &str, steps: impl FnOnce(&Call<'_>) -> Result<R>) -> Result<R> {
        let call = self.begin_call(operation)?;
        let _observed = self.0.observer.get().and_then(|observer| Observed::begin(&**observer));
        let _meeting = meter::meet(self.rank(), self.size());
        let outcome = steps(&call);
        call.flush();
        self.0.endpoint.count_collective(self.0.id);
        outcome
    }

    pub(super) fn begin_call<'a>(&'a self, operation: &'a str) -> Result<Call<'a>> {
        self.0.leftovers.finish_own(&self.0.endpoint);
        self.0.endpoint.check(self.0.id)?;
        let spare_frame = match self.0.spare_frame.try_lock() {
            Ok(frame) => frame,
            Err(TryLockError::Poisoned(frame)) => frame.into_inner(),
            Err(TryLockError::WouldBlock) => {
                let cause = format!("`{operation}` was called during another collective call on the same communicator");
                return Err(self.fail(Error::invalid(cause + "; give each thread a duplicate")));
            }
        };
        tracing::debug!(rank = self.rank(), context = self.0.id, operation, "collective");
        Ok(Call { comm: self, operation, is_clear: Cell::new(false), spare_frame: RefCell::new(spare_frame) })
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.comm.abort_if_panicking();
    }
}

impl Call<'_> {
    pub fn send(&self, to: usize, bytes: Vec<u8>) -> Result<()> {
        self.comm.send_on(to, COLLECTIVE, bytes.into())
    }

    pub fn receive(&self, from: usize) -> Result<Message> {
        self.comm.receive_on(Some(from), COLLECTIVE, self.operation)
    }

    /// Keeps a frame's memory for the answer. Between threads it then goes to and fro, and no thread frees another's.
    fn recycle(&self, frame: Message) {
        if let Some(bytes) = frame.buffer.into_vec().filter(|bytes| bytes.capacity() <= SPARE_FRAME_BYTES) {
            **self.spare_frame.borrow_mut() = bytes;
        }
    }

    /// For a failure that the tree can no longer carry to the others.
    pub fn or_abort<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| self.comm.fail(error))
    }

    /// Keeps the transport going until this call's messages are out: the caller may not come back for a long time.
    pub fn flush(&self) {
        let (comm, tag) = (self.comm, self.comm.label(COLLECTIVE).into());
        loop {
            let seen_activity = comm.activity();
            if !comm.transport().is_sending(tag) || comm.0.endpoint.refresh(comm.0.id).is_err() {
                return;
            }
            comm.wait(seen_activity, None);
        }
    }

    /// Combines all ranks' values, lets rank 0 decide, and gives everybody the decision or the lowest rank's error.
    pub fn agree<T, R>(
        &self,
        value: Result<T>,
        combine: impl FnMut(T, T) -> T,
        decide: impl FnOnce(T) -> R,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
    {
        let decision = self.agree_unless_clear(false, value, combine, decide)?;
        Ok(decision.expect("this rank was not clear"))
    }

    /// Like [`agree`](Self::agree), but if all ranks are clear, nothing is decided.
    pub fn agree_unless_clear<T, R>(
        &self,
        is_clear: bool,
        value: Result<T>,
        combine: impl FnMut(T, T) -> T,
        decide: impl FnOnce(T) -> R,
    ) -> Result<Option<R>>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
    {
        self.is_clear.set(is_clear && value.is_ok());
        let mut children = self.comm.0.group.children().rev();
        if let Some(total) = self.reduce(value, combine)? {
            if self.is_clear.get() {
                // The last child has been told already.
                children.skip(1).try_for_each(|child| self.say_clear(child))?;
                return Ok(None);
            }
            let deciding = meter::deciding();
            let mut decision = total.map(decide);
            drop(deciding);
            if children.len() > 0 {
                let frames = iter::repeat_n(self.frame(&mut decision), children.len());
                children.zip(frames).try_for_each(|(child, frame)| self.send(child, frame))?;
            }
            return decision.map(Some);
        }
        let frame = self.receive_from_parent()?;
        if self.is_clear.get() {
            self.recycle(frame);
            children.try_for_each(|child| self.say_clear(child))?;
            return Ok(None);
        }
        children.try_for_each(|child| self.send(child, frame.to_vec()))?;
        let verdict = self.read_verdict(&frame)?;
        self.recycle(frame);
        verdict.map(Some)
    }

    fn say_clear(&self, child: usize) -> Result<()> {
        self.send(child, self.frame(&mut Ok(())))
    }

    /// The walk up. Rank 0 gets the total or the verdict. The outer error is a failure of the context.
    pub fn reduce<T>(&self, value: Result<T>, mut combine: impl FnMut(T, T) -> T) -> Result<Option<Result<T>>>
    where
        T: Serialize + DeserializeOwned,
    {
        let group = &self.comm.0.group;
        let last_child_of_root = group.children().next_back().filter(|_| group.rank == 0);
        let mut total = value.map_err(|error| error.on_rank(group.rank));
        for child in group.children() {
            let is_last_step = Some(child) == last_child_of_root;
            if is_last_step && self.is_clear.get() {
                self.say_clear(child)?;
            }
            let frame = self.receive(child)?;
            total = total.and_then(|lower| {
                let encoded = self.read_heading(child, &frame)?;
                if is_last_step && self.is_clear.get() {
                    // The child is leaving the call, so nothing may fail now, and nobody needs the total.
                    return Ok(lower);
                }
                let higher = wire::decode(encoded).map_err(|error| error.on_rank(group.rank))?;
                Ok(combine(lower, higher))
            });
            if total.is_err() {
                self.is_clear.set(false);
            }
            self.recycle(frame);
        }
        let Some(parent) = group.parent() else { return Ok(Some(total)) };
        self.send(parent, self.frame(&mut total))?;
        Ok(None)
    }

    /// The frame that ends the call. This rank stays clear only if that says that all ranks are.
    pub fn receive_from_parent(&self) -> Result<Message> {
        let parent = self.comm.0.group.parent().expect("rank 0 has the total and asks nobody");
        let frame = self.receive(parent)?;
        let (heading, _) = self.or_abort(wire::take::<Result<Heading<'_>>>(&frame))?;
        let Ok(Heading { is_clear: true, operation, pace }) = heading else {
            self.is_clear.set(false);
            return Ok(frame);
        };
        if self.is_clear.get() && operation == self.operation {
            meter::hear_of_some_ranks(pace);
            return Ok(frame);
        }
        // Rank 0 spoke before it had heard from this rank.
        self.is_clear.set(false);
        self.receive(parent)
    }

    /// Encodes a value or an error. A value that cannot be encoded is replaced by the error that says so.
    pub fn frame<T: Serialize>(&self, content: &mut Result<T>) -> Vec<u8> {
        let framed = content.as_ref().map_err(Error::clone).and_then(|value| {
            let mut bytes = mem::take(&mut **self.spare_frame.borrow_mut());
            bytes.clear();
            bytes.reserve(FRAME_BYTES);
            let heading = Heading { operation: self.operation, is_clear: self.is_clear.get(), pace: meter::pace() };
            wire::append(bytes, &(Result::<_>::Ok(heading), value)).map_err(|error| error.on_rank(self.comm.rank()))
        });
        framed.unwrap_or_else(|error| {
            self.is_clear.set(false);
            *content = Err(error.clone());
            wire::encode(&Result::<Heading<'_>>::Err(error)).expect("errors are serialisable")
        })
    }

    /// Takes in the heading of a frame on its way up, and returns the encoded value.
    fn read_heading<'f>(&self, child: usize, frame: &'f [u8]) -> Result<&'f [u8]> {
        let (heading, value) = wire::take::<Result<Heading<'_>>>(frame)?;
        let Heading { operation: theirs, is_clear, pace } = heading?;
        meter::hear_of_some_ranks(pace);
        let (rank, mine) = (self.comm.rank(), self.operation);
        if mine != theirs {
            let cause = format!("ranks made different calls: `{mine}` on rank {rank}, `{theirs}` on rank {child}");
            return Err(Error::new(ErrorKind::Mismatch, cause));
        }
        if !is_clear {
            self.is_clear.set(false);
        }
        Ok(value)
    }

    /// Reads a frame on its way down. The outer error is a failure of the context.
    pub fn read_verdict<R: DeserializeOwned>(&self, frame: &[u8]) -> Result<Result<R>> {
        let (heading, value) = self.or_abort(wire::take::<Result<Heading<'_>>>(frame))?;
        match heading {
            Ok(heading) => {
                meter::hear_of_all_ranks(heading.pace);
                self.or_abort(wire::decode(value)).map(Ok)
            }
            Err(verdict) => Ok(Err(verdict)),
        }
    }
}
