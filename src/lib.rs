//! Collective parallel I/O: many ranks each hold scattered pieces of one file and write it together.
//!
//! | to | start at |
//! |---|---|
//! | start ranks as threads, processes or under MPI | [`run`], [`threads`], [`Communicator`] |
//! | use all cores from a program without ranks | [`AllCores`] |
//! | write and read a file together | [`File`], [`WriteBatch`] |
//! | say where data lies in the file and in memory | [`Datatype`], [`Grid`], [`IndexMap`], [`Source`] |
//! | say which elements of an array a rank holds | [`array`](mod@array) |
//! | save and restore a simulation | [`checkpoint`] |
//! | append a run's output to Zarr, netCDF or HDF5 | [`dataset`] |
//! | write a chunked format of your own | [`chunks`], [`codec`] |
//! | write npy or HDF5 | [`formats`] |
//! | tune, or plug in a planner or a back end | [`Hints`], [`strategies`], [`storage`] |
//! | build a tool on recorded calls, or on the profile of a run | [`pattern`], [`profile`] |

mod error;
pub use error::{Error, ErrorKind, Result};

mod fork;
mod meter;
mod mutex;
mod pages;
mod region;

mod datatype;
pub use datatype::{Datatype, Distribution, Order, Pair, Pieces, Primitive};

mod buffer;
pub use buffer::{ByteOrder, Conversion, Element, ElementType, Field, Hyperslab, IndexMap, Sink, Source};

pub mod storage;

pub mod comm;
pub use comm::{Block, Communicator, Grid, run, threads};

pub use fcoll_strategies as strategies;

mod hints;
pub use hints::{HintEntry, HintSource, Hints, ResolvedHints, format_size, parse_size, read_text};

pub mod pattern;

pub mod profile;

mod engine;
pub use engine::{
    Forecast, FullWindow, LargestCall, Preview, Report, Statistics, Visitor, WantedWindow, WindowSource, WindowStore,
    WindowView,
};

mod file;
pub use file::{
    Batch, File, Independent, OpenOptions, Ordered, ReadBatch, Request, Router, SharedPointer, View, WriteBatch,
};

pub mod array;

pub mod codec;

pub mod chunks;

mod schema;

pub mod formats;

pub mod dataset;

pub mod checkpoint;

mod all_cores;
pub use all_cores::AllCores;

/// The Rust snippets of the manual run as doctests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident: $path:literal,)*) => { $(#[doc = include_str!($path)] mod $name {})* };
    }
    pages! {
        readme: "../README.md",
        arrays: "../docs/arrays.md",
        buffers: "../docs/buffers.md",
        checkpoints: "../docs/checkpoints.md",
        datasets: "../docs/datasets.md",
        datatypes: "../docs/datatypes.md",
        extending: "../docs/extending.md",
        formats: "../docs/formats.md",
        guide: "../docs/guide.md",
        hints: "../docs/hints.md",
        storage: "../docs/storage.md",
        transports: "../docs/transports.md",
    }
}
