//! The parts of a schema, and how to look them up.

use serde::{Deserialize, Serialize};

use super::attribute::{Attributes, Numbers};
use crate::{ElementType, Error};

/// The attribute by which netCDF and xarray know which value means "missing".
pub(crate) const FILL_VALUE: &str = "_FillValue";

/// The dimensions, variables, groups and attributes of a dataset.
///
/// Calls such as [`attribute`](Self::attribute) and [`compressed`](Self::compressed) apply to the variable declared
/// last. Building never fails: the first mistake is kept, and creating the dataset reports it on every rank.
///
/// ```
/// use fcoll::dataset::Schema;
///
/// let schema = Schema::new().attribute("title", "a storm")
///     .unlimited("time").dimension("y", 4096).dimension("x", 4096)
///     .variable::<f64>("time", ["time"]).attribute("units", "seconds since 2027-01-01")
///     .variable::<f32>("surface/temperature", ["time", "y", "x"]).attribute("units", "K").compressed();
/// assert_eq!(schema.variables()[1].dimensions(), ["time", "y", "x"]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[must_use]
pub struct Schema {
    pub(crate) attributes: Attributes,
    pub(crate) dimensions: Vec<Dimension>,
    pub(crate) variables: Vec<Variable>,
    /// Every group but the root, each after the group that holds it.
    pub(crate) groups: Vec<Group>,
    pub(crate) unreadable: Vec<Unreadable>,
    pub(crate) subject: Subject,
    pub(crate) error: Option<Error>,
}

/// What the builder's next attribute or setting applies to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Subject {
    #[default]
    Root,
    Group(usize),
    Variable(usize),
}

/// A named axis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dimension {
    /// Where a file has two dimensions of one name, the one in a group is `group/name`.
    pub(crate) name: String,
    /// `None` for the unlimited dimension.
    pub(crate) length: Option<u64>,
}

/// A named array.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable {
    /// With its groups, as in `surface/temperature`.
    pub(crate) name: String,
    pub(crate) element: ElementType,
    /// Whether its elements, which are then `u8`, are characters.
    pub(crate) is_text: bool,
    pub(crate) dimensions: Vec<String>,
    /// The lengths of those dimensions. Only the first can be unlimited.
    pub(crate) lengths: Vec<Option<u64>>,
    pub(crate) attributes: Attributes,
    /// One element of the variable's type. It means "missing" only if the attribute [`FILL_VALUE`] says so too.
    pub(crate) fill: Numbers,
    /// `None` leaves it to [`Variable::chunk_shape`], or means that the file holds the variable in one piece.
    pub(crate) chunks: Option<Vec<u64>>,
    pub(crate) shards: Option<Vec<u64>>,
    pub(crate) compression: Compression,
    pub(crate) checksum: bool,
}

/// A group other than the root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub(crate) name: String,
    pub(crate) attributes: Attributes,
}

/// A variable of an existing file that fcoll cannot read, such as one of records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unreadable {
    /// Its name, with its groups.
    pub name: String,
    /// Why not.
    pub cause: String,
}

/// How a variable's chunks are compressed. netCDF classic has no compression, and stores them as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// The fastest that all of the format's readers have: Blosc with zstd in Zarr, and shuffle with deflate in HDF5.
    Default,
    /// Zstandard, at a level from 1 to 22. HDF5 shuffles first.
    Zstd(i32),
    /// Deflate, at a level from 1 to 9: `gzip` in Zarr. HDF5 shuffles first.
    Deflate(u32),
    /// Blosc's byte shuffle and zstd, at a level from 1 to 9.
    Blosc(u32),
}

impl Schema {
    /// The attributes of the dataset as a whole.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The dimensions.
    pub fn dimensions(&self) -> &[Dimension] {
        &self.dimensions
    }

    /// The dimension along which steps are appended, if there is one.
    pub fn unlimited_dimension(&self) -> Option<&Dimension> {
        self.dimensions.iter().find(|dimension| dimension.length.is_none())
    }

    /// The variables of all groups.
    pub fn variables(&self) -> &[Variable] {
        &self.variables
    }

    /// The variable called `name`.
    pub fn find(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    /// Every group but the root.
    pub fn groups(&self) -> &[Group] {
        &self.groups
    }

    /// The variables of the file that fcoll cannot read, which [`variables`](Self::variables) leaves out.
    pub fn unreadable(&self) -> &[Unreadable] {
        &self.unreadable
    }
}

impl Dimension {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its length, or `None` if it is the unlimited one.
    pub fn length(&self) -> Option<u64> {
        self.length
    }
}

impl Group {
    /// Its name, after those of the groups that hold it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Variable {
    /// A variable with the default settings.
    pub(crate) fn new(name: String, element: ElementType, dimensions: &[&Dimension]) -> Self {
        Self {
            name,
            dimensions: dimensions.iter().map(|dimension| dimension.name.clone()).collect(),
            lengths: dimensions.iter().map(|dimension| dimension.length).collect(),
            attributes: Attributes::default(),
            fill: Numbers::default_fill(&element),
            element,
            is_text: false,
            chunks: None,
            shards: None,
            compression: Compression::None,
            checksum: true,
        }
    }

    /// Its name, after those of its groups: `surface/temperature`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn element(&self) -> &ElementType {
        &self.element
    }

    /// Whether it holds text, as netCDF's `char` does. Its elements are then `u8`.
    pub fn is_text(&self) -> bool {
        self.is_text
    }

    /// The names of its dimensions, the slowest first.
    pub fn dimensions(&self) -> &[String] {
        &self.dimensions
    }

    /// Whether its first dimension is the unlimited one.
    pub fn has_steps(&self) -> bool {
        self.lengths.first() == Some(&None)
    }

    /// Its shape in a dataset of so many steps.
    pub fn shape(&self, steps: u64) -> Vec<u64> {
        self.lengths.iter().map(|length| length.unwrap_or(steps)).collect()
    }

    /// Its attributes.
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// What its elements hold until they are written.
    pub fn fill(&self) -> &Numbers {
        &self.fill
    }

    /// The shape of its chunks, if it was given or the file has chunks.
    pub fn chunks(&self) -> Option<&[u64]> {
        self.chunks.as_deref()
    }

    /// The shape of its shards, if it was given or the file has shards.
    pub fn shards(&self) -> Option<&[u64]> {
        self.shards.as_deref()
    }

    /// How it is compressed. Of a file, the nearest to what that uses.
    pub fn compression(&self) -> Compression {
        self.compression
    }
}

/// The group that holds `name`, which is empty for the root, and the name inside it.
pub(crate) fn split_name(name: &str) -> (&str, &str) {
    name.rsplit_once('/').unwrap_or(("", name))
}
