//! One rank's mistake is every rank's error, the file stays as it was, and the handle goes on working.

use fcoll::{
    Datatype, Error, ErrorKind, File, Hints, IndexMap, ReadBatch, Result, Sink, Source, Visitor, WindowView, WriteBatch,
};

use crate::harness::{STRATEGIES, Scratch, hints};

const RANKS: usize = 3;
const EXISTING: &str = "................";
static BYTE: Datatype = Datatype::byte();

/// Runs `call(is_culprit, file)` with each rank as the culprit, and returns each culprit's error.
#[track_caller]
fn refusals<T>(strategy: &str, call: impl Fn(bool, &mut File) -> Result<T> + Sync) -> Vec<Error> {
    let refusal = |culprit| {
        let scratch = Scratch::holding(EXISTING.as_bytes());
        let mut errors = scratch.run(RANKS, &hints(strategy), |rank, file| {
            let error = call(rank == culprit, file).err().expect("the call must fail");
            assert_eq!((scratch.text().as_str(), file.position()), (EXISTING, 0), "{error}");
            file.set_view(0, &BYTE)?;
            file.write_at_all(rank as u64, &[b'A' + rank as u8])?;
            Ok(error)
        });
        assert_eq!(scratch.text(), "ABC.............");
        assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
        errors.remove(0)
    };
    (0..RANKS).map(refusal).collect()
}

#[track_caller]
fn assert_blames_culprit<T>(cause: &str, call: impl Fn(bool, &mut File) -> Result<T> + Sync) {
    for strategy in STRATEGIES {
        for (culprit, error) in refusals(strategy, &call).into_iter().enumerate() {
            assert!(error.kind() == ErrorKind::InvalidInput && error.cause().contains(cause), "{error:?}");
            assert!(error.rank() == Some(culprit) && error.path().is_some(), "{error:?}");
        }
    }
}

/// Every rank has a good entry; the culprit then adds its mistake.
#[track_caller]
fn assert_write_refused(cause: &str, mistake: impl Fn(&mut WriteBatch<'static>) + Sync) {
    assert_blames_culprit(cause, |is_culprit, file| {
        let mut batch = WriteBatch::new();
        batch.push_at(0, b"good");
        if is_culprit {
            mistake(&mut batch);
        }
        file.write_batch_all(batch)
    });
}

#[test]
fn a_backward_view() {
    let backward = BYTE.hindexed_block(1, &[5, 1]).unwrap();
    assert_blames_culprit("backward", |is_culprit, file| file.set_view(0, if is_culprit { &backward } else { &BYTE }));
    assert_write_refused("backward", |batch| batch.push(0, &backward, b"xy"));
    assert_write_refused("backward", |batch| batch.push(9, &BYTE.resized(0, -1).unwrap(), b"xy"));
}

#[test]
fn a_file_type_that_cannot_hold_the_data() {
    assert_write_refused("overlaps itself", |batch| batch.push(0, &BYTE.hindexed(&[2, 3], &[0, 1]).unwrap(), b"vwxyz"));
    assert_write_refused("overlaps itself", |batch| batch.push(0, &BYTE.resized(0, 0).unwrap(), b"xy"));
    assert_write_refused("names no bytes", |batch| batch.push(0, &BYTE.contiguous(0).unwrap(), b"x"));
    assert_write_refused("before the start", |batch| batch.push(2, &BYTE.hindexed_block(1, &[-3]).unwrap(), b"x"));
}

#[test]
fn an_offset_that_overflows() {
    assert_write_refused("overflow", |batch| batch.push_at(u64::MAX, b"x"));
    assert_write_refused("overflow", |batch| batch.push_at(i64::MAX as u64 - 1, b"xyz"));
    assert_write_refused("overflow", |batch| batch.push(0, &BYTE.resized(0, 1 << 62).unwrap(), b"xyz"));
}

#[test]
fn a_buffer_that_is_too_short() {
    let backwards = BYTE.contiguous(2).unwrap().resized(0, -4).unwrap();
    assert_write_refused("buffer", |batch| batch.push_at(0, Source::with_layout(b"abc", &BYTE, 4)));
    assert_write_refused("buffer", |batch| batch.push_at(0, Source::with_origin(b"abcdefghijkl", 0, &backwards, 3)));
    assert_write_refused("buffer", |batch| batch.push_mapped(0, &IndexMap::new([Some(1), Some(0)]).unwrap(), b"x"));
    assert_blames_culprit("buffer", |is_culprit, file| {
        let mut read = *b"___";
        let verdict = file.read_all(Sink::with_layout(&mut read, &BYTE, 3 + u64::from(is_culprit)));
        assert_eq!(&read, b"___");
        verdict
    });
}

#[test]
fn an_impossible_fill() {
    assert_write_refused("has no bytes", |batch| batch.fill(0..8, b""));
    assert_write_refused("overlap", |batch| [0..8, 7..9].into_iter().for_each(|range| batch.fill(range, b"f")));
}

#[test]
fn a_failure_of_the_caller() {
    assert_write_refused("out of ink", |batch| batch.fail(Error::invalid("out of ink")));
}

#[test]
fn ranks_that_disagree() {
    type Call = fn(bool, &mut File) -> Result<()>;
    let calls: [Call; 9] = [
        |odd, file| if odd { file.set_view(0, &BYTE) } else { file.write_all(b"x").map(drop) },
        |odd, file| if odd { file.set_size(0) } else { file.write_all(b"x").map(drop) },
        |odd, file| if odd { file.set_atomic(true) } else { file.write_all(b"x").map(drop) },
        |odd, file| if odd { file.write_ordered(0, 1, b"x").map(drop) } else { file.write_all(b"x").map(drop) },
        |odd, file| if odd { file.read_all(&mut [0u8]) } else { file.write_all(b"x") }.map(drop),
        |odd, file| if odd { file.sync() } else { file.write_all(b"x").map(drop) },
        |odd, file| file.set_size(odd.into()),
        |odd, file| file.write_ordered(odd.into(), 1, b"x").map(drop),
        |odd, file| {
            let mut batch = WriteBatch::new();
            batch.fill(0..8, if odd { b"f" } else { b"g" });
            file.write_batch_all(batch).map(drop)
        },
    ];
    for (strategy, call) in STRATEGIES.into_iter().flat_map(|it| calls.map(|call| (it, call))) {
        refusals(strategy, call).iter().for_each(|error| assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}"));
    }
}

#[test]
fn a_visitor_that_objects() {
    struct Objector;
    impl Visitor for Objector {
        fn visit(&mut self, _: &WindowView<'_>) -> Result<()> {
            Err(Error::new(ErrorKind::Damaged, "objection"))
        }
    }
    for strategy in ["auto", "ylib", "two_phase"] {
        let errors = refusals(strategy, |writes, file| {
            let (mut objector, mut read) = (Objector, *b"__");
            if file.communicator().broadcast(0, writes)? {
                let mut batch = WriteBatch::new();
                batch.push_at(0, b"xy");
                batch.visit(0..16, 16, &mut objector);
                return file.write_batch_all(batch);
            }
            let mut batch = ReadBatch::new();
            batch.push_at(0, &mut read);
            batch.visit(0..16, 16, &mut objector);
            let verdict = file.read_batch_all(batch);
            assert_eq!(&read, b"__");
            verdict
        });
        assert!(errors.iter().all(|error| error.cause() == "objection"), "{errors:?}");
    }
}

#[test]
fn a_file_that_cannot_be_opened() {
    let scratch = Scratch::holding(EXISTING.as_bytes());
    let refusal = |open: &(dyn Fn(&fcoll::Communicator) -> Result<File> + Sync)| {
        let mut errors = fcoll::threads::run(RANKS, |comm| Result::<_>::Ok(open(&comm).unwrap_err())).unwrap();
        assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
        assert_eq!(scratch.text(), EXISTING);
        errors.remove(0)
    };
    let create_with =
        |comm: &_, hints: Hints| File::options().write(true).truncate(true).hints(hints).open(comm, &scratch.path);

    let astray = scratch.path.with_file_name("missing").join("file");
    let error = refusal(&|comm| File::create(comm, &astray));
    assert_eq!((error.io_kind(), error.path()), (Some(std::io::ErrorKind::NotFound), Some(&*astray)));

    let error = refusal(&|comm| File::options().write(true).create_new(true).open(comm, &scratch.path));
    assert_eq!(error.io_kind(), Some(std::io::ErrorKind::AlreadyExists));

    let error =
        refusal(&|comm| create_with(comm, hints("auto").set(["stripe_size", "strip_size"][comm.rank() / 2], "4M")));
    assert!(error.kind() == ErrorKind::InvalidHint && error.cause().contains("strip_size"), "{error:?}");

    let error = refusal(&|comm| create_with(comm, hints("auto").set("stripe_size", 4096 << comm.rank())));
    assert!(error.kind() == ErrorKind::Mismatch && error.cause().contains("stripe_size"), "{error:?}");
}

#[test]
fn a_write_to_a_file_opened_for_reading() {
    let scratch = Scratch::holding(EXISTING.as_bytes());
    let errors =
        fcoll::threads::run(RANKS, |comm| Result::<_>::Ok(File::open(&comm, &scratch.path)?.write_all(b"x"))).unwrap();
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
    assert_eq!(errors[0].as_ref().unwrap_err().cause(), "the file is not open for writing");
    assert_eq!(scratch.text(), EXISTING);
}
