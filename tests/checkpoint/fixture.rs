//! fixtures/checkpoint-v1.safetensors: every release must open it.

use std::fs;
use std::path::{Path, PathBuf};

use fcoll::checkpoint::{Checkpoint, Part, Restore, Series, State};
use fcoll::{Communicator, Grid};
use tempfile::tempdir;

use crate::header::replaced;
use crate::round_trip::{Particle, particle};
use crate::{indices, on_ranks};

const WHOLE: [u64; 2] = [4, 6];
const WAVES: [[f32; 2]; 2] = [[1.0, -1.0], [0.0, 0.5]];

pub fn path() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/checkpoint-v1.safetensors")
}

/// A rank's part of the field, its values, and its particles if there are two ranks.
fn contents(comm: &Communicator) -> (Part, Vec<f64>, Vec<Particle>) {
    let block = Grid::balanced(comm.size(), 2).block(comm.rank(), &WHOLE);
    let field = indices(&WHOLE, &block).into_iter().map(|index| index as f64 / 4.0).collect();
    (Part::block(&WHOLE, &block), field, [0..2, 2..3][comm.rank()].clone().map(particle).collect())
}

#[test]
fn version_1_opens() {
    on_ranks(2, |comm| {
        let mut checkpoint = Checkpoint::open(comm, path())?;
        let (part, expected_field, expected_particles) = contents(comm);
        let (mut field, mut particles, mut seed) = (vec![0.0; expected_field.len()], Vec::<Particle>::new(), 0_i64);
        let request = Restore::new().array("field", &part, &mut field).per_rank("particles", &mut particles);
        checkpoint.restore(request.value("seed", &mut seed))?;
        assert_eq!((field, particles, seed), (expected_field, expected_particles, -42));
        assert_eq!(checkpoint.read::<[f32; 2]>("waves")?, WAVES);
        assert_eq!(checkpoint.read::<u8>("flags")?, [1, 0, 1]);
        assert_eq!(checkpoint.metadata::<(String, f64)>("run")?, ("héat".into(), 0.1));
        assert_eq!((checkpoint.step(), checkpoint.format_version()), (1200, 1));
        checkpoint.verify()
    });
}

#[test]
fn what_is_written_today_is_version_1_to_the_byte_with_the_names_of_fields() {
    let directory = tempdir().unwrap();
    let paths = on_ranks(2, |comm| {
        let (part, field, particles) = contents(comm);
        let state =
            State::new().array("field", &part, &field).per_rank("particles", &particles).value("seed", &-42_i64);
        let state =
            state.replicated("waves", &WAVES).replicated("flags", &[1_u8, 0, 1]).metadata("run", &("héat", 0.1));
        let mut series = Series::open(comm, &directory)?;
        series.save(1200, state).map(|()| series.path_of(1200))
    });
    let names = r#""fcoll.element.particles":"[('id', '<u4'), ('position', '<f8', (3,))]","run""#;
    assert!(fs::read(&paths[0]).unwrap() == replaced(r#""run""#, names));
}
