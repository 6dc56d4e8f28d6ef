//! How much of a nonblocking write hides behind a computation.

use std::hint::black_box;
use std::sync::Arc;

use fcoll::{Communicator, File, Result};

use crate::Options;
use crate::timing::*;

/// A chain of dependent arithmetic, whose amount does not depend on the clock.
fn compute(steps: u64) {
    black_box((0..steps).fold(black_box(0.3), |x: f64, _| 3.9 * x * (1.0 - x)));
}

pub fn measure(options: &Options) -> Result<()> {
    let (comm, path) = (Communicator::solo(), &options.file);
    let data: Arc<[u64]> = (0..options.size / 2).collect();
    let write_beside = |steps| {
        seconds_to_create(&comm, path, || {
            let mut file = File::create(&comm, path)?;
            let request = file.start_write_all(data.clone());
            compute(steps);
            request.wait().0?;
            file.sync()?;
            file.close()
        })
    };
    let compute_alone = |steps| {
        seconds(&comm, || {
            compute(steps);
            Ok(())
        })
    };
    const TRIAL_STEPS: u64 = 10_000_000;
    let [write, trial] = medians(options.repeats, || Ok([write_beside(0)?, compute_alone(TRIAL_STEPS)?]))?;
    let steps = (TRIAL_STEPS as f64 * write / trial) as u64;
    let [write, computation, both] =
        medians(options.repeats, || Ok([write_beside(0)?, compute_alone(steps)?, write_beside(steps)?]))?;
    println!(
        "{} MiB: write {write:.3} s, computation {computation:.3} s, overlapped {both:.3} s: {:.2}x the longer",
        size_of_val(&*data) >> 20,
        both / write.max(computation)
    );
    Ok(())
}
