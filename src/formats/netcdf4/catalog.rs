//! What a rank knows of where things lie. Only rank 0 reads and writes metadata.

use super::disk::StoredChunk;
use super::editor::Editor;
use super::follower::Follower;
use super::snapshot::Snapshot;
use crate::Result;
use crate::chunks::{Chunk, ChunkIndex, Place};

pub(super) enum Catalog {
    Reading(Box<Follower>),
    Writing(Box<Editor>),
    OnFirstRank,
}

impl Catalog {
    pub fn snapshot(&self) -> &Snapshot {
        match self {
            Self::Reading(follower) => follower.snapshot(),
            Self::Writing(editor) => editor.snapshot(),
            Self::OnFirstRank => unreachable!("only rank 0 is asked"),
        }
    }

    pub fn editor(&mut self) -> &mut Editor {
        let Self::Writing(editor) = self else { unreachable!("only rank 0 of a writer is asked") };
        editor
    }

    pub fn follower(&mut self) -> &mut Follower {
        let Self::Reading(follower) = self else { unreachable!("only rank 0 of a reader is asked") };
        follower
    }

    /// The offset in the file that an address stands for.
    fn offset_of(&self, address: u64) -> u64 {
        self.snapshot().superblock.base_offset.saturating_add(address)
    }
}

impl ChunkIndex for Catalog {
    fn find(&mut self, chunk: Chunk) -> Result<Option<Place>> {
        let stored = match self {
            Self::Writing(editor) => editor.find(chunk),
            _ => self.follower().find(chunk)?,
        };
        Ok(stored.map(|stored| Place {
            offset: self.offset_of(stored.address),
            len_bytes: stored.len_bytes.into(),
            skipped_codecs: stored.skipped_filters,
        }))
    }

    fn reserve(&mut self, len_bytes: u64, alignment_bytes: u64) -> Result<u64> {
        let address = self.editor().reserve(len_bytes, alignment_bytes)?;
        Ok(self.offset_of(address))
    }

    fn record(&mut self, chunk: Chunk, place: Place) -> Result<()> {
        let address = place.offset - self.snapshot().superblock.base_offset;
        let stored = StoredChunk { address, len_bytes: place.len_bytes as u32, skipped_filters: place.skipped_codecs };
        self.editor().record(chunk, stored);
        Ok(())
    }
}
