//! The memory side of a transfer: typed slices, selections of them, and conversion on the way to or from the file.

mod convert;
mod element;
mod ends;
mod hyperslab;
mod index_map;
mod memory;
mod signature;
mod sort;
mod split;
mod strided;
#[cfg(test)]
mod tests;
mod transfer;
#[cfg(feature = "ndarray")]
mod views;

pub use convert::Conversion;
pub use element::{Element, Field};
pub use ends::{Sink, Source};
pub use hyperslab::Hyperslab;
pub use index_map::IndexMap;
