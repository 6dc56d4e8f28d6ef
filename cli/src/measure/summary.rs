//! The figures of one run, and of several.

use std::time::Duration;

use fcoll::Statistics;
use serde::{Deserialize, Serialize};

use crate::simulation::{SimulatedRun, Simulation};

/// One timed run.
pub struct Measurement {
    /// The bytes that the ranks moved together.
    pub bytes: u64,
    pub seconds: f64,
    pub extra_mib_per_rank: f64,
    /// What each rank did.
    pub ranks: Vec<Statistics>,
    pub simulated: Option<SimulatedRun>,
}

/// Seconds spent in each phase, as the mean over the ranks.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Phases {
    pub plan: f64,
    pub pack: f64,
    pub exchange: f64,
    /// Storage time, in reads too.
    pub write: f64,
    pub sync: f64,
}

impl Measurement {
    /// Turns the real times of a run that has just ended into those of the simulated clock.
    pub(super) fn in_simulated_time(mut self, simulation: &Simulation) -> Self {
        let slowdown = simulation.slowdown();
        self.simulated = Some(simulation.run(self.bytes, self.seconds));
        self.seconds /= f64::from(slowdown);
        for rank in &mut self.ranks {
            for phase in [&mut rank.plan, &mut rank.pack, &mut rank.exchange, &mut rank.write, &mut rank.sync] {
                *phase /= slowdown;
            }
        }
        self
    }

    pub fn mib_per_s(&self) -> f64 {
        self.bytes as f64 / f64::from(1 << 20) / self.seconds
    }

    pub fn phases(&self) -> Phases {
        let mean = |phase: fn(&Statistics) -> Duration| {
            self.ranks.iter().map(phase).sum::<Duration>().as_secs_f64() / self.ranks.len() as f64
        };
        Phases {
            plan: mean(|rank| rank.plan),
            pack: mean(|rank| rank.pack),
            exchange: mean(|rank| rank.exchange),
            write: mean(|rank| rank.write),
            sync: mean(|rank| rank.sync),
        }
    }
}

/// The middle and the ends of some samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

impl Spread {
    /// # Panics
    /// If there are no samples.
    pub fn of(samples: &[f64]) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        Self { median: sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), min: sorted[0], max: sorted[last] }
    }
}
