//! One recorded call, as a rank made it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::Datatype;
use crate::strategies::Direction;

/// The most calls that are kept of one open file.
pub(crate) const MAX_CALLS: u64 = 1 << 20;

/// One rank's part in one collective call.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RecordedCall {
    /// Whether it wrote or read.
    pub direction: Direction,
    /// The entries that moved at least one byte, in the order of the batch.
    pub accesses: Vec<RecordedAccess>,
    /// The call's fills and visited regions, if it had any.
    pub declared: Option<Declared>,
}

/// Where one entry of a call lay in the file.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RecordedAccess {
    /// Where the tiling of `file_type` starts.
    pub offset_bytes: u64,
    /// A type that names the same bytes as the program's.
    pub file_type: Datatype,
    /// The bytes of the endless tiling that were moved.
    pub stream: Range<u64>,
}

/// The part of the file that a call showed to a visitor or filled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Declared {
    /// The smallest range that holds every region.
    pub range: Range<u64>,
    /// The blocks that had to stay whole.
    pub block_bytes: u64,
}
