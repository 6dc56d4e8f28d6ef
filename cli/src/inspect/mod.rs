//! `fcoll inspect`: what a dataset, a checkpoint or an npy file holds, without reading its arrays.

mod checkpoint;
mod dataset;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use fcoll::dataset::Dataset;
use fcoll::formats::npy::NpyFile;
use fcoll::{Communicator, Order};
use indicatif::HumanBytes;
use serde_json::json;

use crate::checkpoint::open_each;
use crate::stored::Stored;
use crate::words::escaped;

#[derive(clap::Args)]
pub struct Args {
    /// A Zarr store, a netCDF, HDF5 or npy file, a checkpoint, or the directory of a series.
    path: PathBuf,
    /// Print one line of JSON; for a series, one for each checkpoint.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut out = io::stdout().lock();
    match Stored::at(&args.path) {
        Stored::Dataset => {
            let dataset = Dataset::open(&Communicator::solo(), &args.path).map_err(|error| anyhow!(escaped(error)))?;
            match args.json {
                true => writeln!(out, "{}", dataset::to_json(&dataset))?,
                false => dataset::describe(&mut out, &dataset)?,
            }
        }
        Stored::Npy => list_npy(&mut out, &args.path, args.json)?,
        Stored::Checkpoint | Stored::Series => return list_checkpoints(&mut out, args),
    }
    Ok(ExitCode::SUCCESS)
}

fn list_checkpoints(out: &mut impl Write, args: &Args) -> Result<ExitCode> {
    let mut status = ExitCode::SUCCESS;
    for (_, opened) in open_each(&args.path) {
        match opened {
            Ok(checkpoint) if args.json => writeln!(out, "{}", checkpoint::to_json(&checkpoint)?)?,
            Ok(checkpoint) => checkpoint::describe(out, &checkpoint)?,
            Err(error) => {
                eprintln!("fcoll: {}", escaped(error));
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

fn list_npy(out: &mut impl Write, path: &Path, as_json: bool) -> Result<()> {
    let file = NpyFile::open(&Communicator::solo(), path).map_err(|error| anyhow!(escaped(error)))?;
    let (element, array) = (file.header().element_type().to_string(), file.header().array());
    let size_bytes = array.end_bytes()? - array.offset_bytes;
    let order = if array.order == Order::Fortran { "Fortran" } else { "C" };
    if as_json {
        let listing = json!({
            "path": path.to_string_lossy(),
            "format": "npy",
            "element_type": element,
            "shape": array.shape,
            "order": order,
            "offset_bytes": array.offset_bytes,
            "size_bytes": size_bytes,
        });
        writeln!(out, "{listing}")?;
    } else {
        let (path, size) = (escaped(path.display()), HumanBytes(size_bytes));
        writeln!(out, "{path}: npy, {} {:?} in {order} order, {size}", escaped(element), array.shape)?;
    }
    Ok(())
}
