//! `fcoll explain`: the plan for one call, on this machine or on one that is only described. It does no I/O.

mod call;
mod load;
mod picture;
mod survey;
mod text;

use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::value_parser;
use fcoll::ResolvedHints;
use fcoll::storage::{Backend, LocalStorage};
use fcoll::strategies::{Bid, Direction, Facts, Individual, Machine, Plan, Strategy, Stripes, WINDOW_BYTES, Window};
use serde::Serialize;

use crate::hint_flags::HintArgs;
use crate::workload::WorkloadArgs;
use call::Call;
use load::Load;
use survey::Survey;

const DEFAULT_RANKS: usize = 4;
const DEFAULT_BLOCK_BYTES: u64 = 4096;
const SMALL_CALL: &str = "small_call";

#[derive(clap::Args)]
pub struct Args {
    /// The call to explain, from 0 [default: the one that moves the most bytes]
    #[arg(long, value_name = "N")]
    call: Option<u64>,
    /// Explain a read
    #[arg(long)]
    read: bool,
    /// Draw the file, coloured by owning rank, by aggregator and by cycle
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print one JSON object, which lists every aggregator
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    machine: MachineArgs,
    #[command(flatten)]
    hints: HintArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Machine")]
struct MachineArgs {
    /// The number of ranks [default: the pattern's or map's, or 4]
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<usize>,
    /// The nodes that the ranks fill in order; more than one means a network file system
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    nodes: u32,
    /// The storage targets that the file is striped over
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 16))]
    targets: Option<u32>,
    /// The file system's stripe size
    #[arg(long, value_name = "SIZE", default_value = "1MiB", value_parser = fcoll::parse_size, requires = "targets")]
    target_stripe: u64,
    /// Take the file system and the striping from this existing file
    #[arg(long, value_name = "FILE", conflicts_with = "targets")]
    like: Option<PathBuf>,
}

/// Everything that `explain` found out.
#[derive(Serialize)]
struct Explanation {
    workload: String,
    ranks: usize,
    nodes: u32,
    local: bool,
    stripes: Option<Stripes>,
    call: u64,
    calls: u64,
    facts: Facts,
    self_overlapping_entries: usize,
    coverage: Survey,
    strategy: &'static str,
    why: &'static str,
    bids: Vec<Offer>,
    plan: Load,
}

/// A strategy's bid, and what its plan would ask.
#[derive(Serialize)]
struct Offer {
    strategy: &'static str,
    priority: Option<u32>,
    reason: &'static str,
    /// `None` if it cannot serve the call even when it is named.
    plan: Option<Load>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let hints = args.hints.hints()?.resolve()?;
    let recipe = args.workload.read()?.reading(args.read);
    let direction = if args.read { Direction::Read } else { Direction::Write };
    let workload = recipe.on(args.machine.ranks.or(recipe.ranks()).unwrap_or(DEFAULT_RANKS))?;
    let machine = args.machine.describe(workload.ranks())?;
    let call = Call::of(&workload, args.call, direction)?;
    let (facts, registry, settings) = (&call.facts, hints.registry(), hints.settings());

    let load = |plan: &dyn Plan| Load::of(&call, plan, &machine, hints.windows_held());
    let bids = registry.bids(facts, &machine, settings).map(|(strategy, bid)| Offer {
        strategy: strategy.name(),
        priority: bid.priority(),
        reason: bid.reason(),
        plan: (!matches!(bid, Bid::Unable(_))).then(|| load(&*strategy.plan(facts, &machine, settings))),
    });
    let (strategy, why, plan) = choose(&call, &machine, &hints)?;
    let explanation = Explanation {
        workload: workload.name().to_owned(),
        ranks: machine.ranks(),
        nodes: args.machine.nodes,
        local: machine.local,
        stripes: machine.stripes,
        call: call.index,
        calls: workload.calls(),
        facts: facts.clone(),
        self_overlapping_entries: call.self_overlapping,
        coverage: Survey::of(&call),
        strategy,
        why,
        bids: bids.collect(),
        plan: load(&*plan),
    };

    if let Some(path) = &args.svg {
        let svg = picture::draw(&explanation, &call, &*plan)?;
        std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    }
    println!("{}", if args.json { serde_json::to_string(&explanation)? } else { explanation.to_string() });
    Ok(ExitCode::SUCCESS)
}

/// What the engine would do, and why.
fn choose(
    call: &Call,
    machine: &Machine,
    hints: &ResolvedHints,
) -> Result<(&'static str, &'static str, Box<dyn Plan>)> {
    let Call { facts, widest_rank_bytes, .. } = call;
    let (limit_bytes, ranks) = (hints.small_call_bytes(), machine.ranks() as u64);
    if facts.block_bytes.is_none() && ranks > 1 && hints.strategy().is_none() {
        match facts.direction {
            Direction::Write if facts.bytes <= limit_bytes && facts.span_bytes() <= WINDOW_BYTES => {
                let why = "the write is so small that it travels to rank 0 with the agreement, before any bid";
                return Ok((SMALL_CALL, why, Box::new(OneWindow(facts.range.clone()))));
            }
            Direction::Read if facts.largest_rank_bytes <= limit_bytes / ranks && *widest_rank_bytes <= limit_bytes => {
                let why = "the read is so small that every rank makes its own, before any bid";
                return Ok((SMALL_CALL, why, Individual.plan(facts, machine, hints.settings())));
            }
            _ => {}
        }
    }
    let strategy =
        hints.registry().choose(hints.strategy(), facts, machine, hints.settings()).map_err(|it| anyhow!(it))?;
    let why = match hints.strategy() {
        None => "the highest bid",
        Some(name) if name == strategy.name() => "a hint names it",
        Some(_) => "the highest bid, since the strategy that a hint names cannot serve this call",
    };
    Ok((strategy.name(), why, strategy.plan(facts, machine, hints.settings())))
}

/// A small write, described as a plan.
struct OneWindow(Range<u64>);

impl Plan for OneWindow {
    fn aggregators(&self) -> &[usize] {
        &[0]
    }

    fn window_at(&self, _: u64) -> Window {
        Window { range: self.0.clone(), aggregator: 0, step: 0 }
    }

    fn next_window(&self, _: usize, offset: u64) -> Option<Window> {
        (offset < self.0.end).then(|| self.window_at(offset))
    }

    fn windows_per_cycle(&self) -> u64 {
        1
    }
}

impl MachineArgs {
    fn describe(&self, ranks: usize) -> Result<Machine> {
        let node_count = self.nodes as usize;
        ensure!(node_count <= ranks, "--nodes {node_count} is more than the {ranks} ranks");
        ensure!(self.target_stripe > 0, "--target-stripe must be at least 1 byte");
        let nodes = (0..ranks).map(|rank| rank * node_count / ranks).collect();
        // One node is this machine; a cluster has a core for every rank.
        let cores = if node_count == 1 { std::thread::available_parallelism()?.get() } else { ranks };
        let Some(path) = &self.like else {
            let stripes = self.targets.map(|count| Stripes { bytes: self.target_stripe, count });
            let local = node_count == 1 && stripes.is_none();
            return Ok(Machine { nodes, cores, local, block_bytes: DEFAULT_BLOCK_BYTES, stripes });
        };
        let opened = std::fs::File::open(path).and_then(|file| LocalStorage::new(Backend::Pwritev).adopt(file));
        let file = opened.with_context(|| format!("cannot inspect {}", path.display()))?;
        let geometry = file.geometry();
        Ok(Machine {
            nodes,
            cores,
            local: geometry.local,
            block_bytes: geometry.block_bytes,
            stripes: geometry.stripes,
        })
    }
}
