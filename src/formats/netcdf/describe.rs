//! From a schema to the header of a new CDF-5 file.

use std::collections::HashMap;

use super::header::{FileAttribute, FileDimension, FileVariable, Header, MAX_HEADER_BYTES, Origin, Version};
use super::layout;
use super::types::{BOOL_ATTRIBUTE, COMPLEX_DIMENSION, FileType};
use crate::schema::{Attribute, Attributes, Dimension, FILL_VALUE, Schema, Variable};
use crate::{ByteOrder, ElementType, Error, ErrorKind, Primitive, Result};

pub(super) fn describe(schema: &Schema) -> Result<Header> {
    if let Some(group) = schema.groups().first() {
        return Err(unsupported(format!("netCDF classic has no groups, such as {:?}", group.name())));
    }
    let mut dimensions = Vec::new();
    for dimension in schema.dimensions() {
        let named = |error: Error| error.context(format_args!("dimension {:?}", dimension.name()));
        dimensions.push(describe_dimension(dimension).map_err(named)?);
    }
    if schema.variables().iter().any(|variable| matches!(variable.element(), ElementType::Complex(_))) {
        dimensions.push(FileDimension { name: COMPLEX_DIMENSION.into(), length: Some(2) });
    }
    let numbers: HashMap<&str, usize> = dimensions.iter().map(|dimension| dimension.name.as_str()).zip(0..).collect();
    let mut variables = Vec::new();
    for variable in schema.variables() {
        let named = |error: Error| error.context(format_args!("variable {:?}", variable.name()));
        variables.push(describe_variable(variable, &numbers).map_err(named)?);
    }

    let mut header = Header {
        version: Version::Cdf5,
        records: Some(0),
        dimensions,
        attributes: describe_attributes(schema.attributes())?,
        variables,
        end_bytes: 0,
        origin: Origin::Created,
    };
    header.end_bytes = header.encode().len() as u64;
    if header.end_bytes > MAX_HEADER_BYTES {
        let cause = format!("the header takes {} bytes; the limit is {MAX_HEADER_BYTES}", header.end_bytes);
        return Err(Error::invalid(cause));
    }
    layout::place(&mut header);
    Ok(header)
}

fn unsupported(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unsupported, cause)
}

fn describe_dimension(dimension: &Dimension) -> Result<FileDimension> {
    match dimension.length() {
        _ if dimension.name() == COMPLEX_DIMENSION => Err(Error::invalid("the name is kept for complex numbers")),
        Some(0) => Err(unsupported("in netCDF classic only the unlimited dimension can be empty")),
        Some(length) if i64::try_from(length).is_err() => Err(Error::invalid("it is longer than any file")),
        length => Ok(FileDimension { name: checked_name(dimension.name())?, length }),
    }
}

fn describe_variable(variable: &Variable, dimension_numbers: &HashMap<&str, usize>) -> Result<FileVariable> {
    let file_type = if variable.is_text() { FileType::Char } else { FileType::holding(variable.element())? };
    let mut dimensions: Vec<usize> = variable.dimensions().iter().map(|name| dimension_numbers[&**name]).collect();
    let mut attributes = describe_attributes(variable.attributes())?;
    match variable.element() {
        ElementType::Complex(_) => {
            dimensions.push(dimension_numbers[COMPLEX_DIMENSION]);
            if let Some(fill) = attributes.iter_mut().find(|attribute| attribute.name == FILL_VALUE) {
                let imaginary = fill.bytes.split_off(fill.bytes.len() / 2);
                if imaginary != fill.bytes {
                    return Err(unsupported("netCDF classic has one fill value for both parts of a complex number"));
                }
            }
        }
        ElementType::Number(Primitive::Bool) => {
            let (name, value) = BOOL_ATTRIBUTE;
            if variable.attributes().get(name).is_some() {
                return Err(Error::invalid(format!("the attribute {name:?} is kept to say that it holds booleans")));
            }
            attributes.push(describe_attribute(name, &value.into())?);
        }
        _ if variable.is_text() => {
            let fill = attributes.iter_mut().find(|attribute| attribute.name == FILL_VALUE);
            fill.into_iter().for_each(|fill| fill.file_type = FileType::Char);
        }
        _ => {}
    }
    Ok(FileVariable { name: checked_name(variable.name())?, dimensions, attributes, file_type, offset_bytes: 0 })
}

fn describe_attributes(attributes: &Attributes) -> Result<Vec<FileAttribute>> {
    let describe = |(name, value)| {
        describe_attribute(name, value).map_err(|error| error.context(format_args!("attribute {name:?}")))
    };
    attributes.iter().map(describe).collect()
}

fn describe_attribute(name: &str, value: &Attribute) -> Result<FileAttribute> {
    let name = checked_name(name)?;
    let text = match value {
        Attribute::Text(text) | Attribute::Json(text) => text.clone(),
        Attribute::Texts(texts) => serde_json::Value::from(texts.as_slice()).to_string(),
        Attribute::Numbers(numbers) => {
            let file_type = FileType::holding(numbers.element())?;
            let stored = numbers.element().with_numbers(&|_| file_type.primitive());
            return Ok(FileAttribute { name, file_type, bytes: numbers.to_bytes(&stored, ByteOrder::Big)? });
        }
    };
    Ok(FileAttribute { name, file_type: FileType::Char, bytes: text.into_bytes() })
}

/// The netCDF library opens a file with other names, but cannot copy it.
fn checked_name(name: &str) -> Result<String> {
    let starts_well =
        name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_' || !first.is_ascii());
    if !starts_well || name.contains('/') || name.ends_with(' ') {
        let rule = "a name in netCDF begins with a letter, a digit or `_`, has no `/`, and does not end in a space";
        return Err(Error::invalid(rule));
    }
    Ok(name.into())
}
