//! Locks on paths and on ranges.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::site::{Check, Site, assert_fails};
use crate::storage::OpenMode;

pub(super) const CHECKS: &[Check] = &[("path_locks", path_locks), ("range_locks", range_locks)];

fn path_locks(site: &Site<'_>) -> io::Result<()> {
    site.create("existing", b"kept")?;
    for path in [site.directory.clone(), site.path("new"), site.path("existing")] {
        let held = site.storage.lock(&path)?;
        assert_fails(site.storage.lock(&path), ErrorKind::WouldBlock);
        drop(held);
        site.storage.lock(&path)?;
    }
    assert_eq!(site.contents("existing")?, b"kept");
    assert_fails(site.storage.lock(&site.path("missing/lock")), ErrorKind::NotFound);
    Ok(())
}

fn range_locks(site: &Site<'_>) -> io::Result<()> {
    let (first, second) = (site.create("file", b"")?, site.open("file", OpenMode::UPDATE)?);
    // None of these may wait.
    first.lock_range(0..10, false)?;
    second.lock_range(0..10, false)?;
    first.lock_range(10..30, true)?;
    first.lock_range(35..35, true)?;
    second.lock_range(30..40, true)?;
    first.unlock_range(10..20)?;
    second.lock_range(10..20, true)?;

    let released = AtomicBool::new(false);
    let waited = thread::scope(|scope| {
        let waiter = scope.spawn(|| second.lock_range(29..30, false).map(|()| released.load(Ordering::SeqCst)));
        thread::sleep(Duration::from_millis(20));
        released.store(true, Ordering::SeqCst);
        drop(first);
        waiter.join().expect("the waiter ends")
    })?;
    assert!(waited, "an exclusive lock must hold off another handle, even in the same process");
    second.unlock_range(0..u64::MAX)
}
