//! The write flow: assembles a window from its shares, and stores exactly the bytes that were named.

use std::ops::Range;
use std::time::Duration;

use super::device::{Device, LONG_PIECE_BYTES};
use super::flow::{self, Context, Flow, Origin, STAGING_BYTES, Staging};
use super::part::{self, Share};
use super::ranges;
use super::statistics::{Path, Phase};
use crate::Result;
use crate::buffer::Source;
use crate::region::RegionMut;
use crate::storage::{AlignedBuffer, Direction};

/// Scattering into the mapping beats a system call per extent from this many extents on...
const SCATTER_EXTENTS: u64 = 16;
/// ...if they start at most this far apart, so that few pages are dirtied for nothing.
const SCATTER_PITCH_BYTES: u64 = 8 << 10;

pub(super) struct Writer<'a, 'r> {
    context: Context<'a, 'r>,
    sources: &'a [Source<'r>],
    window: Range<u64>,
    /// Whether the window is all one rank's, with no fill or visitor, so that it needs no assembling.
    unshared: bool,
    /// The window so far, and the file offset of the buffer's first byte.
    assembly: Option<(AlignedBuffer, u64)>,
}

/// Where the bytes of a share come from.
#[derive(Clone, Copy)]
enum Supply<'a, 'r> {
    Memory(&'a Source<'r>),
    Packed(&'a [u8]),
}

impl<'a> Supply<'a, '_> {
    fn as_bytes(self, share: &Share) -> Option<&'a [u8]> {
        match self {
            Self::Memory(source) => source.as_bytes(share.stream.clone()),
            Self::Packed(bytes) => Some(bytes),
        }
    }

    /// Copies the share to `target`, whose first byte stands for file offset `base`.
    fn scatter(self, share: &Share, target: &mut RegionMut<'_>, base: u64, staging: &mut Staging) {
        if let Some(bytes) = self.as_bytes(share) {
            share.layout.unpack(share.stream.clone(), bytes, target, base as i64);
        } else if let Self::Memory(source) = self {
            for stream in flow::chunks(&share.stream, STAGING_BYTES) {
                let staged = staging.for_stream(&stream);
                source.pack(stream.clone(), staged);
                share.layout.unpack(stream, staged, target, base as i64);
            }
        }
    }
}

impl<'a, 'r> Writer<'a, 'r> {
    pub(super) fn new(context: Context<'a, 'r>, sources: &'a [Source<'r>]) -> Self {
        Self { context, sources, window: 0..0, unshared: false, assembly: None }
    }

    fn supplies<'s>(
        &self,
        origin: Origin,
        shares: &'s [Share],
        data: &'s [u8],
    ) -> impl Iterator<Item = (&'s Share, Supply<'s, 'r>)> + Clone + use<'s, 'a, 'r>
    where
        'a: 's,
    {
        let sources = self.sources;
        flow::laid_out(shares).map(move |(share, place)| match origin {
            Origin::Own => (share, Supply::Memory(&sources[share.entry])),
            _ => (share, Supply::Packed(&data[place])),
        })
    }

    /// Stores an unshared window straight from where its bytes are, if that is possible.
    fn store_in_place(&mut self, origin: Origin, shares: &[Share], data: &[u8]) -> bool {
        let supplies = self.supplies(origin, shares, data);
        let Context { device, scratch, .. } = &mut self.context;
        let (span, bytes) = (part::total_span(shares), part::total_bytes(shares));
        let pieces = shares.iter().map(Share::estimated_pieces).sum();
        if device.access.direct_alignment.is_none()
            && (pieces == 1 || bytes as u64 / pieces >= SCATTER_PITCH_BYTES)
            && supplies.clone().all(|(share, supply)| supply.as_bytes(share).is_some())
        {
            for (share, supply) in supplies {
                let bytes = supply.as_bytes(share).unwrap_or_default();
                share.for_each_piece(|offset, place| device.write(&bytes[place], offset));
            }
            return true;
        }
        (bytes as u64) < ranges::len(&span)
            && scatter_into_mapping(device, &span, pieces, |target| {
                supplies.for_each(|(share, supply)| supply.scatter(share, target, span.start, &mut scratch.staging));
                bytes
            })
    }

    fn take_assembly(&mut self) -> (AlignedBuffer, u64) {
        self.assembly.take().unwrap_or_else(|| {
            self.context.scratch.coverage.reset(&self.window, self.context.granule);
            self.context.device.buffer_for(&self.window)
        })
    }

    fn assemble(&mut self, origin: Origin, shares: &[Share], data: &[u8]) {
        let (mut buffer, base) = self.take_assembly();
        for (share, supply) in self.supplies(origin, shares, data) {
            let scratch = &mut *self.context.scratch;
            match (supply, share.as_one_piece()) {
                (Supply::Memory(source), Some(piece)) => {
                    source.pack(share.stream.clone(), &mut buffer[ranges::within(&piece, base)]);
                }
                _ => supply.scatter(share, &mut RegionMut::from(&mut buffer[..]), base, &mut scratch.staging),
            }
            scratch.coverage.mark_layout(&share.layout, share.stream.clone());
        }
        self.assembly = Some((buffer, base));
    }

    fn store(&mut self, buffer: AlignedBuffer, base: u64) {
        let Context { device, scratch, .. } = &mut self.context;
        let coverage = &scratch.coverage;
        let Some(span) = coverage.span().filter(|_| !device.halted) else { return device.give_back(buffer) };
        device.covered_bytes += coverage.marked_bytes();
        let bytes_of = |range: &Range<u64>| &buffer[ranges::within(range, base)];
        let scattered = device.access.mapping
            && scatter_into_mapping(device, &span, coverage.extent_count(), |target| {
                let copy = |extent: Range<u64>| {
                    target.copy_in((extent.start - span.start) as usize, bytes_of(&extent));
                    ranges::len(&extent) as usize
                };
                coverage.extents(span.clone()).map(copy).sum()
            });
        if scattered {
            return device.give_back(buffer);
        }
        // A buffer can be in one transfer only: that is the aligned inside of the longest extent.
        let direct = device.access.direct_alignment.and_then(|alignment| {
            let longest = coverage.extents(span.clone()).max_by_key(ranges::len)?;
            let inside =
                ranges::aligned_inside(&ranges::intersection(&longest, &device.access.direct_writes), alignment);
            let worthwhile = longest == self.window || ranges::len(&inside) >= LONG_PIECE_BYTES;
            (worthwhile && !inside.is_empty()).then_some(inside)
        });
        let skipped = direct.clone().unwrap_or(span.end..span.end);
        for extent in coverage.extents(span.clone()) {
            for outside in [span.start..skipped.start, skipped.end..span.end] {
                let cached = ranges::intersection(&extent, &outside);
                device.write(bytes_of(&cached), cached.start);
            }
        }
        match direct {
            Some(range) if device.can_submit() => device.submit(Direction::Write, buffer, base, &range, 0),
            _ => device.give_back(buffer),
        }
    }
}

/// Lets `copy` scatter into the mapping of `span` if that pays and is possible. `copy` returns its byte count.
fn scatter_into_mapping(
    device: &mut Device,
    span: &Range<u64>,
    extents: u64,
    copy: impl FnOnce(&mut RegionMut<'_>) -> usize,
) -> bool {
    if !device.access.mapping || extents < SCATTER_EXTENTS || ranges::len(span) / extents > SCATTER_PITCH_BYTES {
        return false;
    }
    match device.mapping.window(span.clone(), device.access.reserved) {
        Ok(None) => return false,
        Ok(Some(mut target)) => {
            device.meter.lap(Phase::Storage);
            let bytes = copy(&mut target);
            device.meter.lap(Phase::Pack);
            device.meter.count_transfer(Path::Mapped, bytes);
        }
        Err(error) => device.fail_io("write", span.start, &error),
    }
    true
}

impl Flow for Writer<'_, '_> {
    const SENDS_DATA: bool = true;

    fn device(&mut self) -> &mut Device {
        self.context.device
    }

    fn next_declared(&self, offset: u64) -> Option<u64> {
        self.context.regions.next_touched(offset)
    }

    fn pack(&mut self, shares: &[Share], data: &mut [u8]) {
        for (share, place) in flow::laid_out(shares) {
            let (source, to) = (&self.sources[share.entry], &mut data[place]);
            match source.as_bytes(share.stream.clone()) {
                Some(bytes) => to.copy_from_slice(bytes),
                None => self
                    .context
                    .scratch
                    .staging
                    .gather_for_peer(&share.stream, to, |stream, to| source.pack(stream, to)),
            }
        }
    }

    fn open(&mut self, window: Range<u64>, contributors: usize) {
        self.unshared = contributors == 1 && !self.context.regions.reach(&window);
        self.window = window;
    }

    fn add(&mut self, origin: Origin, shares: Vec<Share>, data: &[u8]) -> Result<()> {
        if !self.context.device.halted {
            let stored = self.unshared && self.store_in_place(origin, &shares, data);
            if !stored {
                self.assemble(origin, &shares, data);
            } else if let [only] = &shares[..] {
                self.context.device.covered_bytes += only.len_bytes() as u64;
            }
            self.context.device.meter.lap(if stored { Phase::Storage } else { Phase::Pack });
        }
        flow::reply(self.context.comm, self.context.device, origin, &self.window, 0, |_| ())
    }

    fn close(&mut self) -> Result<()> {
        if self.assembly.is_none() && self.unshared {
            return Ok(());
        }
        let (mut buffer, base) = self.take_assembly();
        let Context { device, scratch, regions, .. } = &mut self.context;
        if !device.halted && regions.reach(&self.window) {
            regions.fill(&self.window, &mut buffer, base, &mut scratch.coverage);
            if let Err(error) = regions.visit(&self.window, &mut buffer, base, Some(&scratch.coverage)) {
                device.fail(error);
            }
            device.meter.lap(Phase::Pack);
        }
        self.store(buffer, base);
        self.context.device.meter.lap(Phase::Storage);
        Ok(())
    }

    fn reap(&mut self, wait: Option<Duration>) -> Result<bool> {
        let device = &mut self.context.device;
        Ok(device.reap(wait).map(|(transfer, _)| device.give_back(transfer.buffer)).is_some())
    }
}
