//! A stopwatch for the call that this thread is making, on which every layer says what the time goes to.
//!
//! It runs only for a file that is being profiled. Otherwise each function here reads one flag and returns.
//!
//! A rank cannot tell why it waits for others. So every collective carries the [`Pace`] of the rank that has worked
//! longest since the collective before, and the others charge their waiting to whatever that rank did more of.

mod pace;
mod reading;
mod stopwatch;
mod times;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Instant;

pub(crate) use pace::Pace;
pub use reading::{Coded, Paths, Sizes};
pub(crate) use reading::{Path, Reading, Way};
use stopwatch::Stopwatch;
pub(crate) use stopwatch::Stretch;
pub use times::{Cause, Times};

thread_local! {
    static IS_RUNNING: Cell<bool> = const { Cell::new(false) };
    static IS_IN_BACKGROUND: Cell<bool> = const { Cell::new(false) };
    static STOPWATCH: RefCell<Stopwatch> = const { RefCell::new(Stopwatch::new()) };
}

#[inline]
pub(crate) fn is_running() -> bool {
    IS_RUNNING.get()
}

#[inline]
fn if_running<T>(action: impl FnOnce(&mut Stopwatch) -> T) -> Option<T> {
    #[inline(never)]
    fn run<T>(action: impl FnOnce(&mut Stopwatch) -> T) -> T {
        STOPWATCH.with_borrow_mut(action)
    }
    is_running().then(|| run(action))
}

/// Starts the stopwatch, unless it runs already for a call that encloses this one. Returns whether it did.
///
/// Time counts from `began`, or else from the first [`lap`]. `stretch` is what this rank has done since its last
/// collective on the file.
#[inline]
pub(crate) fn start(doing: Cause, began: Option<Instant>, stretch: Stretch) -> bool {
    // A thread that is ending may have lost its stopwatch.
    let has_started = !is_running() && STOPWATCH.try_with(|it| it.borrow_mut().start(doing, began, stretch)).is_ok();
    if has_started {
        IS_RUNNING.set(true);
    }
    has_started
}

/// Stops the stopwatch, and shows `keep` the call and the work that followed its last collective.
#[inline]
pub(crate) fn stop(keep: impl FnOnce(&Reading, &Times)) {
    IS_RUNNING.set(false);
    STOPWATCH.with_borrow_mut(|stopwatch| {
        stopwatch.reading.is_in_background = IS_IN_BACKGROUND.get();
        stopwatch.stop();
        keep(&stopwatch.reading, &stopwatch.work);
    });
}

/// Says whether this thread's calls overlap with the program's own work.
pub(crate) fn set_in_background(is_in_background: bool) {
    IS_IN_BACKGROUND.set(is_in_background);
}

/// Books the time from the previous lap until `now`. Waiting for other ranks is [`Cause::Network`] until it is explained.
#[inline]
pub(crate) fn lap(cause: Cause, now: Instant) {
    if_running(|stopwatch| stopwatch.lap(cause, now));
}

/// While this lives, time that no [`lap`] claims goes to one cause.
#[must_use]
pub(crate) struct Doing {
    /// What to go back to, if that differs.
    before: Option<Cause>,
}

#[inline]
pub(crate) fn doing(cause: Cause) -> Doing {
    Doing { before: if_running(|stopwatch| stopwatch.turn_to(cause)).flatten() }
}

/// Runs `work` while [`doing`] `cause`.
#[inline]
pub(crate) fn charge<T>(cause: Cause, work: impl FnOnce() -> T) -> T {
    let _doing = doing(cause);
    work()
}

impl Drop for Doing {
    #[inline]
    fn drop(&mut self) {
        if let Some(before) = self.before {
            if_running(|stopwatch| stopwatch.turn_to(before));
        }
    }
}

/// A collective of several ranks, from this rank's arrival until it leaves.
#[must_use]
pub(crate) struct Meeting {
    is_timed: bool,
}

#[inline]
pub(crate) fn meet(rank: usize, ranks: usize) -> Meeting {
    Meeting { is_timed: ranks > 1 && if_running(|stopwatch| stopwatch.arrive(rank)).is_some() }
}

impl Drop for Meeting {
    #[inline]
    fn drop(&mut self) {
        if self.is_timed {
            if_running(Stopwatch::leave);
        }
    }
}

/// For rank 0, while it acts for all ranks in a meeting.
#[inline]
pub(crate) fn deciding() -> Doing {
    Doing { before: if_running(Stopwatch::turn_to_deciding).flatten() }
}

/// What this rank's next message in the meeting should carry.
#[inline]
pub(crate) fn pace() -> Option<Pace> {
    if_running(|stopwatch| stopwatch.pace()).flatten()
}

/// Takes in the pace of some other ranks, such as those below a child in the tree.
#[inline]
pub(crate) fn hear_of_some_ranks(pace: Option<Pace>) {
    if let Some(pace) = pace {
        if_running(|stopwatch| stopwatch.hear_of_some_ranks(&pace));
    }
}

/// Takes in the pace of all ranks.
#[inline]
pub(crate) fn hear_of_all_ranks(pace: Option<Pace>) {
    if let Some(pace) = pace {
        if_running(|stopwatch| stopwatch.hear_of_all_ranks(pace));
    }
}

/// Counts one of the call's entries. `place` is where it lies, if that is in a file.
pub(crate) fn count_entry(bytes: u64, pieces: u64, place: Option<Range<u64>>) {
    if_running(|stopwatch| stopwatch.reading.count_entry(bytes, pieces, place));
}

#[inline]
pub(crate) fn count_transfer(path: Path, len_bytes: usize) {
    if_running(|stopwatch| stopwatch.reading.count_transfer(path, len_bytes as u64));
}

#[inline]
pub(crate) fn count_coded(coded: Coded) {
    if_running(|stopwatch| stopwatch.reading.coded.add(&coded));
}

/// Says how the engine serves the call. Where it takes several of the engine's calls, the largest counts.
#[inline]
pub(crate) fn note_way(way: impl FnOnce() -> Way) {
    if_running(|stopwatch| {
        let way = way();
        stopwatch.reading.bytes_of_all_ranks = stopwatch.reading.bytes_of_all_ranks.saturating_add(way.bytes);
        let noted = &mut stopwatch.reading.way;
        let wants_sole_writer = noted.wants_sole_writer || way.wants_sole_writer;
        *noted = Way { wants_sole_writer, ..if way.bytes >= noted.bytes { way } else { *noted } };
    });
}
