//! Tells one run of a program from the next.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Who saved a pattern, and when. It decides whether the next save adds to the pattern or replaces it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Run {
    pub id: String,
    pub saved_unix_ms: u64,
}

impl Run {
    /// This run, and a time by which this process had started.
    pub fn now() -> (Self, Option<u64>) {
        let saved_unix_ms = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        let start = process_start();
        let process = || format!("{}-{}", std::process::id(), start.map_or(0, |(tick, _)| tick));
        let id = std::env::var("FCOLL_RENDEZVOUS").unwrap_or_else(|_| process());
        (Self { id, saved_unix_ms }, start.map(|(_, age_ms)| saved_unix_ms.saturating_sub(age_ms)))
    }
}

/// The clock tick since boot in which this process started, and the milliseconds since that tick ended.
#[cfg(target_os = "linux")]
fn process_start() -> Option<(u64, u64)> {
    // The start is field 22. Field 2 is the command, which may hold spaces and ends at the last parenthesis.
    let status = std::fs::read_to_string("/proc/self/stat").ok()?;
    let tick = status.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok().filter(|&tick: &u64| tick > 0)?;
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    let uptime_ms = uptime.tv_sec as u64 * 1000 + uptime.tv_nsec as u64 / 1_000_000;
    Some((tick, uptime_ms.saturating_sub((tick + 1) * 1000 / rustix::param::clock_ticks_per_second())))
}

#[cfg(not(target_os = "linux"))]
fn process_start() -> Option<(u64, u64)> {
    None
}
