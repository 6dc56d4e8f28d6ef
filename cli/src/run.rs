//! `fcoll run`: starts a program's ranks as processes of this machine.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::OnceLock;

use anyhow::Context;
use fcoll::comm::processes::Job;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

const FORWARDED_SIGNALS: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// Linux's `si_code` for a signal that no process sent, such as the terminal's.
const SENT_BY_KERNEL: i32 = 0x80;

static INVOCATION: OnceLock<Invocation> = OnceLock::new();

struct Invocation {
    own_command: Vec<OsString>,
    arguments: Vec<OsString>,
}

/// The arguments of `fcoll run`.
#[derive(clap::Args)]
pub struct Args {
    /// How many processes to start
    #[arg(short = 'n', long)]
    ranks: usize,
    /// The program, which calls `fcoll::run`, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Runs the command.
pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let (program, arguments) = args.command.split_first().context("no program was given")?;
    launch(args.ranks, program, arguments)
}

/// Remembers how the command was started, for [`relaunch`]. An empty `own_command` means this process's executable.
pub fn note_invocation(own_command: Vec<OsString>, arguments: Vec<OsString>) {
    INVOCATION.get_or_init(|| Invocation { own_command, arguments });
}

/// Runs this command again, with the same arguments, as `ranks` processes.
pub fn relaunch(ranks: usize) -> anyhow::Result<ExitCode> {
    let Invocation { own_command, arguments } = INVOCATION.get().context("the command's arguments are not known")?;
    match own_command.split_first() {
        Some((program, first_arguments)) => launch(ranks, program, &[first_arguments, arguments].concat()),
        None => launch(ranks, env::current_exe().context("cannot find this program's file")?.as_os_str(), arguments),
    }
}

/// Runs `ranks` processes to their end, forwarding signals. If any fails, says which and returns its exit code.
fn launch(ranks: usize, program: &OsStr, arguments: &[OsString]) -> anyhow::Result<ExitCode> {
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(FORWARDED_SIGNALS).context("cannot catch signals")?;
    let job = Job::start(ranks, |rank| {
        let mut command = Command::new(program);
        command.args(arguments).stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() });
        command
    })?;
    let failure = job.wait(|job| {
        for signal in signals.pending() {
            // The terminal sends Ctrl-C to the ranks itself, and many programs take a second one as "quit at once".
            if !(matches!(signal.si_signo, SIGINT | SIGQUIT) && signal.si_code == SENT_BY_KERNEL) {
                job.signal(signal.si_signo).expect("the forwarded signals exist");
            }
        }
    })?;
    let Some(failure) = failure else { return Ok(ExitCode::SUCCESS) };
    eprintln!("fcoll: {failure}");
    let status = failure.status();
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
