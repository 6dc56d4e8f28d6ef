//! Files that a run starts from, written by plain system calls.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result};
use fcoll::Communicator;

use super::Prepared;
use crate::ranks::{on_all, on_root};
use crate::workload::expected_bytes;

/// Every byte of the file that `--overwrite` starts from.
pub const OLD: u8 = 0xA5;
const CHUNK_BYTES: u64 = 1 << 20;

/// Makes a file of the workload's length that is on disk and in the cache.
pub fn write_old_file(comm: &Communicator, prepared: &Prepared, path: &Path) -> Result<()> {
    let mut own_end = 0;
    let walked = prepared.part.for_each_piece(|piece| own_end = own_end.max(piece.range().end));
    on_all(comm, walked)?;
    let end = comm.allreduce(own_end, u64::max)?;
    on_root(comm, || {
        let failed = || format!("cannot write {}", path.display());
        let (file, chunk) = (File::create_new(path).with_context(failed)?, vec![OLD; CHUNK_BYTES as usize]);
        for offset in (0..end).step_by(chunk.len()) {
            file.write_all_at(&chunk[..CHUNK_BYTES.min(end - offset) as usize], offset).with_context(failed)?;
        }
        file.sync_all().with_context(failed)
    })
}

/// Writes the right bytes in every chunk that a rank touches. A recorded read may name a byte twice, so its layouts
/// cannot make the file.
pub fn write_around_pieces(comm: &Communicator, prepared: &Prepared, path: &Path) -> Result<()> {
    let mut own = BTreeSet::new();
    let walked = prepared.part.for_each_piece(|piece| {
        own.extend(piece.offset_bytes / CHUNK_BYTES..piece.range().end.div_ceil(CHUNK_BYTES));
    });
    on_all(comm, walked)?;
    let touched = comm.allreduce(own, |lower, higher| &lower | &higher)?;
    on_root(comm, || {
        let failed = || format!("cannot write {}", path.display());
        let (file, mut chunk) = (File::create_new(path).with_context(failed)?, vec![0; CHUNK_BYTES as usize]);
        for offset in touched.iter().map(|index| index * CHUNK_BYTES) {
            expected_bytes(offset, &mut chunk);
            file.write_all_at(&chunk, offset).with_context(failed)?;
        }
        file.sync_all().with_context(failed)
    })
}
