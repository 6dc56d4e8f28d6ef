//! Collective calls whose windows go to a format's own store, and not to a file.

use super::batch::{ReadBatch, WriteBatch};
use crate::Result;
use crate::comm::Communicator;
use crate::engine::{Participant, Report, Statistics, WindowSource, WindowStore};
use crate::storage::BufferPool;
use crate::strategies::Plan;

/// Brings the ranks' pieces of a byte space together in windows, each at one rank, or shares such windows out.
///
/// It is the exchange of a [`File`](crate::File) without the file. A format that makes each window a few whole chunks
/// can encode them where they are assembled, so that no two ranks ever share a chunk. Where ranks overlap, the highest
/// wins, and every call returns the same verdict on all ranks.
///
/// ```
/// use fcoll::strategies::{Plan, Window};
/// use fcoll::{Datatype, FullWindow, Router, WindowStore, WriteBatch};
///
/// /// Windows of four bytes, dealt to two ranks in turn.
/// struct InTurn;
///
/// impl Plan for InTurn {
///     fn aggregators(&self) -> &[usize] {
///         &[0, 1]
///     }
///     fn window_at(&self, offset: u64) -> Window {
///         let number = offset / 4;
///         Window { range: 4 * number..4 * number + 4, aggregator: number as usize % 2, step: number / 2 }
///     }
///     fn next_window(&self, aggregator: usize, offset: u64) -> Option<Window> {
///         [offset, offset + 4].map(|offset| self.window_at(offset)).into_iter().find(|it| it.aggregator == aggregator)
///     }
///     fn windows_per_cycle(&self) -> u64 {
///         1
///     }
/// }
///
/// struct Keep(Vec<u8>);
///
/// impl WindowStore for Keep {
///     fn store(&mut self, window: &mut FullWindow<'_>) -> fcoll::Result<()> {
///         self.0.extend_from_slice(window.bytes_mut());
///         Ok(())
///     }
/// }
///
/// let kept = fcoll::threads::run(2, |comm| -> fcoll::Result<_> {
///     let mut batch = WriteBatch::new();
///     batch.push(comm.rank() as u64, &Datatype::byte().resized(0, 2)?, [b"aceg", b"bdfh"][comm.rank()]);
///     let mut store = Keep(Vec::new());
///     Router::new(&comm)?.write(batch, &InTurn, &mut store)?;
///     Ok(store.0)
/// })?;
/// assert_eq!(kept, [b"abcd", b"efgh"]);
/// # Ok::<(), fcoll::Error>(())
/// ```
pub struct Router {
    participant: Participant,
    pool: BufferPool,
}

impl Router {
    /// A router with a context of its own. Collective.
    pub fn new(comm: &Communicator) -> Result<Self> {
        let participant = Participant::new(comm.duplicate_for("router")?, comm.rank());
        Ok(Self { pool: participant.new_pool(), participant })
    }

    /// Assembles the windows of `plan` that some rank's batch touches, and gives each to `store` on the rank that
    /// aggregates it. Collective, with the same plan on all ranks.
    pub fn write(&mut self, batch: WriteBatch<'_>, plan: &dyn Plan, store: &mut dyn WindowStore) -> Result<Report> {
        let written = self.participant.write_to(batch.0, plan, store, &mut self.pool);
        self.pool.rest();
        written
    }

    /// Has `source` load the windows of `plan` that some rank's batch touches, on the ranks that aggregate them, and
    /// gives every rank its bytes. Collective, with the same plan on all ranks.
    pub fn read(&mut self, batch: ReadBatch<'_>, plan: &dyn Plan, source: &mut dyn WindowSource) -> Result<Report> {
        let read = self.participant.read_from(batch.0, plan, source, &mut self.pool);
        self.pool.rest();
        read
    }

    /// This rank's totals. The time in stores and sources counts as [`Statistics::write`].
    pub fn statistics(&self) -> &Statistics {
        self.participant.statistics()
    }
}

impl std::fmt::Debug for Router {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Router").finish_non_exhaustive()
    }
}
