//! How long a waiting rank stays awake before it sleeps.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{hint, thread};

/// About ten microseconds: long enough for a peer on another core to make a small write and answer.
const SPINS: u32 = 400;
/// A sleep and its wake-up cost up to a hundred microseconds, and a peer needs several hundred to load a window.
const AWAKE: Duration = Duration::from_millis(1);
/// Where ranks share cores, each yield lets the others run; if a few have not helped, the wait is a long one.
const CROWDED_YIELDS: u32 = 4;
/// A yield this long gave a peer one turn. A shorter one ran nobody, and a longer one ran real work.
const PEER_TURN: Range<Duration> = Duration::from_micros(2)..Duration::from_micros(200);
const TURNS_BEFORE_MOVING: u32 = 3;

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

pub(super) struct Patience {
    crowded: bool,
    turns_before_moving: u32,
    /// How many waits in a row ended only after another thread had run briefly on this core.
    turns_taken: AtomicU32,
}

impl Patience {
    pub fn new(rank: usize, ranks: usize, cores: usize) -> Self {
        // Neighbours in the tree differ in one bit. If both moved at once, they would meet again.
        let turns_before_moving = TURNS_BEFORE_MOVING + 2 * (rank.count_ones() % 2);
        Self { crowded: ranks > cores, turns_before_moving, turns_taken: AtomicU32::new(0) }
    }

    /// Tests `is_ready` for a short while. False means that it is time to sleep, or that the deadline has passed.
    pub fn stay_awake(&self, deadline: Deadline, mut is_ready: impl FnMut() -> bool) -> bool {
        if self.crowded {
            for _ in 0..CROWDED_YIELDS {
                if is_ready() || deadline.has_passed() {
                    break;
                }
                thread::yield_now();
            }
            return is_ready();
        }
        let (mut since, mut took_turn) = (None, false);
        loop {
            for _ in 0..SPINS {
                if is_ready() {
                    self.count_turn(took_turn);
                    return true;
                }
                hint::spin_loop();
            }
            let now = Instant::now();
            if now - *since.get_or_insert(now) >= AWAKE || deadline.has_passed() {
                return false;
            }
            // The peer may be waiting for this core.
            thread::yield_now();
            took_turn = PEER_TURN.contains(&now.elapsed());
        }
    }

    /// Waking from a read often puts a rank on its peer's core, and the scheduler leaves two threads that keep yielding
    /// to each other there for many milliseconds.
    fn count_turn(&self, took_turn: bool) {
        let turns = if took_turn { self.turns_taken.load(Ordering::Relaxed) + 1 } else { 0 };
        self.turns_taken.store(turns % self.turns_before_moving, Ordering::Relaxed);
        if turns == self.turns_before_moving {
            super::cores::move_to_another_core();
        }
    }
}
