//! The one plan behind `ylib` and `two_phase`: stripes dealt to aggregators in turn, each cut into windows.

use std::ops::Range;

use crate::{Facts, Machine, Plan, Window};

/// The length of a window where nothing suggests another: it stays in a core's cache, and a device takes it at full
/// speed.
pub const WINDOW_BYTES: u64 = 1 << 20;
/// The longest window that the engine accepts. Storage gains nothing from longer requests.
pub const MAX_WINDOW_BYTES: u64 = 64 << 20;
/// As the length of a cycle, this leaves the choice to the engine, which knows the file system.
pub const AUTOMATIC_CYCLE: u64 = u64::MAX;

/// Stripe `s`, counted from an origin, belongs to aggregator `s % aggregators`.
///
/// With short stripes this is a round robin; with one stripe per aggregator it gives contiguous domains.
#[derive(Clone, Debug)]
pub struct BlockCyclic {
    range: Range<u64>,
    aggregators: Vec<usize>,
    origin: u64,
    stripe_bytes: u64,
    window_bytes: u64,
    windows_per_stripe: u64,
    windows_per_cycle: u64,
    /// The stripe in which the range starts. Steps count from there.
    first_stripe: u64,
    /// The windows of that stripe that lie before the range.
    skipped_windows: u64,
    aggregator_reason: Option<&'static str>,
}

impl BlockCyclic {
    /// Deals stripes from offset 0, so that an offset has the same aggregator in every call. A stripe is one window, up
    /// to [`MAX_WINDOW_BYTES`], and an aggregator has `stripes_per_cycle` of them in flight, which may be
    /// [`AUTOMATIC_CYCLE`]. Lengths are rounded as far as [`Facts::block_bytes`] demands.
    ///
    /// # Panics
    /// If there is no aggregator.
    pub fn stripes(
        facts: &Facts,
        machine: &Machine,
        aggregators: Vec<usize>,
        stripe_bytes: u64,
        stripes_per_cycle: u64,
    ) -> Self {
        let stripe_bytes = whole_blocks(stripe_bytes, facts, machine);
        let window_bytes = whole_blocks(stripe_bytes.min(MAX_WINDOW_BYTES), facts, machine);
        let windows_per_cycle = stripes_per_cycle.saturating_mul(stripe_bytes.div_ceil(window_bytes));
        Self::new(facts, aggregators, 0, stripe_bytes, window_bytes, windows_per_cycle)
    }

    /// Cuts the call's range into equal contiguous domains on multiples of `alignment_bytes`, one for each aggregator
    /// in order; those for which none is left are dropped. A cycle of `cycle_bytes` is one window, up to
    /// [`MAX_WINDOW_BYTES`]; with [`AUTOMATIC_CYCLE`], each window has `alignment_bytes`. Lengths are rounded as far as
    /// [`Facts::block_bytes`] demands.
    ///
    /// # Panics
    /// If there is no aggregator.
    pub fn domains(
        facts: &Facts,
        machine: &Machine,
        mut aggregators: Vec<usize>,
        alignment_bytes: u64,
        cycle_bytes: u64,
    ) -> Self {
        let alignment_bytes = whole_blocks(alignment_bytes, facts, machine);
        let is_automatic = cycle_bytes == AUTOMATIC_CYCLE;
        let longest_bytes = if is_automatic { alignment_bytes } else { cycle_bytes }.min(MAX_WINDOW_BYTES);
        let aligned_bytes =
            round_down(longest_bytes, alignment_bytes).or(round_down(longest_bytes, machine.block_bytes));
        let window_bytes = whole_blocks(aligned_bytes.unwrap_or(longest_bytes), facts, machine);
        let windows_per_cycle = if is_automatic { AUTOMATIC_CYCLE } else { cycle_bytes / window_bytes };

        let origin = facts.range.start - facts.range.start % alignment_bytes;
        let units = facts.range.end.saturating_sub(origin).div_ceil(alignment_bytes).max(1);
        let units_per_domain = units.div_ceil(aggregators.len().max(1) as u64);
        aggregators.truncate(units.div_ceil(units_per_domain) as usize);
        let domain_bytes = units_per_domain.saturating_mul(alignment_bytes);
        Self::new(facts, aggregators, origin, domain_bytes, window_bytes, windows_per_cycle)
    }

    /// The same plan, with the reason for its number of aggregators that `fcoll explain` shows.
    #[must_use]
    pub fn because(self, aggregator_reason: &'static str) -> Self {
        Self { aggregator_reason: Some(aggregator_reason), ..self }
    }

    fn new(
        facts: &Facts,
        aggregators: Vec<usize>,
        origin: u64,
        stripe_bytes: u64,
        window_bytes: u64,
        windows_per_cycle: u64,
    ) -> Self {
        assert!(!aggregators.is_empty(), "a block-cyclic plan needs an aggregator");
        let start = facts.range.start - origin;
        Self {
            range: facts.range.clone(),
            aggregators,
            origin,
            stripe_bytes,
            window_bytes,
            windows_per_stripe: stripe_bytes.div_ceil(window_bytes),
            windows_per_cycle: windows_per_cycle.max(1),
            first_stripe: start / stripe_bytes,
            skipped_windows: start % stripe_bytes / window_bytes,
            aggregator_reason: None,
        }
    }
}

impl Plan for BlockCyclic {
    fn aggregators(&self) -> &[usize] {
        &self.aggregators
    }

    fn window_at(&self, offset: u64) -> Window {
        let ways = self.aggregators.len() as u64;
        let stripe = offset.saturating_sub(self.origin) / self.stripe_bytes;
        let stripe_start = self.origin + stripe * self.stripe_bytes;
        let index = offset.saturating_sub(stripe_start) / self.window_bytes;
        let start = stripe_start + index * self.window_bytes;
        let end = start.saturating_add(self.window_bytes).min(stripe_start.saturating_add(self.stripe_bytes));

        let stripes_in = stripe.saturating_sub(self.first_stripe);
        let before_range = if stripes_in.is_multiple_of(ways) { self.skipped_windows } else { 0 };
        let step = (stripes_in / ways * self.windows_per_stripe + index).saturating_sub(before_range);
        Window { range: start..end, aggregator: (stripe % ways) as usize, step }
    }

    fn next_window(&self, aggregator: usize, offset: u64) -> Option<Window> {
        let ways = self.aggregators.len() as u64;
        let offset = offset.max(self.range.start);
        let stripe = (offset - self.origin) / self.stripe_bytes;
        let ahead = (aggregator as u64 + ways - stripe % ways) % ways;
        let stripe_start = stripe.checked_add(ahead)?.checked_mul(self.stripe_bytes)?.checked_add(self.origin)?;
        let window = self.window_at(stripe_start.max(offset));
        (window.range.start.max(self.range.start) < self.range.end && window.range.end > offset).then_some(window)
    }

    fn windows_per_cycle(&self) -> u64 {
        self.windows_per_cycle
    }

    fn aggregator_reason(&self) -> Option<&'static str> {
        self.aggregator_reason
    }
}

/// The nearest length to `bytes` that holds whole blocks of the call. If it must change, it becomes a multiple of the
/// file system's block too where one fits, which keeps direct I/O possible.
fn whole_blocks(bytes: u64, facts: &Facts, machine: &Machine) -> u64 {
    let (bytes, block) = (bytes.max(1), facts.block_bytes.unwrap_or(1).max(1));
    if bytes.is_multiple_of(block) {
        return bytes;
    }
    let common = (block / greatest_common_divisor(block, machine.block_bytes)).saturating_mul(machine.block_bytes);
    round_down(bytes, common).or(round_down(bytes, block)).unwrap_or(block)
}

/// The largest positive multiple of `unit` up to `bytes`.
fn round_down(bytes: u64, unit: u64) -> Option<u64> {
    Some(bytes.checked_div(unit)? * unit).filter(|&rounded| rounded > 0)
}

fn greatest_common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}
