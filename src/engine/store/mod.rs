//! What becomes of a window: a range of a file, or whatever a format makes of it.

mod access;
mod caller;
mod device_pace;
mod file_reads;
mod file_writes;
mod scatter;
mod seam;
mod slow_holes;

pub(super) use access::FileAccess;
pub(super) use caller::{CallerReads, CallerWrites};
pub use caller::{FullWindow, WantedWindow, WindowSource, WindowStore};
pub(super) use file_reads::FileReads;
pub(super) use file_writes::FileWrites;
pub(super) use seam::{Loaded, PackedShare, ReadStore, WindowBuffer, WriteStore};
pub(super) use slow_holes::SlowHoles;
