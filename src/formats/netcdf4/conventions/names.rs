//! The names and texts that have a meaning to netCDF and to HDF5's dimension scales.

/// Whose habits a new file follows. Both have netCDF's dimensions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flavour {
    /// Only what the netCDF library can read.
    Netcdf,
    /// Types and attributes as h5py writes them.
    Hdf5,
}

pub const CLASS: &str = "CLASS";
/// The [`CLASS`] of a dimension scale.
pub const SCALE_CLASS: &str = "DIMENSION_SCALE";
pub const SCALE_NAME: &str = "NAME";
/// Starts the [`SCALE_NAME`] of a dimension that has no coordinate.
pub const ONLY_A_DIMENSION: &str = "This is a netCDF dimension but not a netCDF variable.";
/// A dimension's position among all those of the file.
pub const DIMENSION_NUMBER: &str = "_Netcdf4Dimid";
/// The numbers of a variable's dimensions. A scale of several axes needs it, because a scale cannot have scales.
pub const DIMENSION_NUMBERS: &str = "_Netcdf4Coordinates";
/// On the root of a netCDF file, says what wrote it.
pub const PROVENANCE: &str = "_NCProperties";
/// Starts the name of a variable that has the name of a dimension without being its coordinate.
pub const NOT_A_COORDINATE: &str = "_nc4_non_coord_";

/// netCDF has no booleans. xarray stores bytes, and gives them this attribute with this value.
pub const BOOLEAN_MARK: (&str, &str) = ("dtype", "bool");

/// The attributes that netCDF hides from its users on any object.
pub const HIDDEN: [&str; 6] =
    [DIMENSION_NUMBER, DIMENSION_NUMBERS, PROVENANCE, "_nc3_strict", "DIMENSION_LIST", "REFERENCE_LIST"];

/// Every variable carries the names of all its groups, so their length is bounded.
pub const MAX_PATH_BYTES: usize = 4096;

/// The name of what is called `name` in `group`.
pub fn join(group: &str, name: &str) -> String {
    if group.is_empty() { name.into() } else { format!("{group}/{name}") }
}
