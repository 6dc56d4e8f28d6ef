//! Finding encoded chunks in the files of a store.

use std::sync::Arc;

use super::files::{Files, MAX_ATTEMPTS, is_stale};
use super::index::{Contents, checked_len};
use super::layout::{Layout, ShardId};
use crate::Result;
use crate::chunks::{Chunk, Encoded, Location, Place, ReadAhead};
use crate::storage::{OpenMode, StorageFile};

pub(super) struct Reader {
    shards: OpenShards,
    read_ahead: ReadAhead,
}

struct OpenShards {
    files: Files,
    max_open: usize,
    /// The most recently used comes last.
    open: Vec<OpenShard>,
}

struct OpenShard {
    id: ShardId,
    file: Arc<dyn StorageFile>,
    contents: Contents,
}

impl Reader {
    pub fn new(files: Files, max_open: usize) -> Self {
        let read_ahead = ReadAhead::new(files.direct, max_open);
        Self { shards: OpenShards { files, max_open, open: Vec::new() }, read_ahead }
    }

    /// Closes all files, because some rank is about to change them.
    pub fn forget(&mut self) {
        self.read_ahead.forget();
        self.shards.open.clear();
    }

    /// Says that these chunks are likely to be loaded next, in this order.
    pub fn expect(&mut self, wanted: &[Chunk]) {
        self.read_ahead.expect(wanted);
    }

    /// Ends a cycle.
    pub fn rest(&mut self) {
        self.read_ahead.rest();
    }

    pub fn load(&mut self, layouts: &[Layout], chunk: Chunk, max_bytes: usize) -> Result<Option<Encoded<'_>>> {
        for attempt in 1..=MAX_ATTEMPTS {
            let mut locate = |chunk: Chunk| self.shards.locate(&layouts[chunk.array], chunk);
            let failure = self.read_ahead.fetch(chunk, max_bytes, &mut locate);
            if !failure.is_some_and(is_stale) || attempt == MAX_ATTEMPTS {
                break;
            }
            self.forget();
        }
        let layout = &layouts[chunk.array];
        self.read_ahead.take(max_bytes).map_err(|error| error.in_file(layout.path_of(layout.shard_of(chunk))))
    }
}

impl OpenShards {
    fn locate(&mut self, layout: &Layout, chunk: Chunk) -> Result<Option<Location>> {
        let Some(shard) = self.open(layout, layout.shard_of(chunk))? else { return Ok(None) };
        let Some(range) = &shard.contents.index[layout.entry_of(chunk)] else { return Ok(None) };
        let len_bytes = checked_len(range, shard.contents.file_bytes, layout.max_encoded_bytes)? as u64;
        Ok(Some((shard.file.clone(), Place { offset: range.start, len_bytes, skipped_codecs: 0 })))
    }

    /// Returns `None` if the shard has no file.
    fn open(&mut self, layout: &Layout, id: ShardId) -> Result<Option<&OpenShard>> {
        if let Some(position) = self.open.iter().rposition(|shard| shard.id == id) {
            self.open[position..].rotate_left(1);
            return Ok(self.open.last());
        }
        let Some(file) = self.files.open_if_there(&layout.path_of(id), OpenMode::READ)? else { return Ok(None) };
        let contents = Contents::read(&*file, layout.index, layout.chunks_per_shard())?;
        if self.open.len() >= self.max_open {
            self.open.remove(0);
        }
        Ok(Some(self.open.push_mut(OpenShard { id, file, contents })))
    }
}
