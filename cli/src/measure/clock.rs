//! The rules for the clock and the memory count.

use std::time::Instant;

use anyhow::Result;
use fcoll::Communicator;

use super::system;
use crate::ranks::on_all;

/// What a collective piece of work cost.
#[derive(Clone, Copy)]
pub struct Cost {
    /// From one barrier to the next, on the rank that saw the longest time.
    pub seconds: f64,
    /// The largest growth of a peak resident set. Threads share one, so theirs is divided among them.
    pub extra_mib_per_rank: f64,
}

/// Times `work` on all ranks. With `settle`, free memory in proportion to `payload_bytes` is warmed first.
pub fn timed<T>(
    comm: &Communicator,
    payload_bytes: u64,
    settle: bool,
    work: impl FnOnce() -> Result<T>,
) -> Result<(T, Cost)> {
    let ranks = comm.size() as u64;
    if settle {
        // Room for the page cache and for any implementation's buffers, but not so much that it evicts anything.
        let free_bytes = comm.allreduce(system::free_bytes().unwrap_or(0), u64::min)?;
        system::warm_free_memory((3 * payload_bytes + (512 << 20)).min(free_bytes / 4 * 3) / ranks);
    }
    let sharers = if comm.transport_name() == "threads" { ranks } else { 1 };
    let counts_memory = sharers == 1 || comm.rank() == 0;
    comm.barrier()?;
    let before_kib = counts_memory.then(system::restart_peak_kib).flatten();
    comm.barrier()?;

    let started = Instant::now();
    let outcome = work();
    // Agreeing on the outcome is the closing barrier.
    let value = on_all(comm, outcome)?;
    let seconds = started.elapsed().as_secs_f64();

    let growth_kib = before_kib.and_then(|before| Some(system::peak_kib()?.saturating_sub(before))).unwrap_or(0);
    let (seconds, growth_kib) = comm.allreduce((seconds, growth_kib), |a, b| (a.0.max(b.0), a.1.max(b.1)))?;
    Ok((value, Cost { seconds, extra_mib_per_rank: growth_kib as f64 / 1024.0 / sharers as f64 }))
}
