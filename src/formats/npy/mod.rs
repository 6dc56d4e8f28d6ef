//! numpy's `.npy` files: one array, written and read by all ranks together.
//!
//! ```
//! use fcoll::formats::npy::{Header, NpyFile};
//! use fcoll::Hyperslab;
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("rows.npy");
//! fcoll::threads::run(4, |comm| -> fcoll::Result<()> {
//!     let row = Hyperslab::block(&[comm.rank() as u64, 0], &[1, 3]);
//!     let mut file = NpyFile::create(&comm, &path, &Header::new("<f8", &[4, 3])?)?;
//!     file.write_all(&row, &[comm.rank() as f64; 3])?;
//!     file.close()?;
//!
//!     let mut column = [0.0; 4];
//!     NpyFile::open(&comm, &path)?.read_all(&Hyperslab::block(&[0, 0], &[4, 1]), &mut column)?;
//!     assert_eq!(column, [0.0, 1.0, 2.0, 3.0]);
//!     Ok(())
//! })?;
//! # Ok::<(), fcoll::Error>(())
//! ```

mod dtype;
mod header;
mod literal;

use std::path::Path;

pub(crate) use dtype::{NumpyType, describe};
pub use header::Header;
pub(crate) use literal::Literal;

use crate::array::ToPart;
use crate::{Communicator, File, Report, Result, Sink, Source, WriteBatch};

/// An open `.npy` file. Every call that can fail is collective.
pub struct NpyFile {
    file: File,
    header: Header,
}

impl NpyFile {
    /// Creates or replaces the file at `path`. Elements that nobody writes are zero.
    pub fn create(comm: &Communicator, path: impl AsRef<Path>, header: &Header) -> Result<Self> {
        // Not truncated yet: ranks that disagree on the header must not cost the user an existing file.
        Self::create_in(File::options().read(true).write(true).create(true).open(comm, path)?, header)
    }

    /// Replaces the contents of a file that is open for writing, perhaps with hints or from an adopted descriptor.
    pub fn create_in(mut file: File, header: &Header) -> Result<Self> {
        let (bytes, header) = header.encode();
        let listing = vec![("the header".into(), header.to_string())];
        let old_size = file.communicator().settle_alike("create an npy file", Ok(listing), || file.size());
        let old_size = old_size.map_err(|error| error.in_file(file.path()))?;
        if old_size > 0 {
            file.set_size(0)?;
        }
        file.set_size(header.array().end_bytes()?)?;
        let mut batch = WriteBatch::new();
        if file.communicator().rank() == 0 {
            batch.push_at(0, &bytes);
        }
        file.write_batch_all(batch)?;
        Ok(Self { file, header })
    }

    /// Opens the file at `path` for reading.
    pub fn open(comm: &Communicator, path: impl AsRef<Path>) -> Result<Self> {
        Self::open_in(File::open(comm, path)?)
    }

    /// Reads the header of an open file. If that is open for writing too, the array can be changed in place.
    pub fn open_in(file: File) -> Result<Self> {
        let header = file.communicator().on_first_rank("open an npy file", || Header::read(&file));
        Ok(Self { header: header.map_err(|error| error.in_file(file.path()))?, file })
    }

    /// The type, shape and order of the array.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Writes the elements `part`, which `data` holds in C order. See [`StoredArray`](super::StoredArray).
    pub fn write_all<'a>(&mut self, part: &impl ToPart, data: impl Into<Source<'a>>) -> Result<Report> {
        self.header.array().write_all(&mut self.file, part, data)
    }

    /// Reads the elements `part` into `data`, in C order.
    pub fn read_all<'a>(&mut self, part: &impl ToPart, data: impl Into<Sink<'a>>) -> Result<Report> {
        self.header.array().read_all(&mut self.file, part, data)
    }

    /// The file underneath, for `sync`, statistics, batches and nonblocking calls.
    pub fn file(&mut self) -> &mut File {
        &mut self.file
    }

    /// Closes the file, as [`File::close`] does.
    pub fn close(self) -> Result<()> {
        self.file.close()
    }
}
