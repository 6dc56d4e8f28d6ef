//! The read flow: finds out what a window's shares need, has the store load it, and hands each rank its bytes.

use std::convert::Infallible;
use std::ops::Range;
use std::time::Duration;

use super::flow::{self, Context, Contribution, Flow};
use super::staging::Staging;
use crate::Result;
use crate::buffer::Sink;
use crate::comm::Receipt;
use crate::engine::policy::{BULK_PIECE_BYTES, STAGING_BYTES};
use crate::engine::ranges;
use crate::engine::share::{self, Share};
use crate::engine::status::{Phase, Status};
use crate::engine::store::{Loaded, ReadStore, WindowBuffer};
use crate::region::Region;

pub(in crate::engine) struct Reader<'a, 'r> {
    context: Context<'a, 'r>,
    store: &'a mut dyn ReadStore,
    sinks: &'a mut [Sink<'r>],
    open: Demand,
    /// The windows that the store is working on, by their tokens.
    loading: Vec<(u64, Demand)>,
    next_token: u64,
}

/// Who wants what of one window.
#[derive(Default)]
struct Demand {
    window: Range<u64>,
    /// The part of the window that is needed.
    span: Range<u64>,
    own: Vec<Share>,
    others: Vec<(Vec<Share>, Receipt)>,
}

impl Demand {
    fn shares(&self) -> impl Iterator<Item = &Share> {
        self.own.iter().chain(self.others.iter().flat_map(|(shares, _)| shares))
    }
}

impl<'a, 'r> Reader<'a, 'r> {
    pub(in crate::engine) fn new(
        context: Context<'a, 'r>,
        store: &'a mut dyn ReadStore,
        sinks: &'a mut [Sink<'r>],
    ) -> Self {
        Self { context, store, sinks, open: Demand::default(), loading: Vec::new(), next_token: 0 }
    }

    /// Hands this rank its `shares`, which `buffer` already holds.
    pub(in crate::engine) fn serve_own(&mut self, shares: Vec<Share>, buffer: WindowBuffer) -> Result<()> {
        let demand = Demand { window: buffer.range.clone(), own: shares, ..Demand::default() };
        self.serve(demand, Ok(buffer))
    }

    /// Lets the store read straight into the caller's buffer, if the window is one stretch there and a few long pieces
    /// in the file.
    fn load_in_place(&mut self, demand: &Demand) -> bool {
        let [share] = &demand.own[..] else { return false };
        if !demand.others.is_empty() || self.context.regions.reach(&demand.window) {
            return false;
        }
        let Some(bytes) = self.sinks[share.entry].as_bytes_mut(share.stream.clone()) else { return false };
        let outcome = self.store.load_in_place(share, bytes);
        // After a failure there is nothing left to do for the window either.
        self.context.status.check(outcome).unwrap_or(true)
    }

    /// The stretches to load if the span has long gaps, or `None` if it is loaded whole.
    fn stretches(&mut self, demand: &Demand) -> Option<Vec<Range<u64>>> {
        let gap_bytes = self.store.gap_bytes();
        let wanted_bytes: u64 = demand.shares().map(|share| share.len_bytes() as u64).sum();
        let unwanted_bytes = ranges::len(&demand.span).saturating_sub(wanted_bytes);
        let pieces: u64 = demand.shares().map(Share::estimated_pieces).sum();
        if unwanted_bytes <= wanted_bytes || unwanted_bytes / pieces.max(1) <= gap_bytes {
            return None;
        }
        let coverage = &mut self.context.scratch.coverage;
        coverage.reset(&demand.window, self.context.granule);
        demand.shares().for_each(|share| coverage.mark_layout(&share.layout, share.stream.clone()));
        self.context.regions.visited_in(&demand.window).for_each(|range| coverage.mark(&range));
        Some(coverage.extents_joined(demand.window.clone(), gap_bytes).collect())
    }

    /// Hands out a window. The visitor sees it first, so that nobody receives bytes which it rejects.
    fn serve(&mut self, demand: Demand, loaded: Result<WindowBuffer>) -> Result<()> {
        let Context { status, regions, scratch, .. } = &mut self.context;
        let Some(mut buffer) = status.check(loaded) else { return refuse(status, demand) };
        if !status.is_halted() {
            let visited = regions.visit(&demand.window, &mut buffer.bytes, buffer.range.start, None);
            status.check(visited);
        }
        // Other ranks come first, so that they unpack while this one copies its own shares.
        for (shares, receipt) in demand.others {
            let pack = |data: &mut [u8]| gather_for_reply(&shares, &buffer, data, &mut scratch.staging);
            flow::reply(status, receipt, &demand.window, share::total_bytes(&shares), pack)?;
        }
        if !status.is_halted() {
            for share in &demand.own {
                copy_own(share, &buffer, &mut self.sinks[share.entry], &mut scratch.staging);
            }
        }
        self.store.give_back(buffer);
        status.lap(Phase::Pack);
        Ok(())
    }
}

/// Tells those who wait for a window that the call has halted.
fn refuse(status: &mut Status, demand: Demand) -> Result<()> {
    demand.others.into_iter().try_for_each(|(_, receipt)| flow::reply(status, receipt, &demand.window, 0, |_| ()))
}

/// Copies `stream` of the share's layout out of the window.
fn gather(share: &Share, stream: Range<u64>, buffer: &WindowBuffer, to: &mut [u8]) {
    share.layout.pack(stream, Region::from(&buffer.bytes[..]), buffer.range.start as i64, to);
}

fn gather_for_reply(shares: &[Share], buffer: &WindowBuffer, data: &mut [u8], staging: &mut Staging) {
    for (share, place) in share::laid_out(shares) {
        if share.layout.mean_piece_bytes() >= BULK_PIECE_BYTES {
            gather(share, share.stream.clone(), buffer, &mut data[place]);
        } else {
            let Ok(()) = staging.gather_for_peer::<Infallible>(&share.stream, &mut data[place], |stream, to| {
                gather(share, stream, buffer, to);
                Ok(())
            });
        }
    }
}

/// Copies a share from the window into the caller's memory, in one step if it is contiguous on either side.
fn copy_own(share: &Share, buffer: &WindowBuffer, sink: &mut Sink<'_>, staging: &mut Staging) {
    if let Some(bytes) = sink.as_bytes_mut(share.stream.clone()) {
        gather(share, share.stream.clone(), buffer, bytes);
    } else if let Some(piece) = share.as_one_piece() {
        sink.unpack(share.stream.start, buffer.at(&piece));
    } else {
        for stream in ranges::chunks(&share.stream, STAGING_BYTES) {
            let staged = staging.for_stream(&stream);
            gather(share, stream.clone(), buffer, staged);
            sink.unpack(stream.start, staged);
        }
    }
}

impl Flow for Reader<'_, '_> {
    const IS_WRITE: bool = false;

    fn status(&mut self) -> &mut Status {
        self.context.status
    }

    fn next_declared(&self, offset: u64) -> Option<u64> {
        self.context.regions.next_touched(offset)
    }

    fn unpack(&mut self, shares: &[Share], data: &[u8]) {
        for (share, place) in share::laid_out(shares) {
            self.sinks[share.entry].unpack(share.stream.start, &data[place]);
        }
    }

    fn has_room(&self) -> bool {
        self.store.has_room()
    }

    fn is_busy(&self) -> bool {
        !self.loading.is_empty()
    }

    fn open(&mut self, window: Range<u64>, _is_unshared: bool) {
        let span = self.context.regions.visited_in(&window).fold(0..0, ranges::hull);
        self.open = Demand { window, span, ..Demand::default() };
    }

    fn add(&mut self, Contribution { shares, receipt, .. }: Contribution<'_>) -> Result<()> {
        self.open.span = ranges::hull(self.open.span.clone(), share::total_span(&shares));
        match receipt {
            Some(receipt) => self.open.others.push((shares, receipt)),
            None => self.open.own = shares,
        }
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let demand = std::mem::take(&mut self.open);
        if self.context.status.is_halted() {
            return refuse(self.context.status, demand);
        }
        if self.load_in_place(&demand) {
            self.context.status.lap(Phase::Storage);
            return Ok(());
        }
        let stretches = self.stretches(&demand);
        let stretches = stretches.as_deref().unwrap_or(std::slice::from_ref(&demand.span));
        let token = self.next_token;
        self.next_token += 1;
        let loaded = self.store.load(token, &demand.window, stretches);
        self.context.status.lap(Phase::Storage);
        match loaded {
            Some(loaded) => self.serve(demand, loaded),
            None => {
                self.loading.push((token, demand));
                Ok(())
            }
        }
    }

    fn reap(&mut self, wait: Option<Duration>) -> Result<bool> {
        let loaded = self.store.reap(wait);
        if wait.is_some() {
            self.context.status.lap(Phase::Storage);
        }
        let Some(Loaded { token, buffer }) = loaded else { return Ok(false) };
        let position = self.loading.iter().position(|(loading, _)| *loading == token);
        let (_, demand) = self.loading.swap_remove(position.expect("every window in the store has its demand"));
        self.serve(demand, buffer)?;
        Ok(true)
    }
}
