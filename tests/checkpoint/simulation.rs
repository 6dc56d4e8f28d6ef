//! A stand-in for a simulation, whose whole state follows from its step.

use fcoll::checkpoint::{Checkpoint, Latest, Part, Restore, Series, State};
use fcoll::{Communicator, Grid, Result};

use crate::indices;

/// Nearly three blocks of checksums.
pub const WHOLE: [u64; 2] = [150, 160];

pub struct Simulation {
    part: Part,
    indices: Vec<u64>,
    pub field: Vec<u64>,
    step: u64,
}

impl Simulation {
    pub fn new(comm: &Communicator) -> Self {
        let block = Grid::balanced(comm.size(), 2).block(comm.rank(), &WHOLE);
        let indices = indices(&WHOLE, &block);
        Self { part: Part::block(&WHOLE, &block), field: vec![0; indices.len()], indices, step: 0 }
    }

    pub fn field_at(&self, step: u64) -> Vec<u64> {
        self.indices.iter().map(|index| step << 32 | index).collect()
    }

    pub fn at(&mut self, step: u64) -> State<'_> {
        (self.field, self.step) = (self.field_at(step), step);
        State::new().array("field", &self.part, &self.field).value("step", &self.step).metadata("step", &step)
    }

    pub fn restore(&mut self, checkpoint: &mut Checkpoint) -> Result<u64> {
        checkpoint.restore(Restore::new().array("field", &self.part, &mut self.field).value("step", &mut self.step))?;
        checkpoint.metadata("step")
    }

    /// Resumes from the series, and asserts that every value is that of the step it reports.
    pub fn resume(&mut self, series: &mut Series) -> Result<Option<Latest<u64>>> {
        let latest = series.latest(|checkpoint| self.restore(checkpoint))?;
        if let Some(latest) = &latest {
            assert_eq!((self.step, latest.value), (latest.step, latest.step));
            assert!(self.field == self.field_at(latest.step), "step {} was restored wrongly", latest.step);
        }
        Ok(latest)
    }
}

pub fn save_steps(comm: &Communicator, series: &mut Series, steps: &[u64]) -> Result<()> {
    let mut simulation = Simulation::new(comm);
    steps.iter().try_for_each(|&step| series.save(step, simulation.at(step)))
}

/// The step from which the series resumes, and those that it passes over.
pub fn resume(comm: &Communicator, series: &mut Series) -> Result<Option<(u64, Vec<u64>)>> {
    let latest = Simulation::new(comm).resume(series)?;
    Ok(latest.map(|latest| (latest.step, latest.passed_over.iter().map(|&(step, _)| step).collect())))
}
