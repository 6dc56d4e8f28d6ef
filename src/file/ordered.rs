//! Ordered calls: ranks of uneven sizes follow one another, at offsets from an exclusive scan.

use super::File;
use super::batch::{Batch, Memory};
use crate::buffer::{Sink, Source};
use crate::engine::Report;
use crate::{Error, ErrorKind, Result};

/// Where an ordered call put the ranks. Positions count bytes of the view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Ordered {
    /// Where this rank's data starts.
    pub position: u64,
    /// Just after the last byte of any rank, the same on all.
    pub end: u64,
    /// What this rank moved.
    pub report: Report,
}

impl File {
    /// Writes the ranks' data one after another from `position` on, each starting on a multiple of `alignment_bytes`
    /// (1 for none). The padding is not written, and the pointer does not move. Collective, with the same position,
    /// alignment and view on all ranks.
    pub fn write_ordered<'a>(
        &mut self,
        position: u64,
        alignment_bytes: u64,
        data: impl Into<Source<'a>>,
    ) -> Result<Ordered> {
        self.run_ordered(position, alignment_bytes, data.into())
    }

    /// Reads what [`write_ordered`](Self::write_ordered) wrote, given buffers of the same sizes.
    pub fn read_ordered<'a>(
        &mut self,
        position: u64,
        alignment_bytes: u64,
        data: impl Into<Sink<'a>>,
    ) -> Result<Ordered> {
        self.run_ordered(position, alignment_bytes, data.into())
    }

    fn run_ordered<'a, M: Memory<'a>>(&mut self, start: u64, alignment_bytes: u64, data: M) -> Result<Ordered> {
        self.finish_requests();
        // A bad buffer counts as empty here and an overflow saturates; the batch then refuses both.
        let len_bytes = data.stream_bytes().unwrap_or(0);
        let align = |bytes: u64| bytes.checked_next_multiple_of(alignment_bytes.max(1)).unwrap_or(u64::MAX);
        let in_file = |error: Error| error.in_file(self.path());
        let before = self.comm.exclusive_scan(align(len_bytes), u64::saturating_add).map_err(in_file)?;
        let position = align(start).saturating_add(before.unwrap_or(0));
        let own_end = if len_bytes > 0 { position.saturating_add(len_bytes) } else { start };
        let (arguments, end) = self
            .comm
            .allreduce((Some((start, alignment_bytes)), own_end), |lower, higher| {
                (lower.0.filter(|_| lower.0 == higher.0), lower.1.max(higher.1))
            })
            .map_err(in_file)?;
        let mut batch = Batch::<M>::single(&self.view, position, data);
        if arguments.is_none() {
            batch.fail(Error::new(ErrorKind::Mismatch, "ranks differ on the position or alignment of an ordered call"));
        } else if alignment_bytes == 0 {
            batch.fail(Error::invalid("the alignment of an ordered call is at least 1"));
        }
        Ok(Ordered { position, end, report: self.run_collective(batch)? })
    }
}
