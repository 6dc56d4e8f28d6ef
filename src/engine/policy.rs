//! How a call reaches storage. Every threshold stands here with its reason.
//!
//! These are pure functions of the call's terms, the file system and the hints, so `fcoll explain` can ask them too.

use std::ops::Range;
use std::time::Duration;

use super::ranges;
use super::terms::Terms;
use crate::hints::ResolvedHints;
use crate::storage::{CELL_BYTES, Geometry};
use crate::strategies::{AUTOMATIC_CYCLE, Machine, WINDOW_BYTES};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// Below this, setting up direct I/O and waiting for the device cost more than the page cache's copy.
const DIRECT_WRITE_BYTES: u64 = 4 * MIB;
/// Any machine's page cache takes writes at this speed. Waiting for a slower device only pays if a sync follows.
const PAGE_CACHE_BYTES_PER_SECOND: u64 = 2048 * MIB;
/// A device counts as slower once it has fallen this far behind, which a fast one's hiccup does not.
pub(super) const SLOW_DEVICE_MARGIN: Duration = Duration::from_millis(50);
/// A cold read waits for the device either way. Below this, it gains more from the kernel's reading ahead.
const DIRECT_READ_BYTES: u64 = 768 * KIB;
/// A piece of this length is worth a transfer of its own, because copying it takes several times as long as the system
/// call. Shorter pieces with holes between them are mapped, sieved or read across.
pub(super) const LONG_PIECE_BYTES: u64 = 64 * KIB;
/// Pieces that average this length are copied as fast one by one as through a buffer in between. The kernel can take
/// them from the caller's memory, and they can be gathered straight into a message.
pub(super) const BULK_PIECE_BYTES: u64 = 8 * KIB;
/// A call that names less than one byte in this many is sparse: its gaps are not worth reading ahead or allocating.
const SPARSE_ONE_IN: u64 = 16;

/// From this size on, allocating a write's blocks at once is cheaper than allocating them page by page.
const ALLOCATED_CALL_BYTES: u64 = 256 * KIB;
/// Pieces that start this close together touch every block, so allocating their whole range wastes no space.
const ALLOCATED_PITCH_BYTES: u64 = 2 * KIB;
/// Write-back starts whenever this much has been written to the page cache, so that `sync` finds little left.
const WRITEBACK_BYTES: u64 = MIB;
/// Mapping a cell costs as much as about a hundred system calls, so it pays from this many pieces in the cell on.
pub(super) const MAPPED_CELL_PIECES: u64 = 256;
/// The most places at which a large read asks whether the file is cached.
const CACHE_SAMPLES: u64 = 8;

/// A local page cache takes a write at the speed of a copy. Up to this length the bytes are still in this core's
/// cache, and handing them to the kernel's worker thread is slower than making the call at once.
const LOCAL_INLINE_BYTES: u64 = 2 * MIB;
/// A read into a window may have to wait for the device. From this length on, that is worth overlapping.
const LOCAL_QUEUED_READ_BYTES: u64 = 256 * KIB;

/// Reading across a gap of this length costs about as much as another system call on a local file system.
const LOCAL_GAP_BYTES: u64 = 16 * KIB;
/// On a shared one a request costs a round trip, in which a network moves about this much.
const SHARED_GAP_BYTES: u64 = 256 * KIB;
/// Sieving makes two transfers and copies the gaps twice, so it closes only gaps that are this many times shorter.
const SIEVE_GAP_DIVISOR: u64 = 4;

/// Four transfers keep a local device busy, and their windows stay in the last-level cache.
const LOCAL_DEPTH: u64 = 4;
/// What a rank has in flight to a shared file system. At 2.5 GiB/s it covers a round trip of 6 ms.
const SHARED_IN_FLIGHT_BYTES: u64 = 16 * MIB;
/// Ranks that all move their own bytes share their node's link, so together they have no more in flight than this.
const SHARED_NODE_IN_FLIGHT_BYTES: u64 = 128 * MIB;
/// Reading far ahead takes a while to get going and runs past the end, so it repays only a sweep of this length.
const SWEEP_BYTES: u64 = 8 * MIB;
/// A storage target needs one request to work on, and one on its way.
const REQUESTS_PER_TARGET: u64 = 2;
/// No cycle that the engine chooses holds more than this, unless two windows are already longer.
const AUTOMATIC_CYCLE_BYTES: u64 = 64 * MIB;
/// Exact writes of short pieces to a shared file system are bound by round trips, so this many overlap.
const SHARED_PIECE_DEPTH: u64 = 64;
/// The most entries that the engine asks of a ring.
const MOST_DEPTH: u64 = 4096;

/// A rank cannot sleep on messages and on storage at once, so it sleeps on one and looks at the other this often.
/// A local device finishes a window in about this time.
const LOCAL_POLL_INTERVAL: Duration = Duration::from_micros(200);
/// A shared file system takes several times as long.
const SHARED_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// How long a rank sleeps on storage when it has nothing else to look after.
pub(super) const STORAGE_WAIT: Duration = Duration::from_secs(1);
/// Once exact writes of short pieces have taken this long on a shared file system, the program hears of `sole_writer`.
pub(super) const SLOW_HOLES: Duration = Duration::from_secs(2);

/// The most that a rank has on its way to aggregators. More would only push the messages out of the cache.
const WRITE_BUDGET_BYTES: u64 = 2 * MIB;
/// A rank may always ask aggregators for this much. They can keep storage busy only with what they were asked for.
const READ_BUDGET_BYTES: u64 = 8 * MIB;
/// Below this length, a message between nodes costs more for being a message than a relay's extra copy does. Over TCP,
/// relays gain at 64 KiB, are level at 128 KiB and lose beyond.
const RELAYED_MESSAGE_BYTES: u64 = 96 * KIB;
/// A relay adds a hop to every message. It repays that only if it makes one message out of at least this many.
const RELAYED_RANKS_PER_NODE: usize = 4;
/// A buffer between two scattered layouts stays in the second-level cache.
pub(super) const STAGING_BYTES: usize = 256 << 10;

const _: () = {
    assert!(LOCAL_INLINE_BYTES >= CELL_BYTES, "a window of a mapped call that cannot be mapped is written at once");
    assert!(ALLOCATED_CALL_BYTES <= DIRECT_WRITE_BYTES, "direct writes run in parallel only into allocated blocks");
    assert!(BULK_PIECE_BYTES <= LONG_PIECE_BYTES && LONG_PIECE_BYTES <= LOCAL_QUEUED_READ_BYTES);
    assert!(SHARED_IN_FLIGHT_BYTES <= AUTOMATIC_CYCLE_BYTES && SHARED_PIECE_DEPTH <= MOST_DEPTH);
};

pub(super) const SMALL_CALL_REASON: &str = "the call is small";
const BUFFERED_BY_DEFAULT_REASON: &str = "this file system is buffered by default";
pub(super) const SLOW_DEVICE_REASON: &str =
    "the device is slower than the page cache, and the file has not been synced";
pub(super) const STORED_BY_RANK_0_REASON: &str = "the call is small, so rank 0 stored it";
/// For a call that was allowed to bypass the page cache, and found nothing that could.
pub(super) const UNALIGNED_REASON: &str = "no transfer holds enough whole blocks for direct I/O";

/// A yes or no, with the reason that users are shown.
#[derive(Clone, Copy)]
pub(super) struct Ruling {
    pub(super) applies: bool,
    pub(super) reason: &'static str,
}

fn yes(reason: &'static str) -> Ruling {
    Ruling { applies: true, reason }
}

fn no(reason: &'static str) -> Ruling {
    Ruling { applies: false, reason }
}

/// The windows of a plan, as the ranks that access storage see them.
#[derive(Clone, Copy)]
pub(super) struct Cycle {
    pub(super) window_bytes: u64,
    /// The windows in flight, or [`AUTOMATIC_CYCLE`].
    pub(super) windows: u64,
    /// Zero if every rank moves its own bytes.
    pub(super) aggregators: usize,
}

/// How one rank moves the windows of one call to or from its file.
#[derive(Clone, Copy)]
pub(super) struct Storing {
    /// The alignment of direct transfers, if the call makes any.
    pub(super) direct_alignment: Option<u64>,
    pub(super) direct_reason: &'static str,
    /// If direct writes give way to a faster page cache: this rank's share of its speed.
    pub(super) cached_bytes_per_second: Option<u64>,
    /// Whether short pieces may be scattered into a mapping.
    pub(super) maps: bool,
    /// Whether the file is known to reach the end of the write.
    pub(super) is_extended: bool,
    /// If the write may read the bytes between its pieces and write them back: the longest gap that it closes so.
    pub(super) sieve_gap_bytes: Option<u64>,
    /// Whether the write pays a round trip for each short piece, which `sole_writer` would spare it.
    pub(super) wants_sole_writer: bool,
    /// The longest gap that a read crosses instead of making another request.
    pub(super) read_gap_bytes: u64,
    /// A buffered transfer up to this length is made at once instead of being queued.
    pub(super) inline_bytes: u64,
    /// The same for a read into a window.
    pub(super) inline_window_read_bytes: u64,
    /// Whether windows that follow each other are read one at a time, if the file system's client reads ahead of them.
    pub(super) may_sweep: bool,
    /// Whether a read brings the file into the page cache in whole cells.
    pub(super) loads_cells: bool,
    /// If write-back is started early: after how many buffered bytes.
    pub(super) writeback_bytes: Option<u64>,
    /// The windows that storage works on at once.
    pub(super) windows_in_flight: usize,
    /// Those, and the few that wait their turn so that storage does not idle while the next is assembled.
    pub(super) windows_held: usize,
    pub(super) held_bytes: u64,
    /// The transfers that storage works on at once. It exceeds the windows where these are written in pieces.
    pub(super) queue_depth: usize,
    pub(super) poll_interval: Duration,
    /// Whether the call may end with writes in flight.
    pub(super) outlasts_call: bool,
}

impl Storing {
    /// For a small read, which each rank makes at once, before any agreement.
    pub(super) const SMALL_READ: Self = Self {
        direct_alignment: None,
        direct_reason: SMALL_CALL_REASON,
        cached_bytes_per_second: None,
        maps: false,
        is_extended: false,
        sieve_gap_bytes: None,
        wants_sole_writer: false,
        read_gap_bytes: u64::MAX,
        inline_bytes: u64::MAX,
        inline_window_read_bytes: u64::MAX,
        may_sweep: false,
        loads_cells: false,
        writeback_bytes: None,
        windows_in_flight: 1,
        windows_held: 1,
        held_bytes: u64::MAX,
        queue_depth: 1,
        poll_interval: LOCAL_POLL_INTERVAL,
        outlasts_call: false,
    };
}

/// Whether the bytes add up to a few long stretches. It is only a presumption, because an overlap can hide a hole.
fn is_dense(terms: &Terms) -> bool {
    let most_stretches = (terms.stored_bytes / WINDOW_BYTES).max(1);
    terms.stored_bytes >= terms.occupied_bytes() && terms.occupied.len() as u64 <= most_stretches
}

fn is_sparse(terms: &Terms) -> bool {
    terms.stored_bytes < terms.facts.span_bytes() / SPARSE_ONE_IN
}

fn has_short_pieces_and_holes(terms: &Terms) -> bool {
    !is_dense(terms) && terms.facts.mean_piece_bytes() < LONG_PIECE_BYTES
}

/// Whether a write scatters through a mapping where it can. Its windows should then be whole cells.
pub(super) fn maps_cells(terms: &Terms, hints: &ResolvedHints) -> bool {
    let may_map = terms.is_write() && terms.is_mappable && hints.mapping;
    may_map && terms.facts.span_bytes() > WINDOW_BYTES && has_short_pieces_and_holes(terms)
}

/// Whether a write may read the bytes between its pieces and write them back, if each window has one writer.
///
/// The rank's other writes wait meanwhile, so a call with a visitor, which might make one, is left exact.
pub(super) fn may_sieve(terms: &Terms, hints: &ResolvedHints) -> bool {
    hints.sole_writer && terms.is_write() && !terms.has_visitor && has_short_pieces_and_holes(terms)
}

/// The ranges that rank 0 allocates before a write, so that direct writes run in parallel and mapped ones find the
/// file long enough.
pub(super) fn ranges_to_allocate(terms: &Terms, geometry: &Geometry) -> Vec<Range<u64>> {
    if terms.stored_bytes < ALLOCATED_CALL_BYTES || !geometry.direct_by_default {
        return Vec::new();
    }
    if is_dense(terms) {
        return terms.occupied.clone();
    }
    let pitch_bytes = terms.occupied_bytes() / terms.facts.pieces.max(1);
    let names_enough = terms.stored_bytes >= terms.occupied_bytes() / SPARSE_ONE_IN;
    if pitch_bytes <= ALLOCATED_PITCH_BYTES && names_enough {
        return terms.occupied.clone();
    }
    // The last byte only sets the size, and the holes take no disk.
    terms.occupied.last().map(|last| last.end - 1..last.end).into_iter().collect()
}

/// The offsets at which a read asks whether the file is cached, or `None` if the answer would change nothing.
///
/// They run from the end, which is the last part to be read ahead.
pub(super) fn cache_samples(terms: &Terms, geometry: &Geometry) -> Option<impl Iterator<Item = u64> + use<>> {
    if terms.stored_bytes < DIRECT_READ_BYTES || !geometry.direct_by_default {
        return None;
    }
    let range = terms.facts.range.clone();
    // Of a sparse call, only the last byte is known to be wanted.
    let samples = if is_sparse(terms) { 1 } else { ranges::len(&range).div_ceil(DIRECT_READ_BYTES).min(CACHE_SAMPLES) };
    let step_bytes = ranges::len(&range) / samples;
    Some((0..samples).map(move |sample| range.end - 1 - sample * step_bytes))
}

fn direct(terms: &Terms, cycle: Cycle, geometry: &Geometry, hints: &ResolvedHints) -> Ruling {
    let least_bytes = if terms.is_write() { DIRECT_WRITE_BYTES } else { DIRECT_READ_BYTES };
    // The page cache would only read ahead into the gaps of a sparse read.
    let is_sparse_read = !terms.is_write() && is_sparse(terms);
    match hints.direct {
        Some(false) => no("a hint turns direct I/O off"),
        None if !geometry.direct_by_default => no(BUFFERED_BY_DEFAULT_REASON),
        None if terms.stored_bytes < least_bytes => no(SMALL_CALL_REASON),
        None if terms.is_cached => no("the range is in the page cache"),
        _ if geometry.direct_alignment.is_none() => no("the file system has no direct I/O"),
        _ if has_short_pieces_and_holes(terms) && !is_sparse_read => {
            no("the call has short pieces with holes between them")
        }
        // The unaligned edges of each piece go through the page cache, where a write waits for all direct ones.
        None if terms.is_write() && !is_dense(terms) => no("the call leaves holes"),
        // A read is widened to whole blocks, but a write cannot be.
        _ if terms.is_write() && !holds_a_block(terms, cycle, geometry) => no(UNALIGNED_REASON),
        Some(true) => yes("a hint turns direct I/O on"),
        None => yes("a large call on a local block device"),
    }
}

fn holds_a_block(terms: &Terms, cycle: Cycle, geometry: &Geometry) -> bool {
    let block_bytes = geometry.direct_alignment.unwrap_or(1);
    cycle.window_bytes >= block_bytes && !ranges::aligned_inside(&terms.facts.range, block_bytes).is_empty()
}

/// The windows in flight where neither the plan nor `queue_depth` says how many.
fn automatic_windows(terms: &Terms, cycle: Cycle, machine: &Machine) -> u64 {
    let windows_in = |bytes: u64| bytes / cycle.window_bytes.max(1);
    let movers_per_node = terms.facts.active_ranks.div_ceil(machine.node_count()).max(1) as u64;
    if machine.local {
        let windows = windows_in(LOCAL_DEPTH * CELL_BYTES).clamp(2, LOCAL_DEPTH);
        // Ranks that take turns on a core keep the device busy between them.
        let shared_windows = (windows * machine.cores as u64).div_ceil(movers_per_node);
        return if cycle.aggregators == 0 { windows.min(shared_windows) } else { windows };
    }
    let windows = match (cycle.aggregators as u64, machine.stripes) {
        (0, _) => windows_in(SHARED_IN_FLIGHT_BYTES.min(SHARED_NODE_IN_FLIGHT_BYTES / movers_per_node)),
        (_, None) => windows_in(SHARED_IN_FLIGHT_BYTES),
        (aggregators, Some(stripes)) => {
            let own_targets = u64::from(stripes.count).div_ceil(aggregators);
            windows_in(SHARED_IN_FLIGHT_BYTES).max(REQUESTS_PER_TARGET * own_targets)
        }
    };
    windows.min(windows_in(AUTOMATIC_CYCLE_BYTES)).clamp(2, SHARED_PIECE_DEPTH)
}

fn windows_in_flight(terms: &Terms, cycle: Cycle, machine: &Machine, hints: &ResolvedHints) -> u64 {
    let queue_depth = hints.queue_depth.map(|depth| depth as u64);
    let windows = match (cycle.windows, queue_depth) {
        (AUTOMATIC_CYCLE, None) => automatic_windows(terms, cycle, machine),
        (planned, depth) => planned.min(depth.unwrap_or(u64::MAX)),
    };
    windows.clamp(1, MOST_DEPTH)
}

/// How an independent call of one piece is stored, if that is one plain system call whatever a plan would say.
#[inline]
pub(super) fn short_piece(len_bytes: u64, geometry: &Geometry, hints: &ResolvedHints) -> Option<ShortPiece> {
    let is_plain = (1..=LONG_PIECE_BYTES).contains(&len_bytes) && geometry.local && hints.direct.is_none();
    is_plain.then(|| ShortPiece {
        direct_reason: if geometry.direct_by_default { SMALL_CALL_REASON } else { BUFFERED_BY_DEFAULT_REASON },
        writeback_bytes: geometry.direct_by_default.then_some(WRITEBACK_BYTES),
    })
}

/// The fields of [`Storing`] that matter to a [`short_piece`].
pub(super) struct ShortPiece {
    pub(super) direct_reason: &'static str,
    pub(super) writeback_bytes: Option<u64>,
}

/// `sieves` says that [`may_sieve`] holds and that the ranks have made sieving safe.
pub(super) fn storing(
    terms: &Terms,
    cycle: Cycle,
    sieves: bool,
    machine: &Machine,
    geometry: &Geometry,
    hints: &ResolvedHints,
) -> Storing {
    let direct = direct(terms, cycle, geometry, hints);
    let windows_in_flight = windows_in_flight(terms, cycle, machine, hints);
    // An aggregator assembles the next window while its cycle is written. Short windows end so quickly that it
    // keeps two ready.
    let most_spare_windows = if cycle.window_bytes <= CELL_BYTES { 2 } else { 1 };
    let spare_windows = (windows_in_flight / 2).clamp(u64::from(cycle.aggregators > 0), most_spare_windows);
    let windows_held = windows_in_flight + spare_windows;

    let has_holes = !is_dense(terms);
    let queue_depth = match hints.queue_depth {
        None if has_holes && !geometry.local => windows_in_flight.max(SHARED_PIECE_DEPTH),
        _ => windows_in_flight,
    };
    let is_depth_chosen = cycle.windows != AUTOMATIC_CYCLE || hints.queue_depth.is_some();
    let is_one_transfer = !has_holes && terms.facts.span_bytes() <= cycle.window_bytes.min(WINDOW_BYTES);
    let inline_bytes = match geometry.local {
        // There is nothing that the transfer could overlap with.
        _ if is_one_transfer => u64::MAX,
        true if is_depth_chosen => LONG_PIECE_BYTES - 1,
        true => LOCAL_INLINE_BYTES,
        false => 0,
    };
    // A read of cached bytes is only a copy. One across short holes sweeps its range in order, so the kernel's reading
    // ahead keeps the device busy, and several such reads at once would only upset that.
    let crosses_short_holes = has_short_pieces_and_holes(terms) && !is_sparse(terms);
    let needs_no_overlap = terms.is_cached || crosses_short_holes;
    let inline_window_read_bytes =
        if geometry.local && !needs_no_overlap { inline_bytes.min(LOCAL_QUEUED_READ_BYTES) } else { inline_bytes };
    let read_gap_bytes = if geometry.local { LOCAL_GAP_BYTES } else { SHARED_GAP_BYTES };
    // The edge of a direct call should reach the device while that is still busy, and not at the sync.
    let writeback_bytes = if direct.applies { LONG_PIECE_BYTES } else { WRITEBACK_BYTES };
    let is_direct_by_choice = direct.applies && terms.is_write() && hints.direct.is_none();
    let movers = if cycle.aggregators > 0 { cycle.aggregators } else { terms.facts.active_ranks };
    let movers_per_node = movers.div_ceil(machine.node_count()).max(1) as u64;
    let has_long_sweeps = terms.stored_bytes >= SWEEP_BYTES * movers as u64;
    // On tmpfs a fault would fill a hole with memory.
    let is_on_device = geometry.direct_by_default && !terms.is_cached;
    Storing {
        direct_alignment: geometry.direct_alignment.filter(|_| direct.applies),
        direct_reason: direct.reason,
        cached_bytes_per_second: is_direct_by_choice.then_some(PAGE_CACHE_BYTES_PER_SECOND / movers_per_node),
        maps: maps_cells(terms, hints),
        is_extended: terms.is_extended,
        sieve_gap_bytes: sieves.then_some(read_gap_bytes / SIEVE_GAP_DIVISOR),
        wants_sole_writer: terms.is_write()
            && !geometry.local
            && !hints.sole_writer
            && has_short_pieces_and_holes(terms),
        read_gap_bytes,
        inline_bytes,
        inline_window_read_bytes,
        may_sweep: has_long_sweeps && !has_holes && !is_depth_chosen && !direct.applies,
        loads_cells: has_long_sweeps && crosses_short_holes && is_on_device && hints.mapping,
        writeback_bytes: geometry.direct_by_default.then_some(writeback_bytes),
        windows_in_flight: windows_in_flight as usize,
        windows_held: windows_held as usize,
        held_bytes: windows_held.saturating_mul(cycle.window_bytes),
        queue_depth: queue_depth as usize,
        poll_interval: if geometry.local { LOCAL_POLL_INTERVAL } else { SHARED_POLL_INTERVAL },
        outlasts_call: false,
    }
}

/// Whether a direct read of `len_bytes` from a virtual device should overwrite its buffer before the next read.
///
/// Such a device is a copy loop on another core. It takes cache lines back from one owner almost twice as fast as it
/// invalidates lines that it shares with this core.
pub(crate) fn overwrites_read_buffer(len_bytes: u64) -> bool {
    len_bytes >= LOCAL_QUEUED_READ_BYTES
}

/// Whether one rank of each node bundles its node's requests for a window.
pub(super) fn relays(terms: &Terms, window_bytes: u64, nodes: usize, wish: Option<bool>) -> Ruling {
    let facts = &terms.facts;
    let windows = terms.occupied_bytes().div_ceil(window_bytes.max(1)).max(1);
    // Ranks that keep apart are each one long piece, as far as sharing a window goes.
    let stretches = if terms.ranks_keep_apart { facts.active_ranks as u64 } else { facts.pieces };
    let senders_per_window = stretches.div_ceil(windows).clamp(1, facts.active_ranks.max(1) as u64);
    let message_bytes = facts.bytes / windows / senders_per_window;
    match wish {
        Some(false) => no("a hint turns them off"),
        _ if nodes == 1 => no("all ranks are on one node"),
        Some(true) => yes("a hint turns them on"),
        None if facts.active_ranks < RELAYED_RANKS_PER_NODE * nodes => {
            no("a node has too few ranks with data to bundle")
        }
        None if senders_per_window <= nodes as u64 => no("a window hears from no more ranks than there are nodes"),
        None if message_bytes >= RELAYED_MESSAGE_BYTES => no("each rank's messages are long enough by themselves"),
        None => yes("many ranks of a node have short messages for the same window"),
    }
}

/// How much a rank that moves `own_bytes` may have unanswered: its part of what all aggregators hold at once.
pub(super) fn budget_bytes(terms: &Terms, aggregators: usize, held_bytes: u64, own_bytes: u64) -> usize {
    let own_fraction = own_bytes as f64 / terms.facts.bytes.max(1) as f64;
    let own_part_bytes = (held_bytes as f64 * aggregators as f64 * own_fraction) as u64;
    let most_bytes = if terms.is_write() { WRITE_BUDGET_BYTES } else { READ_BUDGET_BYTES.max(held_bytes) };
    own_part_bytes.min(most_bytes) as usize
}
