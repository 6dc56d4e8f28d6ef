//! `--simulate`: measuring on a simulated striped file system, with thread ranks on pretend nodes.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use fcoll::storage::LocalStorage;
use fcoll::storage::simulated::{Cluster, StripedStorage};
use fcoll::{Communicator, format_size, parse_size};
use serde::Serialize;

const DEFAULT_RANKS_PER_NODE: usize = 4;
/// With more, a run of the default size would take over three seconds even at the targets' full speed.
const MOST_DEFAULT_SLOWDOWN: usize = 16;
const MIB: f64 = (1 << 20) as f64;

/// The flags that describe the simulated machine.
#[derive(clap::Args)]
#[command(next_help_heading = "Simulation")]
pub struct SimulationArgs {
    /// Measure on a simulated striped file system, by default with 32 ranks
    #[arg(long, conflicts_with = "transport")]
    pub simulate: bool,
    /// The pretend nodes that the ranks fill in order [default: one for every 4 ranks]
    #[arg(long, value_name = "N", requires = "simulate")]
    nodes: Option<NonZeroUsize>,
    /// The storage targets that the file is striped over
    #[arg(long, value_name = "N", default_value_t = 16, requires = "simulate")]
    targets: u32,
    /// The file system's stripe size
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = parse_size, requires = "simulate")]
    target_stripe: u64,
    /// What each target moves in a second
    #[arg(long, value_name = "SIZE", default_value = "100MiB", value_parser = parse_size, requires = "simulate")]
    target_speed: u64,
    /// The time before a target begins to serve a request
    #[arg(long, value_name = "TIME", default_value = "2ms", requires = "simulate")]
    latency: humantime::Duration,
    /// Run this many times slower than the simulated clock [default: the ranks per core, up to 16]
    #[arg(long, value_name = "N", requires = "simulate")]
    slowdown: Option<u32>,
}

/// The machine that all ranks share.
#[derive(Clone)]
pub struct Simulation {
    pub nodes: usize,
    storage: StripedStorage,
}

/// The simulated machine, as a report describes it.
#[derive(Clone, Serialize)]
pub struct SimulatedMachine {
    pub nodes: usize,
    pub targets: u32,
    pub target_stripe_bytes: u64,
    pub target_mib_per_s: f64,
    pub aggregate_mib_per_s: f64,
    pub latency_seconds: f64,
    pub slowdown: u32,
}

/// What one run made of the simulated machine.
#[derive(Clone, Copy, Serialize)]
pub struct SimulatedRun {
    /// The run's speed over that of all targets together.
    pub bandwidth_share: f64,
    pub lock_passes: u64,
    pub requests: u64,
    /// How long the run really took.
    pub wall_seconds: f64,
}

impl SimulationArgs {
    /// The machine for `ranks` ranks, if one was asked for.
    pub fn build(&self, ranks: usize) -> Result<Option<Simulation>> {
        if !self.simulate {
            return Ok(None);
        }
        let nodes = self.nodes.map_or(ranks.div_ceil(DEFAULT_RANKS_PER_NODE), NonZeroUsize::get);
        ensure!(nodes <= ranks, "--nodes {nodes} is more than the {ranks} ranks");
        // On a cluster each rank has a core. Here they share a few, so time has to pass that much more slowly.
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let ranks_per_core = ranks.div_ceil(cores).min(MOST_DEFAULT_SLOWDOWN) as u32;

        let mut cluster = Cluster::default();
        cluster.targets = self.targets;
        cluster.stripe_bytes = self.target_stripe;
        cluster.target_bytes_per_s = self.target_speed;
        cluster.latency = self.latency.into();
        cluster.slowdown = self.slowdown.unwrap_or(ranks_per_core);
        // The bytes go to the real scratch file, where plain system calls verify them as after any other run.
        let storage = StripedStorage::new(cluster, Arc::new(LocalStorage::default()))?;
        Ok(Some(Simulation { nodes, storage }))
    }
}

impl Simulation {
    pub fn storage_for(&self, comm: &Communicator) -> Arc<StripedStorage> {
        Arc::new(self.storage.on_node(comm.node_of(comm.rank())))
    }

    /// Makes the next run start with idle targets and no locks held.
    pub fn reset(&self) {
        self.storage.reset();
    }

    /// How many real seconds one simulated second takes.
    pub fn slowdown(&self) -> u32 {
        self.storage.cluster().slowdown
    }

    /// The figures of the run since the last reset, which moved `bytes`.
    pub fn run(&self, bytes: u64, wall_seconds: f64) -> SimulatedRun {
        let usage = self.storage.usage();
        let bytes_per_s = bytes as f64 / wall_seconds * f64::from(self.slowdown());
        let bandwidth_share = bytes_per_s / self.storage.cluster().aggregate_bytes_per_s();
        SimulatedRun { bandwidth_share, lock_passes: usage.lock_passes, requests: usage.requests, wall_seconds }
    }

    pub fn machine(&self) -> SimulatedMachine {
        let cluster = self.storage.cluster();
        SimulatedMachine {
            nodes: self.nodes,
            targets: cluster.targets,
            target_stripe_bytes: cluster.stripe_bytes,
            target_mib_per_s: cluster.target_bytes_per_s as f64 / MIB,
            aggregate_mib_per_s: cluster.aggregate_bytes_per_s() / MIB,
            latency_seconds: cluster.latency.as_secs_f64(),
            slowdown: cluster.slowdown,
        }
    }
}

impl SimulatedMachine {
    /// A speed as a part of the aggregate bandwidth, and what a run at that speed did to the locks.
    pub fn in_words(&self, mib_per_s: f64, run: &SimulatedRun) -> String {
        let percent = 100.0 * mib_per_s / self.aggregate_mib_per_s;
        let passes = if run.lock_passes == 1 { "pass" } else { "passes" };
        format!("{percent:.1}% of the aggregate bandwidth, {} lock {passes}", run.lock_passes)
    }
}

impl fmt::Display for SimulatedMachine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nodes, targets, target_mib_per_s, slowdown, .. } = self;
        let stripe = format_size(self.target_stripe_bytes);
        let latency = Duration::from_secs_f64(self.latency_seconds);
        write!(f, "{nodes} nodes; {targets} targets of {target_mib_per_s:.1} MiB/s, with stripes of {stripe} ")?;
        write!(f, "and {latency:?} a request; slowed down {slowdown}x")
    }
}
