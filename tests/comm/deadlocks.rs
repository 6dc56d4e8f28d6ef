//! What is printed when ranks wait for each other.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use fcoll::checkpoint::{Series, State};
use fcoll::comm::processes::Job;
use fcoll::{Communicator, File, Result};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::tempdir;

use crate::support::{this_test, within_a_minute};

const SECONDS: (&str, &str) = ("FCOLL_DEADLOCK_SECONDS", "1");
const HEADING: &str = "fcoll: ranks have waited for each other for 1 s, and go on waiting:";
/// Several roll calls fit into this time, so a report that should not come has its chance.
const SEVERAL_ROLL_CALLS: Duration = Duration::from_millis(2500);

/// Whether this process was started by a test to run its ranks.
fn is_child() -> bool {
    env::var_os(SECONDS.0).is_some()
}

fn read_report(errors: &mut impl BufRead, expected: &[&str]) {
    let lines = errors.lines().map(Result::unwrap).skip_while(|line| !line.starts_with("fcoll:"));
    let report: Vec<_> = within_a_minute(|| lines.take(1 + expected.len()).collect());
    assert_eq!(report[0], HEADING);
    assert_eq!(Vec::from_iter(report[1..].iter().map(|line| line.trim_start())), expected);
}

/// Requires that the command prints this report once, and does not end by itself.
pub fn expect_report(mut command: Command, expected: &[&str]) {
    let directory = tempdir().unwrap();
    let mut child = command.envs([SECONDS]).current_dir(&directory).stderr(Stdio::piped()).spawn().unwrap();
    let mut errors = BufReader::new(child.stderr.take().unwrap());
    let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read_report(&mut errors, expected)));
    thread::sleep(SEVERAL_ROLL_CALLS);
    assert_eq!(child.try_wait().unwrap(), None);
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let mut rest = String::new();
    errors.read_to_string(&mut rest).unwrap();
    child.wait().unwrap();
    assert!(checked.is_ok() && !rest.contains("fcoll:"), "{rest}");
}

/// Rank 1 closes the files in the other order.
pub fn close_in_different_orders(comm: Communicator) -> Result<()> {
    let mut files = [File::create(&comm, "a.dat")?, File::create(&comm, "b.dat")?];
    if comm.rank() == 1 {
        files.reverse();
    }
    files.into_iter().try_for_each(File::close)
}

pub const DIFFERENT_ORDERS: [&str; 2] =
    ["ranks 0, 2 wait for rank 1 in `close` on a.dat", "rank 1 waits for rank 0 in `close` on b.dat"];

#[test]
fn threads_that_close_files_in_different_orders_are_reported_once() {
    if is_child() {
        fcoll::run(3, close_in_different_orders).unwrap();
    }
    expect_report(this_test(), &DIFFERENT_ORDERS);
}

#[test]
fn processes_that_close_files_in_different_orders_are_reported() {
    if is_child() {
        // Not `fcoll::run`: being started by the launcher is enough.
        fcoll::comm::processes::run(close_in_different_orders).unwrap();
    }
    let directory = tempdir().unwrap();
    let (errors, writer) = std::io::pipe().unwrap();
    let job = Job::start(3, |_| {
        let mut command = this_test();
        command.envs([SECONDS]).current_dir(&directory).stderr(writer.try_clone().unwrap());
        command
    });
    let _job = job.unwrap();
    read_report(&mut BufReader::new(errors), &DIFFERENT_ORDERS);
}

#[test]
fn a_skipped_save_is_one_short_report_among_many_ranks() {
    if is_child() {
        let outcome = fcoll::run(100, |comm| {
            let mut series = Series::open(&comm, "run")?;
            if comm.rank() != 37 {
                series.steps()?;
                series.save(1, State::new())?;
            }
            comm.barrier()
        });
        outcome.unwrap();
    }
    let expected = [
        "ranks 0, 1, 2, 3, 4, 5, 6, 7 and 91 more wait for rank 37 in `list a series` on run",
        "rank 37 waits for rank 36 in `barrier` on the main communicator",
    ];
    expect_report(this_test(), &expected);
}

#[test]
fn waits_in_a_request_and_in_a_loop_of_the_programs_own_are_reported() {
    if is_child() {
        let outcome = fcoll::run(2, |comm| {
            let mut file = File::create(&comm, "a.dat")?;
            if comm.rank() == 0 {
                let request = file.start_write_at_all(0, vec![0_u8]);
                file.finish_requests();
                return request.wait().0.map(drop);
            }
            loop {
                let seen_activity = comm.activity();
                comm.try_receive(None, 0)?;
                comm.wait(seen_activity, None);
            }
        });
        outcome.unwrap();
    }
    let expected = [
        "rank 0 waits for rank 1 in `write` on a.dat",
        "rank 1 waits for any rank in `wait for messages` on the main communicator",
    ];
    expect_report(this_test(), &expected);
}

#[test]
fn a_slow_rank_is_waited_for_in_silence() {
    if is_child() {
        let outcome = fcoll::run(4, |comm| {
            if comm.rank() == 2 {
                thread::sleep(SEVERAL_ROLL_CALLS);
            }
            comm.barrier()
        });
        return drop(outcome.unwrap());
    }
    let output = this_test().envs([SECONDS]).output().unwrap();
    assert_eq!((output.status.success(), String::from_utf8_lossy(&output.stderr)), (true, "".into()));
}

#[test]
fn a_bad_number_of_seconds_is_an_error() {
    if is_child() {
        return assert!(fcoll::run(2, |comm| comm.barrier()).unwrap_err().cause().contains(SECONDS.0));
    }
    for text in ["soon", "0", "-1", "NaN"] {
        assert!(this_test().env(SECONDS.0, text).status().unwrap().success());
    }
}
