//! One committed state of a file, as rank 0 reads it.

use std::collections::BTreeMap;

use super::conventions::{Contents, interpret};
use super::disk::{Dataset, Layout, Loaded, StoredChunk, Superblock, damaged, for_each_chunk, load_objects};
use crate::chunks::ChunkGrid;
use crate::schema::Variable;
use crate::{Independent, Result};

pub(super) struct Snapshot {
    pub superblock: Superblock,
    pub loaded: Loaded,
    pub contents: Contents,
}

impl Snapshot {
    pub fn read(file: &Independent, base_offset: u64, preferred_unlimited: Option<&str>) -> Result<Self> {
        let superblock = Superblock::read(file, base_offset)?;
        let loaded = load_objects(superblock.reader(file), superblock.root_address)?;
        let contents = interpret(&loaded.objects, preferred_unlimited)?;
        let snapshot = Self { superblock, loaded, contents };
        for (number, variable) in snapshot.variables().iter().enumerate() {
            if let Layout::Contiguous { address: Some(address), len_bytes } = snapshot.dataset(number).layout {
                let structure = format!("the variable {:?}", variable.name());
                snapshot.superblock.reader(file).check_range(address, len_bytes, &structure)?;
            }
        }
        Ok(snapshot)
    }

    pub fn variables(&self) -> &[Variable] {
        self.contents.description.schema.variables()
    }

    pub fn steps(&self) -> u64 {
        self.contents.description.steps
    }

    pub fn dataset(&self, variable: usize) -> &Dataset {
        self.loaded.objects[self.contents.datasets[variable]].dataset().expect("a variable is a dataset")
    }

    pub fn dataset_mut(&mut self, variable: usize) -> &mut Dataset {
        self.loaded.objects[self.contents.datasets[variable]].dataset_mut().expect("a variable is a dataset")
    }

    /// For each variable, its offset in the file if it lies there in one piece.
    pub fn offsets(&self) -> Vec<Option<u64>> {
        let offset_of = |variable| match self.dataset(variable).layout {
            Layout::Compact { address, .. } | Layout::Contiguous { address: Some(address), .. } => {
                Some(self.superblock.base_offset + address)
            }
            _ => None,
        };
        (0..self.variables().len()).map(offset_of).collect()
    }

    pub fn grid(&self, variable: usize) -> Result<ChunkGrid> {
        let stored = &self.contents.description.variables[variable];
        Ok(stored.chunked(&self.variables()[variable], self.steps())?.grid().clone())
    }

    /// The chunks of a variable, by number.
    pub fn read_chunks(&self, file: &Independent, variable: usize) -> Result<BTreeMap<u64, StoredChunk>> {
        let grid = self.grid(variable)?;
        let mut chunks = BTreeMap::new();
        let list = |start: &[u64], chunk| match chunks.insert(grid.chunk_at(start), chunk) {
            None => Ok(()),
            Some(_) => Err(damaged(format!("its index lists the chunk at {start:?} twice"))),
        };
        let listed =
            for_each_chunk(&mut self.superblock.reader(file), self.dataset(variable), grid.chunk_bytes() as u32, list);
        listed.map_err(|error| error.context(format_args!("variable {:?}", self.variables()[variable].name())))?;
        Ok(chunks)
    }
}

/// Whether a chunk of a variable reaches beyond so many steps, so that appending rewrites it.
pub(super) fn is_unfinished(variable: &Variable, grid: &ChunkGrid, chunk: u64, steps: u64) -> bool {
    variable.has_steps() && grid.chunk_start(chunk)[0] + grid.chunk_shape()[0] > steps
}
