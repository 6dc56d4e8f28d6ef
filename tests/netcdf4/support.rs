//! Variables whose every element is a function of its position, as in peer.py.

use std::ops::Range;
use std::sync::Arc;

use fcoll::dataset::{Dataset, DatasetOptions, Part, Restore, State, Variable};
use fcoll::storage::simulated::SimulatedStorage;
use fcoll::{Block, Communicator, Element, ElementType, Primitive, Result};
use num_complex::Complex64;

pub fn on(storage: &SimulatedStorage) -> DatasetOptions {
    Dataset::options().storage(Arc::new(storage.clone()))
}

pub fn holding(path: &str, bytes: &[u8]) -> SimulatedStorage {
    let storage = SimulatedStorage::new(0);
    storage.put(path, bytes).unwrap();
    storage
}

pub fn number(position: u64) -> u8 {
    ((position * 7 + 3) % 101) as u8
}

/// A type that a whole class of variables is written and read as.
trait Value: Element + Default + Copy + PartialEq + std::fmt::Debug {
    fn at(position: u64) -> Self;
}

impl Value for f64 {
    fn at(position: u64) -> Self {
        number(position).into()
    }
}

impl Value for bool {
    fn at(position: u64) -> Self {
        number(position) % 2 == 1
    }
}

impl Value for Complex64 {
    fn at(position: u64) -> Self {
        Self::new(f64::at(position), -f64::at(position))
    }
}

/// Writes `rows` of a variable's first axis. The ranks take turns by row.
pub fn write_rows(comm: &Communicator, dataset: &mut Dataset, variable: &Variable, rows: Range<u64>) -> Result<()> {
    match variable.element() {
        ElementType::Complex(_) => write_rows_as::<Complex64>(comm, dataset, variable, rows),
        ElementType::Number(Primitive::Bool) => write_rows_as::<bool>(comm, dataset, variable, rows),
        _ => write_rows_as::<f64>(comm, dataset, variable, rows),
    }
}

fn write_rows_as<T: Value>(
    comm: &Communicator,
    dataset: &mut Dataset,
    variable: &Variable,
    rows: Range<u64>,
) -> Result<()> {
    let whole = variable.shape(rows.end);
    let Some(row_shape) = whole.get(1..) else { return dataset.write(State::new().value(variable.name(), &T::at(0))) };
    let row_elements: u64 = row_shape.iter().product();
    let own_rows: Vec<u64> = rows.skip(comm.rank()).step_by(comm.size()).collect();
    let block_of = |row: &u64| {
        let start = [vec![*row], vec![0; row_shape.len()]].concat();
        Block { start, shape: [&[1], row_shape].concat() }
    };
    let blocks: Vec<Block> = own_rows.iter().map(block_of).collect();
    let data: Vec<T> =
        own_rows.iter().flat_map(|row| row * row_elements..(row + 1) * row_elements).map(T::at).collect();
    dataset.write(State::new().array(variable.name(), &Part::blocks(&whole, &blocks), &data))
}

/// Writes `steps` of every variable that has them.
pub fn write_steps(comm: &Communicator, dataset: &mut Dataset, steps: Range<u64>) -> Result<()> {
    let variables = dataset.schema().variables().to_vec();
    let mut with_steps = variables.iter().filter(|variable| variable.has_steps());
    with_steps.try_for_each(|variable| write_rows(comm, dataset, variable, steps.clone()))
}

/// The rows that were never written, by the variable's own account.
pub fn blank_rows(variable: &Variable) -> Range<u64> {
    let bounds = variable.attributes().get("blank_rows").map(|it| it.numbers().unwrap().to_vec::<u64>().unwrap());
    bounds.map_or(0..0, |bounds| bounds[0]..bounds[1])
}

/// Reads every variable on every rank, and panics at a wrong element.
pub fn check_values(dataset: &mut Dataset) -> Result<()> {
    for variable in dataset.schema().variables().to_vec() {
        match variable.element() {
            ElementType::Complex(_) => check_as::<Complex64>(dataset, &variable)?,
            ElementType::Number(Primitive::Bool) => check_as::<bool>(dataset, &variable)?,
            _ => check_as::<f64>(dataset, &variable)?,
        }
    }
    Ok(())
}

fn check_as<T: Value>(dataset: &mut Dataset, variable: &Variable) -> Result<()> {
    let shape = variable.shape(dataset.steps());
    let mut found: Vec<T> = Vec::new();
    dataset.read(Restore::new().whole(variable.name(), &mut found))?;
    assert_eq!(found.len() as u64, shape.iter().product::<u64>());
    let (blank, row_elements) = (blank_rows(variable), shape.iter().skip(1).product::<u64>());
    let fill = if blank.is_empty() { T::default() } else { variable.fill().to_vec::<T>()?[0] };
    for (position, found) in (0..).zip(found) {
        let expected = if blank.contains(&(position / row_elements)) { fill } else { T::at(position) };
        assert_eq!(found, expected, "element {position} of {:?} in {:?}", variable.name(), dataset.path());
    }
    Ok(())
}
