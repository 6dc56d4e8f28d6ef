//! `fcoll run`, with shell scripts as ranks.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

fn launcher(ranks: usize, script: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fcoll"));
    command.args(["run", "-n", &ranks.to_string(), "--", "sh", "-c", script]);
    command
}

/// The exit code, the sorted lines of standard output, and standard error.
fn outcome(mut command: Command) -> (Option<i32>, Vec<String>, String) {
    let output = command.output().unwrap();
    let mut lines: Vec<_> = output.stdout.lines().map(Result::unwrap).collect();
    lines.sort();
    (output.status.code(), lines, String::from_utf8(output.stderr).unwrap())
}

/// Starts two ranks, waits for a line from each, and sends the launcher a signal.
fn signalled(script: &str, signal: &str) -> (Child, BufReader<ChildStdout>) {
    let mut child = launcher(2, script).stdout(Stdio::piped()).spawn().unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap());
    assert_eq!(output.by_ref().lines().take(2).count(), 2);
    assert!(Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap().success());
    (child, output)
}

#[test]
fn each_process_is_told_its_place() {
    let (code, lines, _) = outcome(launcher(3, "echo $FCOLL_RANK/$FCOLL_SIZE"));
    assert_eq!((code, lines.join(" ").as_str()), (Some(0), "0/3 1/3 2/3"));
}

#[test]
fn the_failing_rank_is_named_and_its_code_returned() {
    let (code, _, said) = outcome(launcher(3, "[ $FCOLL_RANK != 1 ] || exit 7"));
    assert_eq!((code, said.as_str()), (Some(7), "fcoll: rank 1 failed (exit status: 7)\n"));
}

#[test]
fn ranks_that_outlast_a_killed_one_are_stopped() {
    let (code, _, said) = outcome(launcher(2, "[ $FCOLL_RANK = 0 ] || kill -9 $$; exec sleep 600"));
    assert_eq!(code, Some(137));
    assert_eq!(said, "fcoll: rank 1 failed (signal: 9 (SIGKILL)); rank 0 stopped as a result\n");
}

#[test]
fn signals_are_forwarded() {
    let (mut child, output) =
        signalled("trap 'echo caught; exit' TERM; echo ready; while :; do sleep 0.05; done", "TERM");
    assert_eq!(output.lines().map(Result::unwrap).collect::<Vec<_>>(), ["caught", "caught"]);
    assert!(child.wait().unwrap().success());
}

#[cfg(target_os = "linux")]
#[test]
fn the_ranks_die_with_the_launcher() {
    let (mut child, output) = signalled("echo ready; sleep 2; echo survived", "KILL");
    assert_eq!(output.lines().count(), 0);
    child.wait().unwrap();
}

#[test]
fn a_missing_program_and_a_bad_count_are_explained() {
    let mut missing = Command::new(env!("CARGO_BIN_EXE_fcoll"));
    missing.args(["run", "-n", "2", "./no-such-program", "--its-flag"]);
    for (command, cause) in
        [(missing, "cannot start ./no-such-program"), (launcher(0, "true"), "cannot run 0 processes")]
    {
        let (code, _, said) = outcome(command);
        assert!(code == Some(1) && said.contains(cause), "{said}");
    }
}
