//! The explanation in words.

use std::fmt::{self, Display, Formatter};

use fcoll::strategies::Direction;
use indicatif::{BinaryBytes, HumanCount};

use super::explanation::Explanation;
use super::load::Load;
use crate::words::{count, printable, wrapped};

/// How many ranks, pairs or aggregators are shown.
const LISTED: usize = 8;
const LABEL_COLUMNS: usize = 12;

fn between([least, most]: [usize; 2], noun: &str) -> String {
    if least == most { count(most, noun) } else { format!("{least} to {}", count(most, noun)) }
}

fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(LISTED);
    let shown = items.take(LISTED).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{shown} and {} more", HumanCount(more as u64)) } else { shown }
}

fn line(f: &mut Formatter, label: &str, text: impl Display) -> fmt::Result {
    writeln!(f, "{label:<LABEL_COLUMNS$} {text}")
}

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.write_call(f)?;
        self.write_coverage(f)?;
        writeln!(f)?;
        self.write_bids(f)?;
        writeln!(f)?;
        self.write_plan(f)?;
        for warning in &self.warnings {
            writeln!(f)?;
            line(f, "warning", wrapped(&format!("{}. {}", warning.title, warning.evidence), LABEL_COLUMNS + 1))?;
            line(f, "", wrapped(&printable(&warning.cure), LABEL_COLUMNS + 1))?;
        }
        Ok(())
    }
}

impl Explanation {
    pub(super) fn headline(&self) -> String {
        let verb = if self.facts.direction == Direction::Write { "write" } else { "read" };
        let ranks = count(self.ranks, "rank");
        let call =
            if self.calls > 1 { format!(" (call {} of 0 to {})", self.call, self.calls - 1) } else { String::new() };
        format!("{}: {ranks} {verb} {}{call}", printable(&self.workload), BinaryBytes(self.facts.bytes))
    }

    fn write_call(&self, f: &mut Formatter) -> fmt::Result {
        let facts = &self.facts;
        line(f, "workload", self.headline())?;
        for (number, file) in self.pattern_files.iter().enumerate() {
            line(f, if number == 0 { "its files" } else { "" }, printable(file))?;
        }
        if let Some(scaled) = &self.scaled {
            line(f, "scaled", scaled)?;
        }
        let storage = match (self.stripes, self.local) {
            (Some(stripes), _) => {
                format!("{}, stripes of {}", count(stripes.count, "storage target"), BinaryBytes(stripes.bytes))
            }
            (None, true) => "a local file system".to_owned(),
            (None, false) => "a network file system without stripes".to_owned(),
        };
        line(f, "machine", format!("{}, {storage}", count(self.nodes, "node")))?;
        line(
            f,
            "range",
            format!("offsets {} to {} ({})", facts.range.start, facts.range.end, BinaryBytes(facts.span_bytes())),
        )?;
        let (pieces, mean) = (count(facts.pieces, "piece"), BinaryBytes(facts.mean_piece_bytes()));
        let (ranks, largest) = (count(facts.active_ranks, "rank"), BinaryBytes(facts.largest_rank_bytes));
        line(f, "pieces", format!("about {pieces} of {mean} on {ranks}, at most {largest} on one"))?;
        if let Some(bytes) = facts.block_bytes {
            line(f, "blocks", format!("a visitor or fill needs whole blocks of {}", BinaryBytes(bytes)))?;
        }
        if self.self_overlapping_entries > 0 {
            let layouts = count(self.self_overlapping_entries, "self-overlapping layout");
            line(f, "read alone", format!("{layouts}, left out of what follows"))?;
        }
        Ok(())
    }

    fn write_coverage(&self, f: &mut Formatter) -> fmt::Result {
        let (found, span_bytes) = (&self.coverage, self.facts.span_bytes());
        let is_sample = found.examined_bytes < span_bytes;
        let scope =
            if is_sample { format!(" in a sample of {}", BinaryBytes(found.examined_bytes)) } else { String::new() };
        let mut holes = match &found.first_hole {
            None => format!("none{scope}"),
            Some(first) => {
                format!(
                    "{} in {}{scope}, the first at {first:?}",
                    BinaryBytes(found.hole_bytes),
                    count(found.holes, "hole")
                )
            }
        };
        if is_sample && span_bytes > self.facts.bytes {
            holes += &format!("; at least {} in all", BinaryBytes(span_bytes - self.facts.bytes));
        }
        line(f, "holes", holes)?;
        if found.overlaps.is_empty() {
            return line(f, "overlaps", format!("none{scope}"));
        }
        let ranks = listed(found.overlapping_ranks.iter().map(usize::to_string));
        line(f, "overlaps", format!("{}{scope}, on ranks {ranks}", BinaryBytes(found.overlap_bytes)))?;
        for overlap in found.overlaps.iter().take(LISTED) {
            let who = match overlap.ranks {
                [a, b] if a == b => format!("two entries of rank {a}"),
                [a, b] => format!("ranks {a} and {b}"),
            };
            line(f, "", format!("{who}, from offset {}", overlap.first_offset))?;
        }
        Ok(())
    }

    fn write_bids(&self, f: &mut Formatter) -> fmt::Result {
        let mut row = |mark: &str, [name, bid, aggregators, cycles, exchanged, targets, reason]: [&str; 7]| {
            let targets = if self.stripes.is_some() { format!(" {targets:>12}") } else { String::new() };
            writeln!(f, "{mark:<2}{name:<11}{bid:>4} {aggregators:>12} {cycles:>8} {exchanged:>12}{targets}  {reason}")
        };
        row("", ["strategy", "bid", "aggregators", "cycles", "exchanged", "targets each", "reason"])?;
        for offer in &self.bids {
            let bid = offer.priority.map_or("no".to_owned(), |priority| priority.to_string());
            let cell = |show: fn(&Load) -> String| offer.plan.as_ref().map_or("-".to_owned(), show);
            let aggregators = cell(|plan| plan.aggregators.len().to_string());
            let cycles = cell(|plan| plan.cycles.to_string());
            let exchanged = cell(|plan| BinaryBytes(plan.exchanged_bytes).to_string());
            let targets = cell(|plan| {
                let most = plan.targets.as_ref().map_or(0, |targets| targets.per_rank[1]);
                format!("{most}{}", if plan.exact { "" } else { "+" })
            });
            let mark = if offer.strategy == self.strategy { "*" } else { "" };
            row(mark, [offer.strategy, &bid, &aggregators, &cycles, &exchanged, &targets, offer.reason])?;
        }
        Ok(())
    }

    fn write_plan(&self, f: &mut Formatter) -> fmt::Result {
        let plan = &self.plan;
        let (at_most, at_least) = if plan.exact { ("", "") } else { ("at most ", "at least ") };
        let mover = if plan.aggregators.is_empty() { "rank" } else { "aggregator" };
        line(f, "plan", format!("{}: {}", self.strategy, self.why))?;
        if plan.aggregators.is_empty() {
            line(f, "aggregators", "none: every rank moves its own bytes")?;
        } else {
            let ranks = listed(plan.aggregators.iter().map(|aggregator| aggregator.rank.to_string()));
            let (number, nodes) = (count(plan.aggregators.len(), "rank"), count(plan.aggregator_nodes, "node"));
            line(f, "aggregators", format!("{number} on {nodes}: {ranks}"))?;
            if let Some(reason) = plan.aggregator_reason {
                line(f, "", reason)?;
            }
        }
        let (windows, window) = (count(plan.windows_per_cycle, "window"), BinaryBytes(plan.window_bytes));
        line(f, "cycles", format!("{}, of up to {windows} of {window} per {mover}", HumanCount(plan.cycles)))?;
        let percent = 100.0 * plan.exchanged_bytes as f64 / self.facts.bytes.max(1) as f64;
        line(f, "exchanged", format!("{at_most}{} ({percent:.0}% of the data)", BinaryBytes(plan.exchanged_bytes)))?;
        if self.nodes > 1 && !plan.aggregators.is_empty() {
            line(f, "relays", format!("{}: {}", if plan.relays { "yes" } else { "no" }, plan.relay_reason))?;
        }
        line(f, "transfers", format!("{}: {}", if plan.direct { "direct" } else { "buffered" }, plan.direct_reason))?;
        if let Some(way) = plan.holes {
            line(f, "short pieces", format!("written {way}"))?;
        }
        if let Some(targets) = &plan.targets {
            let (each, shared) = (between(targets.per_rank, "target"), between(targets.ranks_per_target, mover));
            line(f, "targets", format!("each {mover} touches {at_least}{each}; each target sees {at_least}{shared}"))?;
        }
        let messages = if plan.exchanged_bytes > 0 { ", and a few MiB of messages per rank" } else { "" };
        line(f, "memory", format!("up to {} of windows per {mover}{messages}", BinaryBytes(plan.buffer_bytes)))
    }
}
