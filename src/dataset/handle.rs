//! An open dataset, and the calls on it.

use std::fmt;
use std::path::{Path, PathBuf};

use super::formats::Format;
use super::reading::Read;
use super::session::Session;
use super::variables::Variables;
use super::writing::{Copied, Write};
use crate::array::{Misfits, Restore, State};
use crate::formats::format::{Access, Opened};
use crate::profile::{CallKind, Cause, Profiling};
use crate::schema::Schema;
use crate::{Error, Result};

/// Variables over named dimensions, in a file or a Zarr store that all ranks have open.
///
/// Every call that returns a `Result` is collective unless it says otherwise, and gives all ranks the same verdict. A
/// call whose arguments are refused changes nothing. After a write has failed in storage, every later call fails too,
/// and the dataset opens with the steps of its last sync.
///
/// # Panics
/// Dropping a dataset on all ranks closes it, and panics if that fails, since nobody else would hear of it.
/// [`close`](Self::close) returns the error instead.
pub struct Dataset {
    session: Session,
    path: PathBuf,
    format: Format,
    variables: Variables,
    steps: u64,
    max_steps: u64,
    is_writable: bool,
    profiling: Profiling,
}

impl Dataset {
    pub(super) fn new(access: Access, format: Format, opened: Opened, is_writable: bool, profiling: Profiling) -> Self {
        let Opened { schema, steps, file } = opened;
        let variables = Variables::new(schema, |variable| file.byte_order(variable));
        let max_steps = file.max_steps();
        let session = Session::new(access.comm, file);
        Self { session, path: access.path, format, variables, steps, max_steps, is_writable, profiling }
    }

    /// What the dataset holds.
    pub fn schema(&self) -> &Schema {
        &self.variables.schema
    }

    /// How it is stored.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The length of the unlimited dimension, or 0 without one. It counts the steps that are not synced yet, and does
    /// not follow another program that is still appending.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// The present shape of a variable. Not collective.
    pub fn shape(&self, variable: &str) -> Result<Vec<u64>> {
        Ok(self.variables.find(variable).map_err(|error| error.in_file(&self.path))?.variable.shape(self.steps))
    }

    /// Adds a step, or several if the parts have the unlimited dimension too. What `state` leaves out of it holds the
    /// fill value. Variables without steps may come along.
    pub fn append(&mut self, state: State<'_>) -> Result<()> {
        self.call(CallKind::CollectiveWrite, |dataset| {
            let write = dataset.agree_to_append(state)?;
            dataset.write_now(write)
        })
    }

    /// Like [`append`](Self::append), but returns once the state is copied. The next call waits for the write, and
    /// returns its failure.
    ///
    /// Under an MPI without `MPI_THREAD_MULTIPLE`, it writes before it returns.
    pub fn append_in_background(&mut self, state: State<'_>) -> Result<()> {
        if !self.session.comm.allows_worker_threads() {
            return self.append(state);
        }
        self.call(CallKind::Other, |dataset| {
            let Write { pieces, end_step } = dataset.agree_to_append(state)?;
            let steps = dataset.steps_after(end_step)?;
            let copied = Copied::of(pieces).map_err(|error| dataset.session.abort(error))?;
            let profiling = dataset.profiling.clone();
            dataset.session.change_in_background(move |file| {
                profiling.measure(CallKind::CollectiveWrite, Cause::Storage, || file.write(copied.pieces(), steps))
            })?;
            dataset.steps = steps;
            Ok(())
        })
    }

    /// Writes parts of variables without steps, or of all steps from the first. Other elements keep their values, and
    /// where parts overlap, the highest rank wins. Every rank names the same variables, if only with an empty part.
    pub fn write(&mut self, state: State<'_>) -> Result<()> {
        self.call(CallKind::CollectiveWrite, |dataset| {
            let write = dataset.agree_to_write(0, state)?;
            let variables = &dataset.schema().variables;
            for piece in &write.pieces {
                let variable = &variables[piece.variable];
                if piece.share.part.whole().len() < variable.lengths.len() {
                    let cause = "the part is one of a single step; `append` adds it, and `write_at` says which it is";
                    return Err(Error::invalid(cause).context(format_args!("variable {:?}", variable.name)));
                }
            }
            dataset.write_now(write)
        })
    }

    /// Like [`write`](Self::write), into `step` or, if the parts have the unlimited dimension too, from there on. The
    /// dataset grows if need be.
    pub fn write_at(&mut self, step: u64, state: State<'_>) -> Result<()> {
        self.call(CallKind::CollectiveWrite, |dataset| {
            let write = dataset.agree_to_write(step, state)?;
            dataset.write_now(write)
        })
    }

    /// Reads parts of whole variables, converting their numbers if need be. Ranks may want different variables.
    pub fn read(&mut self, request: Restore<'_>) -> Result<()> {
        self.call(CallKind::CollectiveRead, |dataset| dataset.read_from(None, request))
    }

    /// Like [`read`](Self::read), from `step` or, if the parts have the unlimited dimension too, from there on.
    pub fn read_at(&mut self, step: u64, request: Restore<'_>) -> Result<()> {
        self.call(CallKind::CollectiveRead, |dataset| dataset.read_from(Some(step), request))
    }

    /// Waits for the background append, if there is one, and returns its verdict. Not collective.
    pub fn wait(&mut self) -> Result<()> {
        self.session.wait().map_err(|error| error.in_file(&self.path))
    }

    /// Makes everything so far survive a power cut, and shows the new steps to readers.
    pub fn sync(&mut self) -> Result<()> {
        self.call(CallKind::Sync, |dataset| {
            dataset.session.comm.all_succeed("sync a dataset", Ok(()))?;
            dataset.session.sync()
        })
    }

    /// Durably cuts the dataset back to its first `steps` steps, as a run does that resumes from a checkpoint.
    pub fn truncate(&mut self, steps: u64) -> Result<()> {
        self.call(CallKind::Other, |dataset| {
            let listing = dataset.check_writable().map(|()| vec![("the steps to keep".into(), steps.to_string())]);
            dataset.session.comm.settle_alike("truncate a dataset", listing, || Ok(()))?;
            if steps > dataset.steps {
                return Err(Error::invalid(format!("cannot keep {steps} steps; the dataset has {}", dataset.steps)));
            }
            dataset.session.sync()?;
            if steps < dataset.steps {
                dataset.session.change(|file| file.truncate(steps))?;
                dataset.steps = steps;
            }
            dataset.session.sync()
        })
    }

    /// Syncs, and lets the next writer in.
    pub fn close(mut self) -> Result<()> {
        let closed = self.profiling.measure(CallKind::Close, Cause::Storage, || self.session.close());
        closed.map(|()| self.profiling.close(&self.session.comm)).map_err(|error| error.in_file(&self.path))
    }

    /// The path that it was opened with.
    pub fn path(&self) -> &Path {
        &self.path
    }

    fn call(&mut self, kind: CallKind, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        // A write in the background counts its own time.
        self.wait()?;
        let profiling = self.profiling.clone();
        let outcome = profiling.measure(kind, Cause::Copy, || self.session.begin_call().and_then(|()| body(self)));
        outcome.map_err(|error| error.in_file(&self.path))
    }

    fn check_writable(&self) -> Result<()> {
        if self.is_writable {
            Ok(())
        } else {
            Err(Error::invalid("the dataset was opened to read; see `open_to_append`"))
        }
    }

    fn agree_to_write<'a>(&self, first_step: u64, state: State<'a>) -> Result<Write<'a>> {
        let write = Write::agree(&self.session.comm, &self.variables, first_step, state)?;
        self.check_writable().map(|()| write)
    }

    fn agree_to_append<'a>(&self, state: State<'a>) -> Result<Write<'a>> {
        let mut write = self.agree_to_write(self.steps, state)?;
        if self.schema().unlimited_dimension().is_none() {
            return Err(Error::invalid("the dataset has no unlimited dimension to append along"));
        }
        // Parts with steps say how many are added, even if that is none.
        if !write.pieces.iter().any(|piece| self.schema().variables[piece.variable].has_steps()) {
            write.end_step = self.steps + 1;
        }
        Ok(write)
    }

    /// How many steps there are after a write of the steps before `end_step`.
    fn steps_after(&self, end_step: u64) -> Result<u64> {
        if end_step > self.max_steps {
            return Err(Error::invalid(format!("step {} is past the limit of {} steps", end_step - 1, self.max_steps)));
        }
        Ok(self.steps.max(end_step))
    }

    fn write_now(&mut self, write: Write<'_>) -> Result<()> {
        let steps = self.steps_after(write.end_step)?;
        self.session.change(|file| file.write(write.pieces, steps))?;
        self.steps = steps;
        Ok(())
    }

    fn read_from(&mut self, step: Option<u64>, request: Restore<'_>) -> Result<()> {
        let comm = self.session.comm.clone();
        let own = |error: Error| error.on_rank(comm.rank());
        let misfits = Misfits::default();
        let read = Read { comm: &comm, variables: &self.variables, steps: self.steps, step, misfits: &misfits };
        let pieces = read.pieces(request).map_err(own);
        comm.all_succeed("read from a dataset", pieces.as_ref().map(drop).map_err(Error::clone))?;
        self.session.read(|file| file.read(pieces?))?;
        comm.all_succeed("convert what was read", misfits.verdict().map_err(own))
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset").field("path", &self.path).field("steps", &self.steps).finish_non_exhaustive()
    }
}
