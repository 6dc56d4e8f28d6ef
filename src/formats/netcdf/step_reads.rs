//! Reading step after step, with the next steps on their way meanwhile.
//!
//! A call of the engine ends before the next begins, so the disk would idle between two steps. Chunks are read ahead,
//! and a stretch of a record is a chunk without a codec.

use std::sync::Arc;

use super::layout::Layout;
use crate::buffer::End;
use crate::chunks::{Chunk, ChunkGrid, ChunkStore, ChunkedArray, Chunks, Encode, Encoded, Piece, Place, ReadAhead};
use crate::codec::Pipeline;
use crate::schema::{Schema, Variable};
use crate::storage::StorageFile;
use crate::strategies::Direction;
use crate::{Communicator, Error, File, Hints, Result, Sink};

/// The longest stretch that is one chunk.
const CHUNK_BYTES: u64 = 1 << 20;
/// The page cache reads far enough ahead of a shorter call.
pub(super) const LEAST_CALL_BYTES: u64 = 256 << 10;
/// A call that gives each rank more than this keeps the disk busy by itself, and the engine copies less.
const MOST_RANK_BYTES: u64 = 16 << 20;

pub(super) struct StepReads {
    comm: Communicator,
    chunks: Chunks,
    records: Records,
}

/// The file as a store of chunks.
struct Records {
    file: Arc<dyn StorageFile>,
    /// For each of the schema's variables, if it has steps.
    variables: Vec<Option<InRecord>>,
    record_bytes: u64,
    read_ahead: ReadAhead,
    /// A chunk at the edge of its variable, made as long as the others.
    padded: Vec<u8>,
}

struct InRecord {
    grid: ChunkGrid,
    element_bytes: u64,
    /// Where its first step begins.
    offset: u64,
    step_bytes: u64,
}

impl StepReads {
    /// For a file that nobody writes through this handle. `positions` are those of the variables in the layout.
    /// Collective.
    pub fn new(
        file: &File,
        hints: &Hints,
        schema: &Schema,
        steps: u64,
        layout: &Layout,
        positions: impl Iterator<Item = usize>,
    ) -> Result<Self> {
        let (mut arrays, mut variables) = (Vec::new(), Vec::new());
        for (variable, position) in schema.variables().iter().zip(positions) {
            let (slab, element_bytes) = (&layout.slabs[position], variable.element().size_bytes());
            let grid = ChunkGrid::new(&variable.shape(steps), &chunk_shape(variable), element_bytes)?;
            arrays.push(ChunkedArray::new(variable.name(), grid.clone(), variable.fill().bytes(), Pipeline::new())?);
            let step_bytes = slab.data_end - slab.start;
            variables.push(slab.has_records.then_some(InRecord {
                grid,
                element_bytes,
                offset: slab.start,
                step_bytes,
            }));
        }
        let records = Records {
            file: file.storage_file().clone(),
            variables,
            record_bytes: layout.record_bytes,
            read_ahead: ReadAhead::new(file.hints().direct, usize::MAX),
            padded: Vec::new(),
        };
        let comm = file.communicator().clone();
        Ok(Self { chunks: Chunks::new(&comm, hints, arrays)?, comm, records })
    }

    /// Whether the ranks want most of one step of their variables, and as much as pays. Collective.
    pub fn suits(&self, pieces: &[Piece<Sink<'_>>]) -> Result<bool> {
        let (mut wanted_bytes, mut whole_bytes) = (0_u64, 0_u64);
        for Piece { variable, share, .. } in pieces {
            let bytes = share.data.iter().flat_map(End::stream_bytes);
            wanted_bytes = bytes.fold(wanted_bytes, u64::saturating_add);
            let whole = share.part.whole();
            let is_one_step = |variable: &&InRecord| whole.len() < variable.grid.shape().len() || whole[0] == 1;
            let one_step = self.records.variables[*variable].as_ref().filter(is_one_step);
            whole_bytes = whole_bytes.saturating_add(one_step.map_or(u64::MAX, |variable| variable.step_bytes));
        }
        let join = |lower: (u64, u64), higher: (u64, u64)| (lower.0.saturating_add(higher.0), lower.1.max(higher.1));
        let paying_bytes = LEAST_CALL_BYTES..=MOST_RANK_BYTES * self.comm.size() as u64;
        let decide =
            |(wanted_bytes, whole_bytes)| paying_bytes.contains(&wanted_bytes) && wanted_bytes > whole_bytes / 2;
        self.comm.agree("choose how to read", (wanted_bytes, whole_bytes), join, decide)
    }

    pub fn read(&mut self, pieces: Vec<Piece<Sink<'_>>>) -> Result<()> {
        self.chunks.read(pieces.into(), &mut self.records)
    }
}

/// Chunks that lie in one piece in the file: whole along the last axes, an even share of the next, and 1 of the rest.
fn chunk_shape(variable: &Variable) -> Vec<u64> {
    let mut shape = variable.shape(1);
    let mut room_elements = CHUNK_BYTES / variable.element().size_bytes();
    for length in shape.iter_mut().rev() {
        let shares = length.div_ceil(room_elements);
        *length = length.div_ceil(shares);
        room_elements = if shares == 1 { room_elements / *length } else { 1 };
    }
    shape
}

impl InRecord {
    fn place_of(&self, chunk: u64, record_bytes: u64) -> Place {
        let start = self.grid.chunk_start(chunk);
        let within_step = start.iter().zip(self.grid.shape()).skip(1);
        let first_element = within_step.fold(0, |element, (index, length)| element * length + index);
        let offset = self.offset + start[0] * record_bytes + first_element * self.element_bytes;
        Place { offset, len_bytes: self.grid.bytes_inside(chunk) as u64, skipped_codecs: 0 }
    }
}

impl ChunkStore for Records {
    fn cycle_bytes(&self, _: Direction) -> u64 {
        2 * MOST_RANK_BYTES
    }

    fn begin_cycle(&mut self, _: Direction, chunks: &[Chunk], foreseen: &[Chunk]) -> Result<()> {
        self.read_ahead.expect(&[chunks, foreseen].concat());
        Ok(())
    }

    fn load(&mut self, chunk: Chunk, chunk_bytes: usize) -> Result<Option<Encoded<'_>>> {
        let mut locate = |chunk: Chunk| {
            let variable = self.variables[chunk.array].as_ref();
            Ok(variable.map(|variable| (self.file.clone(), variable.place_of(chunk.number, self.record_bytes))))
        };
        self.read_ahead.fetch(chunk, chunk_bytes, &mut locate);
        match self.read_ahead.take(chunk_bytes)? {
            Some(Encoded { bytes, .. }) if bytes.len() < chunk_bytes => {
                self.padded.resize(chunk_bytes, 0);
                self.padded[..bytes.len()].copy_from_slice(bytes);
                Ok(Some(Encoded { bytes: &self.padded, skipped_codecs: 0 }))
            }
            whole => Ok(whole),
        }
    }

    fn store(&mut self, _: Chunk, _: usize, _: Encode<'_>) -> Result<()> {
        Err(Error::invalid("records are not written as chunks"))
    }

    fn end_cycle(&mut self) -> Result<()> {
        self.read_ahead.rest();
        Ok(())
    }
}
