//! A dataset as the input. The output has the same dimensions, groups, variables and attributes.

use std::path::Path;

use fcoll::dataset::{Attributes, Dataset, Schema, Variable};
use fcoll::{Communicator, Error, Result};

use super::array::Array;
use super::copier::{Copier, Input, request};
use super::settings::Settings;
use crate::stored::bytes_of;

/// The input's chunks show how it is meant to be read, so the output has them too, unless they are larger than this.
const MAX_KEPT_CHUNK_BYTES: u64 = 16 << 20;

pub fn open(comm: &Communicator, path: &Path, unlimited: Option<&str>, settings: &Settings) -> Result<Input> {
    let options = Dataset::options().hints(settings.hints.clone());
    let mut dataset = unlimited.into_iter().fold(options, |options, name| options.unlimited(name)).open(comm, path)?;
    let found = dataset.schema();
    if let Some(name) = unlimited.filter(|name| !is_unlimited(found, name)) {
        let cause =
            format!("{name:?} cannot be made unlimited; in a Zarr store, a dimension that always comes first can");
        return Err(Error::invalid(cause).in_file(path));
    }
    let sizes = found.variables().iter().map(|variable| array_of(variable, dataset.steps()).size_bytes());
    Ok(Input {
        schema: output_schema(found, settings),
        unreadable: found.unreadable().iter().map(|left| (left.name.clone(), left.cause.clone())).collect(),
        size_bytes: sizes.fold(0, u64::saturating_add),
        copy: Box::new(move |copier| copy(&mut dataset, copier)),
    })
}

/// Where a variable cannot have the dimension as the unlimited one, it gets its own, such as `wind/time`.
fn is_unlimited(schema: &Schema, name: &str) -> bool {
    let mut named = schema.dimensions().iter().filter(|dimension| dimension.name().rsplit('/').next() == Some(name));
    named.next().is_some_and(|dimension| dimension.length().is_none()) && named.next().is_none()
}

fn output_schema(input: &Schema, settings: &Settings) -> Schema {
    let mut schema = with_attributes(Schema::new(), input.attributes());
    for dimension in input.dimensions() {
        schema = match dimension.length() {
            Some(length) => schema.dimension(dimension.name(), length),
            None => schema.unlimited(dimension.name()),
        };
    }
    for group in input.groups() {
        schema = with_attributes(schema.group(group.name()), group.attributes());
    }
    for variable in input.variables() {
        let dimensions: Vec<&str> = variable.dimensions().iter().map(String::as_str).collect();
        schema = match variable.is_text() {
            true => schema.text_variable(variable.name(), &dimensions),
            false => schema.variable_of_type(variable.name(), settings.element(variable.element()), &dimensions),
        };
        schema =
            with_attributes(schema, variable.attributes()).compression(settings.compression(variable.compression()));
        if let Some(chunks) = kept_chunks(variable) {
            schema = schema.chunks(chunks);
        }
    }
    schema
}

fn with_attributes(schema: Schema, attributes: &Attributes) -> Schema {
    attributes.iter().fold(schema, |schema, (name, value)| schema.attribute(name, value.clone()))
}

fn kept_chunks(variable: &Variable) -> Option<Vec<u64>> {
    // Zarr's chunks can be longer than a fixed dimension, but those of HDF5 cannot.
    let limits = variable.shape(u64::MAX);
    let sides: Vec<u64> = variable.chunks()?.iter().zip(limits).map(|(&side, limit)| side.min(limit).max(1)).collect();
    (bytes_of(variable.element(), &sides) <= MAX_KEPT_CHUNK_BYTES).then_some(sides)
}

fn array_of(variable: &Variable, steps: u64) -> Array {
    let chunks = variable.chunks().map(<[u64]>::to_vec);
    Array { chunks, ..Array::new(variable.name(), variable.element(), variable.shape(steps)) }
}

/// Goes through the steps in order, with all variables side by side, because that is how netCDF classic stores them.
fn copy(dataset: &mut Dataset, copier: &mut Copier) -> Result<()> {
    let variables = dataset.schema().variables().iter().cloned();
    let (with_steps, fixed): (Vec<Variable>, Vec<Variable>) = variables.partition(Variable::has_steps);
    let arrays = |variables: &[Variable], steps| Vec::from_iter(variables.iter().map(|it| array_of(it, steps)));
    copier.copy(0, &arrays(&fixed, 0), |wanted| dataset.read(request(wanted)))?;

    let steps = dataset.steps();
    let at_once = steps_at_once(&arrays(&with_steps, 1), copier.call_bytes());
    let mut first_step = 0;
    while first_step < steps {
        let count = at_once.min(steps - first_step);
        copier.copy(first_step, &arrays(&with_steps, count), |wanted| dataset.read_at(first_step, request(wanted)))?;
        first_step += count;
    }
    Ok(())
}

/// As many steps as fit in a call, but no fewer than the chunks of a large variable span.
fn steps_at_once(single_steps: &[Array], call_bytes: u64) -> u64 {
    let step_bytes = single_steps.iter().map(Array::size_bytes).fold(0, u64::saturating_add);
    if step_bytes == 0 {
        return u64::MAX;
    }
    // Where a step lies in one chunk, decoding that chunk once more for each call costs little.
    let spanned_steps = |array: &Array| {
        let chunks = array.chunks.as_ref()?;
        chunks.iter().zip(&array.shape).skip(1).any(|(side, length)| side < length).then_some(chunks[0])
    };
    let chunk_steps = single_steps.iter().filter_map(spanned_steps).max().unwrap_or(1);
    (call_bytes / step_bytes / chunk_steps).max(1) * chunk_steps
}
