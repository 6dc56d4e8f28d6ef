//! Puts thread ranks on the clients of a real shared file system, when the tests run under one of `scripts/rigs`.
#![allow(dead_code, reason = "each test program uses a part")]

use std::env;
use std::path::{Path, PathBuf};

use fcoll::{Communicator, Result};

pub struct Rig {
    /// Each client's mount.
    pub clients: Vec<PathBuf>,
    /// The server's own copy, if it has one.
    pub server: Option<PathBuf>,
    /// Whether a lock on one client holds on the others.
    pub has_global_locks: bool,
}

impl Rig {
    pub fn from_environment() -> Option<Self> {
        Some(Self {
            clients: env::split_paths(&env::var_os("RIG_CLIENTS")?).collect(),
            server: env::var_os("RIG_SERVER").map(PathBuf::from),
            has_global_locks: env::var("RIG_LOCKS").is_ok_and(|locks| locks == "global"),
        })
    }

    /// From now on, the first client's path leads this thread and its children to the mount of `client`.
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code)]
    pub fn enter(&self, client: usize) {
        use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};
        use rustix::thread::{UnshareFlags, unshare_unsafe};

        // SAFETY: the thread goes on sharing its descriptors with the others.
        unsafe { unshare_unsafe(UnshareFlags::NEWNS) }.unwrap();
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
        mount_bind(&self.clients[client], &self.clients[0]).unwrap();
    }

    #[cfg(not(target_os = "linux"))]
    pub fn enter(&self, _client: usize) {
        panic!("the rigs need Linux");
    }
}

/// Like `fcoll::threads::run`, but under a rig the ranks fill its clients in order.
pub fn run_ranks<T: Send>(ranks: usize, body: impl Fn(Communicator) -> Result<T> + Sync) -> Result<Vec<T>> {
    let Some(rig) = Rig::from_environment() else { return fcoll::threads::run(ranks, body) };
    fcoll::threads::run_on_nodes(ranks, rig.clients.len().min(ranks), |comm| {
        rig.enter(comm.node_of(comm.rank()));
        body(comm)
    })
}

/// A new directory: on the rig's file system if there is a rig, and otherwise in `parent`.
pub fn directory_in(parent: impl AsRef<Path>) -> tempfile::TempDir {
    let on_rig = Rig::from_environment().map(|mut rig| rig.clients.swap_remove(0));
    tempfile::tempdir_in(on_rig.as_deref().unwrap_or(parent.as_ref())).unwrap()
}

/// A file's bytes without fcoll, and from the server's own copy if there is one: a client's cache may be stale.
pub fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let on_server = |rig: Rig| Some(rig.server?.join(path.strip_prefix(&rig.clients[0]).ok()?));
    std::fs::read(Rig::from_environment().and_then(on_server).as_deref().unwrap_or(path))
}
