//! A random job: ranks, hints, a file system, faults, and the bytes that each rank names.

use std::ops::Range;

use fastrand::Rng;
use fcoll::storage::simulated::{Faults, SimulatedStorage};
use fcoll::storage::{Geometry, Stripes};
use fcoll::{Datatype, Hints};

use crate::support::{STRATEGIES, hints, strided};

const PAGE_BYTES: usize = 4096;

pub struct Scenario {
    pub hints: Hints,
    pub nodes: usize,
    pub atomic: bool,
    pub disk: SimulatedStorage,
    /// One for each rank.
    pub faults: Vec<Faults>,
    pub old_bytes: Vec<u8>,
    /// Two writes and a read, each with one part for each rank.
    pub calls: [Vec<StridedData>; 3],
}

/// Evenly spaced pieces, and the data for them.
pub struct StridedData {
    pub offset: usize,
    piece_bytes: usize,
    stride_bytes: usize,
    pub data: Vec<u8>,
}

impl StridedData {
    pub fn file_type(&self) -> Datatype {
        strided(self.piece_bytes, self.stride_bytes)
    }

    pub fn pieces(&self) -> impl Iterator<Item = (Range<usize>, &[u8])> {
        let starts = (self.offset..).step_by(self.stride_bytes);
        starts.zip(self.data.chunks(self.piece_bytes)).map(|(start, bytes)| (start..start + bytes.len(), bytes))
    }
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (ranks, strategy) = (random.usize(1..=4), pick(random, STRATEGIES));
        let hints = hints(strategy)
            .set("direct", pick(random, ["true", "true", "false", "auto"]))
            .set("stripe_size", pick(random, [4096, 8192, 16384, 5000]))
            .set("cb_buffer_size", pick(random, [16384, 65536]))
            .set("blocks_per_cycle", pick(random, [1, 3, 20]))
            .set("num_io_procs", random.usize(1..=ranks))
            .set("queue_depth", pick(random, [1, 2, 8]))
            .set("small_call_size", pick(random, ["128K", "128K", "1K"]));
        // With `individual`, ranks that overlap have no set winner.
        let may_overlap = strategy != Some("individual");
        let harm = harm(random);
        let unlucky = random.usize(..=ranks);
        let faults_of = |rank| {
            let harmless = Faults::harmless(seed << 8 | rank as u64);
            if unlucky == rank || unlucky == ranks { harm(harmless) } else { harmless }
        };
        let old_len_bytes = pick(random, [0, 3000, 40_001, 100_000]);
        // On one node the hint means nothing.
        let nodes = if seed.is_multiple_of(4) { ranks.min(2) } else { 1 };
        Self {
            hints: hints.set("relays", true),
            nodes,
            atomic: random.u8(..8) == 0,
            disk: disk(random),
            faults: (0..ranks).map(faults_of).collect(),
            old_bytes: noise(random, old_len_bytes),
            calls: [may_overlap, may_overlap, true].map(|may_overlap| parts(random, ranks, may_overlap)),
        }
    }
}

fn pick<T: Copy, const COUNT: usize>(random: &mut Rng, choices: [T; COUNT]) -> T {
    choices[random.usize(..COUNT)]
}

/// Repeats a short random stretch, which is quick in an unoptimised build. Its length is prime, so shifts show.
fn noise(random: &mut Rng, len_bytes: usize) -> Vec<u8> {
    let mut stretch = [0; 251];
    random.fill(&mut stretch);
    let mut bytes = stretch.repeat(len_bytes.div_ceil(stretch.len()));
    bytes.truncate(len_bytes);
    bytes
}

fn disk(random: &mut Rng) -> SimulatedStorage {
    let disk = SimulatedStorage::new(random.u64(..));
    let local = disk.geometry().clone();
    disk.with_geometry(match random.u8(..8) {
        0 => Geometry { direct_alignment: None, direct_by_default: false, ..local },
        1 => Geometry { direct_alignment: Some(8192), ..local },
        2 => Geometry {
            local: false,
            direct_by_default: false,
            stripes: Some(Stripes { bytes: 8192, count: 2 }),
            ..local
        },
        _ => local,
    })
}

/// Adds one kind of lasting fault, all of them, or none.
fn harm(random: &mut Rng) -> impl Fn(Faults) -> Faults + use<> {
    let (kind, chance) = (random.u8(..7), pick(random, [0.01, 0.04, 0.15]));
    move |faults| match kind {
        0 => Faults { zero_progress: chance, ..faults },
        1 => Faults { no_space: chance, ..faults },
        2 => Faults { io_error: chance, ..faults },
        3 => Faults { failed_sync: 0.4, ..faults },
        4 => Faults { zero_progress: 0.01, no_space: 0.01, io_error: 0.01, failed_sync: 0.1, ..faults },
        _ => faults,
    }
}

fn parts(random: &mut Rng, ranks: usize, may_overlap: bool) -> Vec<StridedData> {
    let piece_bytes = pick(random, [3, 40, 1000, PAGE_BYTES, 5000, 3 * PAGE_BYTES]);
    let count = random.usize(1..=(30_000 / piece_bytes).min(8));
    let (start, gap_bytes) = (pick(random, [0, 0, 100, PAGE_BYTES, 50_001]), pick(random, [0, 0, 0, 1, PAGE_BYTES]));
    let (shift_bytes, stride_bytes) = match random.u8(..if may_overlap { 5 } else { 4 }) {
        // Ranks take turns.
        0 | 1 => (piece_bytes, ranks * piece_bytes + gap_bytes),
        // Each has a block to itself.
        2 | 3 => (count * (piece_bytes + gap_bytes), piece_bytes + gap_bytes),
        // They overlap, so that their bytes add up to a range that has holes.
        _ => (piece_bytes / 2, ranks * piece_bytes),
    };
    let part = |rank| {
        let len_bytes = if random.u8(..10) == 0 { 0 } else { count * piece_bytes };
        StridedData { offset: start + rank * shift_bytes, piece_bytes, stride_bytes, data: noise(random, len_bytes) }
    };
    (0..ranks).map(part).collect()
}
