//! What a dataset needs of a file format.

use std::path::PathBuf;
use std::sync::Arc;

use crate::chunks::Piece;
use crate::schema::Schema;
use crate::storage::{LocalStorage, Storage};
use crate::{ByteOrder, Communicator, File, Hints, OpenOptions, Result, Sink, Source};

/// Where a dataset lies and who opens it. All ranks have agreed on the path.
///
/// Each format has two collective functions that take it and return [`Opened`]: `create(access, schema)`, for a schema
/// that has passed [`Schema::check`], and `open(access, writable)`. A dataset that was created survives a power cut.
/// Opening one for writing removes whatever a crash left beyond its last whole step.
pub(crate) struct Access {
    /// The dataset's own context. Nothing else uses it during a call of the format.
    pub comm: Communicator,
    pub path: PathBuf,
    /// They have been checked.
    pub hints: Hints,
    /// `None` for the ordinary file system.
    pub storage: Option<Arc<dyn Storage>>,
    /// The dimension to take as unlimited, if the file does not say which is.
    pub unlimited: Option<String>,
}

impl Access {
    /// For opening the dataset's file, or a draft of it.
    pub fn file_options(&self) -> OpenOptions {
        let options = File::options().hints(self.hints.clone());
        match &self.storage {
            Some(storage) => options.storage(storage.clone()),
            None => options,
        }
    }

    pub fn storage_or_local(&self) -> Result<Arc<dyn Storage>> {
        match &self.storage {
            Some(storage) => Ok(storage.clone()),
            None => Ok(Arc::new(LocalStorage::new(self.hints.resolve()?.backend))),
        }
    }
}

/// A dataset that a format has created or opened. It is the same on all ranks.
pub(crate) struct Opened {
    /// Pieces name variables by their position in it.
    pub schema: Schema,
    /// The length of the unlimited dimension, or 0 without one.
    pub steps: u64,
    pub file: Box<dyn FormatFile>,
}

/// An open dataset. Every call but the first two is collective, and gives all ranks the same verdict.
///
/// The caller has checked the pieces. Each lies inside its variable and has been converted to that variable's type and
/// byte order. In a write, all ranks name the same variables and steps, each once and in the order of the schema; in a
/// read, every rank names what it likes. Once a call that writes has failed, the file is only dropped, which must not
/// communicate.
pub(crate) trait FormatFile: Send {
    /// How the file holds the numbers of this variable.
    fn byte_order(&self, variable: usize) -> ByteOrder;

    /// The most steps that the file can hold. The caller refuses a write beyond them.
    fn max_steps(&self) -> u64 {
        1 << 62
    }

    /// Lengthens the unlimited dimension to `steps`, if it is shorter, and writes. What no piece covers of the new
    /// steps holds the fill value, also in variables without a piece. Others see the new steps only after a sync.
    fn write(&mut self, pieces: Vec<Piece<Source<'_>>>, steps: u64) -> Result<()>;

    /// Reads, also what was written since the last sync.
    fn read(&mut self, pieces: Vec<Piece<Sink<'_>>>) -> Result<()>;

    /// Makes the data durable, then its index, and then the number of steps.
    fn sync(&mut self) -> Result<()>;

    /// Durably shortens the unlimited dimension to `steps`. Everything written so far has been synced.
    fn truncate(&mut self, steps: u64) -> Result<()>;

    /// Lets the next writer in, before any rank returns. Everything written so far has been synced.
    fn close(self: Box<Self>) -> Result<()>;
}
