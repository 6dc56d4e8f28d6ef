//! Walks a rank's part piece by piece, to make its data and to check what arrived.

use std::ops::Range;

use anyhow::{Context, Result};
use fcoll::Datatype;
use fcoll::pattern::Footprint;

use super::layout::WORD_BYTES;
use super::part::{RankPart, Shape};

/// Bytes that are consecutive both in the buffer and in the file.
pub struct Piece {
    pub memory: Range<usize>,
    pub offset_bytes: u64,
}

impl Piece {
    /// Its bytes of the file.
    pub fn range(&self) -> Range<u64> {
        self.offset_bytes..self.offset_bytes + self.memory.len() as u64
    }
}

impl RankPart {
    /// Visits every piece of every call.
    pub fn for_each_piece(&self, mut visit: impl FnMut(Piece)) -> Result<()> {
        let datatypes = self.datatypes()?;
        let mut visit = |memory_start: u64, offset_bytes: u64, len_bytes: u64| {
            visit(Piece { memory: memory_start as usize..(memory_start + len_bytes) as usize, offset_bytes });
        };
        for entry in self.entries().filter(|entry| entry.bytes_per_call() > 0) {
            let stream = entry.stream.start..entry.stream_of(self.calls_per_step - 1).end;
            let mut memory_start = entry.memory.start;
            match &entry.shape {
                Shape::Mapped(variables) => {
                    for array_start in variables.offsets_bytes(entry.offset_bytes) {
                        for index in &variables.indices {
                            if let Some(element) = index {
                                visit(memory_start, array_start + element * WORD_BYTES, WORD_BYTES);
                            }
                            memory_start += WORD_BYTES;
                        }
                    }
                }
                Shape::Typed { file, memory: None } => {
                    let mut next = |(offset_bytes, len_bytes)| {
                        visit(memory_start, offset_bytes, len_bytes);
                        memory_start += len_bytes;
                    };
                    // A footprint seeks, which matters when many recorded calls move through one long file type.
                    let footprint = Footprint::new(entry.offset_bytes, &datatypes[*file], stream.clone())?;
                    if footprint.overlaps_itself() {
                        pieces(&datatypes[*file], entry.offset_bytes, stream)?.for_each(next);
                    } else {
                        footprint.for_each_piece_in(&footprint.bounds(), |piece| {
                            next((piece.start, piece.end - piece.start))
                        });
                    }
                }
                Shape::Typed { file, memory: Some(memory) } => {
                    let mut in_memory = pieces(&datatypes[*memory], memory_start, 0..entry.bytes_per_call())?;
                    let mut memory_left = 0;
                    for (mut offset_bytes, mut file_left) in pieces(&datatypes[*file], entry.offset_bytes, stream)? {
                        while file_left > 0 {
                            if memory_left == 0 {
                                (memory_start, memory_left) = in_memory.next().context("the memory layout is short")?;
                            }
                            let len_bytes = file_left.min(memory_left);
                            visit(memory_start, offset_bytes, len_bytes);
                            (memory_start, memory_left) = (memory_start + len_bytes, memory_left - len_bytes);
                            (offset_bytes, file_left) = (offset_bytes + len_bytes, file_left - len_bytes);
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// The offsets and lengths of a non-empty range of the endless tiling of `datatype` from `origin_bytes`.
fn pieces(datatype: &Datatype, origin_bytes: u64, stream: Range<u64>) -> Result<impl Iterator<Item = (u64, u64)>> {
    let first_tile = stream.start / datatype.size();
    let origin_bytes = origin_bytes.wrapping_add_signed(first_tile.cast_signed() * datatype.extent());
    let mut position = first_tile * datatype.size();
    let tiles = datatype.flatten(stream.end.div_ceil(datatype.size()) - first_tile)?;
    let clipped = tiles.map_while(move |(offset, len_bytes)| {
        let piece = position..position + len_bytes;
        position = piece.end;
        let (start, end) = (piece.start.max(stream.start), piece.end.min(stream.end));
        (piece.start < stream.end)
            .then(|| (origin_bytes.wrapping_add_signed(offset) + (start - piece.start), end.saturating_sub(start)))
    });
    Ok(clipped.filter(|&(_, len_bytes)| len_bytes > 0))
}
