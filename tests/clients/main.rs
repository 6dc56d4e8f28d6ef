//! The guide's promises, with the ranks on two clients of a shared file system.
//!
//! The clients are simulated, unless the tests run under one of `scripts/rigs`.

mod bytes;
mod checkpoints;
#[cfg(target_os = "linux")]
mod layouts;
mod locks;
mod names;
mod programs;
#[path = "../model/rig.rs"]
mod rig;
mod site;
