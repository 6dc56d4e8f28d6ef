//! Opening a file together.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::handle::{Handle, Independent, Permits};
use super::record::{Record, Recorder};
use super::{File, View};
use crate::comm::{Communicator, Listing, machine_cores};
use crate::engine::{Engine, Setup, settle};
use crate::hints::{Hints, ResolvedHints};
use crate::storage::{Geometry, LocalStorage, OpenMode, Storage, StorageFile};
use crate::strategies::Machine;
use crate::{Error, Result};

/// How to open a [`File`]. Every rank passes the same options and the same path.
#[derive(Clone, Default)]
#[must_use]
pub struct OpenOptions {
    read: bool,
    write: bool,
    create: bool,
    create_new: bool,
    truncate: bool,
    hints: Hints,
    storage: Option<Arc<dyn Storage>>,
}

impl OpenOptions {
    /// Allows reads.
    pub fn read(self, read: bool) -> Self {
        Self { read, ..self }
    }

    /// Allows writes.
    pub fn write(self, write: bool) -> Self {
        Self { write, ..self }
    }

    /// Creates the file if it does not exist, and keeps its contents if it does.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Creates the file, and fails if it exists.
    pub fn create_new(self, create_new: bool) -> Self {
        Self { create_new, ..self }
    }

    /// Empties the file, once every rank has opened it.
    pub fn truncate(self, truncate: bool) -> Self {
        Self { truncate, ..self }
    }

    /// Tunes the file's calls.
    pub fn hints(self, hints: Hints) -> Self {
        Self { hints, ..self }
    }

    /// Opens the file on `storage` instead of the local file system.
    pub fn storage(self, storage: Arc<dyn Storage>) -> Self {
        Self { storage: Some(storage), ..self }
    }

    /// Opens `path`. Collective.
    ///
    /// # Errors
    /// The same on every rank: if a rank cannot open the file, a hint is wrong, or ranks differ in their arguments.
    pub fn open(&self, comm: &Communicator, path: impl AsRef<Path>) -> Result<File> {
        let path = path.as_ref();
        let comm = comm.duplicate_for("open")?;
        let own = |error: Error| error.on_rank(comm.rank()).in_file(path);
        let hints = self.resolve().map_err(own);
        let listing = self.listing(&hints, path.components().collect::<PathBuf>().display());
        let storage =
            |hints: &ResolvedHints| self.storage.clone().unwrap_or_else(|| Arc::new(LocalStorage::new(hints.backend)));
        let mut first = None;
        comm.settle_alike("open", listing, || {
            let storage = storage(hints.as_ref().map_err(Error::clone)?);
            first = Some(self.open_on(&*storage, path, true).map_err(own)?);
            Ok(())
        })?;
        let hints = hints?;
        let storage = storage(&hints);
        let opened = first.map_or_else(|| self.open_on(&*storage, path, false), Ok);
        let mut file = self.assemble(comm, opened, path.into(), hints)?;
        if (self.create || self.create_new) && file.comm.rank() == 0 {
            // Made absolute now, because the working directory can change before the first sync.
            let path =
                if self.storage.is_some() { path.into() } else { std::fs::canonicalize(path).unwrap_or(path.into()) };
            let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
            file.unsynced_directory = Some((storage, directory.into()));
        }
        Ok(file)
    }

    /// Takes over a file that every rank has already opened, each for itself or as a clone of one descriptor.
    /// Collective. If neither reading nor writing is set, both are allowed as far as the descriptor permits.
    ///
    /// # Errors
    /// The same on every rank: if a descriptor is in append mode, a hint is wrong, or the ranks' files differ.
    pub fn adopt(&self, comm: &Communicator, file: std::fs::File) -> Result<File> {
        if !self.read && !self.write {
            return self.clone().read(true).write(true).adopt(comm, file);
        }
        let comm = comm.duplicate_for("open")?;
        let hints = self.resolve().map_err(|error| error.on_rank(comm.rank()));
        let inode = file.metadata().map_err(|error| Error::io("inspect the file", &error).on_rank(comm.rank()));
        let name = inode.map(|metadata| format!("<open file, inode {}>", metadata.ino()));
        comm.settle_alike("adopt", name.clone().and_then(|name| self.listing(&hints, name)), || Ok(()))?;
        let hints = hints?;
        let adopted = LocalStorage::new(hints.backend).adopt(file).map_err(|error| Error::io("adopt the file", &error));
        self.assemble(comm, adopted, Path::new(&name?).into(), hints)
    }

    fn resolve(&self) -> Result<ResolvedHints> {
        if !self.write && (!self.read || self.create || self.create_new || self.truncate) {
            return Err(Error::invalid("set `read` or `write` to open a file, and `write` to create or truncate one"));
        }
        self.hints.resolve()
    }

    fn listing(&self, hints: &Result<ResolvedHints>, file: impl ToString) -> Result<Listing> {
        let Self { read, write, create, create_new, truncate, .. } = self;
        let mode = format!("read={read} write={write} create={create} create_new={create_new} truncate={truncate}");
        let mut listing = hint_listing(hints)?;
        listing.extend([("the file".into(), file.to_string()), ("the open mode".into(), mode)]);
        Ok(listing)
    }

    fn open_on(&self, storage: &dyn Storage, path: &Path, first: bool) -> Result<Arc<dyn StorageFile>> {
        let (create, exclusive) = (first && (self.create || self.create_new), first && self.create_new);
        let open = |read| storage.open(path, OpenMode { read, write: self.write, create, exclusive, truncate: false });
        // Scattering into holes maps the file, which takes read access even to write.
        let opened = open(true).or_else(|error| match error.kind() {
            io::ErrorKind::PermissionDenied if !self.read => open(false),
            _ => Err(error),
        });
        opened.map_err(|error| Error::io(if create { "create the file" } else { "open the file" }, &error))
    }

    fn assemble(
        &self,
        comm: Communicator,
        opened: Result<Arc<dyn StorageFile>>,
        path: Arc<Path>,
        hints: ResolvedHints,
    ) -> Result<File> {
        let own = |error: Error| error.on_rank(comm.rank()).in_file(&*path);
        let opened = opened.map_err(own);
        comm.set_name(path.display());
        let mut record = None;
        // Every rank plans for rank 0's view of the file system, so that all make the same plan.
        let (mut machine, is_recorded) = settle(&comm, "opened", opened.clone().map(drop), || {
            let file = opened.clone()?;
            record = Record::from_environment(&path, comm.size())?;
            if self.truncate {
                empty(&*file).map_err(|error| own(Error::io("truncate the file", &error)))?;
            }
            let &Geometry { local, block_bytes, stripes, .. } = file.geometry();
            Ok((Machine { nodes: Vec::new(), cores: machine_cores(), local, block_bytes, stripes }, record.is_some()))
        })?;
        machine.nodes = (0..comm.size()).map(|rank| comm.node_of(rank)).collect();
        let syncs_for_node = !machine.local || !machine.nodes[..comm.rank()].contains(&comm.node_of(comm.rank()));
        let (wrote_alone, locks) = Default::default();
        let setup = Setup { file: opened?, path, rank: comm.rank(), hints: Arc::new(hints), wrote_alone, locks };
        let permits = Arc::new(Permits { read: self.read, write: self.write, failed_sync: OnceLock::new() });
        Ok(File {
            worker: None,
            collective: Handle::new(Engine::collective(comm.clone(), machine, setup.clone()), permits.clone())
                .recorded_by(is_recorded.then(|| Recorder::new(comm.clone(), record))),
            independent: Independent { handle: Handle::new(Engine::independent(setup.clone()), permits), setup },
            comm,
            view: View::default(),
            position: 0,
            shared_pointer: None,
            atomic: false,
            syncs_for_node,
            unsynced_directory: None,
            unclaimed: Arc::default(),
        })
    }
}

fn empty(file: &dyn StorageFile) -> io::Result<()> {
    // ext4 takes truncation for the replacement of a file and flushes it on close; a new file is spared that.
    if file.size()? > 0 { file.set_size(0) } else { Ok(()) }
}

pub(super) fn hint_listing(hints: &Result<ResolvedHints>) -> Result<Listing> {
    let listing = hints.as_ref().map_err(Error::clone)?.listing();
    Ok(listing.into_iter().map(|(name, value)| (format!("the hint `{name}`"), value)).collect())
}
