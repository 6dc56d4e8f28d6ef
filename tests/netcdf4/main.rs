//! Datasets in netCDF-4 and HDF5 files: what sets them apart from the other formats.

#[path = "../../src/formats/netcdf4/disk/checksum.rs"]
mod checksum;
mod commits;
mod damage;
mod mutations;
mod peers;
mod schemas;
mod support;
