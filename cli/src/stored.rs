//! Telling what lies at a path and how large it is, for the commands that take any of fcoll's formats.

use std::fs;
use std::io::Read;
use std::path::Path;

use fcoll::ElementType;
use fcoll::dataset::Format;

const NPY_MAGIC: &[u8] = b"\x93NUMPY";
/// A Zarr store has one of these. Those of version 2 count, so that the error names that version.
const ZARR_DOCUMENTS: [&str; 3] = ["zarr.json", ".zgroup", ".zarray"];

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub enum Stored {
    Dataset,
    Npy,
    Checkpoint,
    Series,
}

impl Stored {
    /// The contents decide. Where they say nothing, the name does, so that opening it gives the most fitting error.
    pub fn at(path: &Path) -> Self {
        if path.is_dir() {
            let is_zarr = ZARR_DOCUMENTS.iter().any(|name| path.join(name).exists());
            return if is_zarr || Format::of_suffix(path).is_some() { Self::Dataset } else { Self::Series };
        }
        let mut start = [0; NPY_MAGIC.len()];
        if path.is_file() && fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() {
            if start == NPY_MAGIC {
                return Self::Npy;
            }
            if Format::of_path(path).is_ok() {
                return Self::Dataset;
            }
        }
        match Format::of_suffix(path) {
            Some(_) => Self::Dataset,
            None if path.extension().is_some_and(|suffix| suffix == "npy") => Self::Npy,
            None => Self::Checkpoint,
        }
    }
}

/// The size of an array. It saturates, because a file can declare any shape.
pub fn bytes_of(element: &ElementType, shape: &[u64]) -> u64 {
    shape.iter().copied().fold(element.size_bytes(), u64::saturating_mul)
}
