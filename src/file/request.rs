//! The outcome of a nonblocking call, on its way from the worker to the caller.

use std::pin::Pin;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::task::{Context, Poll, Waker};

use super::worker::Ticket;
use crate::engine::Report;
use crate::mutex::lock;
use crate::{Error, Result};

/// A nonblocking collective call. It owns its buffers `B` and gives them back with the verdict.
///
/// Wait for it, poll [`is_done`](Self::is_done), or `.await` it on any runtime. Dropping or forgetting it is safe: the
/// call goes on, and if it fails, the file's next `sync` or `close` reports that.
#[must_use = "the request holds the verdict and the buffers"]
pub struct Request<B> {
    slot: Arc<Slot<B>>,
    /// `None` if the call never went to the worker.
    pub(super) ticket: Option<Ticket>,
}

/// The worker's end of a request.
pub(super) struct Completion<B>(Arc<Slot<B>>);

struct Slot<B> {
    state: Mutex<State<B>>,
    done: Condvar,
    unclaimed: Arc<Unclaimed>,
}

struct State<B> {
    outcome: Option<(Result<Report>, B)>,
    waker: Option<Waker>,
}

/// The failures of one file's requests that no caller has seen yet.
#[derive(Default)]
pub(super) struct Unclaimed(Mutex<Vec<Error>>);

impl Unclaimed {
    pub(super) fn take(&self) -> Result<()> {
        let first = lock(&self.0).drain(..).next();
        first.map_or(Ok(()), |error| Err(error.context("a nonblocking call that nobody waited for failed")))
    }

    fn claim(&self, error: &Error) {
        let mut errors = lock(&self.0);
        if let Some(index) = errors.iter().position(|unclaimed| unclaimed == error) {
            errors.remove(index);
        }
    }
}

pub(super) fn pair<B>(unclaimed: Arc<Unclaimed>) -> (Request<B>, Completion<B>) {
    let state = Mutex::new(State { outcome: None, waker: None });
    let slot = Arc::new(Slot { state, done: Condvar::new(), unclaimed });
    (Request { slot: slot.clone(), ticket: None }, Completion(slot))
}

impl<B> Completion<B> {
    /// Stores the outcome, and returns the step that wakes whoever waits for it.
    pub(super) fn complete(self, verdict: Result<Report>, buffers: B) -> impl FnOnce() {
        lock(&self.0.unclaimed.0).extend(verdict.as_ref().err().cloned());
        let waker = {
            let mut state = lock(&self.0.state);
            state.outcome = Some((verdict, buffers));
            state.waker.take()
        };
        move || {
            self.0.done.notify_all();
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

impl<B> Request<B> {
    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        lock(&self.slot.state).outcome.is_some()
    }

    /// Blocks until the call is done, and returns its verdict and its buffers. A call that has not begun may run on
    /// this thread.
    pub fn wait(self) -> (Result<Report>, B) {
        self.ticket.iter().for_each(Ticket::hurry);
        let mut state = lock(&self.slot.state);
        loop {
            if let Some(outcome) = self.claim(&mut state) {
                return outcome;
            }
            state = self.slot.done.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn claim(&self, state: &mut State<B>) -> Option<(Result<Report>, B)> {
        let outcome = state.outcome.take()?;
        if let Err(error) = &outcome.0 {
            self.slot.unclaimed.claim(error);
        }
        Some(outcome)
    }
}

impl<B> Future for Request<B> {
    type Output = (Result<Report>, B);

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = lock(&self.slot.state);
        let Some(outcome) = self.claim(&mut state) else {
            state.waker = Some(context.waker().clone());
            return Poll::Pending;
        };
        Poll::Ready(outcome)
    }
}
