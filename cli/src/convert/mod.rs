//! `fcoll convert`: a new dataset from another one, a checkpoint, a series or an npy file, in bounded memory.

mod array;
mod boxes;
mod copier;
mod from_checkpoints;
mod from_dataset;
mod settings;

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ValueEnum, value_parser};
use fcoll::Communicator;
use fcoll::dataset::{Dataset, Format};
use indicatif::HumanBytes;
use tempfile::TempDir;

use self::copier::{Copier, Input};
use self::settings::Settings;
use crate::hint_flags::HintArgs;
use crate::output::stdout;
use crate::ranks::{MAX_LOCAL_RANKS, on_root, one_per_core};
use crate::scratch::{directory_of, on_signal};
use crate::stored::Stored;
use crate::words::{count, escaped};

#[derive(clap::Args)]
pub struct Args {
    /// A Zarr store, a netCDF, HDF5 or npy file, a checkpoint, or the directory of a series
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The dataset to create, which must not exist
    #[arg(value_name = "OUT")]
    output: PathBuf,
    /// The format of OUT [default: that of its suffix]
    #[arg(long, value_enum)]
    format: Option<FormatName>,
    /// Whether to compress the variables [default: those that IN has compressed]
    #[arg(long, value_name = "WHETHER", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    compress: Option<bool>,
    /// The dimension to make unlimited, for a Zarr store that does not name one
    #[arg(long, value_name = "NAME")]
    unlimited: Option<String>,
    /// Leave out the variables that fcoll cannot read, such as those of records, instead of failing
    #[arg(long)]
    skip_unreadable: bool,
    /// How many threads to run as ranks, unless a launcher started the command [default: the cores, up to 16]
    #[arg(short = 'n', long, value_name = "N", value_parser = value_parser!(u64).range(1..=MAX_LOCAL_RANKS as u64))]
    ranks: Option<u64>,
    #[command(flatten)]
    hints: HintArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatName {
    Zarr,
    NetcdfClassic,
    Netcdf4,
    Hdf5,
}

impl Args {
    fn format(&self) -> Result<Format> {
        match self.format {
            Some(FormatName::Zarr) => Ok(Format::Zarr),
            Some(FormatName::NetcdfClassic) => Ok(Format::NetcdfClassic),
            Some(FormatName::Netcdf4) => Ok(Format::Netcdf4),
            Some(FormatName::Hdf5) => Ok(Format::Hdf5),
            None => Format::of_suffix(&self.output).with_context(|| {
                format!("{} ends in none of .zarr, .nc and .h5: give --format", self.output.display())
            }),
        }
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let settings = Settings { format: args.format()?, compress: args.compress, hints: args.hints.hints()? };
    let ranks = args.ranks.map_or_else(one_per_core, |ranks| ranks as usize);
    let converted = fcoll::run(ranks, |comm| convert(&comm, args, &settings));
    // Names from the input must not act on the terminal.
    converted.map(|_| ExitCode::SUCCESS).map_err(|error| anyhow!(escaped(format_args!("{error:#}"))))
}

fn convert(comm: &Communicator, args: &Args, settings: &Settings) -> Result<()> {
    let stored = on_root(comm, || check_absent(&args.output).map(|()| Stored::at(&args.input)))?;
    let mut input = match stored {
        Stored::Dataset => from_dataset::open(comm, &args.input, args.unlimited.as_deref(), settings)?,
        Stored::Npy => from_checkpoints::open_npy(comm, &args.input, settings)?,
        Stored::Checkpoint => from_checkpoints::open_checkpoint(comm, &args.input, settings)?,
        Stored::Series => from_checkpoints::open_series(comm, &args.input, settings)?,
    };
    check_readable(comm, &input, args.skip_unreadable)?;

    // OUT appears only when it is whole: half of a dataset would open, and show fill values for the rest.
    let mut directory = None;
    let draft: OsString = on_root(comm, || {
        let name = args.output.file_name().context("OUT names no file")?;
        Ok(directory.insert(draft_directory(&args.output)?).path().join(name).into())
    })?;
    let in_output = |error: fcoll::Error| match error.path().is_some_and(|path| path.starts_with(&draft)) {
        true => anyhow!("{}: {}", args.output.display(), error.cause()),
        false => error.into(),
    };
    let options = Dataset::options().format(settings.format).hints(settings.hints.clone());
    let output = options.create(comm, &draft, &input.schema).map_err(in_output)?;
    let mut copier = Copier::new(comm, output, input.size_bytes);
    let copied = (input.copy)(&mut copier);
    copied.and(copier.close()).map_err(in_output)?;
    on_root(comm, || publish(Path::new(&draft), &args.output))?;

    if comm.rank() == 0 {
        let (variables, size) = (count(input.schema.variables().len(), "variable"), HumanBytes(input.size_bytes));
        writeln!(stdout(), "{}: {}, {variables}, {size} of values", escaped(args.output.display()), settings.format)?;
    }
    Ok(())
}

fn check_absent(output: &Path) -> Result<()> {
    ensure!(fs::symlink_metadata(output).is_err(), "{} exists: remove it, or name another", output.display());
    Ok(())
}

fn check_readable(comm: &Communicator, input: &Input, skips: bool) -> Result<()> {
    for (name, cause) in &input.unreadable {
        ensure!(skips, "{name:?} cannot be read: {cause}; --skip-unreadable leaves it out");
        if comm.rank() == 0 {
            eprintln!("fcoll: leaving out {name:?}: {}", escaped(cause));
        }
    }
    Ok(())
}

/// A new directory beside `output`, which goes when it is dropped or a signal comes.
fn draft_directory(output: &Path) -> Result<TempDir> {
    let directory = tempfile::Builder::new().prefix("fcoll-convert-").tempdir_in(directory_of(output));
    let directory = directory.map_err(|error| anyhow!("cannot create {}: {}", output.display(), error.kind()))?;
    let path = directory.path().to_owned();
    // The ranks may still be adding files, which makes a removal fail.
    on_signal(move || _ = (0..10).any(|_| fs::remove_dir_all(&path).is_ok()))?;
    Ok(directory)
}

fn publish(draft: &Path, output: &Path) -> Result<()> {
    check_absent(output)?;
    let renamed = fs::rename(draft, output).and_then(|()| fs::File::open(directory_of(output))?.sync_all());
    renamed.with_context(|| format!("cannot create {}", output.display()))
}
