//! `fcoll bench`: times a workload, and verifies every byte.

mod checkpoint;
mod export;
mod report;
mod table;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::ValueEnum;
use fcoll::{Communicator, Hints};

use crate::hint_flags::HintArgs;
use crate::measure::{self, Holes, Method, Prepared};
use crate::ranks::{RankArgs, on_root};
use crate::scratch::ScratchArgs;
use crate::simulation::Simulation;
use crate::workload::{Workload, WorkloadArgs};
use report::Report;

/// People get a spread by default; programs, which repeat by themselves, get one run.
const TABLE_REPEATS: u32 = 3;

/// The arguments of `fcoll bench`.
#[derive(clap::Args)]
pub struct Args {
    /// How many timed runs [default: 3, or 1 with --json or --csv]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repeats: Option<u32>,
    /// Print one line of JSON
    #[arg(long)]
    json: bool,
    /// Print CSV, one row per run
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Run nothing: check that this file is what the workload writes
    #[arg(long, value_name = "FILE", conflicts_with = "simulate")]
    check: Option<PathBuf>,
    /// With --check: let holes hold anything, as MPI does in a new file
    #[arg(long, requires = "check", conflicts_with = "overwrite")]
    any_holes: bool,
    /// Time saving and restoring checkpoints, beside a plain write and read of the cube kernel
    #[arg(long, conflicts_with_all = ["check", "read", "sync", "overwrite", "interface", "keep", "displacement"])]
    #[arg(conflicts_with = "simulate")]
    checkpoint: bool,
    /// Run nothing: save the ranks' layouts and data here, for the MPI-IO baseline
    #[arg(long, value_name = "DIR", conflicts_with_all = ["check", "checkpoint", "simulate"])]
    export: Option<PathBuf>,
    #[command(flatten)]
    workload: WorkloadArgs,
    #[command(flatten)]
    ranks: RankArgs,
    #[command(flatten)]
    method: Method,
    #[command(flatten)]
    scratch: ScratchArgs,
    #[command(flatten)]
    hints: HintArgs,
}

/// Runs the command.
pub fn run(args: &Args) -> Result<ExitCode> {
    if args.checkpoint {
        return checkpoint::run(args);
    }
    let (recipe, hints) = (args.workload.read()?.reading(args.method.read), args.hints.hints()?);
    args.ranks.run(recipe.ranks(), |comm, simulation| {
        let workload = recipe.on(comm.size())?;
        match (&args.check, &args.export) {
            (Some(path), _) => on_root(&comm, || match measure::file_fault(&workload, path, args.holes())? {
                Some(fault) => bail!("{}: {fault}", path.display()),
                None => Ok(writeln!(io::stdout(), "{}: every byte is right", path.display())?),
            })?,
            (_, Some(directory)) => export::export(&comm, &workload, directory)?,
            _ => bench(&comm, args, &workload, &hints, simulation)?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

impl Args {
    fn holes(&self) -> Holes {
        if self.any_holes { Holes::Anything } else { Holes::after(&self.method) }
    }

    fn repeats(&self) -> u32 {
        self.repeats.unwrap_or(if self.json || self.csv { 1 } else { TABLE_REPEATS })
    }
}

fn bench(
    comm: &Communicator,
    args: &Args,
    workload: &Workload,
    hints: &Hints,
    simulation: Option<&Simulation>,
) -> Result<()> {
    let mut prepared = Prepared::together(comm, workload)?;
    let interface = prepared.interface(args.method.interface)?;
    let scratch = args.scratch.claim(comm, simulation)?;
    scratch.remove_on_signal()?;
    let (mut runs, mut fault) = (Vec::new(), None);
    for _ in 0..args.repeats() {
        let run = measure::measure(comm, &mut prepared, &scratch, hints, &args.method)?;
        runs.extend((comm.rank() == 0).then_some(run));
        fault = measure::verify(comm, workload, &prepared, &scratch, &args.method)?;
        if fault.is_some() {
            break;
        }
    }
    on_root(comm, || {
        let report = Report {
            subject: report::Subject {
                workload: workload.name().to_owned(),
                operation: if args.method.read { "read" } else { "write" },
                sync: args.method.sync && !args.method.read,
                overwrite: args.method.overwrite,
                interface: interface.to_possible_value().map(|name| name.get_name().to_owned()).unwrap_or_default(),
                transport: comm.transport_name(),
                ranks: comm.size(),
                bytes: workload.bytes(),
                calls: workload.calls(),
                simulated: simulation.map(Simulation::machine),
            },
            figures: report::Figures::of(&runs),
            correct: fault.is_none(),
            kept: args.scratch.keep.then(|| scratch.path().display().to_string()),
        };
        let mut out = io::stdout().lock();
        match (args.json, args.csv) {
            (true, _) => writeln!(out, "{}", serde_json::to_string(&report)?)?,
            (_, true) => report.write_csv(out)?,
            _ => write!(out, "{report}")?,
        }
        fault.map_or(Ok(()), |fault| bail!("wrong result: {fault}"))
    })
}
