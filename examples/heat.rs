//! Heat spreading through a plate with cold edges, from three burners that circle its centre.
//!
//! Each rank updates one block of the plate and trades its edges with its neighbours. The run saves checkpoints as it
//! goes and resumes from the newest when it is started again, on any number of ranks, with the same result to the bit.
//!
//! ```sh
//! cargo run --release --example heat                       # threads
//! fcoll run -n 4 target/release/examples/heat              # processes
//! mpiexec -n 4 target/release/examples/heat                # MPI, if built with `--features mpi`
//! ```

use std::error::Error;
use std::f64::consts::TAU;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, value_parser};
use fcoll::checkpoint::{Part, Restore, Series, State};
use fcoll::comm::Graph;
use fcoll::{Block, Communicator, Grid};
use serde::{Deserialize, Serialize};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Diffusivity x time step / cell width squared. The explicit scheme is stable up to 0.25.
const DIFFUSION_NUMBER: f64 = 0.2;
const STEPS_PER_TURN: f64 = 3000.0;
const DEFAULT_STEPS: u64 = 1000;

/// Solves the heat equation on a square plate, with checkpoints. Run it again to resume.
#[derive(Parser)]
struct Args {
    /// How many threads to run as ranks, unless `fcoll run` or `mpiexec` started the program.
    #[arg(long, default_value_t = 4)]
    ranks: usize,
    /// The step at which to stop and save [default: 1000 after the last checkpoint].
    #[arg(long)]
    steps: Option<u64>,
    /// The directory for the checkpoints and the picture.
    #[arg(long, default_value = "heat-run")]
    dir: PathBuf,
    /// Steps between checkpoints.
    #[arg(long, default_value_t = 250, value_parser = value_parser!(u64).range(1..))]
    every: u64,
    /// Cells along each edge of the plate.
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u64).range(16..=16384))]
    size: u64,
}

fn main() -> ExitCode {
    let args = Args::parse();
    match fcoll::run(args.ranks, |comm| simulate(&comm, &args)) {
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("heat: {error}");
            ExitCode::FAILURE
        }
    }
}

fn simulate(comm: &Communicator, args: &Args) -> Result<()> {
    let say = |line: String| (comm.rank() == 0).then(|| println!("{line}"));
    let size = args.size;
    let mut plate = Plate::new(comm, size)?;
    let part = Part::block(&[size, size], &plate.block).with_ghosts(1);
    say(format!("{size} x {size} cells on {} ranks ({})", comm.size(), comm.transport_name()));

    let mut series = Series::options().keep(3).open(comm, &args.dir)?;
    let latest = series.latest(|saved| saved.restore(Restore::new().array("temperature", &part, &mut plate.cells)))?;
    let first = latest.as_ref().map_or(0, |latest| latest.step);
    for (step, damage) in latest.iter().flat_map(|latest| &latest.passed_over) {
        say(format!("passing over step {step}: {damage}"));
    }
    say(if latest.is_some() { format!("resuming from step {first}") } else { "starting from a cold plate".into() });
    let last = args.steps.unwrap_or(first + DEFAULT_STEPS);
    if last < first {
        return Err(format!(
            "{} is already at step {first}: ask for more --steps, or another --dir",
            args.dir.display()
        )
        .into());
    }

    for step in first..=last {
        if step > first {
            plate.advance(step)?;
        }
        if step == last || (step > first && step % args.every == 0) {
            let state = State::new().array("temperature", &part, &plate.cells);
            series.save_in_background(step, state.metadata("time", &(step as f64 * DIFFUSION_NUMBER)))?;
            say(format!("saving step {step}"));
        }
    }

    // Restoring leaves ghost cells alone, so this copy equals the plate only if every other cell comes back.
    let mut read_back = plate.cells.clone();
    plate.interior().for_each(|cell| read_back[cell] = f64::NAN);
    let mut checkpoint = series.checkpoint(last)?;
    checkpoint.restore(Restore::new().array("temperature", &part, &mut read_back))?;
    checkpoint.verify()?;
    if !comm.allreduce(read_back == plate.cells, |a, b| a && b)? {
        return Err("the checkpoint differs from the plate".into());
    }

    let mut whole = Vec::new();
    checkpoint.restore(if comm.rank() == 0 {
        Restore::new().whole("temperature", &mut whole)
    } else {
        Restore::new()
    })?;
    series.close()?;
    if comm.rank() == 0 {
        let picture = args.dir.join("heat.png");
        draw_in_terminal(&whole, size as usize);
        write_png(&picture, &whole, size as u32)?;
        println!("drew {}", picture.display());
        println!("read back {}: checksums verified, every cell identical", checkpoint.path().display());
    }
    Ok(())
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Side {
    Top,
    Bottom,
    Left,
    Right,
}

/// One rank's block of the plate.
struct Plate {
    size: u64,
    block: Block,
    /// With a layer of ghost cells, which stay cold at the plate's edges.
    cells: Vec<f64>,
    next_cells: Vec<f64>,
    rows: usize,
    columns: usize,
    neighbours: Graph,
    /// The side at which each of the graph's destinations lies.
    sides: Vec<Side>,
}

impl Plate {
    fn new(comm: &Communicator, size: u64) -> Result<Self> {
        let grid = Grid::balanced(comm.size(), 2);
        if grid.shape().iter().any(|&ranks| ranks > size) {
            return Err(format!("a plate of --size {size} is too small for a grid of {:?} ranks", grid.shape()).into());
        }
        let (block, at) = (grid.block(comm.rank(), &[size, size]), grid.coordinates(comm.rank()));
        let around = [(Side::Top, -1, 0), (Side::Bottom, 1, 0), (Side::Left, 0, -1), (Side::Right, 0, 1)];
        let neighbour = |(side, down, right)| {
            Some((side, grid.rank_at(&[at[0].checked_add_signed(down)?, at[1].checked_add_signed(right)?])?))
        };
        let (sides, ranks): (Vec<Side>, Vec<usize>) = around.into_iter().filter_map(neighbour).unzip();
        let (rows, columns) = (block.shape[0] as usize, block.shape[1] as usize);
        let cells = vec![0.0; (rows + 2) * (columns + 2)];
        let neighbours = comm.graph(&ranks, None)?;
        Ok(Self { size, block, next_cells: cells.clone(), cells, rows, columns, neighbours, sides })
    }

    fn interior(&self) -> impl Iterator<Item = usize> + use<> {
        let (columns, width) = (self.columns, self.columns + 2);
        (1..=self.rows).flat_map(move |row| (1..=columns).map(move |column| row * width + column))
    }

    /// The cells along a side: the ghosts at `depth` 0, the outermost of the block at 1.
    fn line(&self, side: Side, depth: usize) -> impl Iterator<Item = usize> + use<> {
        let width = self.columns + 2;
        let (first, stride, count) = match side {
            Side::Top => (depth * width + 1, 1, self.columns),
            Side::Bottom => ((self.rows + 1 - depth) * width + 1, 1, self.columns),
            Side::Left => (width + depth, width, self.rows),
            Side::Right => (2 * width - 1 - depth, width, self.rows),
        };
        (first..).step_by(stride).take(count)
    }

    fn trade_halos(&mut self) -> Result<()> {
        let edge = |&side: &Side| (side, self.line(side, 1).map(|cell| self.cells[cell]).collect::<Vec<f64>>());
        for (their_side, values) in self.neighbours.exchange(self.sides.iter().map(edge).collect())? {
            let our_side = match their_side {
                Side::Top => Side::Bottom,
                Side::Bottom => Side::Top,
                Side::Left => Side::Right,
                Side::Right => Side::Left,
            };
            self.line(our_side, 0).zip(values).for_each(|(cell, value)| self.cells[cell] = value);
        }
        Ok(())
    }

    /// Computes `step` from the one before. A cell's arithmetic does not depend on which rank does it.
    fn advance(&mut self, step: u64) -> Result<()> {
        self.trade_halos()?;
        let size = self.size as f64;
        let burners = [0.0, 1.0, 2.0].map(|burner| {
            let (sine, cosine) = (TAU * (step as f64 / STEPS_PER_TURN + burner / 3.0)).sin_cos();
            let orbit = 0.16 + 0.09 * burner;
            (size * (0.5 + orbit * sine), size * (0.5 + orbit * cosine))
        });
        let (old, width) = (&self.cells, self.columns + 2);
        for row in 1..=self.rows {
            for column in 1..=self.columns {
                let cell = row * width + column;
                let (y, x) = ((self.block.start[0] + row as u64) as f64, (self.block.start[1] + column as u64) as f64);
                let heated = burners.iter().any(|(cy, cx)| (y - cy).powi(2) + (x - cx).powi(2) < (0.04 * size).powi(2));
                let around = old[cell - width] + old[cell + width] + old[cell - 1] + old[cell + 1];
                self.next_cells[cell] =
                    if heated { 1.0 } else { old[cell] + DIFFUSION_NUMBER * (around - 4.0 * old[cell]) };
            }
        }
        std::mem::swap(&mut self.cells, &mut self.next_cells);
        Ok(())
    }
}

/// From black through red and yellow to white, for temperatures from 0 to 1.
fn colour(temperature: f64) -> [u8; 3] {
    [0.0, 1.0, 2.0].map(|start| (255.0 * (3.0 * temperature.sqrt() - start)) as u8)
}

fn write_png(path: &Path, field: &[f64], size: u32) -> Result<()> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, size, size);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(&field.iter().copied().flat_map(colour).collect::<Vec<u8>>())?;
    Ok(fs::write(path, bytes).map_err(|error| format!("cannot write {}: {error}", path.display()))?)
}

fn draw_in_terminal(field: &[f64], size: usize) {
    const PIXELS: usize = 48;
    let coloured = io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let sample = |row: usize, column: usize| field[row * size / PIXELS * size + column * size / PIXELS];
    // Every terminal has the 6 x 6 x 6 colours that start at code 16.
    let code = |temperature| 16 + colour(temperature).iter().fold(0, |code, channel| code * 6 + channel / 43);
    // A character is twice as high as it is wide, so it shows two pixels.
    for row in (0..PIXELS).step_by(2) {
        let character = |column| match (sample(row, column), sample(row + 1, column)) {
            (upper, lower) if coloured => format!("\x1b[38;5;{};48;5;{}m▀\x1b[0m", code(upper), code(lower)),
            (upper, _) => char::from(b" .:-=+*#%@"[(upper.sqrt() * 9.0).round() as usize]).to_string(),
        };
        println!("|{}|", (0..PIXELS).map(character).collect::<String>());
    }
}
