//! Causes that a hint cures, or that one has brought about.

use fcoll::profile::{CallKind, Cause};
use indicatif::BinaryBytes;

use super::case::{Case, Group};
use super::verdict::Finding;
use crate::words::count;

/// A call with fewer pieces than this has only a header or two beside its data.
const MANY_PIECES: u64 = 64;
/// A window below this length costs more for being a message and a request than for its bytes.
const SHORT_WINDOW_BYTES: u64 = 32 << 10;
/// How a call is dealt out matters once it has this many windows.
const MANY_WINDOWS: u64 = 8;
/// Pieces shorter than this gain from being put together by aggregators.
const SHORT_PIECE_BYTES: u64 = 8 << 10;
/// A single node can keep this many storage targets busy.
const LEAST_USEFUL_STRIPES: u64 = 8;
/// A shared file system idles during the round trips of a rank that has less than this in flight.
const SHALLOW_BYTES: u64 = 2 << 20;

const TUNE: &str = "`fcoll tune --pattern` finds better values where there are any.";

fn has_many_windows(group: &Group) -> bool {
    group.window_bytes > 0 && group.call_bytes() / group.window_bytes >= MANY_WINDOWS
}

fn poor_hints(hint: &str, evidence: String, seconds: f64) -> Finding {
    Finding {
        cause: "poor_hints",
        title: "Poor hints".into(),
        evidence,
        cure: format!("Remove the hint {hint}. {TUNE}"),
        seconds,
    }
}

pub(super) fn exact_holes(case: &mut Case) -> Option<Finding> {
    let sum = case.take(|group| group.exact_holes, |sum| sum.pieces >= MANY_PIECES.max(sum.count.saturating_mul(8)))?;
    let hint = case.site.in_its_terms("`sole_writer=true`", "`romio_ds_write=enable`");
    Some(Finding {
        cause: "exact_holes",
        title: "Holes are written exactly on a shared file system".into(),
        evidence: format!(
            "{} of {} have holes between them, so each is a request of its own.",
            count(sum.pieces, "piece"),
            BinaryBytes(sum.piece_bytes())
        ),
        cure: format!(
            "If nothing else writes the file meanwhile, set the hint {hint}, or FCOLL_SOLE_WRITER=true. Better still, \
             fill the holes in the same call."
        ),
        seconds: sum.seconds(),
    })
}

pub(super) fn short_windows(case: &mut Case) -> Option<Finding> {
    let hint = case.site.quote(&["cb_buffer_size", "stripe_size"])?;
    let is_short = |group: &Group| has_many_windows(group) && group.window_bytes < SHORT_WINDOW_BYTES;
    let sum = case.take(is_short, |_| true)?;
    let largest = sum.largest.as_ref()?;
    let hint = if largest.strategy == "two_phase" { hint } else { case.site.quote(&["stripe_size"]).unwrap_or(hint) };
    let evidence = format!(
        "The data goes in {} of {}, each with its own messages and its own request to storage.",
        count(sum.bytes.div_ceil(largest.window_bytes), "window"),
        BinaryBytes(largest.window_bytes)
    );
    Some(poor_hints(&hint, evidence, sum.seconds()))
}

/// A named strategy that suits no short pieces, or windows that cut across the file system's stripes.
pub(super) fn unsuited_hints(case: &mut Case) -> Option<Finding> {
    let is_unjoined = |group: &Group| group.strategy == "individual" && group.piece_bytes() < SHORT_PIECE_BYTES;
    if let Some(hint) = case.site.quote(&["strategy"]).filter(|_| case.ranks > 1)
        && let Some(sum) = case.take(is_unjoined, |sum| sum.pieces >= MANY_PIECES)
    {
        let (pieces, size) = (count(sum.pieces, "piece"), BinaryBytes(sum.piece_bytes()));
        return Some(poor_hints(&hint, format!("No aggregator joins the ranks' {pieces} of {size}."), sum.seconds()));
    }
    let hint = case.site.quote(&["stripe_size"])?;
    let machine = case.site.machine.as_ref().filter(|machine| machine.nodes.iter().any(|&node| node > 0))?;
    let stripe_bytes = machine.stripes?.bytes;
    let cuts_stripes = |group: &Group| {
        let is_shared_write = group.kind == CallKind::CollectiveWrite && group.aggregators > 1;
        is_shared_write
            && group.strategy == "ylib"
            && has_many_windows(group)
            && !group.window_bytes.is_multiple_of(stripe_bytes)
    };
    let sum = case.take(cuts_stripes, |_| true)?;
    let evidence = format!(
        "Windows of {} cut the file system's stripes of {}, so nodes take turns for the lock of each.",
        BinaryBytes(sum.largest.as_ref()?.window_bytes),
        BinaryBytes(stripe_bytes)
    );
    Some(poor_hints(&hint, evidence, sum.seconds_in(Cause::Storage) / 2.0))
}

pub(super) fn few_stripes(case: &mut Case) -> Option<Finding> {
    let machine = case.site.machine.as_ref()?;
    let (stripes, nodes) = (machine.stripes?, machine.nodes.last().map_or(1, |&node| node as u64 + 1));
    let is_long = |group: &Group| group.call_bytes() >= stripes.bytes;
    let long_calls = case.sum(is_long);
    let largest = long_calls.largest.as_ref()?;
    let callers = if largest.kind.is_independent() { case.ranks as u64 } else { 1 };
    let stripes_at_once = largest.call_bytes().saturating_mul(callers) / stripes.bytes.max(1);
    let useful_stripes = nodes.max(LEAST_USEFUL_STRIPES).min(stripes_at_once);
    let own_stripes = u64::from(stripes.count.max(1));
    let sum = case.take(is_long, |_| 2 * own_stripes <= useful_stripes)?;
    Some(Finding {
        cause: "few_stripes",
        title: "Too few stripes".into(),
        evidence: format!(
            "The file lies on {}, while {} move {} in a call.",
            count(own_stripes, "storage target"),
            count(case.ranks, "rank"),
            BinaryBytes(largest.call_bytes())
        ),
        cure: format!(
            "Create it anew with the hint `striping_factor={useful_stripes}`, or in a directory with \
             `lfs setstripe -c {useful_stripes}`."
        ),
        seconds: sum.seconds_in(Cause::Storage) * (1.0 - own_stripes as f64 / useful_stripes as f64),
    })
}

pub(super) fn few_aggregators(case: &mut Case) -> Option<Finding> {
    let (hint, machine) = (case.site.quote(&["num_io_procs"])?, case.site.machine.clone()?);
    let usual =
        |group: &Group| machine.aggregator_count(None, group.call_bytes() / machine.natural_stripe_bytes()) as u64;
    let has_few = |group: &Group| {
        let is_long = group.call_bytes() / machine.natural_stripe_bytes() >= MANY_WINDOWS;
        is_long && group.aggregators > 0 && group.aggregators <= usual(group) / 2
    };
    let sum = case.take(has_few, |_| true)?;
    let largest = sum.largest.as_ref()?;
    Some(Finding {
        cause: "few_aggregators",
        title: "Too few aggregators".into(),
        evidence: format!(
            "All bytes pass through {} of the {} ranks, where the default is {}.",
            largest.aggregators,
            case.ranks,
            usual(largest)
        ),
        cure: format!("Remove the hint {hint}, unless `fcoll tune` has chosen it for this file system."),
        seconds: sum.seconds() * (1.0 - largest.aggregators as f64 / usual(largest) as f64),
    })
}

pub(super) fn shallow_queue(case: &mut Case) -> Option<Finding> {
    let hint =
        case.site.quote(&["queue_depth", "blocks_per_cycle", "cb_buffer_size"]).filter(|_| case.site.is_shared())?;
    let in_flight_bytes = |group: &Group| group.window_bytes.saturating_mul(group.windows_in_flight);
    let sum = case.take(|group| has_many_windows(group) && in_flight_bytes(group) < SHALLOW_BYTES, |_| true)?;
    let evidence = format!(
        "A rank has only {} in flight, so the file system idles during each round trip.",
        BinaryBytes(in_flight_bytes(sum.largest.as_ref()?))
    );
    Some(poor_hints(&hint, evidence, sum.seconds_in(Cause::Storage) / 2.0))
}
