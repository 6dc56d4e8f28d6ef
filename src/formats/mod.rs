//! File formats. [`StoredArray`] is what npy and HDF5 share, and a start for others.

mod allocation;
mod array;
pub(crate) mod format;
#[cfg(feature = "hdf5")]
pub mod hdf5;
mod in_place;
pub(crate) mod netcdf;
#[cfg(feature = "netcdf4")]
pub(crate) mod netcdf4;
pub mod npy;
mod single_file;
pub(crate) mod zarr;

pub use array::StoredArray;

pub use crate::ByteOrder;
