//! Files that a run starts from, written by plain system calls.

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use fcoll::Communicator;

use super::Prepared;
use crate::ranks::{on_all, on_root};
use crate::scratch::Scratch;
use crate::workload::expected_bytes;

/// Every byte of the file that `--overwrite` starts from.
pub const OLD: u8 = 0xA5;
const CHUNK_BYTES: u64 = 1 << 20;

/// Makes a file of the workload's length that is on disk and in the cache.
pub fn write_old_file(comm: &Communicator, prepared: &Prepared, scratch: &Scratch) -> Result<()> {
    let mut own_end = 0;
    let walked = prepared.part.for_each_piece(|piece| own_end = own_end.max(piece.range().end));
    on_all(comm, walked)?;
    let end = comm.allreduce(own_end, u64::max)?;
    let chunks = (0..end).step_by(CHUNK_BYTES as usize).map(|offset| offset..end.min(offset + CHUNK_BYTES));
    on_root(comm, || write(scratch, chunks, |_, bytes| bytes.fill(OLD)))
}

/// Writes the right bytes in every chunk that a rank touches. A recorded read may name a byte twice, so its layouts
/// cannot make the file.
pub fn write_around_pieces(comm: &Communicator, prepared: &Prepared, scratch: &Scratch) -> Result<()> {
    let mut own = BTreeSet::new();
    let walked = prepared.part.for_each_piece(|piece| {
        own.extend(piece.offset_bytes / CHUNK_BYTES..piece.range().end.div_ceil(CHUNK_BYTES));
    });
    on_all(comm, walked)?;
    let touched = comm.allreduce(own, |lower, higher| &lower | &higher)?;
    let chunks = touched.iter().map(|index| index * CHUNK_BYTES..(index + 1) * CHUNK_BYTES);
    on_root(comm, || write(scratch, chunks, expected_bytes))
}

fn write(scratch: &Scratch, chunks: impl Iterator<Item = Range<u64>>, fill: fn(u64, &mut [u8])) -> Result<()> {
    let failed = || format!("cannot write {}", scratch.path().display());
    let creating = scratch.creating();
    let file = File::create_new(scratch.path()).with_context(failed)?;
    drop(creating);
    let mut buffer = vec![0; CHUNK_BYTES as usize];
    for chunk in chunks {
        let bytes = &mut buffer[..(chunk.end - chunk.start) as usize];
        fill(chunk.start, bytes);
        file.write_all_at(bytes, chunk.start).with_context(failed)?;
    }
    file.sync_all().with_context(failed)
}
