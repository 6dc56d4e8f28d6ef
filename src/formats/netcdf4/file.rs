//! An open file on all its ranks: moving pieces, and the order of a commit.

use super::catalog::Catalog;
use super::conventions::{Description, StoredVariable};
use super::disk::damaged;
use super::follower::Attempts;
use crate::array::Share;
use crate::buffer::End;
use crate::chunks::{Chunks, Piece, SharedFile};
use crate::file::{Batch, Memory};
use crate::formats::format::{Access, FormatFile};
use crate::{ByteOrder, Communicator, File, ReadBatch, Result, Sink, Source, WriteBatch};

pub(super) struct OpenFile {
    comm: Communicator,
    store: SharedFile<Catalog>,
    chunks: Chunks,
    variables: Vec<Located>,
    steps: u64,
    is_writer: bool,
    /// Whether some contiguous variable has its place in the file.
    has_offsets: bool,
}

struct Located {
    stored: StoredVariable,
    has_steps: bool,
    /// `None` if it has chunks.
    contiguous: Option<Contiguous>,
}

#[derive(Clone, Copy)]
struct Contiguous {
    /// `None` until it is first written.
    offset: Option<u64>,
    len_bytes: u64,
    /// The size of what it has at one index of its first axis.
    layer_bytes: u64,
}

impl OpenFile {
    pub fn new(
        access: &Access,
        file: File,
        catalog: Catalog,
        description: &Description,
        is_writer: bool,
    ) -> Result<Self> {
        let (mut variables, mut arrays) = (Vec::new(), Vec::new());
        for (variable, stored) in description.schema.variables().iter().zip(&description.variables) {
            arrays.push(stored.chunked(variable, description.steps)?);
            let bytes_of =
                |shape: &[u64]| shape.iter().copied().fold(variable.element().size_bytes(), u64::saturating_mul);
            let shape = variable.shape(description.steps);
            let contiguous = variable.chunks().is_none().then(|| Contiguous {
                offset: None,
                len_bytes: bytes_of(&shape),
                layer_bytes: bytes_of(shape.get(1..).unwrap_or_default()),
            });
            variables.push(Located { stored: stored.clone(), has_steps: variable.has_steps(), contiguous });
        }
        let mut opened = Self {
            comm: access.comm.clone(),
            store: SharedFile::new(file, catalog),
            chunks: Chunks::new(&access.comm, &access.hints, arrays)?,
            steps: description.steps,
            variables,
            is_writer,
            has_offsets: false,
        };
        opened.update_offsets(|_| Ok(true))?;
        Ok(opened)
    }

    /// Prepares a file that another writer has left, perhaps by crashing.
    pub fn recover(&mut self) -> Result<()> {
        // A writer that was killed may not have synced its last superblock, and the space of the one before is reused.
        self.store.file()?.sync()?;
        self.update_offsets(|catalog| catalog.editor().move_compact_variables().map(|()| true))?;
        // Nothing tells the other writer's metadata from free space, so it is replaced before any of that is used.
        self.truncate(self.steps)
    }

    /// Runs `change` on rank 0 and, if that says that there was one, tells all ranks where contiguous variables lie.
    fn update_offsets(&mut self, change: impl FnOnce(&mut Catalog) -> Result<bool>) -> Result<()> {
        let catalog = &mut self.store.index;
        let look = || Ok(change(catalog)?.then(|| catalog.snapshot().offsets()));
        let offsets = self.comm.on_first_rank("locate HDF5 variables", look)?;
        let Some(offsets) = offsets else { return Ok(()) };
        self.store.forget_reads();
        self.chunks.forget_reads();
        self.has_offsets = offsets.iter().any(Option::is_some);
        for (variable, offset) in self.variables.iter_mut().zip(offsets) {
            variable.contiguous.iter_mut().for_each(|contiguous| contiguous.offset = offset);
        }
        Ok(())
    }

    fn with_steps(&self) -> Vec<usize> {
        (0..self.variables.len()).filter(|&variable| self.variables[variable].has_steps).collect()
    }

    fn set_steps(&mut self, steps: u64) -> Result<()> {
        self.steps = steps;
        self.with_steps().into_iter().try_for_each(|variable| self.chunks.set_first_length(variable, steps))
    }

    /// Removes what lies beyond the last commit.
    fn shrink(&mut self) -> Result<()> {
        let catalog = &mut self.store.index;
        match self.comm.on_first_rank("measure an HDF5 file", || catalog.editor().shorter_size())? {
            Some(size_bytes) => self.store.file()?.set_size(size_bytes),
            None => Ok(()),
        }
    }

    /// A variable gets its space with its first write, which fills whatever no rank covers.
    fn write_contiguous(&mut self, pieces: Vec<Piece<Source<'_>>>) -> Result<()> {
        let is_new = |variable: usize| {
            let contiguous = self.variables[variable].contiguous?;
            (contiguous.offset.is_none() && contiguous.len_bytes > 0).then_some((variable, contiguous.len_bytes))
        };
        let new: Vec<(usize, u64)> = pieces.iter().filter_map(|piece| is_new(piece.variable)).collect();
        let mut batch = WriteBatch::new();
        if !new.is_empty() {
            self.update_offsets(|catalog| {
                for &(variable, len_bytes) in &new {
                    catalog.editor().place_contiguous(variable, len_bytes)?;
                }
                Ok(true)
            })?;
        }
        for (variable, len_bytes) in new {
            let offset = self.offset_of(variable).expect("it has just been placed");
            batch.fill(offset..offset + len_bytes, &self.variables[variable].stored.fill);
        }
        self.push_contiguous(&mut batch, pieces);
        self.store.file()?.write_batch_all(batch).map(drop)
    }

    fn offset_of(&self, variable: usize) -> Option<u64> {
        self.variables[variable].contiguous?.offset
    }

    /// Returns how many bytes the pieces have.
    fn push_contiguous<'a, M: End + Memory<'a>>(&self, batch: &mut Batch<'a, M>, pieces: Vec<Piece<M>>) -> u64 {
        let mut total_bytes = 0;
        for Piece { variable, first_step, share } in pieces {
            // Only a variable without elements has no offset here.
            let Some(Contiguous { offset: Some(offset), layer_bytes, .. }) = self.variables[variable].contiguous else {
                continue;
            };
            for entry in share.into_packed_entries().map_err(|error| batch.fail(error)).unwrap_or_default() {
                total_bytes += entry.file_type.size();
                batch.push(offset + first_step * layer_bytes, &entry.file_type, entry.data);
            }
        }
        total_bytes
    }

    fn read_once(&mut self, pieces: Vec<Piece<Sink<'_>>>) -> Result<()> {
        let (contiguous, chunked): (Vec<_>, Vec<_>) =
            pieces.into_iter().partition(|piece| self.offset_of(piece.variable).is_some());
        if self.has_offsets {
            let mut batch = ReadBatch::new();
            let wanted_bytes = self.push_contiguous(&mut batch, contiguous);
            // A read stops quietly at the end of the file.
            let is_whole = self.store.file()?.read_batch_all(batch)?.bytes == wanted_bytes;
            let own = if is_whole { Ok(()) } else { Err(damaged("the file was cut short while it was open")) };
            self.comm.all_succeed("read contiguous variables", own)?;
        }
        self.chunks.read(chunked.into(), &mut self.store)
    }
}

impl FormatFile for OpenFile {
    fn byte_order(&self, variable: usize) -> ByteOrder {
        self.variables[variable].stored.byte_order
    }

    fn max_steps(&self) -> u64 {
        let limit_of = |variable: usize| self.chunks.arrays()[variable].grid().max_first_length();
        self.with_steps().into_iter().map(limit_of).min().unwrap_or(1 << 62)
    }

    fn write(&mut self, pieces: Vec<Piece<Source<'_>>>, steps: u64) -> Result<()> {
        if steps > self.steps {
            self.set_steps(steps)?;
        }
        if let Catalog::Writing(editor) = &mut self.store.index {
            editor.begin_write();
        }
        let (contiguous, chunked): (Vec<_>, Vec<_>) =
            pieces.into_iter().partition(|piece| self.variables[piece.variable].contiguous.is_some());
        if !contiguous.is_empty() {
            self.write_contiguous(contiguous)?;
        }
        if chunked.is_empty() { Ok(()) } else { self.chunks.write(chunked.into(), &mut self.store) }
    }

    fn read(&mut self, mut pieces: Vec<Piece<Sink<'_>>>) -> Result<()> {
        if self.is_writer {
            return self.read_once(pieces);
        }
        let mut attempts = Attempts::new();
        loop {
            self.update_offsets(|catalog| catalog.follower().begin_read())?;
            let outcome = self.read_once(pieces.iter_mut().map(reborrow).collect());
            let catalog = &mut self.store.index;
            let judge = || {
                if catalog.follower().was_read_sound()? { Ok(true) } else { attempts.count_failure().map(|()| false) }
            };
            if self.comm.on_first_rank("end a read of an HDF5 file", judge)? {
                return outcome;
            }
        }
    }

    fn sync(&mut self) -> Result<()> {
        // Writing the metadata may read and rewrite the bytes between its blocks, so the chunks are finished first.
        self.store.file()?;
        let mut superblock = None;
        self.comm.on_first_rank("prepare a commit of an HDF5 file", || {
            superblock = Some(self.store.index.editor().prepare_commit(self.steps)?);
            Ok(())
        })?;
        self.store.file()?.sync()?;
        let commit = || self.store.index.editor().commit(superblock.expect("rank 0 has prepared it"));
        self.comm.on_first_rank("commit an HDF5 file", commit)
    }

    fn truncate(&mut self, steps: u64) -> Result<()> {
        self.set_steps(steps)?;
        let cut = |catalog: &mut Catalog| {
            if let Catalog::Writing(editor) = catalog {
                editor.cut(steps);
            }
        };
        cut(&mut self.store.index);
        self.sync()?;
        // Only a second commit can use the space that the first has freed, and so leave the end of the file.
        cut(&mut self.store.index);
        for variable in self.with_steps() {
            self.chunks.clear_beyond_end(variable, &mut self.store)?;
        }
        self.sync()?;
        self.shrink()
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        if self.is_writer {
            self.shrink()?;
        }
        let (file, catalog) = self.store.into_parts()?;
        drop(catalog);
        file.close()
    }
}

/// The piece for one attempt at a read.
fn reborrow<'a>(piece: &'a mut Piece<Sink<'_>>) -> Piece<Sink<'a>> {
    let Share { part, element, data } = &mut piece.share;
    let share =
        Share { part: part.clone(), element: element.clone(), data: data.iter_mut().map(Sink::reborrow).collect() };
    Piece { variable: piece.variable, first_step: piece.first_step, share }
}
