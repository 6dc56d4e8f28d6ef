//! Turns on the one thing that the library prints: the report on ranks that are stuck.

use std::env;
use std::time::Duration;

use super::Communicator;
use super::deadlock::Silence;
use super::roll_call::SUSPICIOUS_WAIT;
use crate::{Error, Result};

const SECONDS_VARIABLE: &str = "FCOLL_DEADLOCK_SECONDS";
/// Over thirty years, yet far from overflowing a point in time.
const MOST_SECONDS: f64 = 1e9;

impl Communicator {
    /// Prints to standard error who waits for whom, once ranks have waited for each other for 30 seconds, or as many as
    /// `FCOLL_DEADLOCK_SECONDS` says. The ranks go on waiting. Without this call, the report is only a `tracing` warning.
    ///
    /// Every rank calls this, and one of them prints. It holds for all the communicators and files that share this
    /// one's transport. [`run`](crate::run) calls it for you.
    ///
    /// # Errors
    /// If the variable is not a number of seconds.
    pub fn report_deadlocks(&self) -> Result<()> {
        self.print_reports(Silence::MeansSlow)
    }

    /// Like [`report_deadlocks`](Self::report_deadlocks), but also names a rank that is awaited for that long and is
    /// not in any call on this transport. This is for programs whose ranks also wait by other means, such as MPI's.
    pub fn report_long_waits(&self) -> Result<()> {
        self.print_reports(Silence::MayMeanStuck)
    }

    /// What a report calls this communicator.
    pub(crate) fn set_name(&self, name: impl ToString) {
        self.0.endpoint.set_name(self.0.id, &name.to_string());
    }

    fn print_reports(&self, silence: Silence) -> Result<()> {
        let suspicious_wait = suspicious_wait().map_err(|error| self.fail(error))?;
        self.0.endpoint.print_reports(suspicious_wait, silence);
        Ok(())
    }
}

fn suspicious_wait() -> Result<Duration> {
    let text = env::var_os(SECONDS_VARIABLE).unwrap_or_default();
    let text = text.to_string_lossy();
    if text.is_empty() {
        return Ok(SUSPICIOUS_WAIT);
    }
    match text.trim().parse::<f64>() {
        Ok(seconds) if seconds > 0.0 => Ok(Duration::from_secs_f64(seconds.min(MOST_SECONDS))),
        _ => Err(Error::invalid(format!("{SECONDS_VARIABLE} must be a number of seconds above 0, not {text:?}"))),
    }
}
