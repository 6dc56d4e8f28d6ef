//! From a schema to HDF5 objects and back, by netCDF-4's conventions: a dimension is a dataset that is marked as a
//! *dimension scale*, and a variable lists the scale of each of its axes.

mod attributes;
mod describe;
mod dimensions;
mod interpret;
mod names;

pub(super) use describe::describe;
pub(super) use interpret::{Contents, Description, StoredVariable, interpret};
pub(crate) use names::Flavour;
