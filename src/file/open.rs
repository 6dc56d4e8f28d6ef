//! Opening a file together.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use super::handle::{Closer, Handle, Independent, Permits};
use super::place::Place;
use super::record::{Record, Recorder};
use super::{File, View};
use crate::comm::{Communicator, Listing, machine_cores};
use crate::engine::{Engine, Setup};
use crate::hints::{Hints, ResolvedHints};
use crate::profile::Opening;
use crate::storage::{LocalStorage, OpenMode, Storage, StorageFile};
use crate::{Error, ErrorKind, Result};

/// Clients of FUSE, SMB and BeeGFS cannot be made to look a name up again, but by default trust it for only a second.
const NAME_CACHE_LIFETIME: Duration = Duration::from_secs(2);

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
    recorded_name: Option<PathBuf>,
}

impl File {
    /// Opens `path` for reading and writing, creating it or **emptying** it. Collective.
    pub fn create(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().read(true).write(true).create(true).truncate(true).open(comm, path)
    }

    /// Opens the existing file `path` for reading only. Collective.
    pub fn open(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::options().read(true).open(comm, path)
    }

    /// Options with everything off: for hints, or to write to a file without emptying it.
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }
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

    /// For a draft: the name that it will get, and by which a recorded pattern should know it.
    pub(crate) fn recorded_as(self, name: PathBuf) -> Self {
        Self { recorded_name: Some(name), ..self }
    }

    /// Opens `path`. Collective.
    ///
    /// # Errors
    /// The same on every rank: if a rank cannot open the file, a hint is wrong, or ranks differ in their arguments.
    pub fn open(&self, comm: &Communicator, path: impl AsRef<Path>) -> Result<File> {
        let path = path.as_ref();
        let mut opening = Opening::begin(&self.hints);
        let comm = comm.duplicate_for("open")?;
        let own = |error: Error| error.on_rank(comm.rank()).in_file(path);
        let hints = self.resolve(Some(path)).map_err(own);
        let listing = self.listing(&hints, path.components().collect::<PathBuf>().display());
        let mut first = None;
        comm.settle_alike("open", listing, || {
            let hints = hints.as_ref().map_err(Error::clone)?;
            first = Some(self.open_first(&*self.place(path, hints).storage, path, hints).map_err(own)?);
            Ok(())
        })?;
        let hints = hints?;
        let place = self.place(path, &hints);
        let opened = first.map_or_else(|| self.open_after_first(&comm, &*place.storage, path), Ok);
        let mut file = self.assemble(comm, opened, path.into(), hints, &mut opening)?;
        if (self.create || self.create_new) && file.comm.rank() == 0 {
            file.unsynced_directory = Some(place.directory());
        }
        file.place = Some(place);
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
        let mut opening = Opening::begin(&self.hints);
        let comm = comm.duplicate_for("open")?;
        let hints = self.resolve(None).map_err(|error| error.on_rank(comm.rank()));
        let inode = file.metadata().map_err(|error| Error::io("inspect the file", &error).on_rank(comm.rank()));
        let name = inode.map(|metadata| format!("<open file, inode {}>", metadata.ino()));
        comm.settle_alike("adopt", name.clone().and_then(|name| self.listing(&hints, name)), || Ok(()))?;
        let hints = hints?;
        let storage = LocalStorage::new(hints.backend);
        let place = Place::of_descriptor(storage, &file);
        let adopted = storage.adopt(file).map_err(|error| Error::io("adopt the file", &error));
        let mut file = self.assemble(comm, adopted, Path::new(&name?).into(), hints, &mut opening)?;
        file.place = place;
        Ok(file)
    }

    fn resolve(&self, path: Option<&Path>) -> Result<ResolvedHints> {
        if !self.write && (!self.read || self.create || self.create_new || self.truncate) {
            return Err(Error::invalid("set `read` or `write` to open a file, and `write` to create or truncate one"));
        }
        path.map_or_else(|| self.hints.resolve(), |path| self.hints.clone().for_file(path).resolve())
    }

    fn listing(&self, hints: &Result<ResolvedHints>, file: impl ToString) -> Result<Listing> {
        let Self { read, write, create, create_new, truncate, .. } = self;
        let mode = format!("read={read} write={write} create={create} create_new={create_new} truncate={truncate}");
        let mut listing = hint_listing(hints)?;
        listing.extend([("the file".into(), file.to_string()), ("the open mode".into(), mode)]);
        Ok(listing)
    }

    fn place(&self, path: &Path, hints: &ResolvedHints) -> Place {
        match &self.storage {
            Some(storage) => Place::custom(storage.clone(), path),
            None => Place::mounted(LocalStorage::new(hints.backend), path),
        }
    }

    /// Rank 0's opening, which creates the file if anybody does.
    fn open_first(&self, storage: &dyn Storage, path: &Path, hints: &ResolvedHints) -> Result<Arc<dyn StorageFile>> {
        let create = self.create || self.create_new;
        let opened = self.open_with_most_access(|mode| {
            storage.open_striped(path, OpenMode { create, exclusive: self.create_new, ..mode }, &hints.striping)
        });
        opened.map_err(|error| Error::io(if create { "create the file" } else { "open the file" }, &error))
    }

    /// Opens the file that rank 0 has just opened.
    fn open_after_first(
        &self,
        comm: &Communicator,
        storage: &dyn Storage,
        path: &Path,
    ) -> Result<Arc<dyn StorageFile>> {
        let is_on_other_node = comm.node_of(comm.rank()) != 0;
        let began = Instant::now();
        loop {
            let error = match self.open_with_most_access(|mode| storage.open(path, mode)) {
                Ok(file) => return Ok(file),
                Err(error) => error,
            };
            let is_unseen = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle);
            if !is_unseen || !is_on_other_node {
                return Err(Error::io("open the file", &error));
            }
            if began.elapsed() > NAME_CACHE_LIFETIME {
                return Err(Error::io("open the file that rank 0 has on its node; is the directory shared?", &error));
            }
            thread::sleep(NAME_CACHE_LIFETIME / 100);
        }
    }

    /// Scattering into holes maps the file, which takes read access even to write.
    fn open_with_most_access<T>(&self, open: impl Fn(OpenMode) -> io::Result<T>) -> io::Result<T> {
        let mode = OpenMode { write: self.write, ..OpenMode::READ };
        match open(mode) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !self.read => {
                open(OpenMode { read: false, ..mode })
            }
            opened => opened,
        }
    }

    /// Something by which ranks can tell that they have the same file, where they must.
    fn identity_of(&self, file: &dyn StorageFile) -> Option<u64> {
        // Nodes may each read a copy on a disk of their own.
        file.identity().filter(|_| self.write || !file.geometry().local)
    }

    fn assemble(
        &self,
        comm: Communicator,
        opened: Result<Arc<dyn StorageFile>>,
        path: Arc<Path>,
        hints: ResolvedHints,
        opening: &mut Opening,
    ) -> Result<File> {
        let own = |error: Error| error.on_rank(comm.rank()).in_file(&*path);
        let opened = opened.map_err(own);
        comm.set_name(path.display());
        let mut record = None;
        let identity = opened.clone().map(|file| self.identity_of(&*file));
        // Every rank plans for rank 0's view of the file system, so that all make the same plan.
        let decide = |identity: Result<_>| -> Result<_> {
            identity.map_err(|error| error.in_file(&*path))?;
            let file = opened.clone()?;
            record = Record::from_environment(self.recorded_name.as_deref().unwrap_or(&path), comm.size())?;
            let ticket = opening.decide()?;
            if self.truncate {
                empty(&*file).map_err(|error| own(Error::io("truncate the file", &error)))?;
            }
            Ok((file.geometry().clone(), machine_cores(), record.is_some(), ticket))
        };
        let (geometry, cores, is_recorded, ticket) = comm.agree("opened", identity, same_file, decide)??;
        let profiling = opening.join(ticket, &comm, &path);
        profiling.describe(|setting| {
            setting.geometry = Some(geometry.clone());
            setting.set_hints(&hints);
        });
        let machine = geometry.machine((0..comm.size()).map(|rank| comm.node_of(rank)).collect(), cores);
        let syncs_for_node = !machine.local || !machine.nodes[..comm.rank()].contains(&comm.node_of(comm.rank()));
        let setup = Setup::new(&comm, opened?, path, hints);
        let permits = Arc::new(Permits { read: self.read, write: self.write, failed_sync: OnceLock::new() });
        let engine = Engine::independent(&machine, setup.clone(), profiling.profiler().is_some());
        let independent = Handle::new(engine, permits.clone(), profiling.clone());
        Ok(File {
            worker: None,
            closer: Closer(independent.clone()),
            collective: Handle::new(Engine::collective(comm.clone(), machine, setup.clone()), permits, profiling)
                .recorded_by(is_recorded.then(|| Recorder::new(comm.clone(), record))),
            independent: Independent { handle: independent, setup },
            comm,
            view: View::default(),
            position: 0,
            shared_pointer: None,
            atomic: false,
            syncs_for_node,
            place: None,
            unsynced_directory: None,
            lock_verdict: None,
            unclaimed: Arc::default(),
        })
    }
}

/// Combines the identities of two ranges of ranks, as far as they are known.
fn same_file(lower: Result<Option<u64>>, higher: Result<Option<u64>>) -> Result<Option<u64>> {
    match (lower?, higher?) {
        (Some(lower), Some(higher)) if lower != higher => {
            let cause = "the name leads to different files on different ranks: \
                         either their nodes do not share the directory, or the file was replaced at that moment";
            Err(Error::new(ErrorKind::Mismatch, cause))
        }
        (lower, higher) => Ok(lower.or(higher)),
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
