//! Planners for fcoll: who moves which window of a file, and when.
//!
//! A [`Strategy`] is a pure function. From the [`Facts`] of one collective call and a description of the [`Machine`]
//! it makes a [`Bid`] and, if chosen, a [`Plan`]. It does no I/O and never communicates: every rank computes the same
//! plan by itself, and one engine runs it.
//!
//! ```
//! use fcoll_strategies::{Direction, Facts, Machine, Registry, Settings};
//!
//! const MIB: u64 = 1 << 20;
//! let facts = Facts {
//!     direction: Direction::Write,
//!     range: 0..64 * MIB,
//!     bytes: 64 * MIB,
//!     pieces: 8 * MIB,
//!     active_ranks: 4,
//!     largest_rank_bytes: 16 * MIB,
//!     disjoint: false,
//!     block_bytes: None,
//! };
//! let machine = Machine { nodes: vec![0; 4], cores: 4, local: true, block_bytes: 4096, stripes: None };
//! let (registry, settings) = (Registry::default(), Settings::default());
//!
//! let plan = registry.choose(Some("ylib"), &facts, &machine, &settings)?.plan(&facts, &machine, &settings);
//! let window = plan.window_at(5 * MIB + 17);
//! assert_eq!((window.range, window.aggregator, window.step), (5 * MIB..6 * MIB, 1, 1));
//! # Ok::<(), String>(())
//! ```

#![forbid(unsafe_code)]

mod block_cyclic;
mod facts;
mod individual;
mod parameter;
mod placement;
pub mod ranges;
mod registry;
mod strategy;
mod two_phase;
mod ylib;

pub use block_cyclic::{AUTOMATIC_CYCLE, BlockCyclic, MAX_WINDOW_BYTES, WINDOW_BYTES};
pub use facts::{Direction, Facts, Machine, Stripes};
pub use individual::Individual;
pub use parameter::{BLOCKS_PER_CYCLE, NUM_IO_PROCS, PRIORITY, Parameter, STRIPE_SIZE, Settings, Unit};
pub use registry::Registry;
pub use strategy::{Bid, Plan, Strategy, Window};
pub use two_phase::TwoPhase;
pub use ylib::Ylib;
