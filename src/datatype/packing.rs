//! What users can do with a datatype without a file: list its pieces, pack and unpack.

use std::collections::VecDeque;
use std::iter::FusedIterator;

use bytemuck::Pod;

use super::{Datatype, Layout, Run, checked};
use crate::{Error, Result};

impl Datatype {
    /// The (offset, length) pairs of `count` copies, in stream order, with adjacent pieces joined.
    ///
    /// The pairs are made as they are asked for, in constant memory.
    pub fn flatten(&self, count: u64) -> Result<Pieces> {
        Ok(Pieces { layout: Layout::new(self, count, 0)?, position: 0, runs: VecDeque::new() })
    }

    /// Copies the bytes that `count` copies name in `memory` to the start of `packed`, and returns their number.
    ///
    /// Offset 0 of the datatype is byte `origin_bytes` of `memory`. Fails if either slice is too short.
    pub fn pack<T: Pod>(&self, count: u64, memory: &[T], origin_bytes: u64, packed: &mut [u8]) -> Result<usize> {
        let memory: &[u8] = bytemuck::cast_slice(memory);
        let layout = self.layout_within(count, origin_bytes, memory.len(), packed.len())?;
        layout.pack(0..layout.size(), memory.into(), 0, &mut packed[..layout.size() as usize]);
        Ok(layout.size() as usize)
    }

    /// The reverse of [`pack`](Self::pack). Bytes of `memory` that the datatype does not name are left alone; one that
    /// it names twice gets the later value.
    pub fn unpack<T: Pod>(&self, count: u64, packed: &[u8], memory: &mut [T], origin_bytes: u64) -> Result<usize> {
        let memory: &mut [u8] = bytemuck::cast_slice_mut(memory);
        let layout = self.layout_within(count, origin_bytes, memory.len(), packed.len())?;
        layout.unpack(0..layout.size(), &packed[..layout.size() as usize], &mut memory.into(), 0);
        Ok(layout.size() as usize)
    }

    fn layout_within(&self, count: u64, origin_bytes: u64, memory_bytes: usize, packed_bytes: usize) -> Result<Layout> {
        let layout = Layout::new(self, count, checked(i64::try_from(origin_bytes).ok())?)?;
        let (bounds, size) = (layout.bounds(), layout.size());
        if bounds.start < 0 || bounds.end as u64 > memory_bytes as u64 {
            return Err(Error::invalid(format!(
                "the datatype names bytes {bounds:?} of a buffer of {memory_bytes} bytes"
            )));
        }
        if size > packed_bytes as u64 {
            return Err(Error::invalid(format!("the data is {size} bytes, but the packed buffer has {packed_bytes}")));
        }
        Ok(layout)
    }
}

/// The iterator of [`Datatype::flatten`]: an offset and a length, in bytes, for each piece.
#[derive(Clone, Debug)]
pub struct Pieces {
    layout: Layout,
    /// How much of the stream has gone into `runs`.
    position: u64,
    runs: VecDeque<Run>,
}

impl Pieces {
    /// One seek serves this much of the stream, which bounds the runs in hand.
    const BATCH_BYTES: u64 = 4096;

    /// Takes the next piece, if it starts at `wanted` or nothing is wanted.
    #[inline]
    fn take_piece(&mut self, wanted: Option<i64>) -> Option<(i64, u64)> {
        if self.runs.is_empty() {
            self.refill();
        }
        let run = self.runs.front_mut().filter(|run| wanted.is_none_or(|offset| offset == run.offset))?;
        let piece = (run.offset, run.len);
        if run.count > 1 {
            run.count -= 1;
            run.offset += run.stride;
        } else {
            self.runs.pop_front();
        }
        Some(piece)
    }

    fn refill(&mut self) {
        let left = self.layout.size() - self.position;
        if left > 0 {
            let end = self.position + self.layout.piece_at(self.position).1.max(Self::BATCH_BYTES).min(left);
            self.layout.for_each_run(self.position..end, |run| self.runs.push_back(run));
            self.position = end;
        }
    }
}

impl Iterator for Pieces {
    type Item = (i64, u64);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (offset, mut len) = self.take_piece(None)?;
        while let Some((_, more)) = self.take_piece(Some(offset + len as i64)) {
            len += more;
        }
        Some((offset, len))
    }
}

impl FusedIterator for Pieces {}
