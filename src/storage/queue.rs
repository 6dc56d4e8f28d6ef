//! Asynchronous transfers, as a back end sees them.

use std::io;
use std::ops::Range;
use std::time::Duration;

use super::{AlignedBuffer, Direction};

/// One contiguous write or read. It owns its buffer, so nothing can free or touch it while the device is at work.
#[derive(Debug)]
pub struct Transfer {
    /// Write or read.
    pub direction: Direction,
    /// Bypass the page cache. The offset and length are then multiples of
    /// [`direct_alignment`](super::Geometry::direct_alignment), and `range` starts on a multiple of 4,096.
    pub direct: bool,
    /// The memory.
    pub buffer: AlignedBuffer,
    /// The part of the buffer to move.
    pub range: Range<usize>,
    /// Where that part lies in the file.
    pub offset: u64,
    /// The caller's own mark, handed back unchanged.
    pub token: u64,
}

impl Transfer {
    /// The part of the buffer to move.
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.range.clone()]
    }

    /// The part of the buffer to move, for filling.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.buffer[self.range.clone()]
    }
}

/// A transfer handed back, with the number of bytes moved.
pub type Completion = (Transfer, io::Result<usize>);

/// Runs transfers on one file, finishing them in any order.
///
/// Each gets one attempt, which may come back short or fail with `EINTR` or `EAGAIN`. Once a queue has been dropped,
/// none of its transfers may reach the file any more.
pub trait Queue: Send {
    /// The mechanism in use and, if it is a fallback, the reason.
    fn name(&self) -> &str;

    /// Starts a transfer. The caller keeps no more in flight than the depth it asked for.
    fn start(&mut self, transfer: Transfer);

    /// Hands back a finished transfer, waiting at most `wait` for one. It may give up early.
    fn reap(&mut self, wait: Option<Duration>) -> Option<Completion>;
}
