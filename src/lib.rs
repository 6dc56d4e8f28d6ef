//! Collective parallel I/O: many ranks each hold scattered pieces of one file and write it together.

mod error;
pub use error::{Error, ErrorKind, Result};

mod region;

mod datatype;
pub use datatype::{Datatype, Distribution, Order, Pair, Pieces, Primitive};

mod buffer;
pub use buffer::{Conversion, Element, Field, Hyperslab, IndexMap, Sink, Source};

pub mod storage;

pub mod comm;
pub use comm::{Block, Communicator, Grid, run, threads};

pub use fcoll_strategies as strategies;

mod hints;
pub use hints::{HintEntry, HintSource, Hints, ResolvedHints, format_size, parse_size, read_text};

mod pattern;
pub use pattern::{Declared, Footprint, Pattern, RecordedAccess, RecordedCall, RecordedFile};

mod engine;
pub use engine::{Report, Statistics, Visitor, WindowView};

mod file;
pub use file::{Batch, File, Independent, OpenOptions, Ordered, ReadBatch, Request, SharedPointer, View, WriteBatch};

pub mod formats;

pub mod checkpoint;

#[cfg(doctest)]
#[doc = include_str!("../docs/checkpoints.md")]
struct CheckpointsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/transports.md")]
struct TransportsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/hints.md")]
struct HintsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/buffers.md")]
struct BuffersPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/formats.md")]
struct FormatsPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct EmbeddingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
struct GuidePage;

#[cfg(doctest)]
#[doc = include_str!("../docs/datatypes.md")]
struct DatatypesPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/storage.md")]
struct StoragePage;
