//! The one array model under checkpoints, datasets, npy and HDF5.
//!
//! An array has a shape and an [`ElementType`]. A [`Part`] says which of its elements a rank holds, and any
//! [`Source`](crate::Source) or [`Sink`](crate::Sink) holds them. A [`State`] names the arrays to write, and a
//! [`Restore`] those to read.
//!
//! ```
//! use fcoll::array::{Part, Restore, State};
//! use fcoll::checkpoint::Series;
//! # let directory = tempfile::tempdir()?;
//!
//! fcoll::threads::run(4, |comm| {
//!     let part = Part::balanced(&comm, &[64, 64]).with_ghosts(1);
//!     let mut field = vec![1.0_f64; part.memory_elements() as usize];
//!
//!     let mut series = Series::open(&comm, &directory)?;
//!     series.save(1, State::new().array("field", &part, &field))?;
//!     series.checkpoint(1)?.restore(Restore::new().array("field", &part, &mut field))
//! })?;
//! # Ok::<(), fcoll::Error>(())
//! ```

mod metadata;
mod part;
mod restore;
mod share;
mod state;

pub use half::{bf16, f16};
pub use num_complex::Complex;
pub(crate) use part::Selection;
pub use part::{Part, ToPart};
pub use restore::Restore;
pub(crate) use restore::{Amount, Target, Wanted};
pub(crate) use share::{Entry, Share, cut};
pub use state::State;
pub(crate) use state::{Role, Saved};

pub(crate) use crate::buffer::Misfits;
pub use crate::buffer::{ByteOrder, ElementType};
