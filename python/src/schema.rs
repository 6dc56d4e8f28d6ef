//! Declaring a dataset's schema from Python, and describing one to it.

use std::mem;

use fcoll::dataset::{Attribute, Attributes, Compression, Numbers, Variable};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::element::{Element, describe};
use crate::errors::exception;

/// As in the library, a setting or attribute applies to the variable or group that was declared last.
#[pyclass(module = "fcoll._native")]
#[derive(Default)]
pub struct Schema(pub fcoll::dataset::Schema);

impl Schema {
    fn change(&mut self, change: impl FnOnce(fcoll::dataset::Schema) -> fcoll::dataset::Schema) {
        self.0 = change(mem::take(&mut self.0));
    }
}

#[pymethods]
impl Schema {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn dimension(&mut self, name: String, length: Option<u64>) {
        self.change(|schema| match length {
            Some(length) => schema.dimension(name, length),
            None => schema.unlimited(name),
        });
    }

    fn group(&mut self, name: &str) {
        self.change(|schema| schema.group(name));
    }

    fn variable(&mut self, name: String, element: Element, dimensions: Vec<String>) {
        let dimensions: Vec<&str> = dimensions.iter().map(String::as_str).collect();
        self.change(|schema| schema.variable_of_type(name, element.element_type, &dimensions));
    }

    fn text_variable(&mut self, name: String, dimensions: Vec<String>) {
        self.change(|schema| schema.text_variable(name, Vec::from_iter(dimensions.iter().map(String::as_str))));
    }

    fn checksum(&mut self, has_checksum: bool) {
        self.change(|schema| schema.checksum(has_checksum));
    }

    fn chunks(&mut self, shape: Vec<u64>) {
        self.change(|schema| schema.chunks(shape));
    }

    fn shards(&mut self, shape: Vec<u64>) {
        self.change(|schema| schema.shards(shape));
    }

    fn compression(&mut self, codec: &str, level: u8) -> PyResult<()> {
        let compression = match codec {
            "default" => Compression::Default,
            "zstd" => Compression::Zstd(level.into()),
            "deflate" | "gzip" | "zlib" => Compression::Deflate(level.into()),
            "blosc" => Compression::Blosc(level.into()),
            _ => {
                return Err(PyValueError::new_err(format!("the compression is zstd, deflate or blosc, not {codec:?}")));
            }
        };
        self.change(|schema| schema.compression(compression));
        Ok(())
    }

    fn text(&mut self, name: String, text: String) {
        self.change(|schema| schema.attribute(name, text));
    }

    fn texts(&mut self, name: String, texts: Vec<String>) {
        self.change(|schema| schema.attribute(name, Attribute::Texts(texts)));
    }

    fn json(&mut self, name: String, json: String) {
        self.change(|schema| schema.attribute(name, Attribute::Json(json)));
    }

    fn numbers(&mut self, name: String, element: Element, bytes: &[u8]) -> PyResult<()> {
        let numbers = Numbers::from_bytes(bytes, &element.element_type).map_err(exception)?;
        self.change(|schema| schema.attribute(name, Attribute::Numbers(numbers)));
        Ok(())
    }
}

/// The schema as plain Python values; `_native.pyi` lists them.
pub fn describe_schema<'py>(py: Python<'py>, schema: &fcoll::dataset::Schema) -> PyResult<Bound<'py, PyDict>> {
    let dimensions = schema.dimensions().iter().map(|dimension| (dimension.name(), dimension.length()));
    let variables = schema.variables().iter().map(|variable| describe_variable(py, variable));
    let groups = schema.groups().iter().map(|group| Ok((group.name(), describe_attributes(py, group.attributes())?)));
    let unreadable = schema.unreadable().iter().map(|variable| (&variable.name, &variable.cause));

    let described = PyDict::new(py);
    described.set_item("attributes", describe_attributes(py, schema.attributes())?)?;
    described.set_item("dimensions", dimensions.collect::<Vec<_>>())?;
    described.set_item("variables", variables.collect::<PyResult<Vec<_>>>()?)?;
    described.set_item("groups", groups.collect::<PyResult<Vec<_>>>()?)?;
    described.set_item("unreadable", unreadable.collect::<Vec<_>>())?;
    Ok(described)
}

fn describe_variable<'py>(py: Python<'py>, variable: &Variable) -> PyResult<Bound<'py, PyDict>> {
    let compression = match variable.compression() {
        Compression::None => None,
        Compression::Zstd(level) => Some(("zstd", i64::from(level))),
        Compression::Deflate(level) => Some(("deflate", level.into())),
        Compression::Blosc(level) => Some(("blosc", level.into())),
        _ => Some(("default", 1)),
    };
    let described = PyDict::new(py);
    described.set_item("name", variable.name())?;
    match variable.is_text() {
        true => described.set_item("dtype", "S1")?,
        false => described.set_item("dtype", describe(py, variable.element())?)?,
    }
    described.set_item("dimensions", variable.dimensions())?;
    described.set_item("fixed_shape", &variable.shape(0)[usize::from(variable.has_steps())..])?;
    described.set_item("attributes", describe_attributes(py, variable.attributes())?)?;
    described.set_item("fill", variable.fill().bytes())?;
    described.set_item("chunks", variable.chunks())?;
    described.set_item("shards", variable.shards())?;
    described.set_item("compression", compression)?;
    Ok(described)
}

/// Each attribute's name, kind and value.
fn describe_attributes<'py>(py: Python<'py>, attributes: &Attributes) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let described = attributes.iter().map(|(name, value)| match value {
        Attribute::Text(text) => (name, "plain", text).into_bound_py_any(py),
        Attribute::Texts(texts) => (name, "plain", texts).into_bound_py_any(py),
        Attribute::Json(json) => (name, "json", json).into_bound_py_any(py),
        Attribute::Numbers(numbers) => {
            (name, "numbers", (describe(py, numbers.element())?, numbers.bytes())).into_bound_py_any(py)
        }
        other => (name, "plain", format!("{other:?}")).into_bound_py_any(py),
    });
    described.collect()
}
