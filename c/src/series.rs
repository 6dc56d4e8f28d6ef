//! A directory of checkpoints.

use std::ffi::{c_char, c_void};
use std::process;
use std::sync::OnceLock;

use fcoll::checkpoint::{Checkpoint, Series};
use fcoll::{Communicator, Result};

use crate::checkpoint::{self, fcoll_checkpoint};
use crate::comm::{check_together, fcoll_comm, open_together};
use crate::handles::{self, Object};
use crate::pointers::{self, Out, natural, or_default, signed};
use crate::restore::fcoll_restore;
use crate::state::{fcoll_state, write_to};
use crate::status::{FCOLL_OK, call, call_back, fcoll_status};

/// The step of the newest checkpoint of a series that has none.
pub const FCOLL_NO_STEP: i64 = -1;

/// The checkpoints of one run: a directory with one file for each saved step.
pub struct fcoll_series {
    series: Series,
    /// The same ranks, for arguments that the series does not get to see.
    comm: Communicator,
    /// One line for each damaged step that the last search for the newest met.
    passed_over: String,
}

impl Object for fcoll_series {
    const NAME: &str = "series";
}

/// How to open a series. Zeros are the defaults.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct fcoll_series_options {
    /// After each save, all but so many of the newest checkpoints are removed. With 0, none ever is.
    pub keep: i64,
    /// Lock, create and remove nothing, for example beside a running simulation.
    pub read_only: bool,
    /// Such as "stripe_size=4M, num_io_procs=8".
    pub hints: *const c_char,
}

/// Restores from a checkpoint that is open until it returns. It returns FCOLL_OK, or the status of the call that
/// failed.
pub type fcoll_restorer =
    Option<unsafe extern "C" fn(checkpoint: *mut fcoll_checkpoint, context: *mut c_void) -> fcoll_status>;

fn with(series: *const fcoll_series, action: impl FnOnce(&mut fcoll_series) -> Result<()>) -> fcoll_status {
    call(|| handles::with(series, action))
}

/// Collective: opens the series in `directory`. A writer creates it if need be. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_series_open(
    comm: *const fcoll_comm,
    directory: *const c_char,
    options: *const fcoll_series_options,
    series: *mut *mut fcoll_series,
) -> fcoll_status {
    let arguments = || {
        let out = Out::for_handle(series, "series")?;
        let given = or_default(options);
        let options = Series::options().read_only(given.read_only).hints(pointers::hints(given.hints)?);
        let options = match natural(given.keep, "keep")? {
            0 => options,
            count => options.keep(count as usize),
        };
        Ok((out, options, pointers::path(directory, "directory")?))
    };
    call(|| {
        open_together(comm, arguments(), |comm, (out, options, directory)| {
            let series = options.open(comm, directory)?;
            out.set(handles::insert(fcoll_series { series, comm: comm.duplicate()?, passed_over: String::new() }));
            Ok(())
        })
    })
}

/// Collective: saves `state` as the checkpoint of `step`. When it returns, the checkpoint survives a power cut.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_series_save(series: *mut fcoll_series, step: i64, state: *mut fcoll_state) -> fcoll_status {
    write_to(series, step, state, |open, step, state| open.series.save(step, state))
}

/// Collective: the same, but it returns once the arrays are copied. The next call on the series gives the verdict.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_series_save_in_background(
    series: *mut fcoll_series,
    step: i64,
    state: *mut fcoll_state,
) -> fcoll_status {
    finish_saves_at_exit();
    write_to(series, step, state, |open, step, state| open.series.save_in_background(step, state))
}

/// A program that ends without closing its series must not lose its last checkpoint unawares. All ranks have begun that
/// save, so it ends whatever their own threads do next.
fn finish_saves_at_exit() {
    static SAVING_PROCESS: OnceLock<u32> = OnceLock::new();
    extern "C" fn at_exit() {
        // A forked child has the handles, but not the threads.
        if SAVING_PROCESS.get() != Some(&process::id()) {
            return;
        }
        let wait = |open: &mut fcoll_series| {
            open.series.wait().inspect_err(|error| eprintln!("fcoll: a series that is still open failed: {error}"))
        };
        let statuses: Vec<_> = handles::idle().into_iter().map(|series| with(series, wait)).collect();
        if statuses.iter().any(|&status| status != FCOLL_OK) {
            fail_the_exit();
        }
    }
    SAVING_PROCESS.get_or_init(|| {
        // SAFETY: the handler has the signature that `atexit` asks for.
        unsafe { libc::atexit(at_exit) };
        process::id()
    });
}

/// Changes the exit code from within a handler of `atexit`.
fn fail_the_exit() -> ! {
    // SAFETY: glibc lets a handler call `exit` again, and goes on with the other handlers, such as the one that flushes
    // Fortran's files. Elsewhere C's streams are flushed, which a null pointer asks for, and the process ends at once.
    unsafe {
        if cfg!(target_env = "gnu") {
            libc::exit(libc::EXIT_FAILURE);
        }
        libc::fflush(std::ptr::null_mut());
        libc::_exit(libc::EXIT_FAILURE)
    }
}

/// Waits for the background save, if there is one, and returns its verdict.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_series_wait(series: *mut fcoll_series) -> fcoll_status {
    with(series, |open| open.series.wait())
}

/// `restore` meets any mistake in `arguments` itself, but only if there is a checkpoint.
unsafe fn latest(
    series: *mut fcoll_series,
    arguments: Result<()>,
    step: *mut i64,
    restore: impl FnMut(&mut Checkpoint) -> Result<()>,
) -> fcoll_status {
    let out = Out::optional(step);
    out.set(FCOLL_NO_STEP);
    with(series, |open| {
        open.passed_over.clear();
        let Some(latest) = open.series.latest(restore)? else { return check_together(&open.comm, arguments) };
        let lines = latest.passed_over.iter().map(|(step, damage)| format!("step {step}: {damage}"));
        open.passed_over = lines.collect::<Vec<_>>().join("\n");
        out.set(signed(latest.step)?);
        Ok(())
    })
}

/// Collective: reads what `restore` names from the newest intact checkpoint, and checks the rest of that. Damaged ones
/// are passed over. `step` becomes its step, or FCOLL_NO_STEP if there is no checkpoint at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_series_latest(
    series: *mut fcoll_series,
    restore: *mut fcoll_restore,
    step: *mut i64,
) -> fcoll_status {
    let restore = fcoll_restore::use_up(restore);
    latest(series, restore.verdict(), step, |checkpoint| checkpoint.restore(restore.to_request()))
}

/// Collective: the same with a callback, which can look at sizes and metadata first. It runs again for an older
/// checkpoint after damage, and must then set everything again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_series_latest_with(
    series: *mut fcoll_series,
    restorer: fcoll_restorer,
    context: *mut c_void,
    step: *mut i64,
) -> fcoll_status {
    let restorer = restorer.ok_or_else(|| pointers::null("restorer"));
    latest(series, restorer.clone().map(drop), step, |checkpoint| {
        let restorer = restorer.clone()?;
        call_back(|| checkpoint::lend(checkpoint, |handle| restorer(handle, context)))
    })
}

/// A line for each damaged checkpoint that the last of those two calls passed over, or "".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_series_passed_over(
    series: *const fcoll_series,
    lines: *mut *const c_char,
) -> fcoll_status {
    with(series, |open| Out::required(lines, "lines").map(|out| out.set_text(&open.passed_over)))
}

/// Collective: the steps that have a file, in ascending order. `count` becomes their number, and `steps` gets the first
/// `capacity` of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_series_steps(
    series: *mut fcoll_series,
    capacity: i64,
    steps: *mut i64,
    count: *mut i64,
) -> fcoll_status {
    with(series, |open| {
        let found = open.series.steps()?;
        Out::required(count, "count")?.set(found.len() as i64);
        let given = found.len().min(natural(capacity, "capacity")? as usize);
        Out::optional(steps).set_naturals(&found[..given])
    })
}

/// Collective: opens the checkpoint of `step`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fcoll_series_checkpoint(
    series: *mut fcoll_series,
    step: i64,
    checkpoint: *mut *mut fcoll_checkpoint,
) -> fcoll_status {
    let out = Out::for_handle(checkpoint, "checkpoint");
    with(series, |open| {
        // Even with a bad argument this rank takes part, so that the others do not wait for it.
        let opened = open.series.checkpoint(step.cast_unsigned());
        natural(step, "step")?;
        out?.set(checkpoint::handle_of(opened?));
        Ok(())
    })
}

/// Collective: waits for the background save, and lets the next writer in. The handle is stale afterwards, even if the
/// call fails.
#[unsafe(no_mangle)]
pub extern "C" fn fcoll_series_close(series: *mut fcoll_series) -> fcoll_status {
    call(|| handles::remove(series)?.series.close())
}
