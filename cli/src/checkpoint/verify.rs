//! `fcoll verify`: checks every bit of checkpoints.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use fcoll::ErrorKind;
use fcoll::checkpoint::{Checkpoint, Damage};

use super::open_each;
use crate::output::stdout;
use crate::words::{byte_progress, escaped};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if all are intact, 1 if any is damaged, otherwise 2 if any could not be checked."
)]
pub struct Args {
    /// Checkpoints, or directories of series.
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut out = stdout();
    let (mut any_damaged, mut any_unchecked) = (false, false);
    for (path, opened) in args.paths.iter().flat_map(|path| open_each(path)) {
        if opened.as_ref().is_ok_and(|checkpoint| !checkpoint.has_checksums()) {
            writeln!(out, "{}: has no checksums; its header and its size agree", escaped(path.display()))?;
            any_unchecked = true;
            continue;
        }
        let faults = match opened.and_then(scan) {
            Ok(damage) => damage.iter().map(Damage::to_string).collect(),
            Err(error) if error.kind() == ErrorKind::Damaged => vec![error.cause().to_owned()],
            Err(error) => {
                eprintln!("fcoll: {}", escaped(error));
                any_unchecked = true;
                continue;
            }
        };
        let path = escaped(path.display());
        if faults.is_empty() {
            writeln!(out, "{path}: intact")?;
        }
        for fault in faults {
            writeln!(out, "{path}: DAMAGED: {}", escaped(fault))?;
            any_damaged = true;
        }
    }
    Ok(match (any_damaged, any_unchecked) {
        (true, _) => ExitCode::from(1),
        (false, true) => ExitCode::from(2),
        (false, false) => ExitCode::SUCCESS,
    })
}

fn scan(mut checkpoint: Checkpoint) -> fcoll::Result<Vec<Damage>> {
    let bar = byte_progress(checkpoint.size_bytes());
    let damage = checkpoint.find_damage(|done_bytes| bar.set_position(done_bytes));
    bar.finish_and_clear();
    damage
}
