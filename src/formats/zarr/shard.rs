//! A file of chunks while one rank changes it.
//!
//! No byte that the file's index names is ever overwritten. New chunks go after the old ones, and the index follows
//! once they are durable. A file that is new, or whose index cannot be changed safely, is written as a draft under
//! another name, and takes its own when it is durable. Either way a crash leaves each chunk old or new.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::files::{Files, draft_of, failure};
use super::index::{Contents, Index, IndexFormat, checked_len, read_exactly};
use super::layout::Layout;
use crate::Result;
use crate::chunks::{MAX_TRANSFERS, QUEUED_WRITE_BYTES, write_depth_bytes};
use crate::formats::allocation::ahead_bytes;
use crate::formats::in_place;
use crate::storage::{AlignedBuffer, Direction, OpenMode, StorageFile, Transfer, Transfers, write_all_at};
use crate::strategies::ranges;

/// A file may always keep this much of the old versions of its chunks.
const TOLERATED_GARBAGE_BYTES: u64 = 64 << 10;

pub(super) struct Shard {
    path: PathBuf,
    /// The file that is written: `path`, or its draft.
    written_path: PathBuf,
    format: Option<IndexFormat>,
    max_chunk_bytes: usize,
    /// The chunks in the file that is written.
    index: Index,
    /// For a draft, the file that it will replace. It takes over the chunks that it lacks.
    replaced: Option<Contents>,
    /// Where the next chunk goes.
    end: u64,
    /// No write below this is in flight.
    settled_end: u64,
    /// How long the file is, as far as it was found or made longer than `end`.
    reserved_end: u64,
    file: Option<Arc<dyn StorageFile>>,
    transfers: Option<Transfers>,
}

impl Shard {
    /// Begins to change the file at `path`, which need not exist. Of its chunks, only the first `kept_entries` stay.
    pub fn begin(files: &Files, layout: &Layout, path: PathBuf, kept_entries: usize) -> Result<Self> {
        // A reader may still go by the old index, so no other chunk may come to lie where one was cut away.
        let keeps_all = kept_entries == layout.chunks_per_shard();
        let is_updatable = keeps_all && layout.index.is_some_and(IndexFormat::is_updatable);
        let file = files.open_if_there(&path, if is_updatable { OpenMode::UPDATE } else { OpenMode::READ })?;
        let read = |file: &Arc<dyn StorageFile>| Contents::read(&**file, layout.index, layout.chunks_per_shard());
        let mut contents = file.as_ref().map(read).transpose().map_err(|error| error.in_file(&path))?;
        let mut shard = Self::empty(layout, path);
        contents.iter_mut().for_each(|contents| contents.index[kept_entries..].fill(None));
        match contents {
            Some(Contents { index, file_bytes }) if is_updatable => {
                // New chunks must not come to lie where a damaged entry points.
                for entry in index.iter().flatten() {
                    checked_len(entry, file_bytes, usize::MAX).map_err(|error| error.in_file(&shard.path))?;
                    shard.end = shard.end.max(entry.end);
                }
                Ok(Self { index, file, settled_end: shard.end, reserved_end: file_bytes, ..shard })
            }
            replaced => {
                let directories: Vec<&Path> = shard.directories(layout).collect();
                directories.iter().rev().skip(1).try_for_each(|directory| files.create_directory(directory))?;
                shard.into_draft(files, replaced)
            }
        }
    }

    fn empty(layout: &Layout, path: PathBuf) -> Self {
        let chunks = layout.chunks_per_shard();
        let end = layout.index.filter(|format| format.is_at_start).map_or(0, |format| format.len_bytes(chunks));
        Self {
            written_path: path.clone(),
            path,
            format: layout.index,
            max_chunk_bytes: layout.max_encoded_bytes,
            index: vec![None; chunks],
            replaced: None,
            end,
            settled_end: end,
            reserved_end: 0,
            file: None,
            transfers: None,
        }
    }

    fn into_draft(self, files: &Files, replaced: Option<Contents>) -> Result<Self> {
        let draft = draft_of(&self.path);
        let file = files.storage.open(&draft, OpenMode::CREATE).map_err(failure("create the file", &draft))?;
        Ok(Self { written_path: draft, replaced, file: Some(file), ..self })
    }

    /// The directories from the file's own up to the array's.
    fn directories(&self, layout: &Layout) -> impl Iterator<Item = &Path> {
        let depth = self.path.components().count() - layout.directory.components().count();
        self.path.ancestors().skip(1).take(depth)
    }

    fn file(&mut self, files: &Files) -> Result<Arc<dyn StorageFile>> {
        if self.file.is_none() {
            let file = files.storage.open(&self.written_path, OpenMode::UPDATE);
            self.file = Some(file.map_err(failure("open the file", &self.written_path))?);
        }
        Ok(self.file.clone().expect("it was just opened"))
    }

    /// Frees the descriptors until the shard is used again. No write may be in flight.
    pub fn close(&mut self) -> Result<()> {
        self.transfers = None;
        self.file.take().map_or(Ok(()), |file| file.close().map_err(failure("close", &self.written_path)))
    }

    /// Appends the chunks at these ranges of `buffer`, each with its entry's position. The call brings at most
    /// `coming_bytes` in all. Returns the buffer, unless its write is in flight.
    pub fn append(
        &mut self,
        files: &Files,
        mut buffer: AlignedBuffer,
        chunks: &[(usize, Range<usize>)],
        coming_bytes: u64,
    ) -> Result<Option<AlignedBuffer>> {
        let file = self.file(files)?;
        let used_bytes = chunks.last().map_or(0, |(_, range)| range.end);
        let is_queued = used_bytes >= QUEUED_WRITE_BYTES;
        let has_room = |alignment: &u64| used_bytes.next_multiple_of(*alignment as usize) <= buffer.len();
        let alignment = file.geometry().alignment_if_direct(files.direct).filter(has_room).filter(|_| is_queued);
        let offset = self.end.next_multiple_of(alignment.unwrap_or(1));
        let len_bytes = used_bytes.next_multiple_of(alignment.unwrap_or(1) as usize);
        for (entry, range) in chunks {
            self.index[*entry] = Some(offset + range.start as u64..offset + range.end as u64);
        }
        self.end = offset + len_bytes as u64;
        if !is_queued {
            write_all_at(&*file, &buffer[..used_bytes], offset).map_err(failure("write", &self.written_path))?;
            return Ok(Some(buffer));
        }

        if alignment.is_some() && self.end > self.reserved_end {
            // A thirty-second is for the padding.
            let wanted_bytes = ahead_bytes(self.end).max(coming_bytes / 32 * 33);
            let other_chunks_bytes = (self.index.len() as u64 - 1) * self.max_chunk_bytes as u64;
            self.reserved_end = self.end + wanted_bytes.min(other_chunks_bytes);
            // If there is no room for the guess, the write shows whether there is room for the chunks.
            let _ = file.allocate(offset..self.reserved_end);
        }
        let transfers = match &mut self.transfers {
            Some(transfers) => transfers,
            none => {
                none.insert(Transfers::new(file, MAX_TRANSFERS).map_err(failure("queue a write", &self.written_path))?)
            }
        };
        buffer[used_bytes..len_bytes].fill(0);
        let direct = alignment.is_some();
        transfers.submit(Transfer {
            direction: Direction::Write,
            direct,
            buffer,
            range: 0..len_bytes,
            offset,
            token: 0,
        });
        Ok(None)
    }

    /// How many bytes of buffers suit the file's storage at once.
    pub fn depth_bytes(&self) -> usize {
        self.file.as_deref().map_or(0, write_depth_bytes)
    }

    /// The buffer of a write that has finished.
    pub fn reap(&mut self, wait: Option<Duration>) -> Result<Option<AlignedBuffer>> {
        let Some(transfers) = &mut self.transfers else { return Ok(None) };
        let Some((transfer, outcome)) = transfers.complete(wait) else { return Ok(None) };
        outcome.map_err(|error| failure("write", &self.written_path)(error).at_offset(transfer.offset))?;
        if transfers.in_flight() == 0 {
            self.settled_end = self.end;
        }
        Ok(Some(transfer.buffer))
    }

    /// Whether the chunk with this entry may be part of a write in flight.
    pub fn may_be_in_flight(&self, entry: usize) -> bool {
        self.index[entry].as_ref().is_some_and(|range| range.end > self.settled_end)
    }

    /// Reads the latest version of a chunk into `bytes`. Returns `false` if there is none.
    pub fn load(&mut self, files: &Files, entry: usize, bytes: &mut Vec<u8>) -> Result<bool> {
        if let Some(range) = self.index[entry].clone() {
            let file = self.file(files)?;
            self.read(&*file, &range, self.end, bytes).map_err(|error| error.in_file(&self.written_path))?;
            return Ok(true);
        }
        let Some(replaced) = &self.replaced else { return Ok(false) };
        let Some(range) = &replaced.index[entry] else { return Ok(false) };
        let file = files.storage.open(&self.path, OpenMode::READ).map_err(failure("open the file", &self.path))?;
        self.read(&*file, range, replaced.file_bytes, bytes).map_err(|error| error.in_file(&self.path))?;
        Ok(true)
    }

    fn read(&self, file: &dyn StorageFile, range: &Range<u64>, file_bytes: u64, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.resize(checked_len(range, file_bytes, self.max_chunk_bytes)?, 0);
        read_exactly(file, bytes, range.start)
    }

    /// How many bytes of the file are neither chunks nor index, beyond half as many as the chunks have.
    pub fn excess_garbage_bytes(&self) -> u64 {
        let live_bytes: u64 = self.index.iter().flatten().map(ranges::len).fold(0, u64::saturating_add);
        let index_bytes = self.format.map_or(0, |format| format.len_bytes(self.index.len()));
        let garbage_bytes = self.end.saturating_sub(live_bytes).saturating_sub(index_bytes);
        garbage_bytes.saturating_sub(live_bytes / 2 + TOLERATED_GARBAGE_BYTES)
    }

    /// Makes the changes durable, but for the directories that are returned. No write may be in flight.
    pub fn publish(mut self, files: &Files, layout: &Layout) -> Result<Vec<PathBuf>> {
        let is_draft = self.written_path != self.path;
        if is_draft {
            self.finish_draft(files)?;
        } else {
            self.update_index(files)?;
        }
        let is_wasteful = self.excess_garbage_bytes() > 0;
        if is_wasteful {
            let wasteful = Contents { index: self.index.clone(), file_bytes: self.end };
            Self::empty(layout, self.path.clone()).into_draft(files, Some(wasteful))?.finish_draft(files)?;
        }
        let is_renamed = is_draft || is_wasteful;
        Ok(self.directories(layout).filter(|_| is_renamed).map(Path::to_owned).collect())
    }

    fn update_index(&mut self, files: &Files) -> Result<()> {
        let file = self.file(files)?;
        let format = self.format.expect("only a file with an index is updated");
        file.sync().map_err(failure("sync", &self.path))?;
        in_place::overwrite(&*file, &format.encode(&self.index), 0).map_err(failure("write the index", &self.path))?;
        file.sync().map_err(failure("sync", &self.path))?;
        if self.reserved_end > self.end {
            file.set_size(self.end).map_err(failure("shorten the file", &self.path))?;
        }
        self.close()
    }

    fn finish_draft(&mut self, files: &Files) -> Result<()> {
        let file = self.file(files)?;
        self.take_over_replaced(files, &*file)?;
        let failed = |action| failure(action, &self.written_path);
        let file_bytes = match self.format {
            Some(format) => {
                let index = format.encode(&self.index);
                let offset = if format.is_at_start { 0 } else { self.end };
                write_all_at(&*file, &index, offset).map_err(failed("write the index"))?;
                self.end.max(offset + index.len() as u64)
            }
            // A plain chunk has no padding.
            None => self.index[0].as_ref().map_or(0, |range| range.end),
        };
        if self.reserved_end.max(self.end) > file_bytes {
            file.set_size(file_bytes).map_err(failed("shorten the file"))?;
        }
        file.sync().map_err(failed("sync"))?;
        self.close()?;
        files.rename(&self.written_path, &self.path)
    }

    fn take_over_replaced(&mut self, files: &Files, draft: &dyn StorageFile) -> Result<()> {
        let Some(Contents { index, file_bytes }) = self.replaced.take() else { return Ok(()) };
        let file = files.storage.open(&self.path, OpenMode::READ).map_err(failure("open the file", &self.path))?;
        let mut bytes = Vec::new();
        for (entry, range) in index.iter().enumerate() {
            let (Some(range), None) = (range, &self.index[entry]) else { continue };
            self.read(&*file, range, file_bytes, &mut bytes).map_err(|error| error.in_file(&self.path))?;
            write_all_at(draft, &bytes, self.end).map_err(failure("write", &self.written_path))?;
            self.index[entry] = Some(self.end..self.end + bytes.len() as u64);
            self.end += bytes.len() as u64;
        }
        Ok(())
    }
}
