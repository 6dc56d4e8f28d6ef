//! Whole transfers through buffers and formats, from opening a file to closing it, with the sync.
//!
//!     cargo bench --features hdf5,ndarray --bench formats -- [swap] [overlap] [buffers] [hdf5] [--size 256M]

mod buffers;
mod cube;
mod overlap;
mod timing;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Measurement {
    /// What byte swapping costs on a 3-D array with ghost cells.
    Swap,
    /// A nonblocking write on one rank beside a computation that takes as long.
    Overlap,
    /// Every kind of buffer, and each format.
    Buffers,
    /// The array with ghost cells into HDF5; prints MiB/s alone, for benches/parallel_hdf5/compare.sh.
    Hdf5,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Split {
    /// Two ranks have one half of the file each.
    First,
    /// Two ranks have one half of every row each, as in `fcoll bench --kernel cube`.
    Last,
}

#[derive(Parser)]
struct Options {
    #[arg(default_values = ["swap", "overlap", "buffers"])]
    measurements: Vec<Measurement>,
    /// The size of the file. `overlap` takes four times as much.
    #[arg(long, default_value = "256M", value_parser = fcoll::parse_size)]
    size: u64,
    #[arg(long, default_value_t = 2)]
    ranks: usize,
    /// The axis along which the array with ghost cells is cut the most.
    #[arg(long, default_value = "last")]
    split: Split,
    /// The median of this many runs is reported.
    #[arg(long, default_value = "5")]
    repeats: std::num::NonZeroUsize,
    /// A scratch file on the device to measure. It is replaced and removed.
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/formats.bench"))]
    file: PathBuf,
    /// Only those rows of `buffers` whose name contains this.
    #[arg(long, default_value = "")]
    only: String,
    /// Set by `cargo bench`, and not by `cargo test --all-targets`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> fcoll::Result<()> {
    let options = Options::parse();
    for measurement in options.measurements.iter().filter(|_| options.bench) {
        match measurement {
            Measurement::Swap => cube::swap(&options)?,
            Measurement::Overlap => overlap::measure(&options)?,
            Measurement::Buffers => buffers::measure(&options)?,
            Measurement::Hdf5 => cube::hdf5(&options)?,
        }
    }
    Ok(timing::remove(&options.file)?)
}
