//! A caller's mistake, on any one rank, is the same clear error on all and changes nothing.

use fcoll::ErrorKind::{InvalidInput, Mismatch};
use fcoll::checkpoint::{Checkpoint, Part, Restore, Series, State};
use fcoll::{Block, Error, IndexMap, Result};
use tempfile::tempdir;

use crate::round_trip::{Particle, particle};
use crate::{assert_error, failure, names_in, on_ranks};

const ROW: [f64; 4] = [1.0; 4];

fn row(row: usize, whole: &[u64]) -> Part {
    Part::block(whole, &Block { start: vec![row as u64, 0], shape: vec![1, 4] })
}

/// Three ranks save a 3 x 4 array "u", to which `extend` adds. Afterwards the series must be empty and usable.
fn refused(extend: impl Fn(usize, State<'static>) -> State<'static> + Send + Sync) -> Error {
    let directory = tempdir().unwrap();
    let error = failure(3, |comm| {
        let state = || State::new().array("u", &row(comm.rank(), &[3, 4]), &ROW);
        let mut series = Series::open(comm, &directory)?;
        let verdict = series.save(1, extend(comm.rank(), state()));
        series.save(2, state()).unwrap();
        verdict
    });
    assert_eq!(names_in(directory.path()), ["step-000000000002.safetensors"]);
    error
}

#[test]
fn ranks_that_disagree_are_told_how() {
    let error = refused(|rank, state| if rank == 1 { state.replicated("extra", &ROW) } else { state });
    assert_error(&error, Mismatch, &["rank 1 saves array \"extra\", but rank 0 does not"]);
    let error = refused(|rank, state| state.array("v", &row(rank, &[3 + rank as u64 / 2, 4]), &ROW));
    assert_error(&error, Mismatch, &["\"v\" is F64 [3, 4] on rank", "but F64 [4, 4] on rank 2"]);
    let error =
        refused(|rank, state| if rank == 2 { state.per_rank("p", &[1_i32]) } else { state.per_rank("p", &ROW) });
    assert_error(&error, Mismatch, &["per-rank F64", "per-rank I32"]);
    let error = refused(|rank, state| state.value("time", if rank == 2 { &0.5 } else { &0.25 }));
    assert_error(&error, Mismatch, &["\"time\" is replicated F64", "different values"]);
    let error = refused(|rank, state| state.array_with_fill("v", &row(rank, &[9, 4]), &ROW, rank as f64));
    assert_error(&error, Mismatch, &["with a fill value", "different values"]);

    let directory = tempdir().unwrap();
    let error = failure(2, |comm| Series::open(comm, &directory)?.save(comm.rank() as u64, State::new()));
    assert_error(&error, Mismatch, &["rank 0 saves step 0, but rank 1 saves step 1"]);
    let error = failure(2, |comm| Series::open(comm, directory.path().join(comm.rank().to_string())));
    assert_error(&error, Mismatch, &["different series"]);
    assert!(names_in(directory.path()).is_empty());
}

#[test]
fn a_missing_element_is_named_even_where_an_overlap_makes_up_the_count() {
    let error = refused(|rank, state| state.array("v", &row([0, 2, 2][rank], &[3, 4]), &ROW));
    assert_error(&error, InvalidInput, &["array \"v\": no rank supplied element [1, 0]"]);
    let error = refused(|rank, state| state.array("v", &row(rank, &[1 << 36, 4]), &ROW));
    assert_error(&error, InvalidInput, &["array \"v\": no rank supplied element"]);
}

#[test]
fn a_bad_array_on_one_rank_fails_the_save() {
    let on_last = |part: Part, data: &'static [f64]| {
        refused(move |rank, state| match rank {
            2 => state.array("v", &part, data),
            _ => state.array("v", &row(rank, &[3, 4]), &ROW),
        })
    };
    assert_error(&on_last(row(2, &[3, 4]), &ROW[..3]), InvalidInput, &["rank 2", "\"v\"", "has 3 elements", "[1, 4]"]);
    assert_error(&on_last(row(2, &[3, 4]).with_ghosts(1), &ROW), InvalidInput, &["has 4 elements", "[3, 6]"]);
    assert_error(&on_last(row(3, &[3, 4]), &ROW), InvalidInput, &["at [3, 0] does not fit in [3, 4]"]);
    assert_error(&on_last(row(2, &[3, 4]).inside(&[1, 4], &[0, 1]), &ROW), InvalidInput, &["\"v\"", "axis 1"]);
    assert_error(&on_last(row(2, &[u64::MAX, 4]), &ROW), InvalidInput, &["larger than any file"]);
    let map = IndexMap::new([8, 9, 10, 12].map(Some)).unwrap();
    assert_error(&on_last(Part::mapped(&[3, 4], &map), &ROW), InvalidInput, &["element 12, outside the shape [3, 4]"]);
    assert_error(&on_last(Part::mapped(&[3, 4], &map).with_ghosts(1), &ROW), InvalidInput, &["ghost cells"]);
}

#[test]
fn names_and_metadata_that_could_not_be_restored_are_refused() {
    assert_error(&refused(|_, state| state.replicated("u", &[1_u8])), InvalidInput, &["\"u\" is given twice"]);
    assert_error(&refused(|_, state| state.replicated("fcoll.crc32c", &ROW)), InvalidInput, &["reserved"]);
    assert_error(&refused(|_, state| state.replicated("__metadata__", &ROW)), InvalidInput, &["reserved"]);
    assert_error(&refused(|_, state| state.metadata("fcoll.step", &1)), InvalidInput, &["reserved"]);
    assert_error(&refused(|_, state| state.metadata("a", &1).metadata("a", &2)), InvalidInput, &["given twice"]);
    let error = refused(|_, state| state.metadata("residual", &("norm", vec![Some(f64::NAN)])));
    assert_error(&error, InvalidInput, &["metadata \"residual\"", "cannot hold NaN"]);
    let deep = (0..200).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]));
    assert_error(&refused(|_, state| state.metadata("deep", &deep)), InvalidInput, &["recursion limit"]);
    let long = "x".repeat(16 << 20);
    let error = refused(|rank, state| if rank == 0 { state.metadata("long", &long) } else { state });
    assert_error(&error, InvalidInput, &["the limit is 16777216"]);
}

#[test]
fn a_wrong_request_names_both_sides_and_changes_nothing() {
    let directory = tempdir().unwrap();
    on_ranks(3, |comm| {
        let particles = [particle(1)];
        let state = State::new().array("u", &row(comm.rank(), &[3, 4]), &ROW).per_rank("p", &particles);
        Series::open(comm, &directory)?.save(1, state.metadata("title", "heat"))
    });
    let open = |comm: &_| Series::options().read_only(true).open(comm, &directory)?.checkpoint(1);
    // Rank 0 asks properly; rank 1 makes the mistake.
    let refused = |mistake: fn(&mut Checkpoint) -> Result<()>| {
        failure(2, |comm| {
            let mut checkpoint = open(comm)?;
            let (mut u, mut p) = ([0.0; 4], Vec::<Particle>::new());
            let verdict = match comm.rank() {
                0 => checkpoint.restore(Restore::new().array("u", &row(0, &[3, 4]), &mut u).per_rank("p", &mut p)),
                _ => mistake(&mut checkpoint),
            };
            assert_eq!((u, p.len()), ([0.0; 4], 0));
            checkpoint.verify().unwrap();
            verdict
        })
    };
    let error = refused(|checkpoint| checkpoint.read::<f64>("U").map(drop));
    assert_error(&error, InvalidInput, &["rank 1", "no array \"U\"; it has \"p\", \"u\""]);
    let error = refused(|checkpoint| checkpoint.restore(Restore::new().array("u", &row(0, &[3, 4]), &mut [0_i64; 4])));
    assert_error(&error, InvalidInput, &["stored as F64 [3, 4], but was asked for as I64 [3, 4]"]);
    let error = refused(|checkpoint| checkpoint.restore(Restore::new().array("u", &row(0, &[2, 6]), &mut [0.0; 4])));
    assert_error(&error, InvalidInput, &["stored as F64 [3, 4], but was asked for as F64 [2, 6]"]);
    let error = refused(|checkpoint| checkpoint.read::<[u8; 28]>("p").map(drop));
    assert_error(&error, InvalidInput, &["U8 [3, 28] (records of <u4,<3f8)", "elements U8 [28]"]);

    let checkpoint = open(&fcoll::Communicator::solo()).unwrap();
    assert_error(&checkpoint.metadata::<u32>("title").unwrap_err(), InvalidInput, &["is \"heat\"", "not a u32"]);
    assert_error(
        &checkpoint.metadata::<u32>("time").unwrap_err(),
        InvalidInput,
        &["no metadata \"time\"", "\"title\""],
    );
}
