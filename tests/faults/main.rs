//! The production engine on storage that misbehaves.
//!
//! The ignored tests need a small file system or a limited user; `.ci/storage.sh` provides them.

mod cases;
#[cfg(target_os = "linux")]
mod limits;
mod neighbours;
#[cfg(target_os = "linux")]
mod refused_ring;
mod scenario;
mod schedules;
mod scripted;
mod slow_device;
mod support;
mod sweeps;
mod sync;
