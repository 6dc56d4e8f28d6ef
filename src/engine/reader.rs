//! The read flow: loads what a window's shares need, and hands each rank its bytes.

use std::ops::Range;
use std::time::Duration;

use super::device::Device;
use super::flow::{self, Context, Flow, Origin, STAGING_BYTES};
use super::part::{self, Share};
use super::ranges;
use super::statistics::{Path, Phase};
use crate::Result;
use crate::buffer::Sink;
use crate::region::Region;
use crate::storage::{AlignedBuffer, Direction, Mapping};

/// Reading across a gap of this size costs about as much as another system call.
const SIEVE_GAP_BYTES: u64 = 16 << 10;
/// A shorter buffered read is made at once instead of being queued.
const QUEUED_READ_BYTES: u64 = 256 << 10;

pub(super) struct Reader<'a, 'r> {
    context: Context<'a, 'r>,
    sinks: &'a mut [Sink<'r>],
    open: Demand,
    loading: Vec<Demand>,
}

/// Who wants what of one window.
#[derive(Default)]
struct Demand {
    window: Range<u64>,
    requests: Vec<(Origin, Vec<Share>)>,
    /// The part of the window that is needed.
    span: Range<u64>,
}

#[derive(Clone, Copy)]
enum Loaded<'a> {
    Buffer(&'a [u8]),
    /// Others may be writing it, so it is no slice.
    Mapped(Region<'a>),
}

impl Demand {
    fn shares(&self) -> impl Iterator<Item = &Share> {
        self.requests.iter().flat_map(|(_, shares)| shares)
    }
}

impl<'a, 'r> Reader<'a, 'r> {
    pub(super) fn new(context: Context<'a, 'r>, sinks: &'a mut [Sink<'r>]) -> Self {
        Self { context, sinks, open: Demand::default(), loading: Vec::new() }
    }

    /// Hands this rank its `shares` of `window`, which `buffer` already holds.
    pub(super) fn serve_own(&mut self, shares: Vec<Share>, buffer: AlignedBuffer, window: Range<u64>) -> Result<()> {
        let demand = Demand { span: window.clone(), window, requests: vec![(Origin::Own, shares)] };
        self.serve(&demand, buffer, demand.window.start)
    }

    /// Reads straight into the caller's buffer, if the window is one piece there and in the file.
    fn load_in_place(&mut self, demand: &Demand) -> bool {
        let Context { device, regions, .. } = &mut self.context;
        if let [(Origin::Own, shares)] = &demand.requests[..]
            && let [share] = &shares[..]
            && device.access.direct_alignment.is_none()
            && !regions.reach(&demand.window)
            && let Some(piece) = share.as_one_piece()
            && let Some(bytes) = self.sinks[share.entry].as_bytes_mut(share.stream.clone())
        {
            device.read(bytes, piece.start);
            device.meter.lap(Phase::Storage);
            return true;
        }
        false
    }

    /// The stretches to read if the span has long gaps; `None` if it is read whole.
    fn stretches(&mut self, demand: &Demand) -> Option<Vec<Range<u64>>> {
        let Context { scratch, regions, granule, .. } = &mut self.context;
        let wanted_bytes: u64 = demand.shares().map(|share| share.len_bytes() as u64).sum();
        let unwanted_bytes = ranges::len(&demand.span).saturating_sub(wanted_bytes);
        let pieces: u64 = demand.shares().map(Share::estimated_pieces).sum();
        if unwanted_bytes <= wanted_bytes || unwanted_bytes / pieces.max(1) <= SIEVE_GAP_BYTES {
            return None;
        }
        scratch.coverage.reset(&demand.window, *granule);
        demand.shares().for_each(|share| scratch.coverage.mark_layout(&share.layout, share.stream.clone()));
        regions.visited_in(&demand.window).for_each(|range| scratch.coverage.mark(&range));
        let stretches: Vec<_> =
            ranges::joined(scratch.coverage.extents(demand.window.clone()), SIEVE_GAP_BYTES).collect();
        (stretches.len() > 1).then_some(stretches)
    }

    /// Gathers scattered pieces straight out of the page cache, instead of copying the bytes between them first.
    fn serve_from_mapping(&mut self, demand: &Demand) -> Result<bool> {
        let Context { device, regions, .. } = &mut self.context;
        let pays = device.access.mapping && device.access.scattered && ranges::len(&demand.span) >= QUEUED_READ_BYTES;
        if !pays || device.halted || regions.reach(&demand.window) {
            return Ok(false);
        }
        // The mapping moves out for a moment, so that it can be borrowed beside the device.
        let mut mapping = std::mem::replace(&mut device.mapping, Mapping::new(device.file.clone()));
        let served = mapping.contents(demand.span.clone()).map(|contents| {
            let meter = &mut self.context.device.meter;
            meter.count_transfer(Path::Mapped, demand.shares().map(Share::len_bytes).sum());
            meter.lap(Phase::Storage);
            self.hand_out(demand, Loaded::Mapped(contents), demand.span.start)
        });
        self.context.device.mapping = mapping;
        Ok(served.transpose()?.is_some())
    }

    /// Shows the loaded window to the visitor first, so that nobody receives bytes which it rejects.
    fn serve(&mut self, demand: &Demand, mut buffer: AlignedBuffer, base: u64) -> Result<()> {
        let Context { device, regions, .. } = &mut self.context;
        if !device.halted
            && let Err(error) = regions.visit(&demand.window, &mut buffer, base, None)
        {
            device.fail(error);
        }
        let handed_out = self.hand_out(demand, Loaded::Buffer(&buffer), base);
        if self.context.device.access.direct_alignment.is_some() && ranges::len(&demand.span) >= QUEUED_READ_BYTES {
            // A virtual disk is another core's copy loop. It takes lines back from one owner almost twice as fast as
            // it invalidates lines that it shares with this core.
            buffer[ranges::within(&demand.span, base)].fill(0);
            self.context.device.meter.lap(Phase::Pack);
        }
        self.context.device.give_back(buffer);
        handed_out
    }

    /// `base` is the file offset of the first loaded byte.
    fn hand_out(&mut self, demand: &Demand, loaded: Loaded<'_>, base: u64) -> Result<()> {
        let Context { comm, device, scratch, .. } = &mut self.context;
        let region = match loaded {
            Loaded::Buffer(bytes) => Region::from(bytes),
            Loaded::Mapped(region) => region,
        };
        let gather = |share: &Share, stream, to: &mut [u8]| share.layout.pack(stream, region, base as i64, to);
        // Other ranks come first, so that they unpack while this one copies its own shares.
        for (origin, shares) in &demand.requests {
            flow::reply(comm, device, *origin, &demand.window, part::total_bytes(shares), |data| {
                for (share, place) in flow::laid_out(shares) {
                    let (stream, to) = (&share.stream, &mut data[place]);
                    if share.has_long_pieces() {
                        gather(share, stream.clone(), to);
                    } else {
                        scratch.staging.gather_for_peer(stream, to, |stream, to| gather(share, stream, to));
                    }
                }
            })?;
        }
        let own = demand.requests.iter().filter(|(origin, _)| matches!(origin, Origin::Own) && !device.halted);
        for share in own.flat_map(|(_, shares)| shares) {
            let sink = &mut self.sinks[share.entry];
            if let Some(bytes) = sink.as_bytes_mut(share.stream.clone()) {
                gather(share, share.stream.clone(), bytes);
            } else if let (Loaded::Buffer(bytes), Some(piece)) = (loaded, share.as_one_piece()) {
                sink.unpack(share.stream.start, &bytes[ranges::within(&piece, base)]);
            } else {
                for stream in flow::chunks(&share.stream, STAGING_BYTES) {
                    let staged = scratch.staging.for_stream(&stream);
                    gather(share, stream.clone(), staged);
                    sink.unpack(stream.start, staged);
                }
            }
        }
        device.meter.lap(Phase::Pack);
        Ok(())
    }
}

impl Flow for Reader<'_, '_> {
    const SENDS_DATA: bool = false;

    fn device(&mut self) -> &mut Device {
        self.context.device
    }

    fn next_declared(&self, offset: u64) -> Option<u64> {
        self.context.regions.next_touched(offset)
    }

    fn unpack(&mut self, shares: &[Share], data: &[u8]) {
        for (share, place) in flow::laid_out(shares) {
            self.sinks[share.entry].unpack(share.stream.start, &data[place]);
        }
    }

    fn open(&mut self, window: Range<u64>, contributors: usize) {
        let span = self.context.regions.visited_in(&window).fold(0..0, ranges::hull);
        self.open = Demand { window, requests: Vec::with_capacity(contributors), span };
    }

    fn add(&mut self, origin: Origin, shares: Vec<Share>, _data: &[u8]) -> Result<()> {
        self.open.span = ranges::hull(self.open.span.clone(), part::total_span(&shares));
        self.open.requests.push((origin, shares));
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let demand = std::mem::take(&mut self.open);
        if self.load_in_place(&demand) {
            return Ok(());
        }
        let stretches = self.stretches(&demand);
        if stretches.is_none() && self.serve_from_mapping(&demand)? {
            return Ok(());
        }
        let device = &mut *self.context.device;
        let (mut buffer, base) = device.buffer_for(&demand.span);
        let queued = device.access.direct_alignment.is_some() || ranges::len(&demand.span) >= QUEUED_READ_BYTES;
        if stretches.is_none() && queued && device.can_submit() {
            device.submit(Direction::Read, buffer, base, &device.padded(&demand.span), demand.window.start);
            self.loading.push(demand);
            return Ok(());
        }
        for stretch in stretches.as_deref().unwrap_or(std::slice::from_ref(&demand.span)) {
            device.read(&mut buffer[ranges::within(stretch, base)], stretch.start);
        }
        device.meter.lap(Phase::Storage);
        self.serve(&demand, buffer, base)
    }

    fn reap(&mut self, wait: Option<Duration>) -> Result<bool> {
        let Some((transfer, read_bytes)) = self.context.device.reap(wait) else { return Ok(false) };
        let index = self.loading.iter().position(|demand| demand.window.start == transfer.token);
        let demand = self.loading.swap_remove(index.expect("every read in flight has its demand"));
        self.context.device.expect_read(transfer.offset + read_bytes as u64, demand.span.end);
        self.serve(&demand, transfer.buffer, transfer.offset)?;
        Ok(true)
    }
}
