//! HDF5 files without parallel HDF5: rank 0 handles the metadata through the serial library, and all ranks write and
//! read contiguous datasets through fcoll.
//!
//! ```
//! use fcoll::formats::hdf5::{Hdf5File, contiguous};
//! use fcoll::Hyperslab;
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("run.h5");
//! fcoll::threads::run(4, |comm| -> fcoll::Result<()> {
//!     let mut file = Hdf5File::create(&comm, &path, |root| {
//!         let step = root.create_group("step")?;
//!         step.new_attr::<f64>().create("time")?.write_scalar(&0.25)?;
//!         contiguous::<f64>(&step).shape([4, 3]).create("density")?;
//!         Ok(())
//!     })?;
//!     let row = Hyperslab::block(&[comm.rank() as u64, 0], &[1, 3]);
//!     file.write_all("step/density", &row, &[comm.rank() as f64; 3])?;
//!     file.close()
//! })?;
//! # Ok::<(), fcoll::Error>(())
//! ```

mod locate;

use std::path::Path;

/// The `hdf5-metno` crate, in the version whose types this module uses.
pub use hdf5_metno as library;
use library::DatasetBuilderEmpty;
use library::dataset::{AllocTime, Layout};
use locate::failed;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::StoredArray;
use crate::array::ToPart;
use crate::{Communicator, File, Report, Result, Sink, Source};

/// Starts a dataset of `T` that all ranks can fill: contiguous, with its space reserved at once. Go on with
/// `.shape(..)` and `.create(name)`.
pub fn contiguous<T: library::H5Type>(group: &library::Group) -> DatasetBuilderEmpty {
    group.new_dataset::<T>().no_chunk().layout(Layout::Contiguous).alloc_time(Some(AllocTime::Early))
}

/// An open HDF5 file. Every call that can fail is collective.
pub struct Hdf5File {
    file: File,
    /// Open for reading, on rank 0 only. The library's lock keeps other writers from moving the datasets.
    metadata: Option<library::File>,
}

impl Hdf5File {
    /// Creates or replaces the file at `path`. `lay_out` runs on rank 0 and makes the groups, attributes and datasets.
    pub fn create(
        comm: &Communicator,
        path: impl AsRef<Path>,
        lay_out: impl FnOnce(&library::File) -> library::Result<()>,
    ) -> Result<Self> {
        // The library truncates. Creating the file here makes `sync` cover its directory entry.
        let file = File::options().read(true).write(true).create(true).open(comm, path)?;
        Self::start(file, |path| edit(library::File::create(path)?, lay_out))
    }

    /// Opens an existing file for reading and writing. `lay_out` runs on rank 0 and may add to it.
    pub fn update(
        comm: &Communicator,
        path: impl AsRef<Path>,
        lay_out: impl FnOnce(&library::File) -> library::Result<()>,
    ) -> Result<Self> {
        let file = File::options().read(true).write(true).open(comm, path)?;
        Self::start(file, |path| edit(library::File::open_rw(path)?, lay_out))
    }

    /// Opens the file at `path` for reading.
    pub fn open(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::start(File::open(comm, path)?, |_| Ok(()))
    }

    fn start(file: File, prepare: impl FnOnce(&Path) -> library::Result<()>) -> Result<Self> {
        let mut metadata = None;
        let opened = file.communicator().on_first_rank("open an HDF5 file", || {
            let opened = prepare(file.path()).and_then(|()| library::File::open(file.path()));
            metadata = Some(opened.map_err(failed)?);
            Ok(())
        });
        opened.map_err(|error| error.in_file(file.path()))?;
        Ok(Self { file, metadata })
    }

    /// Runs `query` on rank 0 and gives every rank its result: attributes, names, or the values of a small dataset.
    pub fn inspect<T: Serialize + DeserializeOwned>(
        &self,
        query: impl FnOnce(&library::File) -> library::Result<T>,
    ) -> Result<T> {
        self.with_metadata("inspect an HDF5 file", "", |metadata| query(metadata).map_err(failed))
    }

    /// Finds the dataset at the path `name`, to learn its shape or to put it in a batch. It must be contiguous.
    pub fn dataset(&self, name: &str) -> Result<StoredArray> {
        self.with_metadata("find an HDF5 dataset", name, |metadata| {
            let array = locate::dataset(metadata, name)?;
            array.check_fits(self.file.size()?)?;
            Ok(array)
        })
    }

    /// Writes the elements `part` of a dataset, which `data` holds in C order. See [`StoredArray`].
    pub fn write_all<'a>(&mut self, name: &str, part: &impl ToPart, data: impl Into<Source<'a>>) -> Result<Report> {
        self.dataset(name)?.write_all(&mut self.file, part, data)
    }

    /// Reads the elements `part` of a dataset into `data`, in C order.
    pub fn read_all<'a>(&mut self, name: &str, part: &impl ToPart, data: impl Into<Sink<'a>>) -> Result<Report> {
        self.dataset(name)?.read_all(&mut self.file, part, data)
    }

    /// The file underneath, for `sync`, hints, statistics, batches and nonblocking calls.
    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Closes the file, as [`File::close`] does.
    pub fn close(self) -> Result<()> {
        // libhdf5's handle closes before the collective close, so that its lock is gone when any rank returns.
        drop(self.metadata);
        self.file.close()
    }

    fn with_metadata<T: Serialize + DeserializeOwned>(
        &self,
        operation: &'static str,
        request: &str,
        work: impl FnOnce(&library::File) -> Result<T>,
    ) -> Result<T> {
        let work = || work(self.metadata.as_ref().expect("rank 0 holds the metadata"));
        let listing = vec![("the dataset".into(), request.into())];
        let verdict = self.file.communicator().settle_alike(operation, Ok(listing), work);
        verdict.map_err(|error| error.in_file(self.file.path()))
    }
}

fn edit(file: library::File, lay_out: impl FnOnce(&library::File) -> library::Result<()>) -> library::Result<()> {
    lay_out(&file)?;
    // Closing alone writes nothing if the caller has kept a handle.
    file.flush()?;
    file.close()
}
