//! An open file: moving pieces, and committing them. The data is durable before the header counts it.

use super::appends::AppendedFile;
use super::fills::{Fills, PATTERN_RECORD_BYTES};
use super::header::{Header, Origin, RECORDS_OFFSET, SIGNATURE, Version};
use super::interpret::{Contents, interpret};
use super::layout::Layout;
use super::step_reads::{LEAST_CALL_BYTES, StepReads};
use crate::array::Entry;
use crate::buffer::End;
use crate::chunks::Piece;
use crate::formats::format::{FormatFile, Opened};
use crate::formats::in_place;
use crate::formats::single_file::Writer;
use crate::schema::Schema;
use crate::storage::{StorageFile, write_all_at};
use crate::{ByteOrder, Communicator, Error, ErrorKind, File, Hints, ReadBatch, Result, Sink, Source, WriteBatch};

/// How many copies of a fill value are put into a sink at a time.
const FILL_COPIES: usize = 4096;
/// A longer record may well be written in several calls, so the ranks compare how far each call reaches. A shorter one
/// is filled whole by the call that adds it, which spares them that.
const LONG_RECORD_BYTES: u64 = 1 << 20;
const _: () = assert!(LONG_RECORD_BYTES >= PATTERN_RECORD_BYTES, "a record that is one pattern is filled whole");

pub(super) struct NetcdfFile {
    /// Its own context.
    comm: Communicator,
    file: AppendedFile,
    version: Version,
    layout: Layout,
    /// For each of the schema's variables.
    variables: Vec<Located>,
    fills: Fills,
    steps: u64,
    /// The number of records that the header has, if it has one.
    committed_steps: Option<u64>,
    /// While the signature says that the file was never synced: where it says so.
    origin_offset: Option<u64>,
    /// In a reader of several long steps.
    step_reads: Option<StepReads>,
}

struct Located {
    /// In the header's list.
    position: usize,
    axes: usize,
    /// The size of what it has at one index of its first axis.
    layer_bytes: u64,
}

/// Entries whose file types count from `offset`.
struct Placed<M> {
    offset: u64,
    entries: Vec<Entry<M>>,
}

impl<M> Placed<M> {
    /// The offset after the last byte, or 0 if there is none.
    fn end(&self) -> u64 {
        let ends = self.entries.iter().map(|entry| entry.file_type.true_lower_bound() + entry.file_type.true_extent());
        ends.max().map_or(0, |end| self.offset + end.cast_unsigned())
    }
}

impl NetcdfFile {
    pub fn new(file: File, header: &Header, file_bytes: u64, writer: Option<Writer>) -> Result<(Schema, Self)> {
        let layout = Layout::of(header)?;
        let records = layout.records(header, file_bytes)?;
        let Contents { schema, positions, fills } = interpret(header)?;
        let mut variables = Vec::new();
        for (variable, position) in schema.variables().iter().zip(positions) {
            let layer_elements: u64 = variable.shape(1).iter().skip(1).product();
            let layer_bytes = layer_elements * variable.element().size_bytes();
            variables.push(Located { position, axes: variable.dimensions().len(), layer_bytes });
        }
        let is_unsynced = header.origin == Origin::Created;
        let opened = Self {
            // The first sync may have got the records into the header, but not the signature. Its data was durable.
            fills: Fills::new(&layout, fills, records, is_unsynced && records == 0),
            steps: if schema.unlimited_dimension().is_some() { records } else { 0 },
            committed_steps: header.records,
            origin_offset: is_unsynced.then_some(header.end_bytes + SIGNATURE.len() as u64),
            version: header.version,
            comm: file.communicator().clone(),
            file: AppendedFile::new(file, writer),
            step_reads: None,
            layout,
            variables,
        };
        Ok((schema, opened))
    }

    pub fn into_opened(self, schema: Schema) -> Opened {
        Opened { schema, steps: self.steps, file: Box::new(self) }
    }

    /// Prepares a file that is open only to read. Collective.
    pub fn begin_reading(&mut self, schema: &Schema, hints: &Hints) -> Result<()> {
        if self.steps > 1 && self.layout.record_bytes >= LEAST_CALL_BYTES {
            let positions = self.variables.iter().map(|variable| variable.position);
            let file = self.file.settled()?;
            self.step_reads = Some(StepReads::new(file, hints, schema, self.steps, &self.layout, positions)?);
        }
        Ok(())
    }

    /// Removes what a crash left beyond the last whole step.
    pub fn recover(&mut self) -> Result<()> {
        let file_bytes = self.layout.file_bytes(self.steps)?;
        if self.origin_offset.is_some() && self.steps == 0 {
            return self.file.set_size(file_bytes);
        }
        // A writer that was killed may have changed the header without syncing it, so this syncs before it cuts.
        self.truncate(self.steps)
    }

    fn place<M: End>(&self, piece: Piece<M>) -> Result<Placed<M>> {
        let Piece { variable, first_step, share } = piece;
        let Located { position, axes, layer_bytes } = self.variables[variable];
        let slab = &self.layout.slabs[position];
        let pitch_bytes = if slab.has_records { self.layout.record_bytes } else { layer_bytes };
        let whole = share.part.whole();
        let has_several_layers = whole.len() == axes && whole.first().is_some_and(|&layers| layers > 1);
        let entries = match has_several_layers && pitch_bytes != layer_bytes {
            true => share.into_spread_entries(pitch_bytes)?,
            false => share.into_packed_entries()?,
        };
        Ok(Placed { offset: slab.start + first_step * pitch_bytes, entries })
    }

    /// Adds the fills for a write of the variables at `positions`, in each of which this rank reaches `own_ends`.
    fn add_fills(&mut self, batch: &mut WriteBatch<'_>, positions: &[usize], own_ends: Vec<u64>) -> Result<()> {
        let has_long_records = self.layout.record_bytes > LONG_RECORD_BYTES;
        let mut records_end = if has_long_records { 0 } else { self.layout.file_bytes(self.steps)? };
        if has_long_records || positions.iter().any(|&position| !self.fills.unfilled(position).is_empty()) {
            let ends = self.comm.allreduce(own_ends, farther_of_each)?;
            for (&position, end) in positions.iter().zip(ends) {
                let slab = &self.layout.slabs[position];
                match slab.has_records {
                    true => records_end = records_end.max(end),
                    false => self.fills.fill_fixed(batch, position, if end == slab.data_end { slab.end } else { end }),
                }
            }
        }
        self.fill_records(batch, records_end)
    }

    /// Fills the records up to the offset `end`: in `batch` or, if there are very many, first in calls of their own.
    fn fill_records(&mut self, batch: &mut WriteBatch<'_>, end: u64) -> Result<()> {
        while self.fills.call_limit() < end {
            let mut leading = WriteBatch::new();
            self.fills.fill_records(&mut leading, self.fills.call_limit());
            self.file.settled()?.write_batch_all(leading)?;
        }
        self.fills.fill_records(batch, end);
        Ok(())
    }

    /// Fills the rest of the records and of the fixed variables, or only of those that have been written to.
    fn finish_filling(&mut self, also_untouched: bool) -> Result<()> {
        let is_due = |&position: &usize| {
            !self.fills.unfilled(position).is_empty() && (also_untouched || !self.is_untouched(position))
        };
        let positions: Vec<usize> = (0..self.layout.slabs.len()).filter(is_due).collect();
        let records_end = self.layout.file_bytes(self.steps)?;
        if positions.is_empty() && self.fills.records_end == records_end {
            return Ok(());
        }
        let mut batch = WriteBatch::new();
        positions.into_iter().for_each(|position| self.fills.fill_fixed(&mut batch, position, u64::MAX));
        self.fill_records(&mut batch, records_end)?;
        self.file.settled()?.write_batch_all(batch).map(drop)
    }

    /// Whether this is a fixed variable that holds no value yet.
    fn is_untouched(&self, position: usize) -> bool {
        self.fills.unfilled(position).start == self.layout.slabs[position].start
    }

    /// Durably makes the header say what the file now holds. On rank 0.
    fn commit(&self, file: &dyn StorageFile) -> Result<()> {
        self.file.check_writer()?;
        let write = || {
            in_place::overwrite(file, &self.version.encode_count(self.steps), RECORDS_OFFSET)?;
            if let Some(offset) = self.origin_offset {
                write_all_at(file, &[Origin::Synced as u8], offset)?;
            }
            file.sync()
        };
        write().map_err(|error| Error::io("commit the header", &error))
    }
}

impl FormatFile for NetcdfFile {
    fn byte_order(&self, _variable: usize) -> ByteOrder {
        ByteOrder::Big
    }

    fn max_steps(&self) -> u64 {
        self.layout.max_records
    }

    fn write(&mut self, pieces: Vec<Piece<Source<'_>>>, steps: u64) -> Result<()> {
        let is_added = |piece: &Piece<_>| {
            let position = self.variables[piece.variable].position;
            self.layout.slabs[position].has_records && piece.first_step >= self.steps
        };
        let only_adds = pieces.iter().all(is_added);
        let added = self.layout.file_bytes(self.steps)?..self.layout.file_bytes(steps.max(self.steps))?;
        self.steps = steps.max(self.steps);
        let mut batch = WriteBatch::new();
        let (mut positions, mut ends) = (Vec::new(), Vec::new());
        for piece in pieces {
            positions.push(self.variables[piece.variable].position);
            let placed = self.place(piece);
            ends.push(placed.as_ref().map_or(0, Placed::end));
            match placed {
                Ok(Placed { offset, entries }) => {
                    entries.into_iter().for_each(|entry| batch.push(offset, &entry.file_type, entry.data));
                }
                Err(error) => batch.fail(error),
            }
        }
        self.add_fills(&mut batch, &positions, ends)?;
        self.file.for_writes(added, only_adds)?.write_batch_all(batch).map(drop)
    }

    fn read(&mut self, pieces: Vec<Piece<Sink<'_>>>) -> Result<()> {
        if let Some(step_reads) = &mut self.step_reads
            && step_reads.suits(&pieces)?
        {
            return step_reads.read(pieces);
        }
        self.finish_filling(false)?;
        let mut batch = ReadBatch::new();
        let mut wanted_bytes = 0;
        for piece in pieces {
            let position = self.variables[piece.variable].position;
            match self.place(piece) {
                Ok(placed) if self.is_untouched(position) => {
                    let fill = |entry| fill_sink(entry, self.fills.number(position));
                    placed.entries.into_iter().try_for_each(fill).unwrap_or_else(|error| batch.fail(error));
                }
                Ok(Placed { offset, entries }) => {
                    for entry in entries {
                        wanted_bytes += entry.file_type.size();
                        batch.push(offset, &entry.file_type, entry.data);
                    }
                }
                Err(error) => batch.fail(error),
            }
        }
        // A read stops quietly at the end of the file.
        let own = match self.file.settled()?.read_batch_all(batch)?.bytes == wanted_bytes {
            true => Ok(()),
            false => Err(Error::new(ErrorKind::Damaged, "the file was cut short while it was open")),
        };
        self.comm.all_succeed("read a netCDF file", own)
    }

    fn sync(&mut self) -> Result<()> {
        self.finish_filling(true)?;
        let file = self.file.settled()?;
        file.sync()?;
        let storage_file = file.storage_file().clone();
        if self.committed_steps != Some(self.steps) || self.origin_offset.is_some() {
            self.comm.on_first_rank("commit a netCDF file", || self.commit(&*storage_file))?;
            self.committed_steps = Some(self.steps);
            self.origin_offset = None;
        }
        Ok(())
    }

    fn truncate(&mut self, steps: u64) -> Result<()> {
        self.steps = steps;
        self.fills.records_end = self.layout.file_bytes(steps)?;
        self.sync()?;
        // Without records, whatever follows the variables is not the dataset's.
        if self.layout.record_bytes > 0 {
            self.file.set_size(self.fills.records_end)?;
        }
        Ok(())
    }

    fn close(self: Box<Self>) -> Result<()> {
        self.file.close()
    }
}

fn farther_of_each(lower: Vec<u64>, higher: Vec<u64>) -> Vec<u64> {
    lower.into_iter().zip(higher).map(|(one, other)| one.max(other)).collect()
}

fn fill_sink(mut entry: Entry<Sink<'_>>, number: &[u8]) -> Result<()> {
    let total_bytes = entry.file_type.size();
    let copies = number.repeat(FILL_COPIES);
    for start in (0..total_bytes).step_by(copies.len()) {
        let len_bytes = (total_bytes - start).min(copies.len() as u64);
        entry.data.unpack(start, &copies[..len_bytes as usize]);
    }
    entry.data.finish(total_bytes)
}
