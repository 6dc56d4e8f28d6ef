//! The report as a table for people.

use std::fmt;

use fcoll::format_size;
use indicatif::BinaryBytes;

use super::report::{Report, Subject};
use crate::measure::Phases;
use crate::words::count;

fn milliseconds(seconds: f64) -> String {
    format!("{:.2} ms", seconds * 1e3)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut row = |label: &str, text: String| writeln!(f, "{label:<13}{text}");
        let Subject { workload, operation, sync, overwrite, interface, transport, ranks, bytes, calls, simulated } =
            &self.subject;
        let (figures, run) = (&self.figures, &self.figures.runs[self.figures.median_run]);

        let workload = workload.replace(char::is_control, "\u{fffd}");
        let (calls, ranks) = (count(*calls, "call"), count(*ranks, "rank"));
        row("workload", format!("{workload}: {} in {calls} by {ranks} ({transport})", BinaryBytes(*bytes)))?;
        if let Some(machine) = simulated {
            row("simulated", machine.to_string())?;
        }
        let conditions = match (*operation, overwrite) {
            ("read", _) => "from a cold cache",
            (_, true) => "over a cached file",
            (_, false) => "to a new file",
        };
        let synced = if *sync { ", with sync" } else { "" };
        row("timed", format!("{operation} {conditions}{synced}; {interface} interface"))?;
        let spread = match figures.runs.len() {
            1 => "one run".to_owned(),
            runs => format!("median of {runs} runs, from {:.1} to {:.1}", figures.min_mib_per_s, figures.max_mib_per_s),
        };
        let label = if simulated.is_some() { ", simulated" } else { "" };
        row("speed", format!("{:.1} MiB/s{label} ({spread})", figures.mib_per_s))?;
        if let (Some(machine), Some(run)) = (simulated, &run.simulated) {
            row("", format!("{}, {} requests", machine.in_words(figures.mib_per_s, run), run.requests))?;
        }

        let Phases { plan, pack, exchange, write, sync } = run.phase_seconds;
        let rest = (run.seconds - plan - pack - exchange - write - sync).max(0.0);
        row("time", milliseconds(run.seconds))?;
        let phases = [("plan", plan), ("pack", pack), ("exchange", exchange), (*operation, write), ("sync", sync)];
        for (phase, seconds) in phases.into_iter().chain([("other", rest)]) {
            row("", format!("{phase:<9}{:>12} {:>4.0}%", milliseconds(seconds), 100.0 * seconds / run.seconds))?;
        }
        let busy = milliseconds(run.slowest_rank_seconds);
        row("slowest rank", format!("{}, with {busy} of copying and storage", run.slowest_rank))?;
        if cfg!(target_os = "linux") {
            row("peak memory", format!("{:.1} MiB per rank beyond its data", figures.extra_mib_per_rank))?;
        }

        let which = if self.subject.calls > 1 { " in the largest call" } else { "" };
        row("strategy", format!("{}, {}{which}", run.strategy, count(run.aggregators, "aggregator")))?;
        let (messages, exchanged) = (run.messages_per_rank_and_call, BinaryBytes(run.exchanged_bytes));
        let layouts = BinaryBytes(run.layout_bytes);
        row("exchange", format!("{messages:.1} messages per rank and call; {exchanged} in all, {layouts} of layouts"))?;
        if run.most_remote_messages > 0 {
            let messages = count(run.most_remote_messages, "message");
            row("", format!("up to {messages} from other nodes for a window"))?;
        }
        row(
            "back end",
            format!("{}; a rank had up to {} in flight", run.backend, count(run.most_in_flight, "transfer")),
        )?;
        let [direct, buffered, mapped] = [run.direct_bytes, run.buffered_bytes, run.mapped_bytes].map(BinaryBytes);
        let label = if self.subject.calls > 1 { "the largest call: " } else { "" };
        row("paths", format!("{direct} direct, {buffered} buffered, {mapped} mapped ({label}{})", run.direct_reason))?;
        let sizes = run.transfer_sizes.iter().rev().map(|(&size, times)| format!("{times} x {}+", format_size(size)));
        row("transfers", sizes.collect::<Vec<_>>().join(", "))?;
        if let Some(path) = &self.kept {
            row("file", path.clone())?;
        }
        row("result", if self.correct { "every byte verified" } else { "WRONG" }.to_owned())
    }
}
