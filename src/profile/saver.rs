//! Brings one process's figures to the profile: when a file is closed, now and then from a thread, and at exit.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::at_exit::call_at_exit;
use super::file::FileProfile;
use super::ledger::Ledger;
use super::store;
use crate::fork::PerProcess;
use crate::mutex::lock;
use crate::{Error, Result};

/// After a save, this many times as long passes before the next. So saving takes at most 0.5% of the time.
const PAUSE_PER_SAVING_TIME: u32 = 200;
const THREAD_INTERVAL: Duration = Duration::from_millis(500);

/// A child of `fork` starts anew, and does not save its parent's figures again.
static SAVERS: PerProcess<Mutex<Vec<Arc<Saver>>>> = PerProcess::new();

pub(super) struct Saver {
    pub(super) path: PathBuf,
    state: Mutex<State>,
}

struct State {
    /// The value of the variable by which this process has claimed the path. The working directory may change later.
    claimed_as: Option<OsString>,
    open: Vec<Arc<Mutex<Ledger>>>,
    unsaved: Vec<FileProfile>,
    next_save: Instant,
    has_failed: bool,
}

/// Saves all that this process has measured. That happens by itself too: at exit, and every few seconds.
///
/// It is for a program that reads its own profile, or that ends without `exit`.
pub fn save() -> Result<()> {
    let savers = savers().clone();
    savers.iter().try_for_each(|saver| {
        let mut state = lock(&saver.state);
        state.collect(|_| true);
        state.save(&saver.path)
    })
}

extern "C" fn save_at_exit() {
    save().unwrap_or_else(|error| complain(&error));
}

/// The program's own calls go on as if nothing had happened, so this is the only sign.
fn complain(error: &Error) {
    let _ = writeln!(io::stderr(), "fcoll: {error}");
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::io(&format!("save the profile in {}, which FCOLL_PROFILE names", path.display()), error)
}

fn savers() -> MutexGuard<'static, Vec<Arc<Saver>>> {
    lock(SAVERS.get())
}

fn save_now_and_then() {
    loop {
        thread::sleep(THREAD_INTERVAL);
        let savers = savers().clone();
        for saver in savers {
            let mut state = lock(&saver.state);
            state.collect(Ledger::is_overdue);
            state.save_if_due(&saver.path);
        }
    }
}

impl Saver {
    /// For rank 0. Checks now, before the program has done its work, that a profile can be saved where `named` says.
    pub(super) fn claim(named: &OsStr) -> Result<Arc<Self>> {
        if let Some(saver) = savers().iter().find(|saver| lock(&saver.state).claimed_as.as_deref() == Some(named)) {
            return Ok(saver.clone());
        }
        let path = std::path::absolute(named).map_err(|error| failure(named.as_ref(), &error))?;
        let saver = Self::at(&path);
        let mut state = lock(&saver.state);
        store::claim(&path).map_err(|error| failure(&path, &error))?;
        state.claimed_as = Some(named.into());
        drop(state);
        Ok(saver)
    }

    /// For a path that some rank 0 has claimed.
    pub(super) fn at(path: &Path) -> Arc<Self> {
        let mut savers = savers();
        if let Some(saver) = savers.iter().find(|saver| saver.path == path) {
            return saver.clone();
        }
        if savers.is_empty() {
            call_at_exit(save_at_exit);
            // Without the thread, only a program that is killed loses anything.
            drop(thread::Builder::new().name("fcoll-profile".into()).spawn(save_now_and_then));
        }
        let state = State {
            claimed_as: None,
            open: Vec::new(),
            unsaved: Vec::new(),
            next_save: Instant::now(),
            has_failed: false,
        };
        savers.push_mut(Arc::new(Self { path: path.into(), state: Mutex::new(state) })).clone()
    }

    pub(super) fn watch(&self, ledger: Arc<Mutex<Ledger>>) {
        lock(&self.state).open.push(ledger);
    }

    /// Takes what is left in the ledger of a file that has gone.
    pub(super) fn release(&self, ledger: &Arc<Mutex<Ledger>>) {
        let mut state = lock(&self.state);
        state.open.retain(|other| !Arc::ptr_eq(other, ledger));
        if let Some(part) = lock(ledger).take() {
            part.add_to(&mut state.unsaved);
        }
    }

    pub(super) fn add(&self, part: FileProfile) {
        let mut state = lock(&self.state);
        part.add_to(&mut state.unsaved);
        state.save_if_due(&self.path);
    }
}

impl State {
    fn collect(&mut self, is_wanted: fn(&Ledger) -> bool) {
        for ledger in &self.open {
            let mut ledger = lock(ledger);
            if is_wanted(&ledger)
                && let Some(part) = ledger.take()
            {
                drop(ledger);
                part.add_to(&mut self.unsaved);
            }
        }
    }

    fn save_if_due(&mut self, path: &Path) {
        if Instant::now() >= self.next_save
            && let Err(error) = self.save(path)
            && !mem::replace(&mut self.has_failed, true)
        {
            complain(&error);
        }
    }

    fn save(&mut self, path: &Path) -> Result<()> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let began = Instant::now();
        let saved = store::append(path, mem::take(&mut self.unsaved));
        self.next_save = began + began.elapsed() * PAUSE_PER_SAVING_TIME;
        saved.map_err(|error| failure(path, &error))
    }
}
