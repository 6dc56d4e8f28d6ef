//! Removing what lies beyond an array's last step: after a cut, or after a crash.

use std::path::Path;

use super::files::Files;
use super::index::Contents;
use super::keys::DRAFT_SUFFIX;
use super::layout::Layout;
use super::shard::Shard;
use crate::Result;
use crate::storage::OpenMode;

/// Durably removes the drafts and the whole chunks from step `steps` on. `None` is for an array without steps.
pub(super) fn prune(files: &Files, layout: &Layout, steps: Option<u64>) -> Result<()> {
    Pruner { files, layout, steps }.visit("")
}

struct Pruner<'a> {
    files: &'a Files,
    layout: &'a Layout,
    steps: Option<u64>,
}

impl Pruner<'_> {
    /// `prefix` is the path of a directory inside the array's, with its final slash.
    fn visit(&self, prefix: &str) -> Result<()> {
        let Self { files, layout, .. } = self;
        let directory = layout.directory.join(prefix);
        let names = files.list(&directory)?;
        for name in names.iter().filter_map(|name| name.to_str()) {
            let key = format!("{prefix}{}", name.strip_suffix(DRAFT_SUFFIX).unwrap_or(name));
            let Some(position) = layout.keys.position(&key) else { continue };
            let is_file = position.len() >= layout.grid.shape().len();
            let kept_entries = position.first().map(|&first| self.kept_entries(first));
            match kept_entries {
                _ if name.ends_with(DRAFT_SUFFIX) => files.remove(&directory.join(name))?,
                Some(kept) if kept == layout.chunks_per_shard() => {}
                _ if !is_file && layout.keys.separator == '/' => self.visit(&format!("{key}/"))?,
                Some(0) if is_file => files.remove(&directory.join(name))?,
                Some(kept) if is_file => self.cut(&directory.join(name), kept)?,
                _ => {}
            }
        }
        // This also makes durable what a killed writer had renamed, before new steps come to depend on it.
        if names.is_empty() { Ok(()) } else { files.sync_directory(&directory) }
    }

    /// How many entries, from the first, of a shard at this position along the first axis begin before the end.
    fn kept_entries(&self, position: u64) -> usize {
        let (grid, chunks) = (&self.layout.grid, self.layout.chunks_per_shard());
        let Some(steps) = self.steps else { return chunks };
        let rows_per_shard = grid.shard_chunks()[0];
        let rows = steps.div_ceil(grid.chunk_shape()[0]).saturating_sub(position.saturating_mul(rows_per_shard));
        rows.min(rows_per_shard) as usize * (chunks / rows_per_shard as usize)
    }

    fn cut(&self, path: &Path, kept_entries: usize) -> Result<()> {
        let Self { files, layout, .. } = self;
        let Some(file) = files.open_if_there(path, OpenMode::READ)? else { return Ok(()) };
        let contents = Contents::read(&*file, layout.index, layout.chunks_per_shard());
        if contents.map_err(|error| error.in_file(path))?.index[kept_entries..].iter().all(Option::is_none) {
            return Ok(());
        }
        let shard = Shard::begin(files, layout, path.into(), kept_entries)?;
        // `visit` syncs the directory.
        shard.publish(files, layout).map(drop)
    }
}
