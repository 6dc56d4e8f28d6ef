//! How a waiting rank stays awake for a moment before it sleeps, because most waits are shorter than a wake-up.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{hint, thread};

use super::cores;
use super::deadline::Deadline;

/// About ten microseconds: long enough for a peer on another core to make a small write and answer.
const SPINS_PER_YIELD: u32 = 400;
/// A sleep and its wake-up cost up to a hundred microseconds, and a peer needs several hundred to load a window.
const LONGEST_SPIN: Duration = Duration::from_millis(1);
/// Where ranks outnumber cores, each yield lets the others run. If a few have not helped, the wait is a long one.
const YIELDS_WHEN_CROWDED: u32 = 4;
/// A yield that takes this long has let a peer on the same core answer. A shorter one ran nobody, and a longer one ran
/// real work.
const YIELD_TO_PEER: Range<Duration> = Duration::from_micros(2)..Duration::from_micros(200);
/// After this many such waits in a row, a rank concludes that it shares its core with its peer.
const SHARED_WAITS_BEFORE_MOVING: u32 = 3;

pub(super) struct Spinner {
    ranks_outnumber_cores: bool,
    shared_waits_before_moving: u32,
    /// How many waits in a row ended only after another thread had run briefly on this core.
    shared_waits: AtomicU32,
}

impl Spinner {
    pub fn new(rank: usize, ranks: usize, cores: usize) -> Self {
        // If two peers moved at the same moment, they would meet again on the other core. Peers in the tree of a
        // collective differ in one bit of their ranks, so the parity of the rank's bits makes one wait longer.
        let shared_waits_before_moving = SHARED_WAITS_BEFORE_MOVING + 2 * (rank.count_ones() % 2);
        Self { ranks_outnumber_cores: ranks > cores, shared_waits_before_moving, shared_waits: AtomicU32::new(0) }
    }

    pub fn is_crowded(&self) -> bool {
        self.ranks_outnumber_cores
    }

    /// Tests `is_ready` for a short while. False means that it is time to sleep, or that the deadline has passed.
    pub fn spin_until(&self, deadline: Deadline, mut is_ready: impl FnMut() -> bool) -> bool {
        if self.ranks_outnumber_cores {
            for _ in 0..YIELDS_WHEN_CROWDED {
                if is_ready() || deadline.has_passed() {
                    break;
                }
                thread::yield_now();
            }
            return is_ready();
        }
        let mut since = None;
        let mut has_shared_core = false;
        // A peer that shares this core cannot answer before it gets a turn.
        let mut spins = if self.shared_waits.load(Ordering::Relaxed) > 0 { 1 } else { SPINS_PER_YIELD };
        loop {
            for _ in 0..spins {
                if is_ready() {
                    self.note_wait(has_shared_core);
                    return true;
                }
                hint::spin_loop();
            }
            let now = Instant::now();
            if now - *since.get_or_insert(now) >= LONGEST_SPIN || deadline.has_passed() {
                return false;
            }
            // The peer may be waiting for this very core.
            thread::yield_now();
            has_shared_core = YIELD_TO_PEER.contains(&now.elapsed());
            spins = SPINS_PER_YIELD;
        }
    }

    /// Waking from a read often puts a rank on its peer's core, and the scheduler leaves two threads that keep yielding
    /// to each other there for many milliseconds. So the rank moves itself.
    fn note_wait(&self, has_shared_core: bool) {
        if !has_shared_core {
            return self.shared_waits.store(0, Ordering::Relaxed);
        }
        let shared_waits = self.shared_waits.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        if !shared_waits.is_multiple_of(self.shared_waits_before_moving) || cores::move_to_another_core() {
            return;
        }
        // A rank that may not move can still nap, since the scheduler looks for an idle core when it wakes. It tries
        // that ever more rarely, in case there is none.
        let attempts = shared_waits / self.shared_waits_before_moving;
        if attempts.is_power_of_two() {
            thread::sleep(Duration::from_micros(1));
        }
    }
}
