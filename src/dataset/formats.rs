//! The formats of datasets: which one a path has, and the way to its code.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::formats::format::{Access, Opened};
#[cfg(feature = "netcdf4")]
use crate::formats::netcdf4::{self, Flavour};
use crate::formats::{netcdf, zarr};
use crate::schema::Schema;
use crate::storage::{LocalStorage, OpenMode, Storage, read_full_at};
use crate::{Error, ErrorKind, Result};

const HDF5_SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// HDF5's signature is at the start, or after a user block whose length is this or a higher power of two.
const LEAST_USER_BLOCK_BYTES: u64 = 512;

/// How a dataset is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Format {
    /// Zarr version 3: a directory.
    Zarr,
    /// netCDF classic: CDF-5 is written, and CDF-1 and CDF-2 are read as well.
    NetcdfClassic,
    /// netCDF-4. It needs the feature `netcdf4`, which `hdf5` includes.
    Netcdf4,
    /// HDF5. It needs the feature `netcdf4`, which `hdf5` includes.
    Hdf5,
}

impl Format {
    /// The format that a new dataset gets from the suffix of its path: `.zarr`, `.nc`, `.nc4`, `.cdf`, `.h5` or `.hdf5`.
    /// `.nc` means netCDF-4 where that is built in, and otherwise netCDF classic.
    pub fn of_suffix(path: impl AsRef<Path>) -> Option<Self> {
        match path.as_ref().extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "zarr" => Some(Self::Zarr),
            "nc" if cfg!(feature = "netcdf4") => Some(Self::Netcdf4),
            "nc" | "cdf" => Some(Self::NetcdfClassic),
            "nc4" => Some(Self::Netcdf4),
            "h5" | "hdf5" => Some(Self::Hdf5),
            _ => None,
        }
    }

    /// The format of the dataset at `path`, by its first bytes. Any directory is taken for a Zarr store.
    pub fn of_path(path: impl AsRef<Path>) -> Result<Self> {
        Self::of_contents(&LocalStorage::default(), path.as_ref()).map_err(|error| error.in_file(path.as_ref()))
    }

    /// The format of what lies at `path`, whatever its name.
    pub(super) fn of_contents(storage: &dyn Storage, path: &Path) -> Result<Self> {
        if storage.list(path).is_ok() {
            return Ok(Self::Zarr);
        }
        let file = storage.open(path, OpenMode::READ).map_err(|error| Error::io("open the dataset", &error))?;
        let mut offset = 0;
        loop {
            let mut buffer = [0; HDF5_SIGNATURE.len()];
            let read_bytes = read_full_at(&*file, &mut buffer, offset).map_err(|error| Error::io("read", &error))?;
            if offset == 0 && buffer.starts_with(netcdf::MAGIC) {
                return Ok(Self::NetcdfClassic);
            }
            if buffer == HDF5_SIGNATURE {
                let is_named_netcdf = matches!(Self::of_suffix(path), Some(Self::NetcdfClassic | Self::Netcdf4));
                return Ok(if is_named_netcdf { Self::Netcdf4 } else { Self::Hdf5 });
            }
            // A device such as /dev/zero has no end.
            if read_bytes < buffer.len() || offset >= 1 << 40 {
                return Err(Error::new(ErrorKind::Damaged, "it is no Zarr store, netCDF file or HDF5 file"));
            }
            offset = LEAST_USER_BLOCK_BYTES.max(2 * offset);
        }
    }

    pub(super) fn create(self, access: &Access, schema: &Schema) -> Result<Opened> {
        match self {
            Self::Zarr => zarr::create(access, schema),
            Self::NetcdfClassic => netcdf::create(access, schema),
            #[cfg(feature = "netcdf4")]
            Self::Netcdf4 => netcdf4::create(access, schema, Flavour::Netcdf),
            #[cfg(feature = "netcdf4")]
            Self::Hdf5 => netcdf4::create(access, schema, Flavour::Hdf5),
            #[cfg(not(feature = "netcdf4"))]
            Self::Netcdf4 | Self::Hdf5 => Err(self.missing()),
        }
    }

    pub(super) fn open(self, access: &Access, writable: bool) -> Result<Opened> {
        match self {
            Self::Zarr => zarr::open(access, writable),
            Self::NetcdfClassic => netcdf::open(access, writable),
            #[cfg(feature = "netcdf4")]
            Self::Netcdf4 | Self::Hdf5 => netcdf4::open(access, writable),
            #[cfg(not(feature = "netcdf4"))]
            Self::Netcdf4 | Self::Hdf5 => Err(self.missing()),
        }
    }

    #[cfg(not(feature = "netcdf4"))]
    fn missing(self) -> Error {
        Error::new(ErrorKind::Unsupported, format!("{self} needs an fcoll that was built with the feature `hdf5`"))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zarr => "Zarr",
            Self::NetcdfClassic => "netCDF classic",
            Self::Netcdf4 => "netCDF-4",
            Self::Hdf5 => "HDF5",
        })
    }
}
