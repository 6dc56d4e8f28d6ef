//! Random programs on netCDF classic against a model. They aim at what only this format has: records that interleave
//! the variables, their padding, and fill values that are written late.

use std::path::Path;

use fastrand::Rng;
use fcoll::dataset::{Dataset, Format, Part, Restore, Schema, State};
use fcoll::{Block, Communicator, Hyperslab, IndexMap, Result};

use crate::support::{run, scratch};

/// A variable's values in C order.
struct Modelled {
    name: &'static str,
    has_steps: bool,
    fixed_shape: Vec<u64>,
    fill: f64,
    values: Vec<f64>,
}

impl Modelled {
    fn step_elements(&self) -> usize {
        self.fixed_shape.iter().product::<u64>() as usize
    }

    fn shape(&self, steps: u64) -> Vec<u64> {
        self.has_steps.then_some(steps).into_iter().chain(self.fixed_shape.clone()).collect()
    }

    fn set_steps(&mut self, steps: u64) {
        self.values.resize(self.shape(steps).iter().product::<u64>() as usize, self.fill);
    }
}

fn random_variables(random: &mut Rng, rows: u64, columns: u64) -> (Schema, Vec<Modelled>) {
    let mut schema = Schema::new().unlimited("t").dimension("y", rows).dimension("x", columns);
    let mut model = Vec::new();
    let choices: [(&str, &[&str]); 6] =
        [("a", &["t", "y", "x"]), ("b", &["y", "x"]), ("c", &["t"]), ("d", &["t", "x"]), ("e", &["x"]), ("f", &[])];
    for (name, dimensions) in choices {
        if name != "a" && random.u8(..3) == 0 {
            continue;
        }
        let fill = f64::from(random.u8(100..103));
        schema = match random.u8(..4) {
            0 => schema.variable::<u8>(name, dimensions),
            1 => schema.variable::<i16>(name, dimensions),
            2 => schema.variable::<f32>(name, dimensions),
            _ => schema.variable::<i64>(name, dimensions),
        }
        .fill(fill);
        let variable = schema.find(name).unwrap();
        let has_steps = variable.has_steps();
        let fixed_shape = variable.shape(0).split_off(usize::from(has_steps));
        let mut modelled = Modelled { name, has_steps, fixed_shape, fill, values: Vec::new() };
        modelled.set_steps(0);
        model.push(modelled);
    }
    (schema, model)
}

/// A block, a strided selection or an index map, and the flat index of each of its elements.
fn random_part(random: &mut Rng, whole: &[u64]) -> (Part, Vec<u64>) {
    if whole.is_empty() {
        return (Part::all(whole), vec![0]);
    }
    if random.u8(..4) == 0 {
        let elements: u64 = whole.iter().product();
        let mut indices: Vec<u64> = (0..random.u8(..20)).map(|_| random.u64(..elements)).collect();
        indices.sort_unstable();
        indices.dedup();
        random.shuffle(&mut indices);
        return (Part::mapped(whole, &IndexMap::new(indices.iter().copied().map(Some)).unwrap()), indices);
    }
    let is_strided = random.u8(..3) == 0;
    let (mut start, mut stride, mut count) = (Vec::new(), Vec::new(), Vec::new());
    let mut indices = vec![0];
    for &length in whole {
        let first = if random.bool() { 0 } else { random.u64(..length) };
        let step = if is_strided { random.u64(1..=3) } else { 1 };
        let most = (length - first).div_ceil(step);
        let taken = if random.bool() { most } else { random.u64(..=most) };
        indices = indices.iter().flat_map(|outer| (0..taken).map(move |i| outer * length + first + i * step)).collect();
        start.push(first);
        stride.push(step);
        count.push(taken);
    }
    match is_strided {
        true => (Part::slab(whole, &Hyperslab::new(&start, &stride, &count, &vec![1; whole.len()])), indices),
        false => (Part::block(whole, &Block { start, shape: count }), indices),
    }
}

/// Every rank draws all ranks' parts, so that each has the whole model.
fn write(comm: &Communicator, random: &mut Rng, dataset: &mut Dataset, model: &mut [Modelled]) -> Result<()> {
    let first_step = random.u64(..=dataset.steps() + 1).min(4);
    let step_count = random.u64(1..=3);
    let chosen: Vec<usize> = (0..model.len()).filter(|_| random.bool()).collect();
    if chosen.iter().any(|&number| model[number].has_steps) {
        model.iter_mut().for_each(|variable| variable.set_steps(dataset.steps().max(first_step + step_count)));
    }
    let mut own = Vec::new();
    for number in chosen {
        let variable = &mut model[number];
        let whole =
            if step_count == 1 && random.bool() { variable.fixed_shape.clone() } else { variable.shape(step_count) };
        let first_index = if variable.has_steps { first_step as usize * variable.step_elements() } else { 0 };
        for rank in 0..comm.size() {
            let (part, indices) = random_part(random, &whole);
            let salt = random.u64(..100);
            let values: Vec<f64> = indices.iter().map(|index| ((index + salt) % 97) as f64).collect();
            indices
                .iter()
                .zip(&values)
                .for_each(|(&index, &value)| variable.values[first_index + index as usize] = value);
            own.extend((rank == comm.rank()).then_some((variable.name, part, values)));
        }
    }
    let state = own.iter().fold(State::new(), |state, (name, part, values)| state.array(*name, part, values));
    dataset.write_at(first_step, state)
}

/// Each rank reads a part of another variable.
fn read(comm: &Communicator, seed: u64, dataset: &mut Dataset, model: &[Modelled]) -> Result<()> {
    let mut random = Rng::with_seed(seed ^ comm.rank() as u64);
    let variable = &model[random.usize(..model.len())];
    if variable.values.is_empty() {
        return dataset.read(Restore::new());
    }
    let (part, indices) = random_part(&mut random, &variable.shape(dataset.steps()));
    let mut values = vec![-1.0; indices.len()];
    dataset.read(Restore::new().array(variable.name, &part, &mut values))?;
    assert!(indices.iter().map(|&index| variable.values[index as usize]).eq(values), "{}", variable.name);
    Ok(())
}

fn run_program(comm: &Communicator, path: &Path, seed: u64, [rows, columns]: [u64; 2], calls: usize) -> Result<()> {
    let mut random = Rng::with_seed(seed);
    let (schema, mut model) = random_variables(&mut random, rows, columns);
    let mut dataset = Dataset::options().format(Format::NetcdfClassic).create(comm, path, &schema)?;
    for _ in 0..calls {
        match random.u8(..12) {
            0 => dataset.sync()?,
            1 => {
                let steps = random.u64(..=dataset.steps());
                dataset.truncate(steps)?;
                model.iter_mut().for_each(|variable| variable.set_steps(steps));
            }
            2 => {
                dataset.close()?;
                dataset = Dataset::open_to_append(comm, path)?;
            }
            3..=5 => read(comm, random.u64(..), &mut dataset, &model)?,
            _ => write(comm, &mut random, &mut dataset, &mut model)?,
        }
    }
    dataset.close()?;
    let mut dataset = Dataset::open(comm, path)?;
    for variable in &model {
        let mut values: Vec<f64> = Vec::new();
        dataset.read(Restore::new().whole(variable.name, &mut values))?;
        assert!(values == variable.values, "seed {seed}: variable {}", variable.name);
    }
    dataset.close()
}

fn run_programs(seeds: u64, shape_of: impl Fn(u64) -> [u64; 2] + Sync, calls: usize) {
    let (_guard, path) = scratch();
    for seed in 0..seeds {
        run(1 + seed as usize % 3, |comm| run_program(comm, &path, seed, shape_of(seed), calls));
    }
}

#[test]
fn short_records_match_the_model() {
    run_programs(120, |seed| [1 + seed % 4, 1 + seed % 7], 12);
}

#[test]
fn records_with_a_fill_for_each_variable_match_the_model() {
    run_programs(12, |seed| [33, 501 + seed], 8);
}

#[test]
fn records_that_are_filled_as_far_as_they_are_written_match_the_model() {
    run_programs(6, |seed| [3, 90_001 + seed], 5);
}
