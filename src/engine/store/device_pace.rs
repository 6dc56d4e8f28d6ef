//! Whether a file's device is so slow that a program which does not sync is better served by the page cache.

use std::time::Duration;

use crate::engine::policy::SLOW_DEVICE_MARGIN;

/// What this rank's direct writes to one file have cost.
#[derive(Default)]
pub(in crate::engine) struct DevicePace {
    waited: Duration,
    /// How long the page cache would have taken over the same bytes.
    allowed: Duration,
    is_slow: bool,
    expects_sync: bool,
}

impl DevicePace {
    /// Notes a wait for the device, after which it had finished `len_bytes` more.
    pub(super) fn add(&mut self, waited: Duration, len_bytes: usize, cached_bytes_per_second: u64) {
        self.waited += waited;
        self.allowed += Duration::from_secs_f64(len_bytes as f64 / cached_bytes_per_second as f64);
        // The verdict stands, because there will be no more direct writes to judge by.
        self.is_slow |= self.waited > self.allowed + SLOW_DEVICE_MARGIN;
    }

    /// A program that syncs waits for the device in any case, and direct writes spare it the page cache.
    pub(in crate::engine) fn expect_sync(&mut self) {
        self.expects_sync = true;
    }

    pub(in crate::engine) fn favours_page_cache(&self) -> bool {
        self.is_slow && !self.expects_sync
    }
}
