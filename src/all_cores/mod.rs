//! Checkpoints, datasets and files for a program that has no ranks.

mod deal;
mod together;
mod workers;

use std::ops::Deref;
use std::{mem, thread};

use deal::{Lists, RestoreShare, deal, deal_restore, deal_state};
use together::together;

use crate::array::{Part, Restore, Share, State};
use crate::buffer::End;
use crate::checkpoint::{Checkpoint, Latest, Series};
use crate::dataset::Dataset;
use crate::file::{Batch, Memory};
use crate::{Communicator, Error, File, Result, Sink, Source, threads};

/// More threads than any machine has cores, and fewer than it can start.
const MAX_THREADS: usize = 4096;

/// A [`Series`], [`Checkpoint`], [`Dataset`] or [`File`] that one thread calls, and all cores work on.
///
/// It is for programs that hold whole arrays or lists of blocks, such as those built on rayon. Each call deals the
/// arrays out, without a copy, to threads of fcoll's own. It takes none from the program's pool, so it may be made
/// from within that. Whatever only looks something up, such as [`Dataset::steps`], is reached through `Deref`.
///
/// ```
/// use fcoll::AllCores;
/// use fcoll::checkpoint::{Part, Restore, Series, State};
/// # let directory = tempfile::tempdir()?;
///
/// let whole = Part::all(&[512, 512]);
/// let mut field = vec![1.0_f64; 512 * 512];
/// let mut series = AllCores::open(|comm| Series::open(comm, &directory))?;
/// series.save(7, State::new().array("field", &whole, &field))?;
/// series.checkpoint(7)?.restore(Restore::new().array("field", &whole, &mut field))?;
/// # Ok::<(), fcoll::Error>(())
/// ```
#[derive(Debug)]
pub struct AllCores<T: Send> {
    /// One for each thread, in rank order. Empty only on the way out.
    handles: Vec<T>,
}

impl<T: Send> AllCores<T> {
    /// Opens something on one thread for each core that this process may use. `open` runs on all of them, with the
    /// communicator to pass on.
    pub fn open(open: impl Fn(&Communicator) -> Result<T> + Sync) -> Result<Self> {
        Self::open_on(thread::available_parallelism().map_or(1, usize::from), open)
    }

    /// Like [`open`](Self::open), on so many threads.
    pub fn open_on(threads: usize, open: impl Fn(&Communicator) -> Result<T> + Sync) -> Result<Self> {
        if !(1..=MAX_THREADS).contains(&threads) {
            return Err(Error::invalid(format!("cannot use {threads} threads: give 1 to {MAX_THREADS}")));
        }
        let handles = on_threads(threads::communicators(threads), |comm| open(&comm))?;
        Ok(Self { handles })
    }

    /// Makes a collective call, and returns what it gives the first thread.
    fn call<R: Send>(&mut self, call: impl Fn(&mut T) -> Result<R> + Sync) -> Result<R> {
        Ok(on_threads(self.handles.iter_mut(), call)?.swap_remove(0))
    }

    /// Makes a collective call in which each thread has a share of its own.
    fn call_with<S: Send>(&mut self, shares: Vec<S>, call: impl Fn(&mut T, S) -> Result<()> + Sync) -> Result<()> {
        on_threads(self.handles.iter_mut().zip(shares), |(handle, share)| call(handle, share)).map(drop)
    }

    fn read_with(
        &mut self,
        request: Restore<'_>,
        read: impl Fn(&mut T, Restore<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        // A request may hold closures that must stay on this thread, so the first share is of another type.
        let (own_request, shares) = deal_restore(request, self.handles.len());
        let (own, others) = self.handles.split_first_mut().expect("there is a thread");
        let read_share = |(handle, share): (&mut T, RestoreShare<'_>)| read(handle, share.into_request());
        together(|| read(own, own_request), others.iter_mut().zip(shares), read_share).map(drop)
    }

    fn close_with(mut self, close: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
        on_threads(mem::take(&mut self.handles), close).map(drop)
    }
}

/// Runs `job` on all of `inputs` at once. There is at least one.
fn on_threads<I: Send, R: Send>(
    inputs: impl IntoIterator<Item = I>,
    job: impl Fn(I) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut inputs = inputs.into_iter();
    let first = inputs.next().expect("there is a thread");
    together(|| job(first), inputs, &job)
}

impl AllCores<Series> {
    /// See [`Series::save`]. A [per-rank](State::per_rank) list is saved as a plain array.
    pub fn save(&mut self, step: u64, state: State<'_>) -> Result<()> {
        let shares = deal_state(state, self.handles.len(), Lists::AsArrays);
        self.call_with(shares, |series, share| series.save(step, share))
    }

    /// See [`Series::save_in_background`].
    pub fn save_in_background(&mut self, step: u64, state: State<'_>) -> Result<()> {
        let shares = deal_state(state, self.handles.len(), Lists::AsArrays);
        self.call_with(shares, |series, share| series.save_in_background(step, share))
    }

    /// See [`Series::steps`].
    pub fn steps(&mut self) -> Result<Vec<u64>> {
        self.call(Series::steps)
    }

    /// See [`Series::checkpoint`].
    pub fn checkpoint(&mut self, step: u64) -> Result<AllCores<Checkpoint>> {
        Ok(AllCores { handles: on_threads(self.handles.iter_mut(), |series| series.checkpoint(step))? })
    }

    /// Finds the newest intact checkpoint, as [`Series::latest`] does, by checking all of it. Restore from it through
    /// [`checkpoint`](Self::checkpoint).
    pub fn latest(&mut self) -> Result<Option<Latest<()>>> {
        self.call(|series| series.latest(|_| Ok(())))
    }

    /// See [`Series::wait`].
    pub fn wait(&mut self) -> Result<()> {
        self.call(Series::wait)
    }

    /// See [`Series::close`].
    pub fn close(self) -> Result<()> {
        self.close_with(Series::close)
    }
}

impl AllCores<Checkpoint> {
    /// See [`Checkpoint::restore`]. A [per-rank](Restore::per_rank) list comes back whole.
    pub fn restore(&mut self, request: Restore<'_>) -> Result<()> {
        self.read_with(request, Checkpoint::restore)
    }

    /// See [`Checkpoint::verify`].
    pub fn verify(&mut self) -> Result<()> {
        self.call(Checkpoint::verify)
    }
}

impl AllCores<Dataset> {
    /// See [`Dataset::append`].
    pub fn append(&mut self, state: State<'_>) -> Result<()> {
        self.write_with(state, Dataset::append)
    }

    /// See [`Dataset::append_in_background`].
    pub fn append_in_background(&mut self, state: State<'_>) -> Result<()> {
        self.write_with(state, Dataset::append_in_background)
    }

    /// See [`Dataset::write`].
    pub fn write(&mut self, state: State<'_>) -> Result<()> {
        self.write_with(state, Dataset::write)
    }

    /// See [`Dataset::write_at`].
    pub fn write_at(&mut self, step: u64, state: State<'_>) -> Result<()> {
        self.write_with(state, |dataset, share| dataset.write_at(step, share))
    }

    /// See [`Dataset::read`].
    pub fn read(&mut self, request: Restore<'_>) -> Result<()> {
        self.read_with(request, Dataset::read)
    }

    /// See [`Dataset::read_at`].
    pub fn read_at(&mut self, step: u64, request: Restore<'_>) -> Result<()> {
        self.read_with(request, |dataset, share| dataset.read_at(step, share))
    }

    /// See [`Dataset::wait`].
    pub fn wait(&mut self) -> Result<()> {
        self.call(Dataset::wait)
    }

    /// See [`Dataset::sync`].
    pub fn sync(&mut self) -> Result<()> {
        self.call(Dataset::sync)
    }

    /// See [`Dataset::truncate`].
    pub fn truncate(&mut self, steps: u64) -> Result<()> {
        self.call(|dataset| dataset.truncate(steps))
    }

    /// See [`Dataset::close`].
    pub fn close(self) -> Result<()> {
        self.close_with(Dataset::close)
    }

    fn write_with(
        &mut self,
        state: State<'_>,
        write: impl Fn(&mut Dataset, State<'_>) -> Result<()> + Sync,
    ) -> Result<()> {
        let shares = deal_state(state, self.handles.len(), Lists::OnFirstRank);
        self.call_with(shares, write)
    }
}

impl AllCores<File> {
    /// Writes `part` of an array that the file holds from `offset_bytes` on, in C order and without padding. There is
    /// one buffer for each block of the part, so `[&data]` for a whole array.
    pub fn write_array<'a>(
        &mut self,
        offset_bytes: u64,
        part: &Part,
        buffers: impl IntoIterator<Item: Into<Source<'a>>>,
    ) -> Result<()> {
        let shares = self.deal_buffers(part, buffers.into_iter().map(Into::into).collect())?;
        self.call_with(shares, |file, share| file.write_batch_all(batch_of(offset_bytes, share)).map(drop))
    }

    /// The reverse of [`write_array`](Self::write_array). Returns the bytes read, which are fewer than the part has
    /// if the file ends first.
    pub fn read_array<'a>(
        &mut self,
        offset_bytes: u64,
        part: &Part,
        buffers: impl IntoIterator<Item: Into<Sink<'a>>>,
    ) -> Result<u64> {
        let shares = self.deal_buffers(part, buffers.into_iter().map(Into::into).collect())?;
        let read = |(file, share): (&mut File, _)| file.read_batch_all(batch_of(offset_bytes, share));
        let reports = on_threads(self.handles.iter_mut().zip(shares), read)?;
        Ok(reports.iter().map(|report| report.bytes).sum())
    }

    /// See [`File::sync`].
    pub fn sync(&mut self) -> Result<()> {
        self.call(File::sync)
    }

    /// See [`File::close`].
    pub fn close(self) -> Result<()> {
        self.close_with(File::close)
    }

    fn deal_buffers<M: End>(&self, part: &Part, buffers: Vec<M>) -> Result<Vec<Share<M>>> {
        // Without a block, nothing depends on the type.
        let element = buffers.first().map_or(Ok(crate::ElementType::of::<u8>()), End::stream_type);
        let share = element.and_then(|element| Share::of_blocks(part, element, buffers));
        share.and_then(|share| deal(share, self.handles.len(), 0)).map_err(|error| error.in_file(self.path()))
    }
}

fn batch_of<'a, M: End + Memory<'a>>(offset_bytes: u64, share: Share<M>) -> Batch<'a, M> {
    let mut batch = Batch::new();
    match share.into_packed_entries() {
        Ok(entries) => entries.into_iter().for_each(|entry| batch.push(offset_bytes, &entry.file_type, entry.data)),
        Err(error) => batch.fail(error),
    }
    batch
}

impl<T: Send> Deref for AllCores<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.handles[0]
    }
}

impl<T: Send> Drop for AllCores<T> {
    /// A dataset that is dropped syncs, for which all its handles must go at the same time.
    fn drop(&mut self) {
        if !self.handles.is_empty() {
            let _ = on_threads(mem::take(&mut self.handles), |handle| {
                drop(handle);
                Ok(())
            });
        }
    }
}
