//! How long a waiting rank stays awake before it sleeps.

use std::time::{Duration, Instant};
use std::{hint, thread};

/// About ten microseconds: long enough for a peer on another core to make a small write and answer.
const SPINS: u32 = 400;
/// A sleep and its wake-up cost tens of microseconds, and a peer needs a few hundred to pack a window.
const AWAKE: Duration = Duration::from_micros(300);
/// Where ranks share cores, each yield lets the others run; if a few have not helped, the wait is a long one.
const CROWDED_YIELDS: u32 = 4;

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The time left of an optional timeout.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    pub fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    /// `Duration::MAX` if there is no deadline.
    pub fn remaining(self) -> Duration {
        self.0.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()))
    }

    pub fn has_passed(self) -> bool {
        self.remaining().is_zero()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Patience {
    crowded: bool,
}

impl Patience {
    pub fn new(ranks: usize, cores: usize) -> Self {
        Self { crowded: ranks > cores }
    }

    /// Tests `is_ready` for a short while. False means that it is time to sleep, or that the deadline has passed.
    pub fn stay_awake(self, deadline: Deadline, mut is_ready: impl FnMut() -> bool) -> bool {
        if self.crowded {
            for _ in 0..CROWDED_YIELDS {
                if is_ready() || deadline.has_passed() {
                    break;
                }
                thread::yield_now();
            }
            return is_ready();
        }
        let mut since = None;
        loop {
            for _ in 0..SPINS {
                if is_ready() {
                    return true;
                }
                hint::spin_loop();
            }
            if since.get_or_insert_with(Instant::now).elapsed() >= AWAKE || deadline.has_passed() {
                return false;
            }
            // Other programs may have pushed the peer onto this core.
            thread::yield_now();
        }
    }
}
