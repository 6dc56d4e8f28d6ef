//! Datasets in every format, as a user would call them.
#![deny(unsafe_code)]

mod calls;
mod crashes;
mod kill;
mod live;
mod long_steps;
mod model;
mod parts;
#[path = "../model/rig.rs"]
mod rig;
mod support;
mod zarr;
mod zarr_peers;
