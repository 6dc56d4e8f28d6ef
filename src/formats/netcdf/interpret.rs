//! From a header to the schema that it stands for.

use super::header::{FileAttribute, FileVariable, Header, Origin};
use super::types::{BOOL_ATTRIBUTE, COMPLEX_DIMENSION, FileType};
use crate::schema::{Attribute, Attributes, Dimension, FILL_VALUE, MAX_AXES, Numbers, Schema, Unreadable, Variable};
use crate::{ByteOrder, ElementType, Primitive, Result};

pub(super) struct Contents {
    pub schema: Schema,
    /// For each of the schema's variables, its position in the header, which lists the unreadable ones too.
    pub positions: Vec<usize>,
    /// For each of the header's variables, the number that it is filled with, as the file holds it.
    pub fills: Vec<Vec<u8>>,
}

pub(super) fn interpret(header: &Header) -> Result<Contents> {
    let dimensions =
        header.dimensions.iter().map(|listed| Dimension { name: listed.name.clone(), length: listed.length });
    let dimensions: Vec<Dimension> = dimensions.collect();
    let mut schema = Schema { attributes: interpret_attributes(&header.attributes), ..Schema::new() };
    let mut is_pair_an_axis = false;
    let (mut positions, mut fills) = (Vec::new(), Vec::new());
    for (position, listed) in header.variables.iter().enumerate() {
        let fill = fill_of(listed, header.origin)?;
        if let Some(cause) = obstacle(listed) {
            schema.unreadable.push(Unreadable { name: listed.name.clone(), cause });
        } else {
            let variable = interpret_variable(listed, &dimensions, &fill);
            is_pair_an_axis |= variable.dimensions.iter().any(|name| name == COMPLEX_DIMENSION);
            schema.variables.push(variable);
            positions.push(position);
        }
        fills.push(fill);
    }
    schema.dimensions = dimensions.into_iter().filter(|dimension| is_pair_an_axis || !is_pair(dimension)).collect();
    Ok(Contents { schema, positions, fills })
}

fn is_pair(dimension: &Dimension) -> bool {
    dimension.name == COMPLEX_DIMENSION && dimension.length == Some(2)
}

fn obstacle(listed: &FileVariable) -> Option<String> {
    let axes = listed.dimensions.len();
    (axes > MAX_AXES).then(|| format!("it has {axes} dimensions; the limit is {MAX_AXES}"))
}

fn interpret_variable(listed: &FileVariable, dimensions: &[Dimension], fill: &[u8]) -> Variable {
    let mut axes: Vec<&Dimension> = listed.dimensions.iter().map(|&number| &dimensions[number]).collect();
    let mut attributes = interpret_attributes(&listed.attributes);
    let mut fill = interpret_numbers(listed.file_type, fill);
    let (bool_name, bool_value) = BOOL_ATTRIBUTE;
    match listed.file_type {
        FileType::Float | FileType::Double if axes.last().is_some_and(|last| is_pair(last)) => {
            axes.pop();
            fill = Numbers { element: ElementType::Complex(listed.file_type.primitive()), bytes: fill.bytes.repeat(2) };
        }
        FileType::Byte if attributes.get(bool_name).and_then(Attribute::text) == Some(bool_value) => {
            attributes.0.retain(|(name, _)| name != bool_name);
            fill = Numbers { element: ElementType::Number(Primitive::Bool), bytes: vec![u8::from(fill.bytes != [0])] };
        }
        _ => {}
    }
    if stated_fill(listed).is_some() {
        attributes.set(FILL_VALUE.into(), Attribute::Numbers(fill.clone()));
    }
    let plain = Variable::new(listed.name.clone(), fill.element.clone(), &axes);
    Variable { attributes, fill, is_text: listed.file_type == FileType::Char, checksum: false, ..plain }
}

/// New steps of a file hold what its first ones would: fcoll's fill values in its own files, the library's in others.
fn fill_of(listed: &FileVariable, origin: Origin) -> Result<Vec<u8>> {
    let element = ElementType::Number(listed.file_type.primitive());
    match stated_fill(listed) {
        Some(fill) => Ok(fill),
        None if origin == Origin::Foreign => Ok(listed.file_type.library_fill()),
        None => Numbers::default_fill(&element).to_bytes(&element, ByteOrder::Big),
    }
}

/// The attribute should have the variable's type, but scipy writes it in any.
fn stated_fill(listed: &FileVariable) -> Option<Vec<u8>> {
    let attribute = listed.attributes.iter().find(|attribute| attribute.name == FILL_VALUE)?;
    let is_one_value = attribute.bytes.len() as u64 == attribute.file_type.size_bytes();
    if !is_one_value || (attribute.file_type == FileType::Char) != (listed.file_type == FileType::Char) {
        return None;
    }
    let element = ElementType::Number(listed.file_type.primitive());
    interpret_numbers(attribute.file_type, &attribute.bytes).to_bytes(&element, ByteOrder::Big).ok()
}

fn interpret_attributes(listed: &[FileAttribute]) -> Attributes {
    let interpret = |FileAttribute { name, file_type, bytes }: &FileAttribute| {
        let value = match file_type {
            // Programs in C often count the end of their string.
            FileType::Char => Attribute::Text(String::from_utf8_lossy(bytes).trim_end_matches('\0').into()),
            _ => Attribute::Numbers(interpret_numbers(*file_type, bytes)),
        };
        (name.clone(), value)
    };
    Attributes(listed.iter().map(interpret).collect())
}

fn interpret_numbers(file_type: FileType, big_endian: &[u8]) -> Numbers {
    let mut bytes = big_endian.to_vec();
    if ByteOrder::NATIVE != ByteOrder::Big {
        bytes.chunks_mut(file_type.size_bytes() as usize).for_each(<[u8]>::reverse);
    }
    Numbers { element: ElementType::Number(file_type.primitive()), bytes }
}
