//! What a file system prefers.

use serde::{Deserialize, Serialize};

use super::Stripes;

/// The sizes and habits of the file system that holds a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// Its name, such as `ext4` or `lustre`.
    pub file_system: String,
    /// Whether all its users share this machine's page cache.
    pub local: bool,
    /// Whether large transfers should bypass the page cache when no hint says otherwise.
    pub direct_by_default: bool,
    /// Its preferred unit of transfer.
    pub block_bytes: u64,
    /// If direct I/O works: the power of two, at least 4,096, that must divide a direct transfer's offset and length.
    pub direct_alignment: Option<u64>,
    /// How the file is spread over storage targets, if it is.
    pub stripes: Option<Stripes>,
}
