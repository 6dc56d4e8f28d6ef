//! What a file's objects mean.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::attributes::{numbers, value};
use super::dimensions::{self, is_scale, text_of};
use super::names::{
    BOOLEAN_MARK, CLASS, Flavour, HIDDEN, MAX_PATH_BYTES, NOT_A_COORDINATE, ONLY_A_DIMENSION, PROVENANCE, SCALE_NAME,
    join,
};
use crate::chunks::{ChunkGrid, ChunkedArray};
use crate::formats::netcdf4::disk::{Body, Class, Dataset, Filter, Layout, Object, Target, damaged, unsupported};
use crate::schema::{Attribute, Attributes, Dimension, FILL_VALUE, Group, Schema, Unreadable, Variable, split_name};
use crate::{ByteOrder, ElementType, Primitive, Result};

/// What every rank needs to know of a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub schema: Schema,
    pub steps: u64,
    /// For each of the schema's variables.
    pub variables: Vec<StoredVariable>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredVariable {
    pub byte_order: ByteOrder,
    pub filters: Vec<Filter>,
    /// One element as the file has it.
    pub fill: Vec<u8>,
}

impl StoredVariable {
    /// A contiguous variable counts as chunks that were never written, which is how it reads until it is.
    pub fn chunked(&self, variable: &Variable, steps: u64) -> Result<ChunkedArray> {
        let element_bytes = variable.element.size_bytes();
        let grid = ChunkGrid::new(&variable.shape(steps), &variable.chunk_shape(), element_bytes)?;
        ChunkedArray::new(&variable.name, grid, &self.fill, Filter::pipeline(&self.filters, element_bytes as usize)?)
    }
}

pub struct Contents {
    pub description: Description,
    /// The position of each variable's dataset among the objects.
    pub datasets: Vec<usize>,
    /// The scale of the unlimited dimension, if it is no variable.
    pub bare_unlimited: Option<usize>,
    /// Whether there is a dataset that fcoll cannot read.
    pub has_unknown_data: bool,
    /// Why steps cannot be appended or cut, if they cannot.
    pub obstacle: Option<String>,
}

pub fn interpret(objects: &[Object], preferred_unlimited: Option<&str>) -> Result<Contents> {
    let flavour = if objects[0].attribute(PROVENANCE).is_some() { Flavour::Netcdf } else { Flavour::Hdf5 };
    let mut schema = Schema::new();
    let Paths { groups, datasets } = name_objects(objects, &mut schema.unreadable)?;
    schema.attributes = attributes_of(&objects[0], "", flavour, &mut schema.unreadable);
    for (position, name) in groups {
        let attributes = attributes_of(&objects[position], &name, flavour, &mut schema.unreadable);
        schema.groups.push(Group { name, attributes });
    }
    let dimensions = dimensions::find(objects, &datasets, preferred_unlimited);
    let mut contents = Contents {
        description: Description { schema, steps: dimensions.steps, variables: Vec::new() },
        datasets: Vec::new(),
        bare_unlimited: None,
        has_unknown_data: false,
        obstacle: None,
    };
    for (position, path) in datasets {
        let axes: Vec<&Dimension> = dimensions.of_datasets[&position].iter().map(|&it| &dimensions.list[it]).collect();
        contents.add(&objects[position], position, &path, &axes, flavour);
    }
    contents.description.schema.dimensions = dimensions.list;
    Ok(contents)
}

impl Contents {
    fn add(&mut self, object: &Object, position: usize, path: &str, axes: &[&Dimension], flavour: Flavour) {
        let Description { schema, steps, variables } = &mut self.description;
        let dataset = object.dataset().expect("only datasets are listed");
        let has_steps = axes.first().is_some_and(|dimension| dimension.length.is_none());
        if is_scale(object) && text_of(object, SCALE_NAME).is_some_and(|name| name.starts_with(ONLY_A_DIMENSION)) {
            self.bare_unlimited = self.bare_unlimited.or(has_steps.then_some(position));
            self.has_unknown_data |= dataset.layout.has_data();
            return;
        }
        let (group, name) = split_name(path);
        let name = join(group, name.strip_prefix(NOT_A_COORDINATE).unwrap_or(name));
        let attributes = attributes_of(object, &name, flavour, &mut schema.unreadable);
        match variable_of(dataset, name.clone(), axes, attributes, *steps) {
            Ok((variable, stored)) => {
                schema.variables.push(variable);
                variables.push(stored);
                self.datasets.push(position);
            }
            Err(error) => {
                self.has_unknown_data = true;
                if has_steps {
                    self.obstacle.get_or_insert(format!("its variable {name:?} has steps, and {}", error.cause()));
                }
                schema.unreadable.push(Unreadable { name, cause: error.cause().into() });
            }
        }
    }
}

fn variable_of(
    dataset: &Dataset,
    name: String,
    axes: &[&Dimension],
    mut attributes: Attributes,
    steps: u64,
) -> Result<(Variable, StoredVariable)> {
    let is_text = matches!(dataset.datatype.class, Class::FixedText { .. }) && dataset.datatype.size_bytes == 1;
    let (mut element, byte_order) = match &dataset.datatype.class {
        Class::Number(element, byte_order) => (element.clone(), *byte_order),
        _ if is_text => (ElementType::Number(Primitive::U8), ByteOrder::Little),
        class => return Err(unsupported(format!("its elements are {class}"))),
    };
    if element == ElementType::Number(Primitive::I8) && take_boolean_mark(&mut attributes) {
        element = ElementType::Number(Primitive::Bool);
    }
    let (chunks, filters) = match &dataset.layout {
        _ if dataset.space.is_null => return Err(unsupported("it has no shape")),
        Layout::Other(cause) => return Err(unsupported(*cause)),
        Layout::Chunked { chunk_shape, .. } => (Some(chunk_shape.clone()), dataset.filters.clone()),
        _ => (None, Vec::new()),
    };
    let fill = match dataset.fill.len() as u64 {
        0 => vec![0; element.size_bytes() as usize],
        len_bytes if len_bytes == element.size_bytes() => dataset.fill.clone(),
        len_bytes => return Err(damaged(format!("its fill value has {len_bytes} bytes"))),
    };
    let fill_number = numbers(&element, byte_order, &fill);
    if is_text && attributes.get(FILL_VALUE).is_some() {
        attributes.set(FILL_VALUE.into(), Attribute::Numbers(fill_number.clone()));
    }
    let variable = Variable {
        is_text,
        fill: fill_number,
        compression: Filter::compression(&filters),
        checksum: Filter::has_checksum(&filters),
        chunks,
        attributes,
        ..Variable::new(name, element, axes)
    };
    let stored = StoredVariable { byte_order, filters, fill };
    stored.chunked(&variable, steps)?;
    Ok((variable, stored))
}

/// Whether the attributes say that bytes are booleans. If so, they become those of a variable of booleans.
fn take_boolean_mark(attributes: &mut Attributes) -> bool {
    let (name, text) = BOOLEAN_MARK;
    if attributes.get(name).and_then(Attribute::text) != Some(text) {
        return false;
    }
    attributes.0.retain(|(listed, _)| listed != name);
    let bytes = attributes.get(FILL_VALUE).and_then(Attribute::numbers);
    if let Some(bytes) = bytes.filter(|it| it.element == ElementType::Number(Primitive::I8)) {
        let booleans = numbers(&ElementType::Number(Primitive::Bool), ByteOrder::NATIVE, &bytes.bytes);
        attributes.set(FILL_VALUE.into(), Attribute::Numbers(booleans));
    }
    true
}

/// An attribute that has no counterpart in a schema is listed as `owner:name`, as `ncdump` would spell it.
fn attributes_of(object: &Object, owner: &str, flavour: Flavour, unreadable: &mut Vec<Unreadable>) -> Attributes {
    let is_scale = is_scale(object);
    let mut attributes = Vec::new();
    for attribute in &object.attributes {
        let name = String::from_utf8_lossy(&attribute.name).into_owned();
        if HIDDEN.contains(&name.as_str()) || is_scale && [CLASS, SCALE_NAME].contains(&name.as_str()) {
            continue;
        }
        match value(attribute, flavour) {
            Ok(value) => attributes.push((name, value)),
            Err(error) => unreadable.push(Unreadable { name: format!("{owner}:{name}"), cause: error.cause().into() }),
        }
    }
    Attributes(attributes)
}

/// Positions with their paths. A group comes before what it holds.
struct Paths {
    groups: Vec<(usize, String)>,
    datasets: Vec<(usize, String)>,
}

/// An object has the first path that leads to it.
fn name_objects(objects: &[Object], unreadable: &mut Vec<Unreadable>) -> Result<Paths> {
    let mut paths = Paths { groups: Vec::new(), datasets: Vec::new() };
    let mut first_paths = HashMap::from([(0, String::new())]);
    // The objects were loaded in this order, so each has been named by the time its turn comes.
    for (position, object) in objects.iter().enumerate() {
        let Body::Group(links) = &object.body else { continue };
        let group = first_paths[&position].clone();
        for link in links {
            let name = join(&group, &String::from_utf8_lossy(&link.name));
            if name.len() > MAX_PATH_BYTES {
                return Err(unsupported(format!("it has a path of more than {MAX_PATH_BYTES} bytes")));
            }
            let target = match &link.target {
                Target::Object(target) => *target as usize,
                Target::Path { .. } => {
                    unreadable.push(Unreadable { name, cause: "it is a soft or external link".into() });
                    continue;
                }
            };
            if let Some(first) = first_paths.get(&target) {
                unreadable.push(Unreadable { name, cause: format!("it is a second name for \"/{first}\"") });
                continue;
            }
            first_paths.insert(target, name.clone());
            match objects[target].body {
                Body::Group(_) => paths.groups.push((target, name)),
                Body::Dataset(_) => paths.datasets.push((target, name)),
                Body::NamedType(_) => {}
            }
        }
    }
    Ok(paths)
}
