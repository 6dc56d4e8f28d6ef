//! What a format needs from a file, and the formats built on it, all as a user would call them.

#[forbid(unsafe_code)]
mod buffers;
#[cfg(feature = "hdf5")]
mod hdf5;
mod netcdf;
mod netcdf_model;
mod netcdf_peers;
mod nonblocking;
mod npy;
#[path = "../model/particle.rs"]
mod particle;
mod peers;
mod placement;
#[forbid(unsafe_code)]
mod support;
#[cfg(feature = "ndarray")]
mod views;
