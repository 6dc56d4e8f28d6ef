//! What routing asks of a store. A store takes windows, and may finish with them later.

use std::ops::Range;
use std::time::Duration;

use crate::Result;
use crate::engine::coverage::Coverage;
use crate::engine::ranges;
use crate::engine::share::Share;
use crate::storage::{AlignedBuffer, BufferPool};

/// Memory whose first bytes stand for a range of the byte space.
pub(in crate::engine) struct WindowBuffer {
    pub(in crate::engine) bytes: AlignedBuffer,
    pub(in crate::engine) range: Range<u64>,
}

impl WindowBuffer {
    pub(super) fn take(pool: &mut BufferPool, range: Range<u64>) -> Self {
        Self { bytes: pool.take(ranges::len(&range) as usize), range }
    }

    pub(in crate::engine) fn at(&self, range: &Range<u64>) -> &[u8] {
        &self.bytes[ranges::within(range, self.range.start)]
    }

    pub(in crate::engine) fn at_mut(&mut self, range: &Range<u64>) -> &mut [u8] {
        &mut self.bytes[ranges::within(range, self.range.start)]
    }
}

/// A share whose bytes lie one after another in memory.
pub(in crate::engine) struct PackedShare<'a> {
    pub(in crate::engine) share: &'a Share,
    pub(in crate::engine) bytes: &'a [u8],
}

pub(in crate::engine) trait WriteStore {
    /// Whether it can take another window.
    fn has_room(&self) -> bool {
        true
    }

    /// Whether it is still working on some window.
    fn is_busy(&self) -> bool {
        false
    }

    /// Whether it may go on with that work after the call.
    fn outlasts_call(&self) -> bool {
        false
    }

    /// Stores a window that consists of `shares` alone without having it assembled, if that is faster. Returns whether
    /// it did. Where shares overlap, the later wins.
    fn store_in_place(&mut self, _shares: &[PackedShare<'_>]) -> Result<bool> {
        Ok(false)
    }

    /// Memory in which to assemble `window`.
    fn buffer_for(&mut self, window: &Range<u64>) -> WindowBuffer;

    /// Takes back a buffer whose window is not to be stored.
    fn give_back(&mut self, buffer: WindowBuffer);

    /// Takes an assembled window, of which only the bytes in `coverage` were named.
    fn store(&mut self, window: &Range<u64>, buffer: WindowBuffer, coverage: &Coverage) -> Result<()>;

    /// Gets on with its work, waiting at most `wait`, and returns whether something finished.
    fn reap(&mut self, _wait: Option<Duration>) -> Result<bool> {
        Ok(false)
    }
}

/// A window that a store has finished loading.
pub(in crate::engine) struct Loaded {
    pub(in crate::engine) token: u64,
    pub(in crate::engine) buffer: Result<WindowBuffer>,
}

pub(in crate::engine) trait ReadStore {
    /// Whether it can take another window.
    fn has_room(&self) -> bool {
        true
    }

    /// The longest gap between wanted bytes that it would rather load than skip.
    fn gap_bytes(&self) -> u64;

    /// Loads a share straight into the caller's memory, if that is faster. Returns whether it did.
    fn load_in_place(&mut self, _share: &Share, _bytes: &mut [u8]) -> Result<bool> {
        Ok(false)
    }

    /// Loads the ascending `stretches` of `window` at once, or returns `None` and hands them over in a later
    /// [`reap`](Self::reap) under `token`.
    fn load(&mut self, token: u64, window: &Range<u64>, stretches: &[Range<u64>]) -> Option<Result<WindowBuffer>>;

    /// A window that is now loaded, waiting at most `wait` for one.
    fn reap(&mut self, _wait: Option<Duration>) -> Option<Loaded> {
        None
    }

    /// Takes back the buffer of a window that has been handed out.
    fn give_back(&mut self, buffer: WindowBuffer);
}
