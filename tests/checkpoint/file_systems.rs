//! Saving where the storage has permissions to keep, no locks, or errors of its own making.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use fcoll::checkpoint::Series;
use fcoll::storage::simulated::SimulatedStorage;
use fcoll::storage::{OpenMode, PathLock, Storage, StorageFile};
use tempfile::tempdir;

use crate::on_ranks;
use crate::simulation::{resume, save_steps};

#[test]
fn a_checkpoint_that_is_saved_again_keeps_its_permissions() {
    let directory = tempdir().unwrap();
    let save = || {
        let paths = on_ranks(2, |comm| {
            let mut series = Series::open(comm, &directory)?;
            save_steps(comm, &mut series, &[1])?;
            let path = series.path_of(1);
            series.close().map(|()| path)
        });
        paths[0].clone()
    };
    let path = save();
    for mode in [0o600, 0o440, 0o664] {
        fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        let old_inode = fs::metadata(&path).unwrap().ino();
        let saved = fs::metadata(save()).unwrap();
        assert_ne!(saved.ino(), old_inode);
        assert_eq!(saved.mode() & 0o777, mode);
    }
}

/// As on Lustre without its `flock` option.
#[cfg(target_os = "linux")]
#[test]
fn saves_work_where_flock_is_not_implemented() {
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

    let directory = tempdir().unwrap();
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    let machine = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new([(libc::SYS_flock, vec![])].into(), SeccompAction::Allow, refusal, machine);
    let filter = BpfProgram::try_from(filter.unwrap()).unwrap();
    on_ranks(2, |comm| {
        seccompiler::apply_filter(&filter).unwrap();
        let mut first = Series::open(comm, &directory)?;
        save_steps(comm, &mut first, &[1])?;
        let mut second = Series::open(comm, &directory)?;
        save_steps(comm, &mut second, &[2])?;
        let refusal = save_steps(comm, &mut first, &[2]).unwrap_err();
        assert!(refusal.cause().contains("another run has taken over"), "{refusal}");
        assert_eq!(resume(comm, &mut second)?, Some((2, vec![])));
        Ok(())
    });
}

/// A storage whose errors have a kind, but no number of the operating system's.
struct WithoutNumbers(SimulatedStorage);

fn without_number<T>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.map_err(|error| error.kind().into())
}

impl Storage for WithoutNumbers {
    fn name(&self) -> &str {
        "without numbers"
    }
    fn open(&self, path: &Path, mode: OpenMode) -> io::Result<Arc<dyn StorageFile>> {
        without_number(self.0.open(path, mode))
    }
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        without_number(self.0.rename(from, to))
    }
    fn remove(&self, path: &Path) -> io::Result<()> {
        without_number(self.0.remove(path))
    }
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        without_number(self.0.create_directory(path))
    }
    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        without_number(self.0.sync_directory(path))
    }
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        without_number(self.0.list(path))
    }
    fn lock(&self, path: &Path) -> io::Result<PathLock> {
        without_number(self.0.lock(path))
    }
}

#[test]
fn saves_work_on_a_storage_whose_errors_have_no_number() {
    let storage = Arc::new(WithoutNumbers(SimulatedStorage::new(0)));
    on_ranks(2, |comm| {
        let mut series = Series::options().keep(1).storage(storage.clone()).open(comm, "runs/first")?;
        save_steps(comm, &mut series, &[1, 2])?;
        assert_eq!((resume(comm, &mut series)?, series.steps()?), (Some((2, vec![])), vec![2]));
        series.close()
    });
}
