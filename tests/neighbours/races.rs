//! Strided calls, which may go through a mapping, beside other users of the same file.

use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{slice, thread};

use fcoll::storage::AlignedBuffer;
use fcoll::{Communicator, WriteBatch};

use crate::place::{MIB, Place, default_options, every, open_alone};

const PIECE_BYTES: usize = 64;
const FILE_BYTES: usize = 8 * MIB;
const PAGE_BYTES: usize = 4096;

fn rounds() -> usize {
    std::env::var("FCOLL_TEST_ROUNDS").map_or(24, |rounds| rounds.parse().unwrap())
}

/// Runs `main`, and meanwhile `beside` over and over.
fn race(mut beside: impl FnMut() + Send, main: impl FnOnce()) {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }
    let is_finished = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_finished.load(Ordering::Relaxed) {
                beside();
            }
        });
        let _finish = Finish(&is_finished);
        main();
    });
}

/// Returns a step that writes every other piece of `ranges` in one call.
fn strided_writer(path: &Path, ranges: &[Range<usize>]) -> impl FnMut() + Send {
    let mut file = open_alone(path).unwrap();
    let data = vec![b'B'; ranges.iter().map(Range::len).max().unwrap() / 2];
    move || {
        let mut batch = WriteBatch::new();
        for range in ranges {
            batch.push(range.start as u64, &every(PIECE_BYTES, 2 * PIECE_BYTES), &data[..range.len() / 2]);
        }
        file.write_batch(batch).unwrap();
    }
}

/// In each round, `write` fills `own` of a new file while the strided writer is at work. The bytes must then be there.
fn keeps_its_bytes(own: Range<usize>, strided: &[Range<usize>], write: impl Fn(&Path, &[u8], u64)) {
    let mut letters = AlignedBuffer::zeroed(own.len());
    letters.fill(b'A');
    let mut stored = vec![0; own.len()];
    let mut random = fastrand::Rng::with_seed(0);
    for round in 0..rounds() {
        let place = Place::new();
        let plain = std::fs::File::create_new(&place.path).unwrap();
        // Holes come into the cache at once, and old bytes only from the device.
        match round % 4 {
            0 => plain.write_all_at(&vec![b'.'; FILE_BYTES], 0).unwrap(),
            _ => plain.set_len(FILE_BYTES as u64).unwrap(),
        }
        race(strided_writer(&place.path, strided), || {
            thread::sleep(Duration::from_micros(random.u64(0..1500)));
            write(&place.path, &letters, own.start as u64);
        });
        for moment in ["in the cache", "on the device"] {
            plain.read_exact_at(&mut stored, own.start as u64).unwrap();
            assert!(stored == *letters, "bytes of {own:?} are lost {moment} in round {round}");
            plain.sync_data().unwrap();
            rustix::fs::fadvise(&plain, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        }
    }
}

#[test]
fn a_write_only_neighbour_loses_nothing() {
    // The strided writer has half a cell, one and a half, or exactly one.
    for border in [MIB, 3 * MIB, 2 * MIB] {
        keeps_its_bytes(border..border + 4 * MIB, slice::from_ref(&(0..border)), |path, bytes, offset| {
            let write_only = std::fs::File::options().write(true).open(path).unwrap();
            let mut file = default_options().adopt(&Communicator::solo(), write_only).unwrap();
            file.write_at(offset, bytes).unwrap();
        });
    }
}

#[test]
fn a_direct_neighbour_loses_nothing() {
    // The neighbour has the rest of a cell, the start of one, or one page in the middle of a strided call.
    for own in [5 * MIB..6 * MIB, 4 * MIB..5 * MIB, 5 * MIB..5 * MIB + PAGE_BYTES] {
        keeps_its_bytes(own.clone(), &[0..own.start, own.end..FILE_BYTES], |path, bytes, offset| {
            let direct = std::fs::File::options().write(true).custom_flags(libc::O_DIRECT).open(path).unwrap();
            direct.write_all_at(bytes, offset).unwrap();
        });
    }
}

/// A call may fail, but it returns: SIGBUS would end the process.
#[test]
fn a_file_that_is_recreated_in_mid_call_gives_success_or_an_error() {
    let place = Place::new();
    let mut file = open_alone(&place.path).unwrap();
    file.set_view(0, &every(PIECE_BYTES, 2 * PIECE_BYTES)).unwrap();
    let data = vec![b'A'; 8 * MIB];
    let mut back = vec![0; data.len()];
    let mut random = fastrand::Rng::with_seed(1);
    let recreate = || {
        thread::sleep(Duration::from_micros(random.u64(0..30_000)));
        std::fs::File::create(&place.path).unwrap();
    };
    race(recreate, || {
        for _ in 0..rounds() {
            let outcomes = [file.write_at_all(0, &data), file.read_at_all(0, &mut back)];
            for error in outcomes.into_iter().filter_map(Result::err) {
                assert!(error.to_string().contains("the file shrank"), "{error}");
            }
        }
    });
    file.write_at_all(0, &data).unwrap();
    file.read_at_all(0, &mut back).unwrap();
    assert!(back == data, "the file works again once it is left alone");
}

#[test]
fn a_file_may_be_recreated_with_a_request_outstanding() {
    let place = Place::new();
    let mut file = open_alone(&place.path).unwrap();
    file.set_view(0, &every(PIECE_BYTES, 2 * PIECE_BYTES)).unwrap();
    let mut data = vec![b'A'; 8 * MIB];
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..rounds() {
        let request = file.start_write_at_all(0, data);
        thread::sleep(Duration::from_micros(random.u64(0..5_000)));
        std::fs::File::create(&place.path).unwrap();
        let verdict;
        (verdict, data) = request.wait();
        assert_eq!(verdict.unwrap().bytes, data.len() as u64);
    }
}

#[test]
fn an_independent_handle_ends_with_its_file() {
    for is_dropped in [false, true] {
        let place = Place::new();
        let file = open_alone(&place.path).unwrap();
        let independent = file.independent();
        let write = |bytes: &[u8]| {
            let mut batch = WriteBatch::new();
            batch.push_at(0, bytes);
            independent.write_batch(batch)
        };
        write(b"before").unwrap();
        if is_dropped {
            drop(file)
        } else {
            file.close().unwrap()
        }
        let error = write(b"after!").unwrap_err();
        assert!(error.to_string().contains("the file has been closed"), "{error}");
        assert_eq!(std::fs::read(&place.path).unwrap(), b"before");
    }
}
