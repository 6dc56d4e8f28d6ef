//! Checkpoints: named arrays and metadata in one checksummed safetensors file per step, committed atomically.
//!
//! ```
//! use fcoll::Grid;
//! use fcoll::checkpoint::{Part, Restore, Series, State};
//! # let directory = tempfile::tempdir()?;
//!
//! fcoll::threads::run(4, |comm| {
//!     let block = Grid::balanced(comm.size(), 2).block(comm.rank(), &[64, 64]);
//!     let part = Part::block(&[64, 64], &block);
//!     let mut field = vec![0.0_f64; 32 * 32];
//!
//!     let mut series = Series::options().keep(2).open(&comm, &directory)?;
//!     let latest = series.latest(|checkpoint| checkpoint.restore(Restore::new().array("field", &part, &mut field)))?;
//!     for step in latest.map_or(0, |latest| latest.step) + 1..=3 {
//!         field.iter_mut().for_each(|cell| *cell += 1.0);
//!         series.save(step, State::new().array("field", &part, &field))?;
//!     }
//!     series.close()
//! })?;
//! # Ok::<(), fcoll::Error>(())
//! ```
//!
//! A call is collective unless it only looks something up, and gives every rank the same verdict.

mod agreement;
mod array;
mod checksums;
mod commit;
mod directory;
mod dtype;
mod foreign;
mod form;
mod header;
mod header_json;
mod plan;
mod reader;
mod restore;
mod series;
mod tensor;

pub use array::{ArrayInfo, Damage};
pub use reader::Checkpoint;
pub use series::{Latest, Series, SeriesOptions};

pub use crate::array::{Part, Restore, State};
