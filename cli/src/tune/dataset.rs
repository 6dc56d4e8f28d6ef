//! Timed runs on a sample of a real dataset, since what a codec is worth depends on the values.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fcoll::dataset::{Compression, Dataset, DatasetOptions, Format, Part, Restore, Schema, State, Variable};
use fcoll::{Block, Communicator, Grid, Hints, Sink, Source};

use super::candidate::Axis;
use crate::measure::{Method, evict, timed};
use crate::ranks::{on_all, on_root};
use crate::scratch::{Scratch, files_under};
use crate::simulation::Simulation;
use crate::stored::bytes_of;
use crate::words::shape;

/// The sizes of the chunks that are tried.
const CHUNK_BYTES: [u64; 4] = [256 << 10, 1 << 20, 4 << 20, 16 << 20];
const LEVELS: [u32; 4] = [1, 2, 3, 6];

/// One rank's blocks of the first steps of a dataset's largest variable.
pub struct DatasetSample {
    pub name: String,
    format: Format,
    variable: Variable,
    /// Of one step, or of all of a variable without steps, as far as the sample goes.
    shape: Vec<u64>,
    block: Block,
    steps: Vec<Vec<u8>>,
}

/// What one run took.
pub struct DatasetRun {
    pub seconds: f64,
    pub stored_bytes: u64,
}

impl DatasetSample {
    /// Reads about `most_bytes` on all ranks together. Collective.
    pub fn read(comm: &Communicator, path: &Path, most_bytes: u64) -> Result<Self> {
        let mut dataset = Dataset::open(comm, path)?;
        let (format, name) = (dataset.format(), path.file_name().unwrap_or_default().to_string_lossy());
        ensure!(format != Format::NetcdfClassic, "{}: {format} has no chunks or compression to tune", path.display());
        let largest =
            largest_array(&dataset).with_context(|| format!("{} has no array with values", path.display()))?;
        let variable = largest.clone();
        let element = variable.element();

        let whole = variable.shape(1).split_off(usize::from(variable.has_steps()));
        let mut shape = whole.clone();
        shape[0] = (most_bytes / bytes_of(element, &whole[1..])).clamp(1, whole[0]);
        let steps =
            if variable.has_steps() { (most_bytes / bytes_of(element, &shape)).clamp(1, dataset.steps()) } else { 1 };
        let block = Grid::balanced(comm.size(), shape.len()).block(comm.rank(), &shape);
        let mut steps = vec![vec![0; bytes_of(element, &block.shape) as usize]; steps as usize];
        let part = Part::block(&whole, &block);
        for (bytes, step) in steps.iter_mut().zip(0..) {
            dataset.read_at(step, Restore::new().array_into(variable.name(), &part, Sink::of_type(bytes, element)))?;
        }
        dataset.close()?;
        Ok(Self {
            name: format!("dataset {name}, variable {}", variable.name()),
            format,
            variable,
            shape,
            block,
            steps,
        })
    }

    /// Of all ranks.
    pub fn bytes(&self) -> u64 {
        bytes_of(self.variable.element(), &self.shape) * self.steps.len() as u64
    }

    /// What is worth trying on an axis that only datasets have.
    pub fn values(&self, axis: Axis) -> Vec<String> {
        if axis == Axis::CompressionLevel {
            let is_compressed = self.variable.compression() != Compression::None;
            return LEVELS.iter().filter(|_| is_compressed).map(u32::to_string).collect();
        }
        let mut shapes = Vec::new();
        for elements in CHUNK_BYTES.map(|bytes| (bytes / self.variable.element().size_bytes()).max(1)) {
            // Parts of a rank's block, which no other rank has a share of, and whole rows, which copy fastest.
            let longest = |sides: &[u64]| (0..sides.len()).rev().max_by_key(|&axis| sides[axis]);
            shapes.push(halved(&self.block.shape, elements, longest));
            shapes.push(halved(&self.shape, elements, |sides| sides.iter().position(|&side| side > 1)));
        }
        let one_step = Vec::from_iter(self.variable.has_steps().then_some(1));
        shapes.iter().map(|sides| shape(&[&one_step[..], sides].concat())).collect()
    }

    /// Writes the sample anew and, if the method says so, times reading it instead. Collective.
    pub fn run(&self, comm: &Communicator, scratch: &Scratch, hints: &Hints, method: &Method) -> Result<DatasetRun> {
        let options = self.options(comm, scratch, hints);
        let reset = || {
            on_root(comm, || {
                scratch.simulation.iter().for_each(Simulation::reset);
                Ok(())
            })
        };
        on_root(comm, || scratch.clear())?;
        reset()?;
        let (_, mut cost) = timed(comm, self.bytes(), method.settle, || self.write(comm, &options, scratch.path()))?;
        if method.read {
            if scratch.simulation.is_none() {
                let evicted = files_under(scratch.path()).and_then(|files| files.iter().try_for_each(|it| evict(it)));
                on_all(comm, evicted)?;
            }
            reset()?;
            let read = || self.read_back(comm, &options, scratch.path(), |_, _| ());
            ((), cost) = timed(comm, self.bytes(), method.settle, read)?;
        }
        let size = |file: &PathBuf| Ok(fs::metadata(file)?.len());
        let stored_bytes = on_root(comm, || files_under(scratch.path())?.iter().map(size).sum::<Result<u64>>())?;
        Ok(DatasetRun { seconds: cost.seconds, stored_bytes })
    }

    /// What is wrong with the dataset that the latest run left, if anything. Collective.
    pub fn fault(&self, comm: &Communicator, scratch: &Scratch, hints: &Hints) -> Result<Option<String>> {
        let mut fault = None;
        self.read_back(comm, &self.options(comm, scratch, hints), scratch.path(), |step, bytes| {
            if bytes != self.steps[step] {
                fault = Some(format!("rank {} has read other values in step {step}", comm.rank()));
            }
        })?;
        Ok(comm.allreduce(fault, Option::or)?)
    }

    fn options(&self, comm: &Communicator, scratch: &Scratch, hints: &Hints) -> DatasetOptions {
        let options = Dataset::options().format(self.format).hints(hints.clone());
        scratch.simulation.iter().fold(options, |options, simulation| options.storage(simulation.storage_for(comm)))
    }

    /// The variable alone, stored as it was found.
    fn schema(&self) -> Schema {
        let (mut schema, mut dimensions) = (Schema::new(), Vec::new());
        if self.variable.has_steps() {
            schema = schema.unlimited("step");
            dimensions.push("step".to_owned());
        }
        for (axis, &length) in self.shape.iter().enumerate() {
            let name = format!("axis{axis}");
            schema = schema.dimension(name.as_str(), length);
            dimensions.push(name);
        }
        let dimensions = Vec::from_iter(dimensions.iter().map(String::as_str));
        schema = schema.variable_of_type("values", self.variable.element().clone(), &dimensions);
        schema = schema.compression(self.variable.compression());
        let limits = self.variable.has_steps().then_some(u64::MAX).into_iter().chain(self.shape.iter().copied());
        match self.variable.chunks() {
            Some(chunks) => {
                schema.chunks(Vec::from_iter(chunks.iter().zip(limits).map(|(&side, limit)| side.min(limit))))
            }
            None => schema,
        }
    }

    fn write(&self, comm: &Communicator, options: &DatasetOptions, path: &Path) -> Result<()> {
        let mut dataset = options.create(comm, path, &self.schema())?;
        let part = Part::block(&self.shape, &self.block);
        for (bytes, step) in self.steps.iter().zip(0..) {
            dataset.write_at(
                step,
                State::new().array_from("values", &part, Source::of_type(bytes, self.variable.element())),
            )?;
        }
        Ok(dataset.close()?)
    }

    fn read_back(
        &self,
        comm: &Communicator,
        options: &DatasetOptions,
        path: &Path,
        mut look: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let mut dataset = options.open(comm, path)?;
        let (part, mut bytes) = (Part::block(&self.shape, &self.block), vec![0; self.steps[0].len()]);
        for step in 0..self.steps.len() {
            let sink = Sink::of_type(&mut bytes, self.variable.element());
            dataset.read_at(step as u64, Restore::new().array_into("values", &part, sink))?;
            look(step, &bytes);
        }
        Ok(dataset.close()?)
    }
}

/// The largest variable that has values, and a dimension beside its steps.
fn largest_array(dataset: &Dataset) -> Option<&Variable> {
    let size = |variable: &&Variable| bytes_of(variable.element(), &variable.shape(dataset.steps()));
    let arrays = dataset.schema().variables().iter().filter(|it| it.shape(1).len() > usize::from(it.has_steps()));
    arrays.max_by_key(size).filter(|largest| size(largest) > 0)
}

/// `sides`, halved along the axis that `choose` picks until they hold at most `elements`.
fn halved(sides: &[u64], elements: u64, choose: impl Fn(&[u64]) -> Option<usize>) -> Vec<u64> {
    let mut sides = Vec::from_iter(sides.iter().map(|&side| side.max(1)));
    while sides.iter().product::<u64>() > elements {
        let axis = choose(&sides).expect("some side is longer than 1");
        sides[axis] = sides[axis].div_ceil(2);
    }
    sides
}
