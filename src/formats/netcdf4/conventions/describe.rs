//! The objects of a new file.

use std::collections::{HashMap, HashSet};

use super::attributes::{characters, store, stored_type};
use super::names::{
    BOOLEAN_MARK, CLASS, DIMENSION_NUMBER, Flavour, HIDDEN, MAX_PATH_BYTES, NOT_A_COORDINATE, ONLY_A_DIMENSION,
    PROVENANCE, SCALE_CLASS, SCALE_NAME, join,
};
use crate::formats::netcdf4::disk::{
    Body, Dataset, Dataspace, Filter, Index, Layout, Link, Object, StoredAttribute, StoredType, Target, UNLIMITED,
    unsupported,
};
use crate::schema::{Attribute, Attributes, Compression, Dimension, FILL_VALUE, Schema, Variable, split_name};
use crate::{ByteOrder, ElementType, Error, Primitive, Result};

/// netCDF sees a record type only if the file gives it a name. These are the names that its Python module looks for.
const COMPLEX_TYPES: [(Primitive, &str); 2] =
    [(Primitive::F32, "_PFNC_FLOAT_COMPLEX_TYPE"), (Primitive::F64, "_PFNC_DOUBLE_COMPLEX_TYPE")];

pub fn describe(schema: &Schema, flavour: Flavour) -> Result<Vec<Object>> {
    let mut builder = Builder { flavour, objects: Vec::new(), positions: HashMap::from([(String::new(), 0)]) };
    builder.add_root(schema)?;
    for group in &schema.groups {
        let attributes = builder.attributes(&group.attributes);
        let added = attributes.and_then(|them| builder.add(&group.name, Object::new(Body::Group(Vec::new()), them)));
        added.map_err(|error| error.context(format_args!("group {:?}", group.name)))?;
    }

    let is_coordinate = |variable: &&Variable| variable.dimensions == [variable.name.as_str()];
    let coordinates: HashSet<&str> = schema.variables.iter().filter(is_coordinate).map(Variable::name).collect();
    for dimension in schema.dimensions.iter().filter(|dimension| !coordinates.contains(dimension.name())) {
        let added = bare_dimension(dimension).and_then(|object| builder.add(&dimension.name, object));
        added.map_err(|error| error.context(format_args!("dimension {:?}", dimension.name)))?;
    }
    let dimensions: HashSet<&str> = schema.dimensions.iter().map(Dimension::name).collect();
    let mut users = Vec::new();
    for variable in &schema.variables {
        let is_namesake = !is_coordinate(&variable) && dimensions.contains(variable.name());
        let added = builder.add_variable(variable, is_namesake);
        let position = added.map_err(|error| error.context(format_args!("variable {:?}", variable.name)))?;
        users.extend((!is_coordinate(&variable)).then_some((position, variable)));
    }

    let Builder { mut objects, positions, .. } = builder;
    for (number, dimension) in schema.dimensions.iter().enumerate() {
        let marks = scale_attributes(dimension, number, coordinates.contains(dimension.name()))?;
        objects[positions[&dimension.name]].attributes.splice(0..0, marks);
    }
    for (position, variable) in users {
        let dataset = objects[position].dataset_mut().expect("a variable is a dataset");
        dataset.scales = variable.dimensions.iter().map(|name| vec![positions[name]]).collect();
    }
    Ok(objects)
}

struct Builder {
    flavour: Flavour,
    objects: Vec<Object>,
    /// By path.
    positions: HashMap<String, usize>,
}

impl Builder {
    fn add_root(&mut self, schema: &Schema) -> Result<()> {
        self.objects.push(Object::new(Body::Group(Vec::new()), self.attributes(&schema.attributes)?));
        if self.flavour == Flavour::Hdf5 {
            return Ok(());
        }
        let provenance = concat!("version=2,fcoll=", env!("CARGO_PKG_VERSION"));
        self.objects[0].attributes.push(characters(PROVENANCE, provenance));

        let of_groups = schema.groups.iter().map(|group| &group.attributes).chain([&schema.attributes]);
        let attributes = of_groups.chain(schema.variables.iter().map(Variable::attributes)).flat_map(Attributes::iter);
        let of_attributes = attributes.filter_map(|(_, value)| Some(value.numbers()?.element()));
        let elements: HashSet<_> = schema.variables.iter().map(Variable::element).chain(of_attributes).collect();
        for (part, name) in COMPLEX_TYPES {
            if elements.contains(&ElementType::Complex(part)) {
                let datatype = StoredType::number(&ElementType::Complex(part))?;
                self.add(name, Object::new(Body::NamedType(datatype), Vec::new()))?;
            }
        }
        Ok(())
    }

    /// Returns the object's position.
    fn add(&mut self, path: &str, object: Object) -> Result<usize> {
        if path.len() > MAX_PATH_BYTES {
            return Err(unsupported(format!("with its groups, its name has more than {MAX_PATH_BYTES} bytes")));
        }
        let position = self.objects.len();
        if self.positions.insert(path.into(), position).is_some() {
            return Err(Error::invalid("in HDF5, a group and a dimension cannot have the same name"));
        }
        let (group, name) = split_name(path);
        let Some(Body::Group(links)) = self.positions.get(group).map(|&group| &mut self.objects[group].body) else {
            return Err(Error::invalid(format!("there is no group {group:?} to hold it")));
        };
        links.push(Link { name: name.into(), target: Target::Object(position as u64) });
        self.objects.push(object);
        Ok(position)
    }

    /// A *namesake* has the name of a dimension without being its coordinate.
    fn add_variable(&mut self, variable: &Variable, is_namesake: bool) -> Result<usize> {
        let (group, name) = split_name(&variable.name);
        if name.starts_with(NOT_A_COORDINATE) {
            return Err(Error::invalid(format!("netCDF reserves names that begin with {NOT_A_COORDINATE:?}")));
        }
        let is_visible = |dimension: &&String| {
            let home = split_name(dimension).0;
            home.is_empty() || variable.name.strip_prefix(home).is_some_and(|rest| rest.starts_with('/'))
        };
        if let Some(dimension) = variable.dimensions.iter().find(|dimension| !is_visible(dimension)) {
            return Err(Error::invalid(format!("its dimension {dimension:?} belongs to another group")));
        }
        let mut attributes = self.attributes(&variable.attributes)?;
        if self.flavour == Flavour::Netcdf && variable.element == ElementType::Number(Primitive::Bool) {
            attributes.retain(|attribute| attribute.name != BOOLEAN_MARK.0.as_bytes());
            attributes.push(characters(BOOLEAN_MARK.0, BOOLEAN_MARK.1));
        }
        if variable.is_text {
            let fill = attributes.iter_mut().find(|attribute| attribute.name == FILL_VALUE.as_bytes());
            fill.into_iter()
                .for_each(|fill| (fill.datatype, fill.space) = (StoredType::character(), Dataspace::default()));
        }
        let object = Object::new(Body::Dataset(dataset_of(variable, self.flavour)?.into()), attributes);
        let prefix = if is_namesake { NOT_A_COORDINATE } else { "" };
        self.add(&join(group, &format!("{prefix}{name}")), object)
    }

    fn attributes(&self, attributes: &Attributes) -> Result<Vec<StoredAttribute>> {
        let stored = |(name, value): (&str, &Attribute)| {
            let outcome = match HIDDEN.contains(&name) || [CLASS, SCALE_NAME].contains(&name) {
                true => Err(Error::invalid("HDF5 and netCDF-4 reserve its name")),
                false => store(name, value, self.flavour),
            };
            outcome.map_err(|error| error.context(format_args!("attribute {name:?}")))
        };
        attributes.iter().map(stored).collect()
    }
}

/// A variable is contiguous only if nothing about it needs chunks, or if it has no elements or axes to cut.
fn dataset_of(variable: &Variable, flavour: Flavour) -> Result<Dataset> {
    let datatype = if variable.is_text { StoredType::character() } else { stored_type(&variable.element, flavour)? };
    let shape = variable.shape(0);
    let space = Dataspace { max_shape: variable.shape(UNLIMITED), shape, is_null: false };
    let wants_chunks = variable.chunks.is_some() || variable.compression != Compression::None || variable.checksum;
    let can_have_chunks = !space.shape.is_empty() && space.elements() > 0;
    let (layout, filters) = if variable.has_steps() || wants_chunks && can_have_chunks {
        // libhdf5 would not create chunks that are longer than their axis, and its tools cannot copy them.
        let clamp = |(length, limit): (u64, &u64)| length.min(*limit).max(1);
        let chunk_shape: Vec<u64> = variable.chunk_shape().into_iter().zip(&space.max_shape).map(clamp).collect();
        let element_bytes = datatype.size_bytes as u32;
        let chunk_bytes = chunk_shape.iter().product::<u64>() as u32 * element_bytes;
        let filters = Filter::choose(variable.compression, variable.checksum, element_bytes, chunk_bytes);
        (Layout::Chunked { chunk_shape, has_plain_edges: false, index: Index::BTree1, address: None }, filters)
    } else {
        (Layout::Contiguous { address: None, len_bytes: space.elements() * datatype.size_bytes }, Vec::new())
    };
    let fill = variable.fill.to_bytes(&variable.element, ByteOrder::Little)?;
    Ok(Dataset { datatype, space, layout, filters, fill, scales: Vec::new() })
}

/// A dimension without a coordinate is a dataset of its length that is never written.
fn bare_dimension(dimension: &Dimension) -> Result<Object> {
    let mut stand_in = Variable::new(dimension.name.clone(), ElementType::Number(Primitive::U8), &[dimension]);
    stand_in.checksum = false;
    Ok(Object::new(Body::Dataset(dataset_of(&stand_in, Flavour::Netcdf)?.into()), Vec::new()))
}

fn scale_attributes(dimension: &Dimension, number: usize, has_coordinate: bool) -> Result<[StoredAttribute; 3]> {
    let name = match has_coordinate {
        true => split_name(&dimension.name).1.into(),
        false => format!("{ONLY_A_DIMENSION}{:10}", dimension.length.unwrap_or(0)),
    };
    // libhdf5 reads these two as C strings.
    Ok([
        characters(CLASS, &format!("{SCALE_CLASS}\0")),
        characters(SCALE_NAME, &format!("{name}\0")),
        store(DIMENSION_NUMBER, &(number as i32).into(), Flavour::Hdf5)?,
    ])
}
