//! The elements of an index map, which pass through a copy that has them in the order of a chunk.

use std::ops::Range;

use super::grid::ChunkGrid;
use crate::{Datatype, IndexMap, Result, Sink, Source};

pub(super) struct Mapped<M> {
    data: M,
    /// By chunk, and ascending within each.
    runs: Vec<Run>,
    /// The runs of each chunk that the map touches.
    fragments: Vec<Range<usize>>,
    /// How many fragments a read has still to scatter.
    unread: usize,
}

/// Elements that are adjacent both in a chunk and in the map's stream.
struct Run {
    chunk: u64,
    stream_start: u64,
    /// A chunk has at most 1 GiB.
    chunk_offset: u32,
    len_bytes: u32,
}

impl Run {
    fn stream(&self) -> Range<u64> {
        self.stream_start..self.stream_start + u64::from(self.len_bytes)
    }
}

impl<M> Mapped<M> {
    pub fn new(grid: &ChunkGrid, first_step: u64, map: &IndexMap, data: M) -> Self {
        let (shape, element_bytes) = (grid.shape(), grid.element_bytes());
        let first_element = first_step * shape.iter().skip(1).product::<u64>();
        let mut index = vec![0; shape.len()];
        let mut runs: Vec<Run> = Vec::new();
        for (position, element) in (0..).zip(map.indices()) {
            let mut rest = first_element + element.cast_unsigned();
            let (mut chunk_offset, mut pitch_bytes) = (0, element_bytes);
            for axis in (0..shape.len()).rev() {
                index[axis] = rest % shape[axis];
                rest /= shape[axis];
                chunk_offset += index[axis] % grid.chunk_shape()[axis] * pitch_bytes;
                pitch_bytes *= grid.chunk_shape()[axis];
            }
            let (chunk, chunk_offset, len_bytes) = (grid.chunk_at(&index), chunk_offset as u32, element_bytes as u32);
            match runs.last_mut() {
                Some(run) if run.chunk == chunk && run.chunk_offset + run.len_bytes == chunk_offset => {
                    run.len_bytes += len_bytes;
                }
                _ => runs.push(Run { chunk, stream_start: position * element_bytes, chunk_offset, len_bytes }),
            }
        }
        runs.sort_unstable_by_key(|run| (run.chunk, run.chunk_offset));
        let mut fragments: Vec<Range<usize>> = Vec::new();
        for of_one_chunk in runs.chunk_by(|a, b| a.chunk == b.chunk) {
            let start = fragments.last().map_or(0, |last| last.end);
            fragments.push(start..start + of_one_chunk.len());
        }
        Self { data, runs, unread: fragments.len(), fragments }
    }

    /// The chunk of each fragment, and the fragment's bytes.
    pub fn chunks(&self) -> impl Iterator<Item = (u64, u64)> {
        let of_runs = |runs: &[Run]| (runs[0].chunk, runs.iter().map(|run| u64::from(run.len_bytes)).sum());
        self.fragments.iter().map(move |runs| of_runs(&self.runs[runs.clone()]))
    }

    /// The bytes of its chunk that a fragment has.
    pub fn layout(&self, fragment: usize) -> Result<Datatype> {
        let runs = &self.runs[self.fragments[fragment].clone()];
        Datatype::byte().hindexed_from(runs.iter().map(|run| (run.len_bytes.into(), run.chunk_offset.into())))
    }
}

impl Mapped<Source<'_>> {
    /// Packs a fragment into `copy`, and returns that.
    pub fn gather<'c>(&self, fragment: usize, copy: &'c mut [u8]) -> Result<Source<'c>> {
        let mut rest = &mut *copy;
        for run in &self.runs[self.fragments[fragment].clone()] {
            self.data.pack(run.stream(), rest.split_off_mut(..run.len_bytes as usize).expect("the copy holds all"))?;
        }
        Ok(Source::from(&*copy))
    }
}

impl Mapped<Sink<'_>> {
    pub fn scatter(&mut self, fragment: usize, mut copy: &[u8]) -> Result<()> {
        for run in &self.runs[self.fragments[fragment].clone()] {
            self.data.unpack(run.stream_start, copy.split_off(..run.len_bytes as usize).expect("the copy holds all"));
        }
        self.unread -= 1;
        if self.unread > 0 {
            return Ok(());
        }
        self.data.finish(self.runs.iter().map(|run| u64::from(run.len_bytes)).sum())
    }
}
