//! Every flipped bit and every truncation is found, and no damaged byte reaches the caller.

use std::fs;
use std::path::{Path, PathBuf};

use fcoll::ErrorKind::Damaged;
use fcoll::checkpoint::{Checkpoint, Part, Restore, Series, State};
use fcoll::{Block, Communicator, Grid, Hints, Result};
use tempfile::tempdir;

use crate::{assert_error, failure, fixture, flip_bit, indices, on_ranks};

const BLOCK_BYTES: u64 = 65536;
/// Each array is ten blocks long.
const LEN: u64 = 10 * BLOCK_BYTES / 8;

fn verify(path: &Path) -> Result<()> {
    Checkpoint::open(&Communicator::solo(), path)?.verify()
}

/// Saves "a", "b" and "c", each of which counts up from 1.
fn save_three(directory: &Path) -> PathBuf {
    let counting: Vec<u64> = (1..=LEN).collect();
    let mut series = Series::open(&Communicator::solo(), directory).unwrap();
    let state = ["a", "b", "c"].into_iter().fold(State::new(), |state, name| state.replicated(name, &counting));
    series.save(1, state).unwrap();
    series.path_of(1)
}

#[test]
fn every_flipped_bit_and_every_other_length_of_a_small_file_is_damage() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("copy");
    let len = fs::copy(fixture::path(), &path).unwrap();
    for bit in 0..len * 8 {
        flip_bit(&path, bit);
        assert_eq!(verify(&path).map_err(|error| error.kind()), Err(Damaged), "bit {bit}");
        flip_bit(&path, bit);
    }
    verify(&path).unwrap();
    let file = fs::File::options().write(true).open(&path).unwrap();
    for new_len in (0..len + 9).rev().filter(|&new_len| new_len != len) {
        file.set_len(new_len).unwrap();
        assert_eq!(verify(&path).map_err(|error| error.kind()), Err(Damaged), "length {new_len}");
    }
}

#[test]
fn a_flip_at_either_end_of_any_block_or_in_any_checksum_is_found_in_that_block() {
    let directory = tempdir().unwrap();
    let path = save_three(directory.path());
    let table_start = 4096 + 3 * LEN * 8;
    for (block, start) in (0..).zip((0..table_start).step_by(BLOCK_BYTES as usize)) {
        let end = table_start.min(start + BLOCK_BYTES);
        for bit in [start.max(4096) * 8, end * 8 - 1, (table_start + 4 * block) * 8 + block] {
            flip_bit(&path, bit);
            on_ranks(1 + block as usize % 3, |comm| {
                let mut checkpoint = Checkpoint::open(comm, &path)?;
                let damage = checkpoint.find_damage(|_| ())?;
                assert_eq!((damage.len(), damage[0].bytes()), (1, start..end));
                assert_eq!(checkpoint.verify().unwrap_err().kind(), Damaged);
                Ok(())
            });
            flip_bit(&path, bit);
        }
    }
}

#[test]
fn a_partial_restore_checks_the_blocks_that_it_touches_and_no_others() {
    let directory = tempdir().unwrap();
    let path = save_three(directory.path());
    flip_bit(&path, 15 * BLOCK_BYTES * 8);
    let first_bad = (15 * BLOCK_BYTES - 4096) / 8 - LEN;
    let one_of_b = |checkpoint: &mut Checkpoint, index| {
        let (part, mut one) = (Part::block(&[LEN], &Block { start: vec![index], shape: vec![1] }), [0_u64]);
        checkpoint.restore(Restore::new().array("b", &part, &mut one)).map(|()| one[0])
    };
    let error = failure(2, |comm| {
        let mut checkpoint = Checkpoint::open(comm, &path)?;
        let (mut a, mut c) = (Vec::<u64>::new(), Vec::<u64>::new());
        checkpoint.restore(Restore::new().whole("a", &mut a).whole("c", &mut c)).unwrap();
        assert!(a == c && a.into_iter().eq(1..=LEN));
        assert_eq!(one_of_b(&mut checkpoint, first_bad - 1), Ok(first_bad));
        assert_eq!(one_of_b(&mut checkpoint, first_bad + 8192), Ok(first_bad + 8193));
        one_of_b(&mut checkpoint, first_bad + 8191)
    });
    assert_error(&error, Damaged, &["bytes 983040..1048576", "array \"b\" from [40448] to [48639]"]);
}

#[test]
fn no_damaged_value_reaches_the_callers_array() {
    let directory = tempdir().unwrap();
    let path = save_three(directory.path());
    flip_bit(&path, (4096 + LEN * 8 + 50_000 * 8) * 8 + 40);
    for (ranks, strategy) in [(1, None), (2, None), (3, Some("ylib")), (3, Some("two_phase"))] {
        let hints = strategy.map_or_else(Hints::new, |name| Hints::new().set("strategy", name));
        let error = failure(ranks, |comm| {
            let block = Grid::balanced(ranks, 1).block(comm.rank(), &[LEN]);
            let mut b = vec![0_u64; block.shape[0] as usize];
            let mut checkpoint = Checkpoint::open_with(comm, &path, fcoll::File::options().hints(hints.clone()))?;
            let verdict = checkpoint.restore(Restore::new().array("b", &Part::block(&[LEN], &block), &mut b));
            assert!(indices(&[LEN], &block).into_iter().zip(b).all(|(index, value)| value == 0 || value == index + 1));
            verdict
        });
        assert_error(&error, Damaged, &["array \"b\""]);
    }
}

#[test]
fn truncation_names_the_array_even_if_it_happens_while_the_file_is_open() {
    for len in [4096, 16 * BLOCK_BYTES, 16 * BLOCK_BYTES + 5] {
        let directory = tempdir().unwrap();
        let path = save_three(directory.path());
        let mut checkpoint = Checkpoint::open(&Communicator::solo(), &path).unwrap();
        fs::File::options().write(true).open(&path).unwrap().set_len(len).unwrap();
        assert_eq!(checkpoint.read::<u64>("c").unwrap_err().kind(), Damaged);
        assert_eq!(checkpoint.find_damage(|_| ()).unwrap_err().kind(), Damaged);
        let place = if len == 4096 { "ends in array \"a\" at [0]" } else { "ends in array \"b\" at [48640]" };
        assert_error(&verify(&path).unwrap_err(), Damaged, &[place]);
    }
}
