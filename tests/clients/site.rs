//! An empty directory that two clients share, and ranks on them.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, thread};

use fcoll::checkpoint::{Series, SeriesOptions};
use fcoll::storage::simulated::{Locks, SimulatedStorage};
use fcoll::storage::{LocalStorage, Storage};
use fcoll::{Communicator, Error, File, Hints, OpenOptions, Result};
use tempfile::TempDir;

use crate::rig::{Rig, directory_in};

pub const CLIENTS: usize = 2;
pub const STRATEGIES: [&str; 4] = ["auto", "ylib", "two_phase", "individual"];

pub fn hints(strategy: &str) -> Hints {
    Hints::new().ignoring_environment().set("strategy", strategy)
}

#[expect(clippy::large_enum_variant, reason = "a test has one")]
pub enum Site {
    Simulated { server: SimulatedStorage, clients: [SimulatedStorage; CLIENTS] },
    Real { rig: Rig, directory: TempDir },
}

/// A rank, and the way from its node to the files.
pub struct Rank {
    comm: Communicator,
    simulated: Option<Arc<dyn Storage>>,
}

impl Site {
    pub fn new() -> Self {
        Rig::from_environment().map_or_else(|| Self::simulated(Locks::Global), Self::real)
    }

    /// On the rig only if its locks are of this kind.
    pub fn with_locks(locks: Locks) -> Self {
        let locks_of = |rig: &Rig| if rig.has_global_locks { Locks::Global } else { Locks::PerClient };
        Rig::from_environment().filter(|rig| locks_of(rig) == locks).map_or_else(|| Self::simulated(locks), Self::real)
    }

    fn simulated(locks: Locks) -> Self {
        let server = SimulatedStorage::new(0).with_locks(locks);
        Self::Simulated { clients: [server.new_client(), server.new_client()], server }
    }

    fn real(rig: Rig) -> Self {
        Self::Real { directory: directory_in(&rig.clients[0]), rig }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        match self {
            Self::Simulated { .. } => name.into(),
            Self::Real { directory, .. } => directory.path().join(name),
        }
    }

    /// Runs `body` on ranks that fill the clients in order. All must succeed.
    #[track_caller]
    pub fn run<T: Send>(&self, ranks: usize, body: impl Fn(&Rank) -> Result<T> + Sync) -> Vec<T> {
        let on_client = |comm: Communicator| body(&self.enter(comm.node_of(comm.rank()), comm));
        fcoll::threads::run_on_nodes(ranks, CLIENTS.min(ranks), on_client).unwrap()
    }

    /// Runs `body` as a job of one rank on `client`.
    pub fn alone<T: Send>(&self, client: usize, body: impl FnOnce(&Rank) -> T + Send) -> T {
        thread::scope(|scope| scope.spawn(|| body(&self.enter(client, Communicator::solo()))).join().unwrap())
    }

    fn enter(&self, client: usize, comm: Communicator) -> Rank {
        match self {
            Self::Simulated { clients, .. } => Rank { comm, simulated: Some(Arc::new(clients[client].clone())) },
            Self::Real { rig, .. } => {
                rig.enter(client);
                Rank { comm, simulated: None }
            }
        }
    }

    /// Makes a file without fcoll.
    pub fn put(&self, path: &Path, bytes: &[u8]) {
        match self {
            Self::Simulated { server, .. } => server.put(path, bytes).unwrap(),
            Self::Real { .. } => fs::write(path, bytes).unwrap(),
        }
    }

    /// The sorted names in a directory.
    pub fn names_in(&self, directory: &Path) -> Vec<String> {
        let names = self.alone(0, |rank| rank.storage().list(directory).unwrap());
        names.into_iter().map(|name| name.into_string().unwrap()).collect()
    }

    /// Checks a closed file without fcoll: on the server, and on every real client.
    #[track_caller]
    pub fn assert_holds(&self, path: &Path, expected: &[u8]) {
        match self {
            Self::Simulated { server, .. } => {
                assert_same_bytes(&server.contents(path).unwrap(), expected, "the server's copy");
                assert_eq!(server.violations(), [""; 0]);
            }
            Self::Real { rig, .. } => {
                let within_mount = path.strip_prefix(&rig.clients[0]).unwrap();
                for copy in rig.server.iter().chain(&rig.clients).map(|mount| mount.join(within_mount)) {
                    assert_same_bytes(&fs::read(&copy).unwrap(), expected, &copy.to_string_lossy());
                }
            }
        }
    }
}

impl Rank {
    pub fn storage(&self) -> Arc<dyn Storage> {
        self.simulated.clone().unwrap_or_else(|| Arc::new(LocalStorage::default()))
    }

    /// Options to read a file.
    pub fn reading(&self) -> OpenOptions {
        let options = File::options().read(true).hints(hints("auto"));
        self.simulated.iter().cloned().fold(options, OpenOptions::storage)
    }

    /// Options to read and write a file, which is created if it is missing.
    pub fn updating(&self) -> OpenOptions {
        self.reading().write(true).create(true)
    }

    pub fn series(&self) -> SeriesOptions {
        self.simulated.iter().cloned().fold(Series::options().hints(hints("auto")), SeriesOptions::storage)
    }

    pub fn letter(&self) -> u8 {
        b'A' + self.rank() as u8
    }
}

impl Deref for Rank {
    type Target = Communicator;

    fn deref(&self) -> &Communicator {
        &self.comm
    }
}

/// Names the first difference, instead of printing megabytes.
#[track_caller]
pub fn assert_same_bytes(actual: &[u8], expected: &[u8], what: &str) {
    if actual != expected {
        let offset = actual.iter().zip(expected).position(|(actual, expected)| actual != expected);
        panic!("{what}: {} bytes for {} expected, first wrong at {offset:?}", actual.len(), expected.len());
    }
}

#[track_caller]
pub fn assert_says(error: &Error, phrase: &str) {
    assert!(error.to_string().contains(phrase), "{phrase:?} is not in: {error}");
}
