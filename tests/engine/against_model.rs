//! Random sequences of calls on one handle, under every combination of hints, compared with a file held in a `Vec`.
//!
//! `ENGINE_TEST_SEED=n` draws other calls.

use fastrand::Rng;
use fcoll::{ErrorKind, File, Hints, ReadBatch, Report, Result, WriteBatch};

use crate::entries::{Entry, Place, Scale, extend_to, random_call};
use crate::harness::{BACKENDS, Nodes, Scratch, assert_same_bytes, hints};
use crate::regions::{Regions, Witness};
use crate::typemap::random_bytes;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Batch,
    IndependentBatch,
    /// A view, and a call at the pointer.
    View,
    IndependentView,
    Ordered {
        position: u64,
        alignment_bytes: u64,
    },
}

struct Step {
    resize: Option<usize>,
    writes: bool,
    form: Form,
    /// By rank. The forms without a batch have exactly one each.
    entries: Vec<Vec<Entry>>,
    regions: Regions,
    /// Looking at the file fills the page cache, so some steps leave that to the next.
    is_inspected: bool,
}

/// What one rank saw of one step.
struct Seen {
    report: Result<Report>,
    buffers: Vec<Vec<u8>>,
    witness: Witness,
    file: Option<Vec<u8>>,
}

impl Step {
    fn random(random: &mut Rng, strategy: &str, ranks: usize, scale: Scale, writes: bool) -> Self {
        let ordered = Form::Ordered { position: random.u64(0..50), alignment_bytes: [1, 7, 4096][random.usize(..3)] };
        let others = [Form::View, Form::View, Form::IndependentBatch, Form::IndependentView, ordered];
        let form = if random.bool() { Form::Batch } else { others[random.usize(..others.len())] };
        let mut entries = random_call(random, ranks, scale);
        if let Form::Ordered { mut position, alignment_bytes } = form {
            for own in &mut entries {
                let start = position.next_multiple_of(alignment_bytes);
                position = start + random.u64(0..2) * random.u64(..(4 * scale.span_bytes / ranks) as u64);
                *own = vec![Entry::contiguous(random, scale, start as usize..position as usize)];
            }
        } else if matches!(form, Form::View | Form::IndependentView) {
            for own in &mut entries {
                own.retain(|entry| matches!(entry.place, Place::Viewed { .. }));
                own.push(Entry::contiguous(random, scale, 1000..1000));
                own.truncate(1);
            }
        }
        let has_regions = form == Form::Batch && random.bool();
        let regions = if has_regions { Regions::random(random, scale.span_bytes, writes) } else { Regions::default() };
        let resize = (random.u32(0..8) == 0).then(|| random.usize(..2 * scale.span_bytes));
        let mut step = Self { resize, writes, form, entries, regions, is_inspected: false };
        step.is_inspected = writes && (step.any_writer_may_win(strategy) || random.bool());
        step
    }

    fn any_writer_may_win(&self, strategy: &str) -> bool {
        strategy == "individual" || matches!(self.form, Form::IndependentBatch | Form::IndependentView)
    }

    fn perform(&self, rank: usize, file: &mut File) -> Result<Seen> {
        if let Some(size) = self.resize {
            file.set_size(size as u64)?;
        }
        let (entries, mut witness) = (&self.entries[rank], Witness::default());
        if let (Form::View | Form::IndependentView, [Entry { place: Place::Viewed { view, position }, .. }]) =
            (self.form, &entries[..])
        {
            file.set_view(view.offset_bytes(), view.file_type())?;
            file.seek(*position);
        } else {
            file.set_view(0, &fcoll::Datatype::byte())?;
        }
        let before = file.position();
        let mut buffers: Vec<_> = entries.iter().filter(|_| !self.writes).map(|entry| entry.buffer.clone()).collect();
        let report = match self.writes {
            true => self.write(file, entries, &mut witness),
            false => self.read(file, entries, &mut buffers, &mut witness),
        };
        let moves_pointer = matches!(self.form, Form::View | Form::IndependentView);
        assert_eq!(file.position() - before, report.iter().filter(|_| moves_pointer).map(|it| it.bytes).sum::<u64>());
        file.communicator().barrier()?;
        let contents = (self.is_inspected && rank == 0).then(|| crate::rig::read(file.path())).transpose()?;
        file.communicator().barrier()?;
        Ok(Seen { report, buffers, witness, file: contents })
    }

    fn write(&self, file: &mut File, entries: &[Entry], witness: &mut Witness) -> Result<Report> {
        let mut batch = WriteBatch::new();
        entries.iter().for_each(|entry| entry.push_write(&mut batch));
        self.regions.fills.iter().for_each(|(range, pattern)| batch.fill(range.clone(), pattern));
        if !self.regions.visited.is_empty() {
            batch.visit_regions(self.regions.visited.clone(), self.regions.block_bytes, witness);
        }
        match self.form {
            Form::Batch => file.write_batch_all(batch),
            Form::IndependentBatch => file.write_batch(batch),
            Form::View => file.write_all(entries[0].source()),
            Form::IndependentView => file.write(entries[0].source()),
            Form::Ordered { position, alignment_bytes } => {
                Ok(file.write_ordered(position, alignment_bytes, entries[0].source())?.report)
            }
        }
    }

    fn read(
        &self,
        file: &mut File,
        entries: &[Entry],
        buffers: &mut [Vec<u8>],
        witness: &mut Witness,
    ) -> Result<Report> {
        match self.form {
            Form::View => file.read_all(entries[0].sink(&mut buffers[0])),
            Form::IndependentView => file.read(entries[0].sink(&mut buffers[0])),
            Form::Ordered { position, alignment_bytes } => {
                Ok(file.read_ordered(position, alignment_bytes, entries[0].sink(&mut buffers[0]))?.report)
            }
            Form::Batch | Form::IndependentBatch => {
                let mut batch = ReadBatch::new();
                entries.iter().zip(buffers).for_each(|(entry, buffer)| entry.push_read(&mut batch, buffer));
                if !self.regions.visited.is_empty() {
                    batch.visit_regions(self.regions.visited.clone(), self.regions.block_bytes, witness);
                }
                if self.form == Form::Batch { file.read_batch_all(batch) } else { file.read_batch(batch) }
            }
        }
    }

    /// Applies the step to the model, and compares what the ranks saw.
    fn check(&self, strategy: &str, seen: &[&Seen], model: &mut Vec<u8>) {
        if let Some(size) = self.resize {
            extend_to(model, size);
            model.truncate(size);
        }
        if let Err(error) = &seen[0].report {
            let needs_aggregators = strategy == "individual" && !self.regions.is_empty();
            assert!(needs_aggregators && error.kind() == ErrorKind::InvalidHint, "{error:?}");
            assert!(seen.iter().all(|rank| rank.report == seen[0].report));
        } else if self.writes {
            self.check_write(strategy, seen, model);
        } else {
            self.check_read(seen, model);
        }
        if let Some(file) = &seen[0].file {
            assert_same_bytes(file, model, "the file");
        }
    }

    fn check_write(&self, strategy: &str, seen: &[&Seen], model: &mut Vec<u8>) {
        self.regions.fill(model);
        self.entries.iter().flatten().for_each(|entry| entry.write_to(model));
        if let Some(file) = seen[0].file.as_ref().filter(|file| file.len() == model.len() && *file != model)
            && self.any_writer_may_win(strategy)
        {
            self.accept_other_winners(file, model);
        }
        self.check_counts(seen, usize::MAX);
        if !self.regions.visited.is_empty() {
            let pieces = self.entries.iter().flatten().flat_map(|entry| &entry.in_file);
            let fills = self.regions.fills.iter().map(|fill| fill.0.clone());
            let supplied = pieces.map(|piece| piece.start as u64..piece.end as u64).chain(fills).collect();
            self.regions.check_visits(
                seen.iter().flat_map(|rank| &rank.witness.0).collect(),
                model,
                supplied,
                u64::MAX,
            );
        }
    }

    /// Takes over those bytes of `file` that some rank really wrote there.
    fn accept_other_winners(&self, file: &[u8], model: &mut [u8]) {
        for entries in &self.entries {
            let mut own = Vec::new();
            entries.iter().for_each(|entry| entry.write_to(&mut own));
            for piece in entries.iter().flat_map(|entry| entry.in_file.iter().cloned()) {
                if own[piece.clone()] == file[piece.clone()] {
                    model[piece.clone()].copy_from_slice(&file[piece]);
                } else if model[piece.clone()] != file[piece.clone()] {
                    piece.filter(|&offset| own[offset] == file[offset]).for_each(|offset| model[offset] = file[offset]);
                }
            }
        }
    }

    fn check_read(&self, seen: &[&Seen], model: &[u8]) {
        for (rank, (entries, seen)) in self.entries.iter().zip(seen).enumerate() {
            for (entry, buffer) in entries.iter().zip(&seen.buffers) {
                assert_same_bytes(buffer, &entry.read_from(model), &format!("a buffer of rank {rank}"));
            }
        }
        self.check_counts(seen, model.len());
        let (visits, end) = (seen.iter().flat_map(|rank| &rank.witness.0).collect(), model.len() as u64);
        self.regions.check_visits(visits, model, std::iter::once(0..end).collect(), end);
    }

    fn check_counts(&self, seen: &[&Seen], file_bytes: usize) {
        for (entries, seen) in self.entries.iter().zip(seen) {
            let expected: u64 = entries.iter().map(|entry| entry.bytes_within(file_bytes)).sum();
            assert_eq!(seen.report.clone().map(|report| report.bytes), Ok(expected));
        }
    }
}

/// Opens a new or an existing file, and makes `step_count` calls, starting with a write.
fn session(random: &mut Rng, strategy: &str, hints: &Hints, ranks: usize, scale: Scale, step_count: usize) {
    session_on(Nodes::Filled(1), random, strategy, hints, ranks, scale, step_count);
}

fn session_on(
    nodes: Nodes,
    random: &mut Rng,
    strategy: &str,
    hints: &Hints,
    ranks: usize,
    scale: Scale,
    step_count: usize,
) {
    let existing_bytes = random.usize(0..2) * random.usize(..2 * scale.span_bytes);
    let mut model = random_bytes(random, existing_bytes);
    let mut scratch = if model.is_empty() { Scratch::new() } else { Scratch::holding(&model) };
    scratch.nodes = nodes;
    let steps: Vec<_> =
        (0..step_count).map(|step| Step::random(random, strategy, ranks, scale, step % 3 != 2)).collect();
    let seen = scratch
        .run(ranks, hints, |rank, file| steps.iter().map(|step| step.perform(rank, file)).collect::<Result<Vec<_>>>());
    for (number, step) in steps.iter().enumerate() {
        println!("  step {number}: {:?}, writes: {}, regions: {}", step.form, step.writes, !step.regions.is_empty());
        step.check(strategy, &seen.iter().map(|rank| &rank[number]).collect::<Vec<_>>(), &mut model);
    }
    assert_same_bytes(&scratch.bytes(), &model, "the closed file");
}

/// Calls `run` for every back end, with every direct and mapping hint.
fn for_each_path(strategy: &str, mut run: impl FnMut(&mut Rng, Hints)) {
    let seed = std::env::var("ENGINE_TEST_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap());
    let mut seeds = Rng::with_seed(strategy.bytes().map(u64::from).sum::<u64>() + 10_000 * seed);
    let is_on_rig = crate::rig::Rig::from_environment().is_some();
    for backend in BACKENDS {
        for direct in ["auto", "true", "false"] {
            for mapping in [true, false] {
                // A rig is slow, and on its file systems only the back end and `direct=true` change the path.
                if is_on_rig && !(mapping && direct == if *backend == "auto" { "auto" } else { "true" }) {
                    continue;
                }
                println!("back end {backend}, direct {direct}, mapping {mapping}");
                run(
                    &mut seeds.fork(),
                    hints(strategy).set("backend", backend).set("direct", direct).set("mapping", mapping),
                );
            }
        }
    }
}

fn with_random_limits(random: &mut Rng, hints: &Hints, ranks: usize, stripe_bytes: usize) -> Hints {
    let (aggregators, depth, cycle) = (random.usize(1..=ranks + 1), [1, 2, 8][random.usize(..3)], random.usize(1..5));
    println!(" {ranks} ranks, {aggregators} aggregators, stripes of {stripe_bytes}, {cycle} a cycle, depth {depth}");
    let hints =
        hints.clone().set("stripe_size", stripe_bytes).set("num_io_procs", aggregators).set("queue_depth", depth);
    hints.set("blocks_per_cycle", cycle).set("cb_buffer_size", cycle * stripe_bytes)
}

fn small_calls(strategy: &str) {
    for_each_path(strategy, |random, hints| {
        for ranks in [1, 2, 3, 7] {
            for (stripe_bytes, span_bytes) in [(7, 200), (64, 2000), (4096, 20_000), (1 << 20, 6000)] {
                let hints = with_random_limits(random, &hints, ranks, stripe_bytes);
                session(random, strategy, &hints, ranks, Scale { span_bytes, grain_bytes: 1 }, 3);
            }
        }
    });
}

fn large_calls(strategy: &str) {
    for_each_path(strategy, |random, hints| {
        let ranks = [1, 2, 2, 3, 4, 16][random.usize(..6)];
        let hints = match [0, 0, 100_003, 256 << 10, 3 << 20][random.usize(..5)] {
            0 => hints,
            stripe_bytes => with_random_limits(random, &hints, ranks, stripe_bytes),
        };
        let scale =
            Scale { span_bytes: random.usize(5 << 20..9 << 20), grain_bytes: [500, 4096, 70_001][random.usize(..3)] };
        println!(" {ranks} ranks, {scale:?}");
        session(random, strategy, &hints, ranks, scale, 3);
    });
}

macro_rules! for_each_strategy {
    ($($strategy:ident),*) => {$(
        mod $strategy {
            #[test]
            fn small_calls() {
                super::small_calls(stringify!($strategy));
            }

            #[test]
            fn large_calls() {
                super::large_calls(stringify!($strategy));
            }
        }
    )*};
}
for_each_strategy!(auto, ylib, two_phase, individual);

/// Where the ranks of different nodes alternate, an aggregator has to merge the bundles for the highest rank to win.
#[test]
fn relays_change_no_byte() {
    for strategy in ["ylib", "two_phase"] {
        for_each_path(strategy, |random, hints| {
            for (stripe_bytes, span_bytes, grain_bytes) in
                [(7, 200, 1), (64, 2000, 1), (4096, 20_000, 1), (100_003, 1 << 20, 500)]
            {
                let ranks = random.usize(2..20);
                let count = random.usize(2..=ranks.min(5));
                let nodes =
                    if random.bool() { Nodes::Filled(count) } else { Nodes::Shuffled(count, random.u64(..1 << 32)) };
                println!(" {nodes:?}");
                let hints = with_random_limits(random, &hints, ranks, stripe_bytes).set("relays", true);
                session_on(nodes, random, strategy, &hints, ranks, Scale { span_bytes, grain_bytes }, 3);
            }
        });
    }
}

#[test]
fn relays_change_no_byte_among_1024_ranks_on_16_nodes() {
    let random = &mut Rng::with_seed(1024);
    let hints = hints("ylib").set("relays", true).set("num_io_procs", 16).set("stripe_size", 512);
    let scale = Scale { span_bytes: 10_000, grain_bytes: 1 };
    session_on(Nodes::Shuffled(16, 0), random, "ylib", &hints, 1024, scale, 3);
}

#[test]
fn one_handle_serves_many_calls() {
    for (seed, strategy) in crate::harness::STRATEGIES.into_iter().enumerate() {
        let random = &mut Rng::with_seed(seed as u64);
        let hints = with_random_limits(random, &hints(strategy), 3, 8192);
        session(random, strategy, &hints, 3, Scale { span_bytes: 30_000, grain_bytes: 1 }, 25);
    }
}
