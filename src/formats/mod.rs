//! File formats, built on the public API alone. [`StoredArray`] is what they share, and a start for others.

mod array;
#[cfg(feature = "hdf5")]
pub mod hdf5;
pub mod npy;

pub use array::{ByteOrder, StoredArray};
