//! The structures of an HDF5 file, as version 3 of the HDF5 File Format Specification defines them.
//!
//! All that libhdf5 1.8 and later writes is read. What is written is the subset that netCDF-4 files use: version 2
//! object headers that hold all their links and attributes, and version 1 B-trees of chunks.

mod attribute;
mod btree1;
mod btree2;
mod bytes;
mod checksum;
mod chunk_arrays;
mod chunk_index;
mod dataspace;
mod datatype;
mod filters;
mod fractal_heap;
mod global_heap;
mod header;
mod layout;
mod links;
mod load;
mod object;
mod reader;
mod save;
mod superblock;

pub(super) use attribute::{AttributeData, MAX_ATTRIBUTE_BYTES, StoredAttribute};
pub(super) use btree1::{CHUNK_NODE_BITS, ChunkKey, ChunkNode};
pub(super) use bytes::{damaged, unsupported};
pub(super) use chunk_index::for_each_chunk;
pub(super) use dataspace::{Dataspace, UNLIMITED};
pub(super) use datatype::{Class, StoredType};
pub(super) use filters::Filter;
pub(super) use layout::{Index, Layout, StoredChunk};
pub(super) use links::{Link, Target};
pub(super) use load::{Loaded, load_objects};
pub(super) use object::{Body, Dataset, Object};
pub(super) use save::encode_objects;
pub(super) use superblock::{Stamp, Superblock};
