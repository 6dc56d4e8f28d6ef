//! Reads through a layout that overlaps itself. It cannot be searched by offset, so its rank cuts it into windows in
//! the order of its stream, and reads those alone.

use std::ops::Range;

use super::flow::Flow;
use super::reader::Reader;
use crate::Result;
use crate::engine::policy::STAGING_BYTES;
use crate::engine::ranges;
use crate::engine::share::{Entry, Share};
use crate::strategies::WINDOW_BYTES;

/// A stretch of the stream, and the range of the file that holds it.
struct Cut {
    stream: Range<u64>,
    window: Range<u64>,
}

/// Reads entry number `number` up to its first byte that lies past `file_bytes`, and returns the count.
pub(in crate::engine) fn run(
    reader: &mut Reader<'_, '_>,
    entry: &Entry,
    number: usize,
    file_bytes: u64,
) -> Result<u64> {
    let share = |stream| Share { layout: entry.layout.clone(), stream, entry: number };
    let mut read_bytes = 0;
    for stream in ranges::chunks(&(0..entry.layout.size()), STAGING_BYTES) {
        for Cut { stream, window } in cut(&share(stream.clone()), file_bytes) {
            read_bytes = stream.end;
            reader.move_own(window, vec![share(stream)])?;
        }
        if read_bytes < stream.end || reader.status().is_halted() {
            break;
        }
    }
    reader.finish()?;
    Ok(read_bytes)
}

/// Cuts a share where it outgrows a window, and ends it where it meets the end of the file.
fn cut(share: &Share, file_bytes: u64) -> Vec<Cut> {
    let mut cuts: Vec<Cut> = Vec::new();
    let mut has_ended = false;
    share.for_each_piece(|offset, place| {
        let piece = ranges::intersection(&(offset..offset + place.len() as u64), &(0..file_bytes));
        if has_ended || piece.is_empty() {
            has_ended = true;
            return;
        }
        has_ended = ranges::len(&piece) < place.len() as u64;
        let stream_start = share.stream.start + place.start as u64;
        let stream_end = stream_start + ranges::len(&piece);
        match cuts.last_mut() {
            Some(last) if ranges::len(&ranges::hull(last.window.clone(), piece.clone())) <= WINDOW_BYTES => {
                last.window = ranges::hull(last.window.clone(), piece);
                last.stream.end = stream_end;
            }
            _ => cuts.push(Cut { stream: stream_start..stream_end, window: piece }),
        }
    });
    cuts
}
