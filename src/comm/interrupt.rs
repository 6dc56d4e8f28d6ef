//! Lets a program end a wait for other ranks, as an interpreter must when its user presses Ctrl-C.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use crate::Result;

/// How often a waiting thread makes its check. People take an answer within this time as immediate.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);

type Check = Rc<dyn Fn() -> Result<()>>;

thread_local! {
    static CHECK: Cell<Option<Check>> = const { Cell::new(None) };
}

/// Runs `work`. While that waits on this thread for other ranks, `check` is called at least ten times a second. Calls
/// that run smoothly never make it.
///
/// An error of `check` ends the wait: it [aborts](super::Communicator::abort) the communicator, file, series or dataset
/// in which the thread waits, on all ranks, or ends its attempt to [join](super::processes::join) them. A call
/// that needed nothing more from this rank may still succeed on the others. A wait for a request or a background write
/// goes on, unless its owner is being dropped.
///
/// ```
/// use fcoll::{Error, ErrorKind};
///
/// let ranks = fcoll::threads::communicators(2);
/// let give_up = || Err(Error::new(ErrorKind::PeerFailed, "interrupted"));
/// let verdict = fcoll::comm::interruptible(give_up, || ranks[0].barrier());
/// assert_eq!(verdict.unwrap_err().to_string(), "rank 0: interrupted");
/// // Rank 0 had entered that barrier, so rank 1 may pass it. It cannot pass another.
/// assert!(ranks[1].barrier().and_then(|()| ranks[1].barrier()).is_err());
/// ```
pub fn interruptible<T>(check: impl Fn() -> Result<()> + 'static, work: impl FnOnce() -> T) -> T {
    let _outer = Restorer(CHECK.replace(Some(Rc::new(check))));
    work()
}

/// Puts a check back in its place, also in a panic.
struct Restorer(Option<Check>);

impl Drop for Restorer {
    fn drop(&mut self) {
        let _ = CHECK.try_with(|check| check.set(self.0.take()));
    }
}

fn current() -> Option<Check> {
    // A file may be dropped while the thread's local variables are.
    let taken = Restorer(CHECK.try_with(Cell::take).ok()?);
    taken.0.clone()
}

/// Fails if the program wants this thread to stop waiting.
pub(super) fn check() -> Result<()> {
    current().map_or(Ok(()), |check| check())
}

/// How long this thread may sleep before its next [`check`], if it has any to make.
pub(super) fn longest_sleep() -> Option<Duration> {
    current().map(|_| CHECK_INTERVAL)
}
