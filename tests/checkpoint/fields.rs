//! The fields of records are matched by name, and by position in files that have no names.

use fcoll::ErrorKind::{InvalidInput, Mismatch, Unsupported};
use fcoll::array::ElementType;
use fcoll::checkpoint::{Checkpoint, Part, Restore, Series, State};
use fcoll::{Communicator, IndexMap, record};
use tempfile::{NamedTempFile, tempdir};

use crate::header::replaced;
use crate::{assert_error, failure, fixture, on_ranks};

macro_rules! records {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[repr(C)]
        struct $name { $($field: $type),* }
        record!($name { $($field),* });
    )*};
}

records! {
    PosVel { pos: f64, vel: f64 }
    VelPos { vel: f64, pos: f64 }
    PosMass { pos: f64, mass: f64 }
    Body { id: u16, track: [PosVel; 2], alive: bool, r#type: i64 }
    Reordered { r#type: i64, alive: bool, track: [VelPos; 2], id: u16 }
    Renamed { id: u16, track: [PosMass; 2], alive: bool, r#type: i64 }
    Narrowed { track: [VelPos; 2], alive: u8, id: u32, r#type: i32 }
    Anonymous { first: u32, second: [f64; 3] }
}

fn body(index: u64) -> Body {
    let point = |pos| PosVel { pos, vel: -pos };
    let track = [point(index as f64 + 0.25), point(index as f64 + 0.5)];
    Body { id: index as u16, track, alive: index.is_multiple_of(3), r#type: -(index as i64) }
}

fn reordered(index: u64) -> Reordered {
    let Body { id, track, alive, r#type } = body(index);
    Reordered { r#type, alive, track: track.map(|PosVel { pos, vel }| VelPos { vel, pos }), id }
}

#[test]
fn fields_that_change_order_keep_their_values() {
    let directory = tempdir().unwrap();
    let mut series = Series::open(&Communicator::solo(), &directory).unwrap();
    series.save(1, State::new().value("point", &PosVel { pos: 1.0, vel: 2.0 })).unwrap();
    let mut checkpoint = series.checkpoint(1).unwrap();

    assert_eq!(checkpoint.read::<VelPos>("point").unwrap(), [VelPos { vel: 2.0, pos: 1.0 }]);
    let error = checkpoint.read::<PosMass>("point").unwrap_err();
    assert_error(&error, InvalidInput, &["\"point\"", r#"["mass", "pos"]"#, r#"["pos", "vel"]"#]);
    // Types without names go by position.
    assert_eq!(checkpoint.read::<[f64; 2]>("point").unwrap(), [[1.0, 2.0]]);
    assert_eq!(checkpoint.read::<f64>("point").unwrap(), [1.0, 2.0]);
}

#[test]
fn nested_fields_go_by_name_into_any_part() {
    const LEN: u64 = 9000;
    let directory = tempdir().unwrap();
    let path = on_ranks(3, |comm| {
        let first = comm.rank() as u64 * LEN / 3;
        let bodies: Vec<Body> = (first..first + LEN / 3).map(body).collect();
        let mut series = Series::open(comm, &directory)?;
        series.save(1, State::new().per_rank("bodies", &bodies))?;
        Ok(series.path_of(1))
    })
    .remove(0);
    on_ranks(2, |comm| {
        let mut checkpoint = Checkpoint::open(comm, &path)?;
        let array = checkpoint.array("bodies")?;
        assert_eq!((array.element_type()?, array.shape_in_elements()?), (ElementType::of::<Body>(), vec![LEN]));
        assert!(checkpoint.read::<Reordered>("bodies")?.into_iter().eq((0..LEN).map(reordered)));

        let map = IndexMap::new([Some(8000), None, Some(3), Some(8000)])?;
        let mut picked = [Reordered::default(); 4];
        checkpoint.restore(Restore::new().array("bodies", &Part::mapped(&[LEN], &map), &mut picked))?;
        assert_eq!(picked, [reordered(8000), Reordered::default(), reordered(3), reordered(8000)]);

        let mut narrowed = Vec::<Narrowed>::new();
        checkpoint.restore(Restore::new().whole("bodies", &mut narrowed).converting())?;
        assert_eq!(narrowed[6], Narrowed { track: reordered(6).track, alive: 1, id: 6, r#type: -6 });
        Ok(())
    });
    let error = failure(2, |comm| Checkpoint::open(comm, &path)?.read::<Renamed>("bodies"));
    assert_error(&error, InvalidInput, &["field \"track\"", "\"mass\"", "\"vel\""]);
    let error = failure(2, |comm| Checkpoint::open(comm, &path)?.read::<Narrowed>("bodies"));
    assert_error(&error, InvalidInput, &["stored as", "`Restore::converting`"]);
}

#[test]
fn ranks_that_save_fields_in_different_orders_are_refused() {
    let directory = tempdir().unwrap();
    let error = failure(2, |comm| {
        let (one, other) = ([PosVel::default()], [VelPos::default()]);
        let state = State::new();
        let state = if comm.rank() == 0 { state.per_rank("points", &one) } else { state.per_rank("points", &other) };
        Series::open(comm, &directory)?.save(1, state)
    });
    assert_error(&error, Mismatch, &["[('pos', '<f8'), ('vel', '<f8')] on rank 0", "[('vel', '<f8'), ('pos'"]);
}

#[test]
fn a_file_without_names_is_read_by_position() {
    let mut checkpoint = Checkpoint::open(&Communicator::solo(), fixture::path()).unwrap();
    assert_eq!(checkpoint.read::<Anonymous>("particles").unwrap()[2], Anonymous { first: 2, second: [2.0, 0.5, -2.0] });
    assert_eq!(checkpoint.array("particles").unwrap().element_type().unwrap().to_string(), "{u32, [f64; 3]}");
    let mut waves = Vec::<VelPos>::new();
    checkpoint.restore(Restore::new().whole("waves", &mut waves).converting()).unwrap();
    assert_eq!(waves[0], VelPos { vel: 1.0, pos: -1.0 });
}

#[test]
fn an_absurd_description_of_fields_is_refused_at_once() {
    let huge = "[('a', [('b', '<u4'), ('c', '<f8')], (1000000000000,))]";
    for (description, kind) in [("[('id', ", Unsupported), (huge, InvalidInput), ("[]", InvalidInput)] {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, replaced(r#""run""#, &format!(r#""fcoll.element.particles":"{description}","run""#)))
            .unwrap();
        let mut checkpoint = Checkpoint::open(&Communicator::solo(), &file).unwrap();
        assert_eq!(checkpoint.array("particles").unwrap().element_type().unwrap_err().kind(), Unsupported);
        assert_eq!(checkpoint.read::<Anonymous>("particles").unwrap_err().kind(), kind, "{description}");
    }
}
