//! One rank's data of a job, and the library calls that write and read it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use fcoll::checkpoint::Series;
use fcoll::dataset::{Dataset, Format, Part, Restore, Schema, State};
use fcoll::{Block, Communicator, Element, Hints};

use super::arrays::{Array, Job};

const COMPRESSED_CHUNK: [u64; 3] = [64; 3];

/// The numbers that a job's arrays hold.
pub trait Float: Element + Copy + Into<f64> {
    fn nearest(value: f64) -> Self;
}

impl Float for f64 {
    fn nearest(value: f64) -> Self {
        value
    }
}

impl Float for f32 {
    fn nearest(value: f64) -> Self {
        value as f32
    }
}

/// Where a job goes.
pub struct Target<'a> {
    pub comm: &'a Communicator,
    pub path: &'a Path,
    /// `None` for a checkpoint.
    pub format: Option<Format>,
    pub hints: &'a Hints,
}

/// One rank's blocks.
pub struct Data<'a, T> {
    job: Job,
    arrays: &'a [Array],
    /// For each call, the block of each array and its elements.
    calls: Vec<Vec<(Block, Vec<T>)>>,
}

impl<'a, T: Float> Data<'a, T> {
    /// The blocks that a write takes, or room for those that a read gives.
    pub fn new(comm: &Communicator, job: Job, arrays: &'a [Array], is_read: bool) -> Self {
        let block_of = |array: &Array, step: u64| {
            let mut block = job.block(&array.shape, is_read, comm.rank(), comm.size());
            if job == Job::Steps {
                block.start[0] = step;
                block.shape[0] = 1;
            }
            let count = block.shape.iter().map(|length| length + 2 * job.ghost_cells()).product::<u64>() as usize;
            let mut elements = Vec::with_capacity(count);
            if is_read {
                elements.resize(count, T::nearest(f64::NAN));
            } else {
                array.for_each_row(&block, job.ghost_cells(), |row| {
                    elements.extend(row.iter().copied().map(T::nearest))
                });
            }
            (block, elements)
        };
        let steps = if job == Job::Steps { arrays[0].shape[0] } else { 1 };
        let calls = (0..steps).map(|step| arrays.iter().map(|array| block_of(array, step)).collect()).collect();
        Self { job, arrays, calls }
    }

    /// Whether every element, and every ghost cell, holds what it should.
    pub fn is_right(&self) -> bool {
        let is_right = |(array, (block, elements)): (&Array, &(Block, Vec<T>))| {
            let bits = |number: T| Into::<f64>::into(number).to_bits();
            let (mut rest, mut is_right) = (&elements[..], true);
            array.for_each_row(block, self.job.ghost_cells(), |expected| {
                let found = rest.split_off(..expected.len()).expect("the elements are whole rows");
                is_right &= found.iter().zip(expected).all(|(&found, &value)| bits(found) == bits(T::nearest(value)));
            });
            is_right
        };
        self.calls.iter().all(|call| self.arrays.iter().zip(call).all(is_right))
    }

    pub fn write(&self, target: &Target<'_>) -> Result<()> {
        let parts = self.parts();
        let mut states = self.calls.iter().map(|call| {
            let named = self.arrays.iter().zip(&parts).zip(call);
            named.fold(State::new(), |state, ((array, part), (_, elements))| state.array(&array.name, part, elements))
        });
        let Some(format) = target.format else {
            let mut series = Series::options().hints(target.hints.clone()).open(target.comm, target.path)?;
            states.try_for_each(|state| series.save(0, state))?;
            return Ok(series.close()?);
        };
        let options = Dataset::options().format(format).hints(target.hints.clone());
        let mut dataset = options.create(target.comm, target.path, &self.schema())?;
        match self.job {
            Job::Steps => states.try_for_each(|state| dataset.append(state))?,
            _ => states.try_for_each(|state| dataset.write(state))?,
        }
        Ok(dataset.close()?)
    }

    pub fn read(&mut self, target: &Target<'_>) -> Result<()> {
        let parts = self.parts();
        let mut requests = self.calls.iter_mut().map(|call| {
            let named = self.arrays.iter().zip(&parts).zip(call);
            named.fold(Restore::new(), |all, ((array, part), (_, elements))| all.array(&array.name, part, elements))
        });
        let Some(format) = target.format else {
            let options = Series::options().read_only(true).hints(target.hints.clone());
            let mut checkpoint = options.open(target.comm, target.path)?.checkpoint(0)?;
            return Ok(requests.try_for_each(|request| checkpoint.restore(request))?);
        };
        let options = Dataset::options().format(format).hints(target.hints.clone());
        let mut dataset = options.open(target.comm, target.path)?;
        (0..).zip(requests).try_for_each(|(step, request)| dataset.read_at(step, request))?;
        Ok(dataset.close()?)
    }

    /// For each array, its part of one call. Arrays of one shape share theirs, as a program's would.
    fn parts(&self) -> Vec<Part> {
        let first_axis = usize::from(self.job == Job::Steps);
        let mut by_shape = HashMap::new();
        let part_of = |(array, (block, _)): (&Array, &(Block, Vec<T>))| {
            let new_part = || {
                let block = Block { start: block.start[first_axis..].into(), shape: block.shape[first_axis..].into() };
                let part = Part::block(&array.shape[first_axis..], &block);
                match self.job.ghost_cells() {
                    0 => part,
                    width => part.with_ghosts(width),
                }
            };
            by_shape.entry(array.shape.clone()).or_insert_with(new_part).clone()
        };
        self.arrays.iter().zip(&self.calls[0]).map(part_of).collect()
    }

    fn schema(&self) -> Schema {
        let mut schema = Schema::new();
        for array in self.arrays {
            let mut names = Vec::new();
            for (axis, &length) in array.shape.iter().enumerate() {
                let is_unlimited = self.job == Job::Steps && axis == 0;
                let name = if is_unlimited { "time".into() } else { format!("axis{axis}_{length}") };
                if schema.dimensions().iter().all(|dimension| dimension.name() != name) {
                    schema = if is_unlimited { schema.unlimited(&name) } else { schema.dimension(&name, length) };
                }
                names.push(name);
            }
            schema = schema.variable::<T>(&array.name, names.iter().map(String::as_str).collect::<Vec<_>>());
            if self.job == Job::Compressed {
                schema = schema.chunks(COMPRESSED_CHUNK).compressed();
            }
        }
        schema
    }
}
