//! Air temperature on a small planet, carried east by jet streams and warmed by the sun, written hour by hour.
//!
//! Each rank has a band of latitudes, with ghost cells around it. Every hour is appended to a dataset and synced. A run
//! that finds the dataset goes on from its last hour, on any number of ranks, with the same result to the bit.
//!
//! ```sh
//! cargo run --release --example weather -- run.zarr --ranks 4 --steps 24     # or run.nc, run.h5
//! cargo run --release --example weather -- run.zarr --ranks 3 --steps 48
//! python -c "import xarray; print(xarray.open_dataset('run.zarr'))"
//! ```

use std::f32::consts::TAU;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, value_parser};
use fcoll::comm::Graph;
use fcoll::dataset::{Dataset, Part, Restore, Schema, State};
use fcoll::{Block, Communicator, Error, Grid, Result};

/// The fraction of a cell that the fastest wind crosses in an hour. With [`MIXING`], it keeps the scheme stable.
const JET_CELLS: f32 = 0.5;
/// The fraction of its difference from each neighbour that a cell loses in an hour.
const MIXING: f32 = 0.1;
/// The same for its difference from the temperature that the sun would give it.
const WARMING: f32 = 0.05;

/// Simulates the weather and appends it to a dataset. Run it again to go on.
#[derive(Parser)]
struct Args {
    /// The dataset, whose name ends in .zarr, .nc or .h5.
    path: PathBuf,
    /// How many threads to run as ranks, unless `fcoll run` or `mpiexec` started the program.
    #[arg(long, default_value_t = 4)]
    ranks: usize,
    /// How many hours the dataset should have in the end.
    #[arg(long, default_value_t = 24)]
    steps: u64,
    /// Cells from pole to pole. There are twice as many around the equator.
    #[arg(long, default_value_t = 90, value_parser = value_parser!(u64).range(2..=16384))]
    size: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    match fcoll::run(args.ranks, |comm| simulate(&comm, &args)) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("weather: {error}");
            ExitCode::FAILURE
        }
    }
}

#[rustfmt::skip]
fn schema(rows: u64, columns: u64) -> Schema {
    Schema::new().attribute("title", "Weather on a small planet")
        .unlimited("time").dimension("lat", rows).dimension("lon", columns)
        .variable::<f32>("lat", ["lat"]).attribute("units", "degrees_north")
        .variable::<f32>("lon", ["lon"]).attribute("units", "degrees_east")
        .variable::<f64>("time", ["time"]).attribute("units", "hours since 2027-01-01")
        .variable::<f32>("temperature", ["time", "lat", "lon"]).attribute("units", "K").compressed()
}

fn simulate(comm: &Communicator, args: &Args) -> Result<()> {
    let say = |line: String| (comm.rank() == 0).then(|| println!("{line}"));
    let (rows, columns) = (args.size, 2 * args.size);
    let mut air = Air::new(comm, rows, columns)?;
    let part = Part::block(&[rows, columns], &air.band).with_ghosts(1);

    let mut out = Dataset::open_or_create(comm, &args.path, &schema(rows, columns))?;
    let first = out.steps();
    if first == 0 {
        out.write(State::new().replicated("lat", &air.latitudes).replicated("lon", &air.longitudes))?;
    } else {
        out.read_at(first - 1, Restore::new().array("temperature", &part, &mut air.kelvins))?;
        say(format!("resuming after {first} steps"));
    }
    for hour in first..args.steps {
        air.advance(hour)?;
        out.append(State::new().value("time", &hour).array("temperature", &part, &air.kelvins))?;
        out.sync()?;
    }
    let (format, steps) = (out.format(), out.steps());
    out.close()?;
    say(format!("{}: {format}, {steps} steps of {rows} x {columns} cells, {} ranks", args.path.display(), comm.size()));
    Ok(())
}

/// One rank's band of the atmosphere.
struct Air {
    band: Block,
    /// The band's rows, with a layer of ghost cells.
    kelvins: Vec<f32>,
    /// In degrees, for the whole planet.
    latitudes: Vec<f32>,
    longitudes: Vec<f32>,
    rank: usize,
    neighbours: Graph,
}

impl Air {
    fn new(comm: &Communicator, rows: u64, columns: u64) -> Result<Self> {
        let (rank, ranks) = (comm.rank(), comm.size());
        if ranks as u64 > rows {
            return Err(Error::invalid(format!("--size {rows} is too small for {ranks} ranks")));
        }
        let band = Grid::new(&[ranks as u64, 1])?.block(rank, &[rows, columns]);
        let adjacent: Vec<usize> = (0..ranks).filter(|other| other.abs_diff(rank) == 1).collect();
        let centre = |cell: u64| (cell as f32 + 0.5) * 180.0 / rows as f32;
        Ok(Self {
            kelvins: vec![280.0; ((band.shape[0] + 2) * (columns + 2)) as usize],
            latitudes: (0..rows).map(|row| centre(row) - 90.0).collect(),
            longitudes: (0..columns).map(centre).collect(),
            neighbours: comm.graph(&adjacent, None)?,
            band,
            rank,
        })
    }

    /// The cells of a row, ghosts included. The band's own rows count from 1.
    fn row(&self, row: usize) -> Range<usize> {
        let width = self.longitudes.len() + 2;
        row * width..(row + 1) * width
    }

    fn fill_ghosts(&mut self) -> Result<()> {
        let last = self.band.shape[0] as usize;
        for row in 1..=last {
            let Range { start, end } = self.row(row);
            self.kelvins[start] = self.kelvins[end - 2];
            self.kelvins[end - 1] = self.kelvins[start + 1];
        }
        // Nothing crosses a pole, so the ghosts there mirror the band. Elsewhere the neighbours' rows replace them.
        for (own, ghost) in [(self.row(1), self.row(0)), (self.row(last), self.row(last + 1))] {
            self.kelvins.copy_within(own, ghost.start);
        }
        let edge = |&other: &usize| self.kelvins[self.row(if other < self.rank { 1 } else { last })].to_vec();
        let edges = self.neighbours.exchange(self.neighbours.destinations().iter().map(edge).collect())?;
        for (&other, edge) in self.neighbours.sources().iter().zip(edges) {
            let ghosts = self.row(if other < self.rank { 0 } else { last + 1 });
            self.kelvins[ghosts].copy_from_slice(&edge);
        }
        Ok(())
    }

    /// Computes `hour` from the one before. A cell's arithmetic does not depend on which rank does it.
    fn advance(&mut self, hour: u64) -> Result<()> {
        self.fill_ghosts()?;
        let old = self.kelvins.clone();
        let width = self.row(0).len();
        let sun_angle = TAU * (hour % 24) as f32 / 24.0;
        for row in 1..=self.band.shape[0] as usize {
            let latitude = self.latitudes[self.band.start[0] as usize + row - 1].to_radians();
            let wind = JET_CELLS * (2.0 * latitude).sin().abs();
            for (cell, longitude) in self.row(row).skip(1).zip(&self.longitudes) {
                let daylight = (longitude.to_radians() + sun_angle).cos().max(0.0);
                let sunny_kelvins = 240.0 + latitude.cos() * (45.0 + 50.0 * daylight);
                let (here, west) = (old[cell], old[cell - 1]);
                let around = west + old[cell + 1] + old[cell - width] + old[cell + width];
                let change = wind * (west - here) + MIXING * (around - 4.0 * here) + WARMING * (sunny_kelvins - here);
                self.kelvins[cell] = here + change;
            }
        }
        Ok(())
    }
}
