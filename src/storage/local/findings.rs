//! What there is to know about the file system that holds an open file.

use crate::storage::Geometry;
use crate::storage::shared::Staleness;

pub(super) struct Findings {
    pub(super) geometry: Geometry,
    /// Whether it is safe to write through a shared mapping.
    pub(super) maps_safely: bool,
    pub(super) staleness: Staleness,
    /// The inode's number, where every node sees the same one.
    pub(super) identity: Option<u64>,
}
