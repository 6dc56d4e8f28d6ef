//! Faults of ranks, and many ranks, with real files.

use std::io::{BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, thread};

use fcoll::{
    Communicator, Datatype, Error, ErrorKind, File, Hints, Result, Statistics, Visitor, WindowView, WriteBatch, threads,
};
use tempfile::TempDir;

use crate::support::{assert_blames, is_rank, kill_this_process, launch, on_processes};

const PIECE_BYTES: usize = 4096;

/// A path for all ranks, in a directory that rank 0 removes.
pub fn shared_path(comm: &Communicator) -> Result<(PathBuf, Option<TempDir>)> {
    let directory = (comm.rank() == 0).then(|| TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))).transpose()?;
    let path = comm.broadcast(0, directory.as_ref().map(|directory| directory.path().join("file")))?;
    Ok((path.unwrap(), directory))
}

/// The contents of the file's piece number `index`.
fn piece(index: usize) -> Vec<u8> {
    (!index).to_le_bytes().repeat(PIECE_BYTES / size_of::<usize>())
}

/// The ranks take the file's pieces in turn.
fn pieces_of(comm: &Communicator, bytes: usize) -> Vec<u8> {
    let mut data = Vec::with_capacity(bytes);
    (0..bytes / PIECE_BYTES).for_each(|turn| data.extend_from_slice(&piece(turn * comm.size() + comm.rank())));
    data
}

fn create_interleaved(comm: &Communicator, path: &Path, hints: Hints) -> Result<File> {
    let mut file = File::options().read(true).write(true).create(true).hints(hints).open(comm, path)?;
    let turn = Datatype::byte().contiguous(PIECE_BYTES as u64)?.resized(0, (comm.size() * PIECE_BYTES) as i64)?;
    file.set_view((comm.rank() * PIECE_BYTES) as u64, &turn)?;
    Ok(file)
}

fn two_phase(aggregators: usize) -> Hints {
    Hints::new().set("strategy", "two_phase").set("num_io_procs", aggregators.to_string())
}

fn verify(path: &Path, bytes: usize) -> Result<()> {
    assert_eq!(fs::metadata(path)?.len(), bytes as u64);
    let (mut file, mut found) = (BufReader::with_capacity(1 << 20, fs::File::open(path)?), [0; PIECE_BYTES]);
    for index in 0..bytes / PIECE_BYTES {
        file.read_exact(&mut found)?;
        assert!(found[..] == piece(index), "piece {index} is wrong");
    }
    Ok(())
}

/// Each rank writes `bytes` in one call through one aggregator, and reads them back. Returns the write's statistics.
pub fn round_trip(comm: &Communicator, bytes: usize) -> Result<Statistics> {
    let (path, directory) = shared_path(comm)?;
    let mut file = create_interleaved(comm, &path, two_phase(1))?;
    let mut data = pieces_of(comm, bytes);
    assert_eq!(file.write_all(&data)?.bytes, bytes as u64);
    let statistics = file.statistics();
    data.fill(0);
    assert_eq!(file.read_at_all(0, &mut data)?.bytes, bytes as u64);
    assert!(data.chunks(PIECE_BYTES).enumerate().all(|(turn, read)| read == piece(turn * comm.size() + comm.rank())));
    file.close()?;
    directory.map_or(Ok(()), |_kept| verify(&path, bytes * comm.size()))?;
    Ok(statistics)
}

/// Strikes at the second window that its rank aggregates.
struct Mishap {
    windows_seen: usize,
    strike: Option<fn()>,
}

impl Visitor for Mishap {
    fn visit(&mut self, _: &WindowView<'_>) -> Result<()> {
        self.windows_seen += 1;
        self.strike.filter(|_| self.windows_seen == 2).into_iter().for_each(|strike| strike());
        Ok(())
    }
}

/// A write in the middle of which `strike` runs on rank 1.
pub fn write_with_mishap(comm: &Communicator, strike: fn()) -> Result<()> {
    const BYTES: usize = 6 << 20;
    let (path, directory) = shared_path(comm)?;
    let mut file = create_interleaved(comm, &path, two_phase(comm.size()))?;
    // Now, because the job may be killed.
    drop(directory);
    let (data, mut mishap) =
        (pieces_of(comm, BYTES), Mishap { windows_seen: 0, strike: (comm.rank() == 1).then_some(strike) });
    let mut batch = WriteBatch::new();
    batch.push_view(file.view(), 0, &data);
    batch.visit(0..(BYTES * comm.size()) as u64, 1, &mut mishap);
    let error = file.write_batch_all(batch).unwrap_err();
    assert_eq!(file.close().unwrap_err().cause(), error.cause());
    Err(error)
}

/// Rank 1 does something other than the rest.
pub fn mistakes(comm: &Communicator) -> Result<()> {
    let (path, _directory) = shared_path(comm)?;
    let is_odd = comm.rank() == 1;
    let expect_mismatch = |outcome: Result<()>, words: &[&str]| {
        let error = outcome.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Mismatch && words.iter().all(|word| error.cause().contains(word)),
            "{error}"
        );
        comm.broadcast(0, error.clone()).map(|first| assert_eq!(first, error))
    };
    let hints = Hints::new().set("stripe_size", if is_odd { "2M" } else { "1M" });
    expect_mismatch(create_interleaved(comm, &path, hints).map(drop), &["stripe_size"])?;
    expect_mismatch(if is_odd { comm.barrier() } else { File::create(comm, &path).map(drop) }, &["barrier", "open"])?;
    assert!(!path.exists());
    comm.barrier()?;

    let mut data = pieces_of(comm, 1 << 20);
    let mut file = create_interleaved(comm, &path, Hints::new())?;
    let outcome = if is_odd { file.read_all(&mut data) } else { file.write_all(&data) };
    expect_mismatch(outcome.map(drop), &["read", "write"])?;
    expect_mismatch(if is_odd { file.sync() } else { file.write_all(&data).map(drop) }, &["sync", "write"])?;
    expect_mismatch(if is_odd { file.close() } else { file.write_all(&data).map(drop) }, &["close", "write"])?;

    // Rank 1 gives up on the file, as `?` would, and goes on to the parent communicator.
    let mut file = create_interleaved(comm, &path, Hints::new())?;
    if is_odd {
        drop(file);
    } else {
        assert_blames(&file.write_all(&data).unwrap_err(), 1, "left");
    }
    assert_eq!(fs::metadata(&path)?.len(), 0);
    comm.barrier()
}

#[test]
fn processes_write_and_read_a_file() {
    on_processes(3, |comm| round_trip(&comm, 5 << 20).map(drop));
}

#[test]
fn mistakes_are_errors_on_every_thread() {
    for ranks in [2, 20] {
        threads::run(ranks, |comm| mistakes(&comm)).unwrap();
    }
}

#[test]
fn mistakes_are_errors_in_every_process() {
    on_processes(3, |comm| mistakes(&comm));
}

#[test]
fn a_thread_that_panics_in_a_write_is_named_by_the_rest() {
    let seen = Mutex::new(Vec::new());
    let outcome = threads::run(4, |comm| {
        write_with_mishap(&comm, || panic!("mishap")).inspect_err(|error| seen.lock().unwrap().push(error.clone()))
    });
    assert_blames(&outcome.unwrap_err(), 1, "mishap");
    let seen = seen.into_inner().unwrap();
    assert_eq!(seen.len(), 3);
    seen.iter().for_each(|error| assert_blames(error, 1, "panicked"));
}

#[test]
fn a_process_that_panics_in_a_write_is_named_by_the_rest() {
    if !is_rank() {
        return assert!(launch(3).is_none());
    }
    let outcome = fcoll::run(0, |comm| write_with_mishap(&comm, || panic!("mishap")));
    assert_blames(&outcome.unwrap_err(), 1, "panicked");
}

#[test]
fn a_process_killed_in_a_write_is_named_by_the_rest() {
    if !is_rank() {
        let failure = launch(4).unwrap();
        assert_eq!(failure.status().signal(), Some(9));
        // The launcher stops ranks that take five seconds to notice, and would list them.
        return assert_eq!(failure.to_string(), format!("rank 1 failed ({})", failure.status()));
    }
    let outcome = fcoll::run(0, |comm| write_with_mishap(&comm, || kill_this_process()));
    assert_blames(&outcome.unwrap_err(), 1, "died");
}

/// The case that rules out treating waits in two communicators as a deadlock.
#[test]
fn a_rank_may_wait_in_a_barrier_while_its_own_thread_is_late_for_a_write() {
    threads::run(2, |comm| {
        let (path, _directory) = shared_path(&comm)?;
        let mut file = create_interleaved(&comm, &path, Hints::new())?;
        let data = pieces_of(&comm, PIECE_BYTES);
        if comm.rank() == 0 {
            file.write_all(&data)?;
            return comm.barrier().and_then(|()| verify(&path, 2 * PIECE_BYTES));
        }
        let late = thread::spawn(move || {
            thread::sleep(Duration::from_millis(100));
            file.write_all(&data)
        });
        comm.barrier().and(late.join().unwrap().map(drop))
    })
    .unwrap();
}

#[test]
#[ignore = "takes a minute"]
fn a_rank_that_is_a_minute_late_is_waited_for() {
    on_processes(3, |comm| {
        let (path, directory) = shared_path(&comm)?;
        let mut file = create_interleaved(&comm, &path, Hints::new())?;
        thread::sleep(Duration::from_secs(if comm.rank() == 1 { 65 } else { 0 }));
        file.write_all(&pieces_of(&comm, 1 << 20))?;
        directory.map_or(Ok(()), |_kept| verify(&path, 3 << 20))
    });
}

/// Run with `--nocapture` to see the counts.
#[test]
fn messages_grow_as_the_logarithm_of_the_ranks_plus_the_neighbours() {
    const BYTES: usize = 64 << 10;
    for ranks in [4_usize, 64, 1024] {
        let counts = threads::run(ranks, |comm| {
            let (path, directory) = shared_path(&comm)?;
            let mut file = create_interleaved(&comm, &path, Hints::new())?;
            let (data, before) = (pieces_of(&comm, BYTES), comm.messages_sent());
            file.write_all(&data)?;
            let (all, statistics) = (comm.messages_sent() - before, file.statistics());
            file.close()?;
            directory.map_or(Ok(()), |_kept| verify(&path, BYTES * ranks))?;
            Ok::<_, Error>((all, statistics.messages_sent, statistics.bytes_stored > 0))
        });
        let counts = counts.unwrap();
        let most = |aggregates: bool| counts.iter().filter(|count| count.2 == aggregates).map(|count| count.0).max();
        println!("{ranks} ranks: at most {:?} messages from an aggregator, {:?} from others", most(true), most(false));
        for (all, to_neighbours, aggregates) in counts {
            // Besides the collectives, a rank may ask each new neighbour to say when it leaves.
            assert!(all <= 5 * u64::from(ranks.ilog2()) + 2 * to_neighbours, "{all} messages among {ranks} ranks");
            let pieces = BYTES / PIECE_BYTES;
            assert!(to_neighbours as usize <= if aggregates { pieces * ranks } else { pieces });
        }
    }
}
