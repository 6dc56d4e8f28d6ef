//! Rank 0's view of a file that is open for writing: it places data, and commits.
//!
//! Nothing that the last commit can reach is ever written, except the elements of a contiguous variable. A commit puts
//! all objects into free space, and once they and the data are durable, points the superblock at them. So after a crash
//! at any moment every reader finds exactly one commit, with nothing to repair.

use std::ops::Range;
use std::sync::Arc;

use super::chunk_tree::ChunkTree;
use super::disk::{Index, Layout, Object, StoredChunk, Superblock, damaged, encode_objects, unsupported};
use super::exclusion::Exclusion;
use super::snapshot::{Snapshot, is_unfinished};
use super::space::Space;
use crate::chunks::Chunk;
use crate::formats::allocation::Allocation;
use crate::formats::in_place;
use crate::storage::StorageFile;
use crate::{Error, File, Independent, Result, WriteBatch};

/// The superblock has a page to itself, so that only a commit writes to its sector.
const FIRST_ADDRESS: u64 = 4096;
/// A contiguous variable of at least this size starts on a page, which direct I/O needs.
const LEAST_PAGED_BYTES: u64 = 1 << 20;
const PAGE_BYTES: u64 = 4096;
/// A smaller one starts at a multiple of the largest element, so that no element lies in two sectors.
const ELEMENT_ALIGNMENT_BYTES: u64 = 16;
/// Metadata is written in batches of about this size.
const BATCH_BYTES: usize = 4 << 20;

/// All the bytes of a file that has these objects and no data.
pub(super) fn new_file(objects: &[Object]) -> Result<Vec<u8>> {
    let (address, block) = encode_objects(objects, |_| FIRST_ADDRESS)?;
    let mut bytes = Superblock::blank().next(address, address + block.len() as u64, false).stamp.bytes().to_vec();
    bytes.resize(address as usize, 0);
    bytes.extend(block);
    Ok(bytes)
}

pub(super) struct Editor {
    file: Independent,
    storage_file: Arc<dyn StorageFile>,
    exclusion: Exclusion,
    /// Its superblock and its steps are those of the last commit, and its objects become those of the next.
    state: Snapshot,
    /// For each variable that has chunks.
    trees: Vec<Option<ChunkTree>>,
    space: Space,
    allocation: Allocation,
    /// Where this writer last put the objects.
    objects_range: Range<u64>,
    /// Whether the next commit frees something that a reader of whole steps may be reading.
    has_overwritten: bool,
    /// Whether the exclusion has been checked since the present write began.
    is_checked: bool,
    unwritten: Unwritten,
}

impl Editor {
    pub fn open(file: &File, exclusion: Exclusion, preferred_unlimited: Option<&str>) -> Result<Self> {
        let (file, storage_file) = (file.independent(), file.storage_file().clone());
        let state = Snapshot::read(&file, Superblock::find(&file)?, preferred_unlimited)?;
        let obstacle = state.superblock.obstacle.map(String::from);
        let obstacle = obstacle.or(state.loaded.obstacle.clone()).or(state.contents.obstacle.clone());
        let encoded = || encode_objects(&state.loaded.objects, |_| 0).err().map(|error| error.cause().into());
        if let Some(obstacle) = obstacle.or_else(encoded) {
            return Err(unsupported(format!("fcoll can read it but not write to it, because {obstacle}")));
        }
        let mut editor = Self {
            space: Space::new(state.superblock.base_offset, state.superblock.end_address),
            unwritten: Unwritten { base_offset: state.superblock.base_offset, blocks: Vec::new(), len_bytes: 0 },
            allocation: Allocation::new(storage_file.clone()),
            file,
            storage_file,
            exclusion,
            state,
            trees: Vec::new(),
            objects_range: 0..0,
            has_overwritten: true,
            is_checked: true,
        };
        editor.take_over_data()?;
        Ok(editor)
    }

    /// Lists every variable's chunks. Whatever else the file holds is free once the first commit has replaced it,
    /// unless some of it belongs to objects that fcoll only copies.
    fn take_over_data(&mut self) -> Result<()> {
        let end_address = self.state.superblock.end_address;
        let mut used = Vec::new();
        for variable in 0..self.state.variables().len() {
            self.trees.push(match self.state.dataset(variable).layout {
                Layout::Chunked { .. } => {
                    let chunks = self.state.read_chunks(&self.file, variable)?;
                    used.extend(chunks.values().map(StoredChunk::range));
                    Some(ChunkTree::new(self.state.grid(variable)?, chunks))
                }
                Layout::Contiguous { address: Some(address), len_bytes } => {
                    used.push(address..address + len_bytes);
                    None
                }
                _ => None,
            });
        }
        if let Some(outside) = used.iter().find(|range| range.end > end_address) {
            return Err(damaged(format!("its data at {} lies past the end of the file", outside.start)));
        }
        used.extend([0..Superblock::WRITTEN_BYTES, end_address..end_address]);
        used.sort_unstable_by_key(|range| (range.start, range.end));
        let knows_all_parts = !self.state.loaded.has_unknown_parts && !self.state.contents.has_unknown_data;
        for [one, next] in used.array_windows() {
            if one.end > next.start {
                return Err(damaged(format!("its data at {} overlaps other data", one.start)));
            }
            if knows_all_parts && next.start > FIRST_ADDRESS {
                self.space.release(one.end.max(FIRST_ADDRESS)..next.start);
            }
        }
        Ok(())
    }

    /// Moves the elements of compact variables out of their headers, which do not stay in place.
    pub fn move_compact_variables(&mut self) -> Result<()> {
        for variable in 0..self.state.variables().len() {
            let dataset = self.state.dataset_mut(variable);
            if let Layout::Compact { bytes, .. } = &mut dataset.layout {
                let bytes = std::mem::take(bytes);
                let len_bytes = bytes.len() as u64;
                let address = (len_bytes > 0).then(|| self.space.allocate(len_bytes, ELEMENT_ALIGNMENT_BYTES));
                dataset.layout = Layout::Contiguous { address, len_bytes };
                address.map_or(Ok(()), |address| self.unwritten.add(&self.file, address, bytes))?;
            }
        }
        self.unwritten.write(&self.file)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.state
    }

    /// A writer that was replaced must not write into what is now another's free space.
    pub fn begin_write(&mut self) {
        self.is_checked = false;
    }

    fn allocate(&mut self, len_bytes: u64, alignment_bytes: u64) -> Result<u64> {
        if !std::mem::replace(&mut self.is_checked, true) {
            self.exclusion.check()?;
        }
        Ok(self.space.allocate(len_bytes, alignment_bytes))
    }

    pub fn find(&self, chunk: Chunk) -> Option<StoredChunk> {
        self.trees[chunk.array].as_ref()?.get(chunk.number)
    }

    /// Returns the address for some chunks, whose write is padded to a multiple of `alignment_bytes`.
    pub fn reserve(&mut self, len_bytes: u64, alignment_bytes: u64) -> Result<u64> {
        let padded_bytes = len_bytes.next_multiple_of(alignment_bytes);
        let address = self.allocate(padded_bytes, alignment_bytes)?;
        self.space.release_after_commit(address + len_bytes..address + padded_bytes);
        let offset = self.state.superblock.base_offset + address;
        if alignment_bytes > 1 {
            self.allocation.cover(offset..offset + padded_bytes);
        }
        Ok(address)
    }

    pub fn record(&mut self, chunk: Chunk, stored: StoredChunk) {
        let tree = self.trees[chunk.array].as_mut().expect("only a variable with chunks is written by chunks");
        if let Some(old) = tree.insert(chunk.number, stored) {
            self.space.release(old.range());
            let variable = &self.state.variables()[chunk.array];
            self.has_overwritten |= !is_unfinished(variable, tree.grid(), chunk.number, self.state.steps());
        }
    }

    /// Returns the address for a contiguous variable that has none.
    pub fn place_contiguous(&mut self, variable: usize, len_bytes: u64) -> Result<u64> {
        let alignment_bytes = if len_bytes >= LEAST_PAGED_BYTES { PAGE_BYTES } else { ELEMENT_ALIGNMENT_BYTES };
        let address = self.allocate(len_bytes, alignment_bytes)?;
        self.state.dataset_mut(variable).layout = Layout::Contiguous { address: Some(address), len_bytes };
        Ok(address)
    }

    /// Gives up the chunks that start at `steps` or later. All metadata is written anew, since some of it lies among
    /// those chunks and would keep the file from shrinking.
    pub fn cut(&mut self, steps: u64) {
        for (variable, tree) in self.state.variables().iter().zip(&mut self.trees) {
            let steps = if variable.has_steps() { steps } else { u64::MAX };
            tree.iter_mut().for_each(|tree| tree.cut(steps, &mut self.space));
        }
        self.space.vacate_end();
        self.has_overwritten = true;
    }

    /// Writes the metadata for a commit of so many steps, and returns its superblock.
    pub fn prepare_commit(&mut self, steps: u64) -> Result<Superblock> {
        self.exclusion.check()?;
        for (variable, tree) in self.trees.iter_mut().enumerate() {
            let Some(tree) = tree else { continue };
            let address =
                tree.update(&mut self.space, |address, node| self.unwritten.add(&self.file, address, node))?;
            let shape = self.state.variables()[variable].shape(steps);
            let chunk_shape = tree.grid().chunk_shape().into();
            let dataset = self.state.dataset_mut(variable);
            dataset.layout = Layout::Chunked { chunk_shape, has_plain_edges: false, index: Index::BTree1, address };
            dataset.space.shape = shape;
        }
        let objects = &mut self.state.loaded.objects;
        if let Some(scale) = self.state.contents.bare_unlimited.and_then(|position| objects[position].dataset_mut()) {
            scale.space.shape[0] = steps;
        }
        self.state.contents.description.steps = steps;

        self.space.release(self.objects_range.clone());
        let (address, block) = encode_objects(objects, |len_bytes| self.space.allocate(len_bytes, 1))?;
        self.objects_range = address..address + block.len() as u64;
        self.unwritten.add(&self.file, address, block)?;
        self.unwritten.write(&self.file)?;
        Ok(self.state.superblock.next(address, self.space.commit(), std::mem::take(&mut self.has_overwritten)))
    }

    /// Durably makes a prepared commit the file's state. All that it points to is durable.
    pub fn commit(&mut self, superblock: Superblock) -> Result<()> {
        self.exclusion.check()?;
        let file = &*self.storage_file;
        let written =
            in_place::overwrite(file, superblock.stamp.bytes(), superblock.base_offset).and_then(|()| file.sync());
        written.map_err(|error| Error::io("commit the superblock", &error))?;
        self.state.superblock = superblock;
        Ok(())
    }

    /// The size to cut the file to, if it is longer than the last commit needs.
    pub fn shorter_size(&mut self) -> Result<Option<u64>> {
        let end_offset = self.state.superblock.base_offset + self.state.superblock.end_address;
        if self.file.size()? <= end_offset {
            return Ok(None);
        }
        self.allocation.forget();
        self.exclusion.check().map(|()| Some(end_offset))
    }
}

impl Drop for Editor {
    /// Gives back the space that was allocated ahead, if the dataset failed or was not closed.
    fn drop(&mut self) {
        let Superblock { base_offset, end_address, .. } = self.state.superblock;
        let end_offset = base_offset + end_address.max(self.space.end());
        if self.exclusion.check().is_ok() {
            // If this fails, the next writer cuts the file.
            let _ = self.allocation.give_back(end_offset);
        }
    }
}

/// Blocks of metadata that wait to be written together.
struct Unwritten {
    base_offset: u64,
    blocks: Vec<(u64, Vec<u8>)>,
    len_bytes: usize,
}

impl Unwritten {
    fn add(&mut self, file: &Independent, address: u64, block: Vec<u8>) -> Result<()> {
        self.len_bytes += block.len();
        self.blocks.push((address, block));
        if self.len_bytes >= BATCH_BYTES { self.write(file) } else { Ok(()) }
    }

    fn write(&mut self, file: &Independent) -> Result<()> {
        let blocks = std::mem::take(&mut self.blocks);
        self.len_bytes = 0;
        let mut batch = WriteBatch::new();
        blocks.iter().for_each(|(address, block)| batch.push_at(self.base_offset + address, block));
        file.write_batch(batch).map(drop)
    }
}
