//! Ends a run that is over its time or was interrupted, by aborting its file's communicator.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use fcoll::{Communicator, Error};

/// Rare enough not to disturb the run that is being timed.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Runs `work`, which passes each file's communicator to the function that it is given. Also says whether the run was
/// aborted: `limit_seconds` after the first such call, or once `interrupted` was set.
pub fn watch<T>(
    limit_seconds: f64,
    interrupted: &AtomicBool,
    work: impl FnOnce(&dyn Fn(&Communicator)) -> T,
) -> (T, bool) {
    std::thread::scope(|scope| {
        let (announce, opened) = mpsc::channel::<Communicator>();
        let watchdog = scope.spawn(move || {
            let Ok(mut comm) = opened.recv() else { return false };
            let (since, mut aborted) = (Instant::now(), false);
            loop {
                match opened.recv_timeout(LOOK_EVERY) {
                    Ok(next) => comm = next,
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return aborted,
                }
                if since.elapsed().as_secs_f64() > limit_seconds || interrupted.load(Ordering::Relaxed) {
                    comm.abort(Error::invalid("the run was cut short"));
                    aborted = true;
                }
            }
        });
        let result = work(&|comm| drop(announce.send(comm.clone())));
        drop(announce);
        (result, watchdog.join().expect("the watchdog does not panic"))
    })
}
