//! Starts write-back without holding the writer to the device's pace.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

/// Starting write-back of 1 MiB takes a fraction of this, unless the device's queue is full.
const STALL: Duration = Duration::from_micros(500);
/// Ranges beyond this many are left to the kernel, or to the next sync.
const BACKLOG_RANGES: usize = 4096;

/// The kernel makes whoever starts write-back wait for room in the device's queue. From the first such wait on, a
/// thread does the waiting; until then, a thread would cost more than it saves.
pub(super) struct Writeback {
    shared: Arc<Shared>,
    /// `None` inside if no thread could be had.
    backlog: OnceLock<Option<SyncSender<Range<u64>>>>,
}

struct Shared {
    start: Box<dyn Fn(Range<u64>) + Send + Sync>,
    is_dropped: AtomicBool,
}

impl Writeback {
    pub(super) fn new(start: impl Fn(Range<u64>) + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared { start: Box::new(start), is_dropped: AtomicBool::new(false) });
        Self { shared, backlog: OnceLock::new() }
    }

    pub(super) fn start(&self, range: Range<u64>) {
        if let Some(Some(backlog)) = self.backlog.get() {
            return drop(backlog.try_send(range));
        }
        let began = Instant::now();
        (self.shared.start)(range);
        if began.elapsed() > STALL {
            self.backlog.get_or_init(|| self.spawn());
        }
    }

    fn spawn(&self) -> Option<SyncSender<Range<u64>>> {
        let ((backlog, ranges), shared) = (mpsc::sync_channel(BACKLOG_RANGES), self.shared.clone());
        let serve = move || {
            ranges.iter().take_while(|_| !shared.is_dropped.load(Ordering::Relaxed)).for_each(&shared.start);
        };
        thread::Builder::new().name("fcoll-writeback".into()).spawn(serve).ok().map(|_| backlog)
    }
}

impl Drop for Writeback {
    fn drop(&mut self) {
        // The thread ends after its present range. Joining it would make a close wait for the device.
        self.shared.is_dropped.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_stall_another_thread_starts_the_ranges_in_order() {
        let (started, seen) = mpsc::channel();
        let writeback = Writeback::new(move |range| {
            thread::sleep(2 * STALL);
            started.send((range.start, thread::current().id())).unwrap();
        });
        (0..3).for_each(|start| writeback.start(start..start + 1));
        let seen: Vec<_> = seen.iter().take(3).map(|(start, id)| (start, id == thread::current().id())).collect();
        assert_eq!(seen, [(0, true), (1, false), (2, false)]);
    }
}
