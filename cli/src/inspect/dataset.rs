//! A dataset's schema, as text and as JSON.

use std::io::{self, Write};

use fcoll::array::Complex;
use fcoll::dataset::{Attribute, Attributes, Compression, Dataset, Numbers, Variable};
use fcoll::{ElementType, Primitive};
use indicatif::HumanBytes;
use serde_json::{Value, json};

use crate::stored::bytes_of;
use crate::words::{count, escaped, name_columns};

pub fn describe(out: &mut impl Write, dataset: &Dataset) -> io::Result<()> {
    let (schema, steps) = (dataset.schema(), dataset.steps());
    write!(out, "{}: {}", escaped(dataset.path().display()), dataset.format())?;
    match schema.unlimited_dimension() {
        Some(_) => writeln!(out, ", {}", count(steps, "step"))?,
        None => writeln!(out)?,
    }
    describe_attributes(out, schema.attributes())?;
    let dimension_names = schema.dimensions().iter().map(|dimension| dimension.name());
    let names = dimension_names.chain(schema.variables().iter().map(Variable::name));
    let width = name_columns(names);
    for dimension in schema.dimensions() {
        let length = dimension.length().map_or(format!("{steps}, unlimited"), |length| length.to_string());
        writeln!(out, "  dimension   {:width$}  {length}", escaped(dimension.name()))?;
    }
    for group in schema.groups() {
        writeln!(out, "  group       {}", escaped(group.name()))?;
        describe_attributes(out, group.attributes())?;
    }
    for variable in schema.variables() {
        let (name, dimensions) = (escaped(variable.name()), escaped(variable.dimensions().join(", ")));
        let size = HumanBytes(size_bytes(variable, steps));
        write!(out, "  variable    {name:width$}  {} ({dimensions}), {size}", type_name(variable))?;
        for (noun, shape) in [("chunks", variable.chunks()), ("shards", variable.shards())] {
            shape.map_or(Ok(()), |shape| write!(out, ", {noun} {shape:?}"))?;
        }
        writeln!(out, "{}", compression(variable).map_or(String::new(), |name| format!(", {name}")))?;
        describe_attributes(out, variable.attributes())?;
    }
    for unreadable in schema.unreadable() {
        writeln!(out, "  unreadable  {:width$}  {}", escaped(&unreadable.name), escaped(&unreadable.cause))?;
    }
    Ok(())
}

fn describe_attributes(out: &mut impl Write, attributes: &Attributes) -> io::Result<()> {
    for (name, value) in attributes.iter() {
        writeln!(out, "      {} = {}", escaped(name), escaped(attribute_json(value)))?;
    }
    Ok(())
}

pub fn to_json(dataset: &Dataset) -> Value {
    let (schema, steps) = (dataset.schema(), dataset.steps());
    let dimensions = schema.dimensions().iter().map(|dimension| {
        let length = dimension.length();
        json!({"name": dimension.name(), "length": length.unwrap_or(steps), "unlimited": length.is_none()})
    });
    let groups = schema.groups().iter();
    let groups = groups.map(|group| json!({"name": group.name(), "attributes": attributes_json(group.attributes())}));
    let variables = schema.variables().iter().map(|variable| {
        json!({
            "name": variable.name(),
            "element_type": type_name(variable),
            "dimensions": variable.dimensions(),
            "shape": variable.shape(steps),
            "size_bytes": size_bytes(variable, steps),
            "chunks": variable.chunks(),
            "shards": variable.shards(),
            "compression": compression(variable),
            "fill": numbers_json(variable.fill()),
            "attributes": attributes_json(variable.attributes()),
        })
    });
    json!({
        "path": dataset.path().to_string_lossy(),
        "format": dataset.format().to_string(),
        "steps": steps,
        "attributes": attributes_json(schema.attributes()),
        "dimensions": Value::from_iter(dimensions),
        "groups": Value::from_iter(groups),
        "variables": Value::from_iter(variables),
        "unreadable": schema.unreadable(),
    })
}

fn type_name(variable: &Variable) -> String {
    if variable.is_text() { "char".into() } else { variable.element().to_string() }
}

/// Before any compression.
fn size_bytes(variable: &Variable, steps: u64) -> u64 {
    bytes_of(variable.element(), &variable.shape(steps))
}

fn compression(variable: &Variable) -> Option<String> {
    match variable.compression() {
        Compression::None => None,
        Compression::Zstd(level) => Some(format!("zstd {level}")),
        Compression::Deflate(level) => Some(format!("deflate {level}")),
        Compression::Blosc(level) => Some(format!("blosc {level}")),
        _ => Some("compressed".into()),
    }
}

fn attributes_json(attributes: &Attributes) -> Value {
    attributes.iter().map(|(name, value)| (name, attribute_json(value))).collect()
}

fn attribute_json(attribute: &Attribute) -> Value {
    match attribute {
        Attribute::Text(text) => json!(text),
        Attribute::Texts(texts) => json!(texts),
        Attribute::Numbers(numbers) => numbers_json(numbers),
        Attribute::Json(text) => serde_json::from_str(text).unwrap_or_else(|_| json!(text)),
        other => json!(format!("{other:?}")),
    }
}

/// One number by itself, and several as a list.
fn numbers_json(numbers: &Numbers) -> Value {
    let pair = |number: Complex<f64>| json!([float_json(number.re), float_json(number.im)]);
    let values: fcoll::Result<Vec<Value>> = match numbers.element() {
        ElementType::Complex(_) => numbers.to_vec().map(|values| values.into_iter().map(pair).collect()),
        ElementType::Number(Primitive::Bool) => listed::<bool>(numbers, Value::from),
        ElementType::Number(Primitive::F64) => listed::<f64>(numbers, float_json),
        ElementType::Number(Primitive::F16 | Primitive::BF16 | Primitive::F32) => listed::<f32>(numbers, float_json),
        _ => listed::<i64>(numbers, Value::from).or_else(|_| listed::<u64>(numbers, Value::from)),
    };
    match values {
        Ok(mut values) if values.len() == 1 => values.remove(0),
        Ok(values) => values.into(),
        Err(_) => json!(format!("{} of {}", count(numbers.count(), "number"), numbers.element())),
    }
}

fn listed<T: fcoll::Element + Default>(numbers: &Numbers, to_json: fn(T) -> Value) -> fcoll::Result<Vec<Value>> {
    Ok(numbers.to_vec()?.into_iter().map(to_json).collect())
}

/// With the fewest digits that give the number in its own type. JSON has no NaN or infinity, so those become text.
fn float_json(number: impl std::fmt::Debug) -> Value {
    let text = format!("{number:?}");
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}
