//! The life of a format's open file: at hand, lent to a background thread, or given up after a failure.

use std::thread::{self, JoinHandle};

use crate::comm::GiveWay;
use crate::formats::format::FormatFile;
use crate::meter::{self, Cause};
use crate::{Communicator, Error, ErrorKind, Result};

type OpenFile = Box<dyn FormatFile>;

pub(super) struct Session {
    pub comm: Communicator,
    state: State,
    /// Whether something was written since the last sync. It is the same on all ranks.
    is_unsynced: bool,
}

enum State {
    Idle(OpenFile),
    Busy(JoinHandle<Result<OpenFile>>),
    /// What the file holds beyond its last sync is unknown, so it must not be synced again.
    Failed(Error),
    Closed,
}

impl Session {
    pub fn new(comm: Communicator, file: OpenFile) -> Self {
        Self { comm, state: State::Idle(file), is_unsynced: false }
    }

    /// Waits for the background thread, and returns its verdict or an earlier failure.
    pub fn wait(&mut self) -> Result<()> {
        self.take_file().map(|file| self.state = State::Idle(file))
    }

    /// Begins every collective call. It fails if some rank has dropped its dataset instead.
    pub fn begin_call(&mut self) -> Result<()> {
        self.wait()?;
        let dropped_by = if self.is_unsynced { roll_call(&self.comm, false)? } else { None };
        match dropped_by {
            Some(rank) => Err(self.comm.blame(rank, "it has dropped the dataset")),
            None => Ok(()),
        }
    }

    /// Runs an action whose failure leaves the file as it was, unless storage fails while writes are unsynced: that may
    /// be the failure of one of those, which no later sync may count.
    pub fn read(&mut self, action: impl FnOnce(&mut dyn FormatFile) -> Result<()>) -> Result<()> {
        let mut file = self.take_file()?;
        let outcome = meter::charge(Cause::Storage, || action(&mut *file));
        self.state = match &outcome {
            Err(error) if self.is_unsynced && error.kind() == ErrorKind::Io => State::Failed(error.clone()),
            _ => State::Idle(file),
        };
        outcome
    }

    /// Runs an action after whose failure the file is given up.
    pub fn change(&mut self, action: impl FnOnce(&mut dyn FormatFile) -> Result<()>) -> Result<()> {
        let mut file = self.take_file()?;
        self.is_unsynced = true;
        meter::charge(Cause::Storage, || action(&mut *file))
            .inspect_err(|error| self.state = State::Failed(error.clone()))?;
        self.state = State::Idle(file);
        Ok(())
    }

    /// Like [`change`](Self::change), on a thread of its own.
    pub fn change_in_background(
        &mut self,
        action: impl FnOnce(&mut dyn FormatFile) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let mut file = self.take_file()?;
        self.is_unsynced = true;
        match spawn(&self.comm, move || action(&mut *file).map(|()| file)) {
            Ok(thread) => self.state = State::Busy(thread),
            Err(error) => return Err(self.abort(error)),
        }
        Ok(())
    }

    /// Gives the file up for something that went wrong on this rank alone.
    pub fn abort(&mut self, error: Error) -> Error {
        let error = error.on_rank(self.comm.rank());
        self.comm.abort(error.clone());
        self.state = State::Failed(error.clone());
        error
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.is_unsynced {
            self.change(|file| meter::charge(Cause::Sync, || file.sync()))?;
        }
        self.is_unsynced = false;
        Ok(())
    }

    pub fn close(&mut self) -> Result<()> {
        let synced = self.begin_call().and_then(|()| {
            self.comm.all_succeed("close a dataset", Ok(()))?;
            self.sync()
        });
        let file = synced.and_then(|()| self.take_file());
        self.state = State::Closed;
        file?.close()
    }

    fn take_file(&mut self) -> Result<OpenFile> {
        match std::mem::replace(&mut self.state, State::Closed) {
            State::Idle(file) => Ok(file),
            State::Busy(thread) => {
                background_verdict(thread.join()).inspect_err(|error| self.state = State::Failed(error.clone()))
            }
            State::Failed(error) => {
                self.state = State::Failed(error.clone());
                Err(error.context("the dataset must be opened again, because an earlier call failed"))
            }
            State::Closed => Err(Error::new(ErrorKind::PeerFailed, "an earlier call on the dataset panicked")),
        }
    }
}

/// The first rank that has dropped its dataset, if another still uses its own.
fn roll_call(comm: &Communicator, is_dropped: bool) -> Result<Option<usize>> {
    let join =
        |lower: (Option<usize>, bool), higher: (Option<usize>, bool)| (lower.0.or(higher.0), lower.1 || higher.1);
    let own = (is_dropped.then_some(comm.rank()), !is_dropped);
    comm.agree("use a dataset", own, join, |(first_dropped, is_still_used)| first_dropped.filter(|_| is_still_used))
}

fn spawn<T: Send + 'static>(comm: &Communicator, job: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    comm.spawn_job("fcoll-dataset", job).map_err(|error| Error::io("start a thread", &error))
}

fn background_verdict<T>(outcome: thread::Result<Result<T>>) -> Result<T> {
    let verdict = outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::PeerFailed, "the write panicked")));
    verdict.map_err(|error| error.context("in the background"))
}

impl Drop for Session {
    /// Steps that were appended are not lost because `close` was forgotten, or skipped by an early return.
    fn drop(&mut self) {
        let state = std::mem::replace(&mut self.state, State::Closed);
        if !self.is_unsynced || matches!(state, State::Failed(_) | State::Closed) {
            return;
        }
        let comm = std::mem::replace(&mut self.comm, Communicator::solo());
        if thread::panicking() {
            comm.abort(Error::new(ErrorKind::PeerFailed, "it panicked").on_rank(comm.rank()));
        }
        let mut last = Self { comm: comm.clone(), state, is_unsynced: false };
        let mut finish = move || {
            let mut file = last.take_file()?;
            // The ranks that hear of this drop in a call will usually drop theirs next.
            while roll_call(&last.comm, true)?.is_some() {}
            file.sync()?;
            file.close()
        };
        if !comm.allows_worker_threads() {
            return report_unseen(finish());
        }
        // On a thread, because the other ranks may be waiting for this one somewhere else.
        match spawn(&comm, finish) {
            Ok(thread) => comm.see_out(thread, GiveWay::Always, |outcome| {
                report_unseen(outcome.unwrap_or_else(|_| Err(Error::new(ErrorKind::PeerFailed, "closing panicked"))));
            }),
            Err(error) => report_unseen(Err(error)),
        }
    }
}

/// If another rank has failed, that one has the cause and reports it.
fn report_unseen(verdict: Result<()>) {
    let Err(error) = verdict else { return };
    if error.kind() != ErrorKind::PeerFailed && !thread::panicking() {
        panic!("a dataset was dropped without `close`, and nobody saw this error: {error}");
    }
    tracing::error!(%error, "a dataset was dropped, and its last steps could not be synced");
}
