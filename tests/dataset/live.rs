//! Reading a dataset while its writer goes on.

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use fcoll::Communicator;
use fcoll::dataset::{Dataset, DatasetOptions, Format, Restore, Schema, State};
use fcoll::storage::{Geometry, LocalStorage, OpenMode, PathLock, Queue, Storage, StorageFile};

use crate::support::{FORMATS, directory, whole};

/// Bytes that a commit overwrites lie before this offset.
const HEAD_BYTES: u64 = 16;

/// What the local file system is made to do.
#[derive(Clone)]
enum Habit {
    /// Writes the start of a file one byte at a time, and slowly.
    Tears,
    /// Like NFS, fails the reads of a file that has been replaced.
    GoesStale,
    /// Runs this before it opens a file.
    Interrupts(Arc<dyn Fn(&Path) + Send + Sync>),
}

struct Odd(LocalStorage, Habit);

struct OddFile {
    file: Arc<dyn StorageFile>,
    habit: Habit,
    path: PathBuf,
    inode: u64,
}

impl Storage for Odd {
    fn name(&self) -> &str {
        "odd"
    }

    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        if let Habit::Interrupts(action) = &self.1 {
            action(path);
        }
        let file = self.0.open(path, mode)?;
        Ok(Arc::new(OddFile { file, habit: self.1.clone(), path: path.into(), inode: path.metadata()?.ino() }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.remove(path)
    }

    fn create_directory(&self, path: &Path) -> io::Result<()> {
        self.0.create_directory(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        self.0.sync_directory(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.0.list(path)
    }

    fn lock(&self, path: &Path) -> io::Result<PathLock> {
        self.0.lock(path)
    }
}

impl StorageFile for OddFile {
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        if matches!(self.habit, Habit::Tears) && offset < HEAD_BYTES {
            let written = self.file.write_at(&bytes[..1], offset);
            thread::sleep(Duration::from_millis(1));
            return written;
        }
        self.file.write_at(bytes, offset)
    }

    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        if matches!(self.habit, Habit::GoesStale) && self.path.metadata()?.ino() != self.inode {
            return Err(rustix::io::Errno::STALE.into());
        }
        self.file.read_at(bytes, offset)
    }

    fn geometry(&self) -> &Geometry {
        self.file.geometry()
    }

    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn set_size(&self, bytes: u64) -> io::Result<()> {
        self.file.set_size(bytes)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn close(&self) -> io::Result<()> {
        self.file.close()
    }

    fn lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<()> {
        self.file.lock_range(range, exclusive)
    }

    fn try_lock_range(&self, range: Range<u64>, exclusive: bool) -> io::Result<bool> {
        self.file.try_lock_range(range, exclusive)
    }

    fn unlock_range(&self, range: Range<u64>) -> io::Result<()> {
        self.file.unlock_range(range)
    }

    fn queue(&self, depth: usize) -> io::Result<Box<dyn Queue>> {
        self.file.queue(depth)
    }
}

fn on_storage_that(habit: Habit) -> DatasetOptions {
    Dataset::options().storage(Arc::new(Odd(LocalStorage::default(), habit)))
}

/// All steps of `a` share a chunk, which has no checksum to give a wrong place away.
fn schema() -> Schema {
    Schema::new().unlimited("t").variable::<f64>("a", ["t"]).chunks([301]).checksum(false).variable::<f64>("b", ["t"])
}

/// Each step holds its number.
fn commit_steps(dataset: &mut Dataset, count: u64) {
    let values: Vec<f64> = (dataset.steps()..dataset.steps() + count).map(|step| step as f64).collect();
    dataset.append(State::new().replicated("a", &values).replicated("b", &values)).unwrap();
    dataset.sync().unwrap();
}

#[track_caller]
fn check(dataset: &mut Dataset) {
    let expected: Vec<f64> = (0..dataset.steps()).map(|step| step as f64).collect();
    assert_eq!([whole(dataset, "a"), whole(dataset, "b")], [expected.clone(), expected]);
}

#[test]
fn a_reader_never_sees_half_of_a_commit() {
    for &format in FORMATS {
        let directory = directory();
        let path = directory.path().join("run");
        let options = on_storage_that(Habit::Tears).format(format);
        let mut writer = options.create(&Communicator::solo(), &path, &schema()).unwrap();
        // The count then changes in two of its bytes.
        commit_steps(&mut writer, 254);
        thread::scope(|scope| {
            let writing = scope.spawn(|| (0..5).for_each(|_| commit_steps(&mut writer, 1)));
            while !writing.is_finished() {
                let mut reader = Dataset::open(&Communicator::solo(), &path).unwrap();
                assert!((254..=259).contains(&reader.steps()), "{format} has {} steps", reader.steps());
                check(&mut reader);
            }
        });
    }
}

#[test]
fn a_store_opens_however_often_its_writer_syncs_meanwhile() {
    let directory = directory();
    let path = directory.path().join("run.zarr");
    let writer = Mutex::new(Dataset::create(&Communicator::solo(), &path, &schema()).unwrap());
    let sync_before_each_document = move |path: &Path| {
        if path.ends_with("zarr.json") {
            commit_steps(&mut writer.lock().unwrap(), 1);
        }
    };
    let options = on_storage_that(Habit::Interrupts(Arc::new(sync_before_each_document)));
    let mut reader = options.open(&Communicator::solo(), &path).unwrap();
    assert!(reader.steps() > 1);
    check(&mut reader);
}

#[test]
fn a_reader_follows_a_shard_that_was_rewritten() {
    let directory = directory();
    let path = directory.path().join("run.zarr");
    let mut writer = Dataset::create(&Communicator::solo(), &path, &schema()).unwrap();
    commit_steps(&mut writer, 302);
    let mut reader = on_storage_that(Habit::GoesStale).open(&Communicator::solo(), &path).unwrap();
    reader.read_at(0, Restore::new().value("a", &mut 0.0)).unwrap();
    let inode = || path.join("a/c.0").metadata().unwrap().ino();
    let first_inode = inode();
    while inode() == first_inode {
        commit_steps(&mut writer, 1);
    }
    check(&mut reader);
}

#[test]
fn a_step_that_was_cut_away_never_reads_as_another() {
    let directory = directory();
    let path = directory.path().join("run");
    let schema = Schema::new().unlimited("t").variable::<f64>("a", ["t"]).chunks([1]);
    let mut writer = Dataset::options().format(Format::Zarr).create(&Communicator::solo(), &path, &schema).unwrap();
    writer.append(State::new().replicated("a", &[0.0, 1.0])).unwrap();
    writer.sync().unwrap();
    let mut reader = Dataset::open(&Communicator::solo(), &path).unwrap();
    reader.read_at(0, Restore::new().value("a", &mut 0.0)).unwrap();
    writer.truncate(1).unwrap();
    writer.write_at(5, State::new().value("a", &5.0)).unwrap();
    writer.close().unwrap();
    assert_eq!(whole(&mut reader, "a"), [0.0, 1.0]);
}

#[test]
fn a_chunk_that_was_read_again_and_again_shows_the_next_write() {
    for &format in FORMATS {
        let directory = directory();
        let path = directory.path().join("run");
        let mut writer = Dataset::options().format(format).create(&Communicator::solo(), &path, &schema()).unwrap();
        for _ in 0..2 {
            commit_steps(&mut writer, 2);
            (0..3).for_each(|_| check(&mut writer));
        }
        writer.write_at(1, State::new().value("a", &9.0)).unwrap();
        (0..3).for_each(|_| assert_eq!(whole(&mut writer, "a"), [0.0, 9.0, 2.0, 3.0], "in {format}"));
        writer.truncate(1).unwrap();
        writer.write_at(1, State::new().value("b", &1.0)).unwrap();
        assert!(whole(&mut writer, "a")[1].is_nan(), "in {format}");
    }
}
