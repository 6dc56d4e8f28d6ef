//! Reads through a layout that overlaps itself. Windows need ascending layouts, so each rank serves these alone.

use std::ops::Range;

use super::device::Device;
use super::flow::{self, STAGING_BYTES};
use super::ranges;
use crate::buffer::Sink;
use crate::datatype::Layout;

/// Pieces are copied out of a cached stretch of the file, at least this long.
const SIEVE_BYTES: u64 = 64 << 10;

/// Reads up to the first byte that lies past `file_bytes`, and returns the count.
pub(super) fn read(device: &mut Device, layout: &Layout, sink: &mut Sink<'_>, file_bytes: u64) -> u64 {
    let (mut sieve, mut cached): (Vec<u8>, Range<u64>) = (Vec::new(), 0..0);
    let mut staged = Vec::new();
    for stream in flow::chunks(&(0..layout.size()), STAGING_BYTES) {
        let mut at_end = false;
        staged.clear();
        layout.for_each_run(stream.clone(), |run| {
            for start in (0..run.count as i64).map(|piece| (run.offset + piece * run.stride) as u64) {
                if at_end || start >= file_bytes {
                    at_end = true;
                    return;
                }
                let piece = start..file_bytes.min(start + run.len);
                if piece.start < cached.start || piece.end > cached.end {
                    cached = start..file_bytes.min(start + run.len.max(SIEVE_BYTES));
                    sieve.resize(ranges::len(&cached) as usize, 0);
                    device.read(&mut sieve, start);
                }
                staged.extend_from_slice(&sieve[ranges::within(&piece, cached.start)]);
                at_end = ranges::len(&piece) < run.len;
            }
        });
        if device.halted {
            return stream.start;
        }
        sink.unpack(stream.start, &staged);
        if at_end {
            return stream.start + staged.len() as u64;
        }
    }
    layout.size()
}
