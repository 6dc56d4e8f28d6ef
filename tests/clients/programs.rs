//! Seeded random programs, compared with a file held in a `Vec`. `CLIENT_PROGRAMS` sets how many.

use std::ops::Range;

use fastrand::Rng;
use fcoll::{File, ReadBatch, Result, WriteBatch};

use crate::site::{Rank, STRATEGIES, Site, assert_same_bytes, hints};

const LONGEST_PIECE_BYTES: usize = 200_000;

#[derive(Clone, Copy)]
enum Form {
    Collective,
    IndependentBatch,
    CallPerPiece,
}

/// One call of every rank.
struct Call {
    form: Form,
    /// By rank. No two overlap, and some bytes between them are nobody's.
    pieces: Vec<Vec<Range<usize>>>,
}

/// A write, perhaps a sync, and a read.
struct Step {
    write: Call,
    syncs: bool,
    read: Call,
    /// The whole file after the write.
    contents: Vec<u8>,
}

impl Call {
    fn random(random: &mut Rng, ranks: usize) -> Self {
        let form = random.choice([Form::Collective, Form::Collective, Form::IndependentBatch, Form::CallPerPiece]);
        let longest_bytes = random.choice([100, 10_000, LONGEST_PIECE_BYTES, LONGEST_PIECE_BYTES]).unwrap();
        let hole_share = random.choice([0.0, 0.1, 0.5]).unwrap();
        let mut pieces = vec![Vec::new(); ranks];
        let mut start = random.usize(..3 * longest_bytes);
        for _ in 0..random.usize(2..80) {
            // Every order of magnitude is as likely as another.
            let end = start + (longest_bytes as f64).powf(random.f64()) as usize;
            if random.f64() >= hole_share {
                pieces[random.usize(..ranks)].push(start..end);
            }
            start = end;
        }
        Self { form: form.unwrap(), pieces }
    }

    fn write(&self, rank: usize, file: &mut File, contents: &[u8]) -> Result<()> {
        let mut batch = WriteBatch::new();
        for piece in &self.pieces[rank] {
            match self.form {
                Form::CallPerPiece => drop(file.write_at(piece.start as u64, &contents[piece.clone()])?),
                _ => batch.push_at(piece.start as u64, &contents[piece.clone()]),
            }
        }
        if matches!(self.form, Form::Collective) {
            file.write_batch_all(batch)?
        } else {
            file.write_batch(batch)?
        };
        Ok(())
    }

    fn check_read(&self, rank: usize, file: &mut File, contents: &[u8]) -> Result<()> {
        let pieces = &self.pieces[rank];
        let mut buffers: Vec<_> = pieces.iter().map(|piece| vec![0u8; piece.len()]).collect();
        let mut batch = ReadBatch::new();
        let mut read_bytes = 0;
        for (piece, buffer) in pieces.iter().zip(&mut buffers) {
            match self.form {
                Form::CallPerPiece => read_bytes += file.read_at(piece.start as u64, buffer)?.bytes,
                _ => batch.push_at(piece.start as u64, buffer),
            }
        }
        let is_collective = matches!(self.form, Form::Collective);
        read_bytes += if is_collective { file.read_batch_all(batch)? } else { file.read_batch(batch)? }.bytes;

        // The pieces ascend, so those beyond the end of the file come last.
        let within_file =
            |piece: &Range<usize>| &contents[piece.start.min(contents.len())..piece.end.min(contents.len())];
        let expected = pieces.iter().map(within_file).collect::<Vec<_>>().concat();
        assert_same_bytes(&buffers.concat()[..read_bytes as usize], &expected, "a read");
        Ok(())
    }
}

impl Step {
    fn random(random: &mut Rng, ranks: usize, mut contents: Vec<u8>) -> Self {
        let write = Call::random(random, ranks);
        for piece in write.pieces.iter().flatten() {
            contents.resize(contents.len().max(piece.end), 0);
            random.fill(&mut contents[piece.clone()]);
        }
        Self { write, syncs: random.bool(), read: Call::random(random, ranks), contents }
    }

    fn perform(&self, rank: &Rank, file: &mut File) -> Result<()> {
        self.write.write(rank.rank(), file, &self.contents)?;
        if self.syncs {
            file.sync()?
        } else {
            rank.barrier()?
        }
        assert_eq!(file.size()?, self.contents.len() as u64);
        self.read.check_read(rank.rank(), file, &self.contents)?;
        rank.barrier()
    }
}

fn run_program(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let ranks = 2 + seed as usize % 2;
    let strategy = if random.bool() { "auto" } else { random.choice(STRATEGIES).unwrap() };
    let is_sole_writer = random.u8(..3) == 0;
    println!("program {seed}: {ranks} ranks, strategy {strategy}, sole writer: {is_sole_writer}");
    let hints = hints(strategy).set("sole_writer", is_sole_writer);

    let site = Site::new();
    let path = site.path("file");
    let mut contents = Vec::new();
    if random.bool() {
        contents = vec![b'.'; random.usize(..10 * LONGEST_PIECE_BYTES)];
        site.put(&path, &contents);
    }
    let mut steps = Vec::new();
    for _ in 0..random.usize(1..=4) {
        let step = Step::random(random, ranks, contents);
        contents = step.contents.clone();
        steps.push(step);
    }
    site.run(ranks, |rank| {
        let mut file = rank.updating().hints(hints.clone()).open(rank, &path)?;
        steps.iter().try_for_each(|step| step.perform(rank, &mut file))?;
        file.close()
    });
    site.assert_holds(&path, &contents);
}

#[test]
fn random_programs_give_the_right_file() {
    let programs = std::env::var("CLIENT_PROGRAMS").map_or(50, |count| count.parse().unwrap());
    (0..programs).for_each(run_program);
}
