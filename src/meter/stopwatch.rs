//! The state of the stopwatch, and how it explains waiting.

use std::mem;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use super::pace::Pace;
use super::reading::Reading;
use super::times::{Cause, Times};

/// What a rank has done since its last collective on a file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stretch {
    /// [`Cause::Late`] is the time between calls.
    pub(crate) work: Times,
    /// When its last call ended. `None` before the file is open.
    pub(crate) idle_since: Option<Instant>,
}

pub(super) struct Stopwatch {
    pub(super) reading: Reading,
    /// Since the last meeting. It leaves out all waiting.
    pub(super) work: Times,
    idle_since: Option<Instant>,
    lap_start: Option<Instant>,
    /// Where time goes that no lap claims.
    doing: Cause,
    meeting: Option<Meeting>,
    /// The waiting that the call's meetings have explained.
    explained: Times,
    /// The most that one meeting has put down to a late rank, and to a busy one.
    longest_late_ns: u64,
    longest_busy_ns: u64,
}

struct Meeting {
    rank: usize,
    own_work: Times,
    doing_before: Cause,
    /// Of all the ranks that this one has heard of.
    pace: Pace,
}

impl Stopwatch {
    pub(super) const fn new() -> Self {
        Self {
            reading: Reading::new(),
            work: Times::ZERO,
            idle_since: None,
            lap_start: None,
            doing: Cause::Network,
            meeting: None,
            explained: Times::ZERO,
            longest_late_ns: 0,
            longest_busy_ns: 0,
        }
    }

    pub(super) fn start(&mut self, doing: Cause, began: Option<Instant>, stretch: Stretch) {
        self.reading.clear();
        self.reading.began = began;
        self.lap_start = began;
        self.work = stretch.work;
        self.idle_since = stretch.idle_since;
        self.doing = doing;
        self.explained = Times::ZERO;
        self.longest_late_ns = 0;
        self.longest_busy_ns = 0;
    }

    pub(super) fn lap(&mut self, cause: Cause, now: Instant) {
        let Some(lap_start) = self.lap_start.replace(now) else {
            self.reading.began = Some(now);
            return;
        };
        let lap_ns = nanoseconds(lap_start, now);
        self.reading.time[cause] += lap_ns;
        if cause != Cause::Network {
            self.work[cause] += lap_ns;
        }
    }

    /// Returns the cause until now, if that is another. Only then does it look at the clock.
    pub(super) fn turn_to(&mut self, cause: Cause) -> Option<Cause> {
        if cause == self.doing {
            return None;
        }
        self.lap(self.doing, Instant::now());
        Some(mem::replace(&mut self.doing, cause))
    }

    pub(super) fn arrive(&mut self, rank: usize) {
        let doing_before = self.turn_to(Cause::Network).unwrap_or(Cause::Network);
        let mut own_work = mem::take(&mut self.work);
        if !mem::replace(&mut self.reading.has_met, true) {
            own_work[Cause::Late] += self.idle_ns();
        }
        let pace = Pace { slowest_rank: rank, work: own_work, decision: Times::ZERO };
        self.meeting = Some(Meeting { rank, own_work, doing_before, pace });
    }

    /// The time from the end of the previous call to the start of this one.
    fn idle_ns(&self) -> u64 {
        match (self.idle_since, self.reading.began) {
            (Some(idle_since), Some(began)) => nanoseconds(idle_since, began),
            // Before a file is open, the ranks have no moment in common but the one from which the date counts.
            (None, Some(began)) => {
                let date = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                date.saturating_sub(began.elapsed()).as_nanos() as u64
            }
            (_, None) => 0,
        }
    }

    /// What rank 0 does for all is work on the file, whatever it did before the meeting.
    pub(super) fn turn_to_deciding(&mut self) -> Option<Cause> {
        let doing_before = self.meeting.as_ref()?.doing_before;
        self.turn_to(if doing_before == Cause::Copy { Cause::Storage } else { doing_before })
    }

    pub(super) fn pace(&self) -> Option<Pace> {
        let mut pace = self.meeting.as_ref()?.pace;
        pace.decision.add(&self.work);
        pace.is_worth_telling().then_some(pace)
    }

    pub(super) fn hear_of_some_ranks(&mut self, pace: &Pace) {
        if let Some(meeting) = &mut self.meeting {
            meeting.pace.join(pace);
        }
    }

    pub(super) fn hear_of_all_ranks(&mut self, pace: Pace) {
        if let Some(meeting) = &mut self.meeting {
            meeting.pace = pace;
        }
    }

    pub(super) fn leave(&mut self) {
        let Some(Meeting { rank, own_work, doing_before, pace }) = self.meeting.take() else { return };
        self.turn_to(doing_before);
        self.work = Times::ZERO;
        if pace.slowest_rank != rank {
            self.explain(pace.slowest_rank, &own_work.wait_for(&pace.work));
        }
        if pace.decision != Times::ZERO {
            self.explain(0, &pace.decision);
        }
    }

    fn explain(&mut self, awaited_rank: usize, wait: &Times) {
        self.explained.add(wait);
        let late_ns = wait[Cause::Late];
        let busy_ns = wait.total_ns() - late_ns;
        if late_ns > self.longest_late_ns {
            self.longest_late_ns = late_ns;
            self.reading.late_rank = awaited_rank;
        }
        if busy_ns > self.longest_busy_ns {
            self.longest_busy_ns = busy_ns;
            self.reading.busy_rank = awaited_rank;
        }
    }

    pub(super) fn stop(&mut self) {
        // The engine's last lap ends its call, so a call of the engine alone needs no further look at the clock.
        self.turn_to(Cause::Network);
        let reading = &mut self.reading;
        reading.ended = self.lap_start;
        let waited_ns = mem::take(&mut reading.time[Cause::Network]);
        if !reading.has_met {
            reading.time[Cause::Copy] += waited_ns;
            reading.bytes_of_all_ranks = reading.bytes;
            return;
        }
        let explained = self.explained.at_most(waited_ns);
        let explained_ns = explained.total_ns();
        reading.time.add(&explained);
        reading.time[Cause::Network] = waited_ns.saturating_sub(explained_ns);
        reading.busy_ns = explained_ns - explained[Cause::Late];
    }
}

fn nanoseconds(from: Instant, to: Instant) -> u64 {
    to.saturating_duration_since(from).as_nanos() as u64
}
