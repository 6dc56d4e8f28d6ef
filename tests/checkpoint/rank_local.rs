//! State that belongs to one rank returns to that rank, or not at all.

use fcoll::ErrorKind::InvalidInput;
use fcoll::checkpoint::{Restore, Series, State};
use fcoll::{Communicator, Result};
use tempfile::tempdir;

use crate::{assert_error, failure, on_ranks};

#[test]
fn it_refuses_another_rank_count_while_particles_are_split() {
    let directory = tempdir().unwrap();
    let generator_of = |rank: usize| [rank as u64, 7, 8, 9];
    on_ranks(4, |comm| {
        let (generator, cursor) = (generator_of(comm.rank()), vec![comm.rank() as u8; comm.rank()]);
        let state = State::new().rank_value("generator", &generator).rank_local("cursor", &cursor);
        Series::open(comm, &directory)?.save(1, state.per_rank("particles", &[1.0_f32; 3]))
    });
    let open = |comm: &Communicator| Series::options().read_only(true).open(comm, &directory)?.checkpoint(1);
    on_ranks(4, |comm| {
        let (mut generator, mut cursor) = ([0_u64; 4], vec![9_u8; 9]);
        open(comm)?
            .restore(Restore::new().rank_value("generator", &mut generator).rank_local("cursor", &mut cursor))?;
        assert_eq!((generator, cursor), (generator_of(comm.rank()), vec![comm.rank() as u8; comm.rank()]));
        Ok(())
    });

    let refused = |ranks, restore: fn(&mut fcoll::checkpoint::Checkpoint) -> Result<()>| {
        failure(ranks, |comm| restore(&mut open(comm)?))
    };
    let other_count = ["belongs to the 4 ranks that saved it", "on 2"];
    let error = refused(2, |saved| saved.restore(Restore::new().rank_value("generator", &mut [0_u64; 4])));
    assert_error(&error, InvalidInput, &other_count);
    // The file knows, however the array is asked for.
    let error = refused(2, |saved| saved.restore(Restore::new().per_rank("cursor", &mut Vec::<u8>::new())));
    assert_error(&error, InvalidInput, &other_count);
    let error = refused(4, |saved| saved.restore(Restore::new().rank_value("cursor", &mut 0_u8)));
    assert_error(&error, InvalidInput, &["6 elements, not one for each"]);

    on_ranks(2, |comm| {
        let mut particles = Vec::<f32>::new();
        let mut checkpoint = open(comm)?;
        checkpoint.restore(Restore::new().per_rank("particles", &mut particles))?;
        assert_eq!(particles, [1.0; 6]);
        assert!(checkpoint.array("cursor")?.is_rank_local() && !checkpoint.array("particles")?.is_rank_local());
        Ok(())
    });
}
