//! The file that measurements write. It is never one that somebody else made, unless the user says so.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, bail, ensure};
use fcoll::Communicator;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use crate::ranks::{on_all, on_root};
use crate::simulation::Simulation;

/// Held while a file is being made, and for good once a signal has come, so that none appears after the clean-up.
static CREATING: RwLock<()> = RwLock::new(());

/// The flags that say where to write.
#[derive(clap::Args)]
#[command(next_help_heading = "File")]
pub struct ScratchArgs {
    /// The file to write, which must not exist [default: a new name in --dir]
    #[arg(long, conflicts_with = "dir")]
    file: Option<PathBuf>,
    /// A directory on the file system to measure
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// Replace --file if it exists
    #[arg(long, requires = "file")]
    force: bool,
    /// Leave the file in place afterwards
    #[arg(long)]
    pub keep: bool,
}

/// A path that this command owns. Rank 0 of those that share it removes the file when it drops this.
pub struct Scratch {
    path: PathBuf,
    /// The ranks that open the file together.
    pub sharers: Communicator,
    removes: bool,
    /// What this rank removes if a signal ends its process.
    paths_of_process: Vec<PathBuf>,
    /// The file system through which timed runs reach the file, if not the real one.
    pub simulation: Option<Simulation>,
}

impl ScratchArgs {
    /// Makes the path ours by creating it. Collective.
    pub fn claim(&self, comm: &Communicator, simulation: Option<&Simulation>) -> Result<Scratch> {
        // An `OsString` serialises whatever its encoding.
        let path: OsString = on_root(comm, || match &self.file {
            Some(path) => claim_named(path, self.force).map(|()| path.into()),
            None => claim_any(&self.dir).map(OsString::from),
        })?;
        Ok(self.scratch(path.into(), comm.clone(), simulation))
    }

    /// A path for each rank. As in IOR, that of `--file` gets the rank as a suffix. Collective.
    pub fn claim_one_each(&self, comm: &Communicator, simulation: Option<&Simulation>) -> Result<Scratch> {
        let claimed = match self.file.as_ref().map(|path| path.with_added_extension(format!("{:08}", comm.rank()))) {
            Some(path) => claim_named(&path, self.force).map(|()| path),
            None => claim_any(&self.dir),
        };
        let mut scratch = on_all(comm, claimed.map(|path| self.scratch(path, Communicator::solo(), simulation)))?;
        if comm.transport_name() == "threads" && !self.keep {
            let paths = comm.gather(0, scratch.path.as_os_str().to_owned())?;
            scratch.paths_of_process = paths.into_iter().flatten().map(PathBuf::from).collect();
        }
        Ok(scratch)
    }

    fn scratch(&self, path: PathBuf, sharers: Communicator, simulation: Option<&Simulation>) -> Scratch {
        let removes = sharers.rank() == 0 && !self.keep;
        let paths_of_process = Vec::from_iter(removes.then(|| path.clone()));
        Scratch { path, sharers, removes, paths_of_process, simulation: simulation.cloned() }
    }
}

fn claim_named(path: &Path, force: bool) -> Result<()> {
    if force && let Ok(existing) = fs::symlink_metadata(path) {
        ensure!(existing.is_file(), "{} is not a regular file, so it is not replaced", path.display());
        remove(path)?;
    }
    match fs::File::create_new(path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{} exists: name another --file, or replace it with --force", path.display())
        }
        created => created.map(drop).with_context(|| format!("cannot create {}", path.display())),
    }
}

fn claim_any(directory: &Path) -> Result<PathBuf> {
    let file = tempfile::Builder::new().prefix("fcoll-").suffix(".dat").tempfile_in(directory);
    Ok(file.with_context(|| format!("cannot create a file in {}", directory.display()))?.keep()?.1)
}

/// A job may have made a directory at the path that was claimed.
fn remove(path: &Path) -> Result<()> {
    let is_directory = fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_dir());
    match if is_directory { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

/// The directory that holds `path`, which is `.` for a bare name.
pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The file at `path`, or all below the directory there.
pub fn files_under(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        files.extend(files_under(&entry?.path())?);
    }
    Ok(files)
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The directory that holds the file.
    pub fn directory(&self) -> &Path {
        directory_of(&self.path)
    }

    /// Removes the file, so that the next run starts without one.
    pub fn clear(&self) -> Result<()> {
        remove(&self.path)
    }

    /// Hold this while making the file again.
    pub fn creating(&self) -> Option<RwLockReadGuard<'static, ()>> {
        self.removes.then(|| CREATING.read().ok()).flatten()
    }

    /// Makes Ctrl-C, SIGTERM and SIGHUP remove the file before they end the process.
    pub fn remove_on_signal(&self) -> Result<()> {
        if !self.paths_of_process.is_empty() {
            let paths = self.paths_of_process.clone();
            on_signal(move || paths.iter().for_each(|path| remove_or_warn(path)))?;
        }
        Ok(())
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.removes {
            remove_or_warn(&self.path);
        }
    }
}

/// Makes Ctrl-C, SIGTERM and SIGHUP run `clean_up` before they end the process.
pub fn on_signal(clean_up: impl Fn() + Send + 'static) -> Result<()> {
    // `nohup` takes the terminal away, and its ignoring of SIGHUP must stand.
    let hang_up = io::stderr().is_terminal().then_some(SIGHUP);
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hang_up))?;
    thread::spawn(move || {
        for signal in signals.forever() {
            let _held = forbid_creating();
            clean_up();
            signal_hook::low_level::emulate_default_handler(signal).expect("the signal exists");
        }
    });
    Ok(())
}

/// Waits for the files that are being made, but only for a second, because an open can hang.
fn forbid_creating() -> Option<RwLockWriteGuard<'static, ()>> {
    let deadline = Instant::now() + Duration::from_secs(1);
    while Instant::now() < deadline {
        if let Ok(held) = CREATING.try_write() {
            return Some(held);
        }
        thread::sleep(Duration::from_millis(1));
    }
    None
}

fn remove_or_warn(path: &Path) {
    if let Err(error) = remove(path) {
        eprintln!("fcoll: {error:#}");
    }
}
