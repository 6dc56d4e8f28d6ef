//! A file's groups, datasets and named types in memory, with all that is needed to write them anew.
//!
//! They form a list with the root group first, and refer to each other by their position in it.

use super::attribute::StoredAttribute;
use super::dataspace::Dataspace;
use super::datatype::StoredType;
use super::filters::Filter;
use super::header::{Message, kind};
use super::layout::{Layout, encode_fill};
use super::links::Link;

/// The attribute in which a dataset lists the dimension scales of its axes.
pub const SCALES_ATTRIBUTE: &[u8] = b"DIMENSION_LIST";
/// The attribute in which a dimension scale lists the axes that use it.
pub const USERS_ATTRIBUTE: &[u8] = b"REFERENCE_LIST";

pub struct Object {
    pub body: Body,
    /// In the order of their creation, without the two that tie datasets and dimension scales together.
    pub attributes: Vec<StoredAttribute>,
    /// Messages that are written as they are, such as the filters or a comment.
    pub(super) kept: Vec<Message>,
}

pub enum Body {
    Group(Vec<Link>),
    Dataset(Box<Dataset>),
    NamedType(StoredType),
}

pub struct Dataset {
    pub datatype: StoredType,
    pub space: Dataspace,
    pub layout: Layout,
    pub filters: Vec<Filter>,
    /// One element, or no bytes for zero.
    pub fill: Vec<u8>,
    /// The dimension scales of each axis, or nothing if no axis has any.
    pub scales: Vec<Vec<usize>>,
}

impl Object {
    pub fn new(body: Body, attributes: Vec<StoredAttribute>) -> Self {
        let mut kept = Vec::new();
        if let Body::Dataset(dataset) = &body {
            kept.push(Message::new(kind::FILL, encode_fill(&dataset.fill, &dataset.layout)));
            if !dataset.filters.is_empty() {
                kept.push(Message::new(kind::FILTERS, Filter::encode_all(&dataset.filters)));
            }
        }
        Self { body, attributes, kept }
    }

    pub fn attribute(&self, name: &str) -> Option<&StoredAttribute> {
        self.attributes.iter().find(|attribute| attribute.name == name.as_bytes())
    }

    pub fn dataset(&self) -> Option<&Dataset> {
        match &self.body {
            Body::Dataset(dataset) => Some(dataset),
            _ => None,
        }
    }

    pub fn dataset_mut(&mut self) -> Option<&mut Dataset> {
        match &mut self.body {
            Body::Dataset(dataset) => Some(dataset),
            _ => None,
        }
    }
}
