//! A rank that returns or panics while a thread of its own is still at work.

use std::ffi::OsString;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};

use fcoll::checkpoint::{Series, State};
use fcoll::storage::{LocalStorage, OpenMode, PathLock, Storage, StorageFile};
use fcoll::{Communicator, File, Result, threads};
use tempfile::tempdir;

use crate::files::shared_path;
use crate::support::{assert_blames, on_processes, within_a_minute};

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Return,
    Panic,
}

impl Exit {
    fn take(self) -> Result<()> {
        assert!(self == Self::Return, "on purpose");
        Ok(())
    }

    fn cause(self) -> &'static str {
        if self == Self::Return { "left" } else { "panicked" }
    }
}

/// A rank's whole program: it owns its communicator. The last rank is the one that leaves.
type Program = fn(Communicator, &Path, Exit) -> Result<()>;

const PROGRAMS: [Program; 4] =
    [with_a_request_out, with_two_requests_out, awaited_in_another_file, with_a_background_save];

fn last(comm: &Communicator) -> usize {
    comm.size() - 1
}

/// The others are in the parent's barrier, and would start their own requests only after it.
fn with_a_request_out(comm: Communicator, path: &Path, exit: Exit) -> Result<()> {
    let mut file = File::create(&comm, path)?;
    if comm.rank() == last(&comm) {
        let _request = file.start_write_at_all(0, vec![1_u8; 100]);
        return exit.take();
    }
    assert_blames(&comm.barrier().unwrap_err(), last(&comm), exit.cause());
    Ok(())
}

fn with_two_requests_out(comm: Communicator, path: &Path, exit: Exit) -> Result<()> {
    let mut files = [File::create(&comm, path)?, File::create(&comm, path.with_extension("second"))?];
    if comm.rank() == last(&comm) {
        let _requests = files.each_mut().map(|file| file.start_write_at_all(0, vec![1_u8; 100]));
        return exit.take();
    }
    assert_blames(&comm.barrier().unwrap_err(), last(&comm), exit.cause());
    Ok(())
}

/// The others wait for a request on a file that the leaver drops only after the one that it has a request on.
fn awaited_in_another_file(comm: Communicator, path: &Path, exit: Exit) -> Result<()> {
    let mut theirs = File::create(&comm, path)?;
    let mut leavers = File::create(&comm, path.with_extension("second"))?;
    if comm.rank() == last(&comm) {
        let _request = leavers.start_write_at_all(0, vec![1_u8; 100]);
        return exit.take();
    }
    let (verdict, _) = theirs.start_write_at_all(0, vec![1_u8; 100]).wait();
    assert_blames(&verdict.unwrap_err(), last(&comm), exit.cause());
    Ok(())
}

/// The save cannot end until rank 0 has heard that the last rank is gone, and it is committed all the same.
fn with_a_background_save(comm: Communicator, path: &Path, exit: Exit) -> Result<()> {
    let (directory, go_ahead) = (path.with_extension("series"), path.with_extension("go"));
    let storage = Arc::new(HeldRenames { local: LocalStorage::default(), go_ahead: go_ahead.clone() });
    let mut series = Series::options().storage(storage).open(&comm, directory)?;
    series.save_in_background(7, State::new().value("time", &1.5_f64))?;
    if comm.rank() == last(&comm) {
        return exit.take();
    }
    assert_blames(&comm.barrier().unwrap_err(), last(&comm), exit.cause());
    fs::write(go_ahead, "")?;
    series.wait()?;
    assert!(series.path_of(7).exists());
    Ok(())
}

/// The local file system, on which no checkpoint is committed until the file `go_ahead` exists.
struct HeldRenames {
    local: LocalStorage,
    go_ahead: PathBuf,
}

impl Storage for HeldRenames {
    fn name(&self) -> &str {
        "held renames"
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        self.local.open(path, mode)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        while to.extension() == Some("safetensors".as_ref()) && !self.go_ahead.exists() {
            thread::sleep(Duration::from_millis(5));
        }
        self.local.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.local.remove(path)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.local.create_directory(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.local.sync_directory(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.local.list(path)
    }

    fn lock(&self, path: &Path) -> io::Result<PathLock> {
        self.local.lock(path)
    }
}

/// Runs `program`, in which only the last rank may panic, and only if it is told to.
fn run_to_its_end(program: Program, comm: Communicator, path: &Path, exit: Exit) -> Result<()> {
    let is_to_panic = exit == Exit::Panic && comm.rank() == last(&comm);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| program(comm, path, exit)));
    assert_eq!(outcome.is_err(), is_to_panic);
    outcome.unwrap_or(Ok(()))
}

/// Runs every program in a duplicate of `world`, because a process can join its job only so often.
pub fn every_way_of_leaving(world: &Communicator) -> Result<()> {
    for program in PROGRAMS {
        for exit in [Exit::Return, Exit::Panic] {
            let (path, _directory) = shared_path(world)?;
            run_to_its_end(program, world.duplicate()?, &path, exit)?;
            world.barrier()?;
        }
    }
    let (path, _directory) = shared_path(world)?;
    returns_before_the_others_start(world.duplicate()?, &path)?;
    world.barrier()?;
    assert_eq!(fs::read(path)?, Vec::from_iter(0..world.size() as u8));
    world.barrier()
}

/// A correct program. The others start their writes only once they know that the last rank is gone.
fn returns_before_the_others_start(comm: Communicator, path: &Path) -> Result<()> {
    let mut file = File::create(&comm, path)?;
    if comm.rank() != last(&comm) {
        assert_blames(&comm.receive(Some(last(&comm)), 0).unwrap_err(), last(&comm), "left");
    }
    let _request = file.start_write_at_all(comm.rank() as u64, vec![comm.rank() as u8]);
    Ok(())
}

#[test]
fn a_thread_tells_the_others_before_it_waits_for_its_own_work() {
    within_a_minute(|| {
        for (program, ranks) in PROGRAMS.into_iter().flat_map(|program| [(program, 2), (program, 20)]) {
            for exit in [Exit::Return, Exit::Panic] {
                let directory = tempdir().unwrap();
                threads::run(ranks, |comm| run_to_its_end(program, comm, &directory.path().join("file"), exit))
                    .unwrap();
            }
        }
    });
}

#[test]
fn a_process_tells_the_others_before_it_waits_for_its_own_work() {
    on_processes(3, |world| within_a_minute(|| every_way_of_leaving(&world)));
}

#[test]
fn a_rank_that_returns_with_a_request_out_completes_it() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    within_a_minute(|| threads::run(2, |comm| returns_before_the_others_start(comm, &path)).unwrap());
    assert_eq!(fs::read(path).unwrap(), [0, 1]);
}

/// Rank 1 keeps the barrier waiting for a slow rank 2, long enough that its drop gives way.
#[test]
fn the_next_collective_call_waits_for_a_request_that_a_drop_left_over() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    let outcome = threads::run(3, |comm| {
        let pair = comm.split((comm.rank() < 2).then_some(0), 0)?;
        let mut file = File::create(&comm, &path)?;
        if comm.rank() == 2 {
            thread::sleep(Duration::from_millis(500));
        }
        drop(file.start_write_at_all(comm.rank() as u64, vec![b'a' + comm.rank() as u8]));
        let _kept = (comm.rank() != 1).then_some(file);
        let Some(pair) = pair else { return Ok(()) };
        pair.barrier().map(|()| assert_eq!(fs::read(&path).unwrap(), b"abc"))
    });
    outcome.unwrap();
}
