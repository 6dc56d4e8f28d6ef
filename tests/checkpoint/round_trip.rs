//! What is saved comes back, on any decomposition, and the file does not depend on how it was written.

use std::collections::BTreeMap;
use std::fs;

use fcoll::checkpoint::{Checkpoint, Part, Restore, Series, State};
use fcoll::{Block, Communicator, Grid, Hints, IndexMap};
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::{indices, on_ranks};

pub use crate::particle::Particle;

pub fn particle(id: u64) -> Particle {
    Particle { id: id as u32, position: [id as f64, 0.5, -(id as f64)] }
}

/// A block's values with a layer of `ghost` around them.
fn with_ghosts(whole: &[u64], block: &Block, ghost: f64) -> Vec<f64> {
    let padded: Vec<u64> = block.shape.iter().map(|len| len + 2).collect();
    let inside = indices(&padded, &Block { start: vec![1; whole.len()], shape: block.shape.clone() });
    let mut field = vec![ghost; padded.iter().product::<u64>() as usize];
    for (slot, index) in inside.into_iter().zip(indices(whole, block)) {
        field[slot as usize] = index as f64;
    }
    field
}

#[test]
fn the_file_is_the_same_for_every_decomposition_and_strategy() {
    let whole = [61, 50, 47];
    let mut files = Vec::new();
    for (ranks, strategy) in [(1, None), (2, Some("ylib")), (3, Some("two_phase")), (4, None), (7, Some("ylib"))] {
        let directory = tempdir().unwrap();
        let hints = strategy.map_or_else(Hints::new, |name| Hints::new().set("strategy", name));
        let paths = on_ranks(ranks, |comm| {
            let block = Grid::balanced(ranks, 3).block(comm.rank(), &whole);
            let field = with_ghosts(&whole, &block, -1.0);
            let mask: Vec<u8> = indices(&whole, &block).into_iter().map(|index| index as u8).collect();
            let (plain, mut series) =
                (Part::block(&whole, &block), Series::options().hints(hints.clone()).open(comm, &directory)?);
            let ghosted = plain.clone().with_ghosts(1);
            let state = match comm.rank() % 2 {
                0 => State::new().array("field", &ghosted, &field).array("a mask", &plain, &mask),
                _ => State::new().array("a mask", &plain, &mask).array("field", &ghosted, &field),
            };
            series.save(7, state.metadata("time", &0.1))?;
            Ok(series.path_of(7))
        });
        assert!(paths[0].ends_with("step-000000000007.safetensors"));
        on_ranks(5, |comm| {
            let block = Grid::balanced(5, 3).block(comm.rank(), &whole);
            let mut field = vec![-2.0; with_ghosts(&whole, &block, 0.0).len()];
            let mut checkpoint = Checkpoint::open_with(comm, &paths[0], fcoll::File::options().hints(hints.clone()))?;
            checkpoint.restore(Restore::new().array(
                "field",
                &Part::block(&whole, &block).with_ghosts(1),
                &mut field,
            ))?;
            assert!(field == with_ghosts(&whole, &block, -2.0));
            checkpoint.verify()
        });
        files.push(fs::read(&paths[0]).unwrap());
    }
    assert!(files.iter().all(|file| *file == files[0]));

    let tensors = SafeTensors::deserialize(&files[0]).unwrap();
    let field = tensors.tensor("field").unwrap();
    assert_eq!((field.dtype(), field.shape()), (Dtype::F64, &[61, 50, 47][..]));
    assert!(field.data().iter().copied().eq((0..61 * 50 * 47).flat_map(|index| f64::from(index).to_le_bytes())));
    assert_eq!(field.data().as_ptr().addr() - files[0].as_ptr().addr(), 4096);
}

#[test]
fn index_maps_skip_ghosts_and_a_fill_value_covers_what_nobody_holds() {
    let directory = tempdir().unwrap();
    on_ranks(3, |comm| {
        let own = (0..30_000).rev().filter(|index| index % 4 == comm.rank() as u64).map(Some);
        let slots: Vec<Option<u64>> = [None].into_iter().chain(own).collect();
        let part = Part::mapped(&[100, 300], &IndexMap::new(slots.iter().copied())?);
        let data: Vec<Particle> = slots.iter().map(|slot| particle(slot.unwrap_or(999_999))).collect();
        let mut series = Series::open(comm, &directory)?;
        series.save(1, State::new().array_with_fill("cells", &part, &data, particle(77)))?;

        let mut checkpoint = series.checkpoint(1)?;
        let expected = (0..30_000).map(|index| particle(if index % 4 == 3 { 77 } else { index }));
        assert!(checkpoint.read::<Particle>("cells")?.into_iter().eq(expected));
        let mut restored = vec![particle(999_999); data.len()];
        checkpoint.restore(Restore::new().array("cells", &part, &mut restored))?;
        assert!(restored == data);
        Ok(())
    });
}

#[test]
fn per_rank_arrays_return_to_their_ranks_or_are_split_evenly() {
    let directory = tempdir().unwrap();
    let saved = [0..5, 5..5, 5..4000, 4000..4001];
    on_ranks(4, |comm| {
        let ids: Vec<u64> = saved[comm.rank()].clone().collect();
        let particles: Vec<Particle> = ids.iter().copied().map(particle).collect();
        let state = State::new().per_rank("particles", &particles).per_rank("ids", &ids).per_rank::<f32>("none", &[]);
        Series::open(comm, &directory)?.save(1, state)
    });
    for shares in [saved.to_vec(), vec![0..1333, 1333..2667, 2667..4001], vec![0..2000, 2000..4001]] {
        on_ranks(shares.len(), |comm| {
            let mut checkpoint = Series::options().read_only(true).open(comm, &directory)?.checkpoint(1)?;
            let (mut particles, mut ids, mut none) = (vec![particle(9); 9], Vec::<u64>::new(), vec![1.0_f32]);
            let request = Restore::new().per_rank("particles", &mut particles).per_rank("ids", &mut ids);
            checkpoint.restore(request.per_rank("none", &mut none))?;
            assert!(ids.iter().copied().eq(shares[comm.rank()].clone()));
            assert!(particles.into_iter().eq(shares[comm.rank()].clone().map(particle)));
            assert_eq!((none.len(), checkpoint.saved_ranks("ids")), (0, Some(4)));
            assert_eq!(checkpoint.read::<u64>("fcoll.bounds.ids")?, [0, 5, 5, 4000, 4001]);
            Ok(())
        });
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Parameters {
    title: String,
    seed: u128,
    times: Vec<f64>,
    limits: BTreeMap<u32, Option<f32>>,
}

#[test]
fn values_and_metadata_come_back_bit_for_bit() {
    let directory = tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let parameters = Parameters {
        title: "\"quoted\" \\ é\n\u{0}".into(),
        seed: u128::MAX,
        times: (0..2000).map(|_| f64::from_bits(random.u64(..))).filter(|time| time.is_finite()).collect(),
        limits: [(1, None), (2, Some(0.1))].into(),
    };
    let odd_name = "\"},\n\\ ünï";
    on_ranks(2, |comm| {
        let mut series = Series::open(comm, &directory)?;
        let state = State::new().value(odd_name, &f64::NAN).replicated("waves", &[[1.0_f32, -1.0], [2.0, -2.0]]);
        let state = state.value("wide", &u128::MAX).metadata(odd_name, &parameters).metadata("rank", &comm.rank());
        series.save(u64::MAX, state)?;
        assert_eq!(series.steps()?, [u64::MAX]);

        let mut checkpoint = series.checkpoint(u64::MAX)?;
        let (mut nan, mut waves, mut wide) = (0.0_f64, [[0.0_f32; 2]; 2], 0_u128);
        let request = Restore::new().value(odd_name, &mut nan).replicated("waves", &mut waves).value("wide", &mut wide);
        checkpoint.restore(request)?;
        assert_eq!((nan.to_bits(), waves, wide), (f64::NAN.to_bits(), [[1.0, -1.0], [2.0, -2.0]], u128::MAX));
        assert!(checkpoint.metadata::<Parameters>(odd_name)? == parameters);
        assert_eq!(checkpoint.metadata::<usize>("rank")?, 0);
        assert_eq!(checkpoint.array("waves")?.to_string(), "F32 [2, 2]");
        Ok(())
    });
}

#[test]
fn empty_states_arrays_and_parts_are_fine() {
    let directory = tempdir().unwrap();
    on_ranks(4, |comm| {
        let mut series = Series::open(comm, directory.path().join("made/on/demand"))?;
        series.save_in_background(0, State::new())?;
        assert_eq!(series.latest(|checkpoint| Ok(checkpoint.arrays().count()))?.unwrap().value, 0);

        let part_of = |whole: &[u64]| {
            let block = Grid::balanced(4, whole.len()).block(comm.rank(), whole);
            (Part::block(whole, &block), indices(whole, &block))
        };
        let ((few, values), (empty, nothing)) = (part_of(&[2]), part_of(&[3, 0]));
        series.save(1, State::new().array("few", &few, &values).array("empty", &empty, &nothing))?;
        let latest =
            series.latest(|checkpoint| Ok((checkpoint.read::<u64>("few")?, checkpoint.read::<u64>("empty")?)))?;
        assert_eq!(latest.unwrap().value, (vec![0, 1], vec![]));
        Ok(())
    });
}

#[test]
fn ranks_restore_different_ones_of_many_arrays() {
    let directory = tempdir().unwrap();
    on_ranks(3, |comm| {
        let block = Grid::balanced(3, 2).block(comm.rank(), &[6, 9]);
        let part = Part::block(&[6, 9], &block);
        let values = |array: u64| indices(&[6, 9], &block).iter().map(|index| array * 100 + index).collect::<Vec<_>>();
        let arrays: Vec<_> = (0..2000).map(values).collect();
        let state = (0..).zip(&arrays).fold(State::new(), |state, (n, data)| state.array(format!("a{n}"), &part, data));
        let mut series = Series::open(comm, &directory)?;
        series.save(1, state)?;

        let wanted = [vec![], vec![3, 1999], vec![3, 4, 700]][comm.rank()].clone();
        let mut restored = vec![vec![0_u64; arrays[0].len()]; wanted.len()];
        let targets = wanted.iter().zip(&mut restored);
        let request = targets.fold(Restore::new(), |request, (n, data)| request.array(format!("a{n}"), &part, data));
        series.checkpoint(1)?.restore(request)?;
        assert_eq!(restored, wanted.into_iter().map(values).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn headers_of_every_length_around_the_padding_boundary_are_valid() {
    let directory = tempdir().unwrap();
    let mut series = Series::open(&Communicator::solo(), &directory).unwrap();
    // With 9 blocks exactly, a longer header adds a block and a digit to its own last entry.
    let data = vec![7_u8; 9 * 65536 - 4096];
    let mut header_sizes = Vec::new();
    for len in 3795..3835 {
        series.save(1, State::new().replicated("x", &data).metadata("text", &"t".repeat(len))).unwrap();
        SafeTensors::deserialize(&fs::read(series.path_of(1)).unwrap()).unwrap();
        header_sizes.push(series.latest(|checkpoint| Ok(checkpoint.array("x")?.bytes().start)).unwrap().unwrap().value);
    }
    header_sizes.dedup();
    assert_eq!(header_sizes, [4096, 8192]);
}
