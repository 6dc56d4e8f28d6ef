//! `fcoll explain`: the plan for one call, on this machine or on one that is only described. It does no I/O.

mod call;
mod explanation;
mod load;
mod picture;
mod site;
mod survey;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use fcoll::strategies::{Bid, Direction};
use fcoll::{Forecast, ResolvedHints};

use crate::hint_flags::HintArgs;
use crate::workload::WorkloadArgs;
use call::Call;
use explanation::{Explanation, Offer};
use load::Load;
use site::SiteArgs;
use survey::Survey;

const DEFAULT_RANKS: usize = 4;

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
    site: SiteArgs,
    #[command(flatten)]
    hints: HintArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let hints = args.hints.hints()?.resolve()?;
    let recipe = args.workload.read()?.reading(args.read);
    let direction = if args.read { Direction::Read } else { Direction::Write };
    let workload = recipe.on(args.site.ranks.or(recipe.ranks()).unwrap_or(DEFAULT_RANKS))?;
    let site = args.site.describe(workload.ranks())?;
    let machine = &site.machine;
    let (call, preview) = Call::of(&workload, args.call, direction, &site, &hints)?;
    let facts = &call.facts;

    let load = |forecast: &Forecast| Load::of(&call, forecast, machine);
    let bids = hints.registry().bids(facts, machine, hints.settings()).map(|(strategy, bid)| Offer {
        strategy: strategy.name(),
        priority: bid.priority(),
        reason: bid.reason(),
        plan: (!matches!(bid, Bid::Unable(_))).then(|| load(&preview.forecast_under(strategy))),
    });
    let forecast = preview.forecast()?;
    let explanation = Explanation {
        workload: workload.name().to_owned(),
        ranks: machine.ranks(),
        nodes: args.site.nodes,
        local: machine.local,
        stripes: machine.stripes,
        call: call.index,
        calls: workload.calls(),
        facts: facts.clone(),
        self_overlapping_entries: call.self_overlapping,
        coverage: Survey::of(&call),
        strategy: forecast.strategy,
        why: reason_for(&forecast, direction, &hints),
        bids: bids.collect(),
        plan: load(&forecast),
    };

    if let Some(path) = &args.svg {
        let svg = picture::draw(&explanation, &call, &*forecast.plan)?;
        std::fs::write(path, svg).with_context(|| format!("cannot write {}", path.display()))?;
    }
    println!("{}", if args.json { serde_json::to_string(&explanation)? } else { explanation.to_string() });
    Ok(ExitCode::SUCCESS)
}

/// Why the engine would use the strategy that it does.
fn reason_for(forecast: &Forecast, direction: Direction, hints: &ResolvedHints) -> &'static str {
    let is_small_call = hints.registry().find(forecast.strategy).is_err();
    match hints.strategy() {
        _ if is_small_call && direction == Direction::Write => {
            "the write is so small that it travels to rank 0 with the agreement, before any bid"
        }
        _ if is_small_call => "the read is so small that every rank makes its own, before any bid",
        None => "the highest bid",
        Some(name) if name == forecast.strategy => "a hint names it",
        Some(_) => "the highest bid, since the strategy that a hint names cannot serve this call",
    }
}
