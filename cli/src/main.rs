//! The `fcoll` command.

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Benchmark, tune, launch and inspect collective parallel I/O.
#[derive(Parser)]
#[command(name = "fcoll", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

impl Command {
    fn run(self) -> anyhow::Result<ExitCode> {
        match self {}
    }
}

fn main() -> ExitCode {
    match Cli::try_parse().map(|cli| cli.command.run()) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => {
            eprintln!("fcoll: {error:#}");
            ExitCode::FAILURE
        }
        Err(usage) => usage.exit(),
    }
}
