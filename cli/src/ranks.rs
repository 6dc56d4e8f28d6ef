//! Starts a command's ranks on the transport that the user chose.

use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use clap::ValueEnum;
use fcoll::Communicator;
use fcoll::comm::Launch;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::simulation::{Simulation, SimulationArgs};

/// The default number of ranks is that of the cores, up to this.
const MAX_DEFAULT_RANKS: usize = 16;
/// A simulated cluster has this many unless it is told otherwise.
const DEFAULT_SIMULATED_RANKS: usize = 32;
/// More threads or processes than one machine can start.
pub const MAX_LOCAL_RANKS: usize = 16_384;

/// The flags that say how many ranks there are, and how they talk.
#[derive(clap::Args)]
#[command(next_help_heading = "Ranks")]
pub struct RankArgs {
    /// How many ranks [default: those of the launcher, pattern or map, else the cores, up to 16]
    #[arg(short = 'n', long, value_name = "N")]
    ranks: Option<NonZeroUsize>,
    /// How the ranks run [default: mpi under mpiexec, processes under `fcoll run`, else threads]
    #[arg(long, value_enum)]
    transport: Option<Transport>,
    #[command(flatten)]
    simulation: SimulationArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Transport {
    /// Threads of this process
    Threads,
    /// Processes of this machine, which share memory
    Processes,
    /// The processes that mpiexec started
    Mpi,
}

impl RankArgs {
    /// Runs `body` on every rank. `default_ranks` is the number that the workload needs, if it needs one. `body`
    /// also gets the simulated machine, if the user asked for one.
    pub fn run(
        &self,
        default_ranks: Option<usize>,
        body: impl Fn(Communicator, Option<&Simulation>) -> Result<ExitCode> + Sync,
    ) -> Result<ExitCode> {
        let asked = self.ranks.map(NonZeroUsize::get);
        let ranks = asked.or(default_ranks).or(self.simulation.simulate.then_some(DEFAULT_SIMULATED_RANKS));
        let ranks = ranks.unwrap_or_else(one_per_core);
        if let Some(simulation) = self.simulation.build(ranks)? {
            ensure!(
                Launch::detect() == Launch::Plain,
                "--simulate runs its ranks as threads: start it without a launcher"
            );
            let codes = fcoll::threads::run_on_nodes(ranks, simulation.nodes, |comm| {
                comm.report_deadlocks()?;
                body(comm, Some(&simulation))
            });
            return codes.map(first_failure);
        }
        let body = |comm: Communicator| {
            ensure!(
                asked.is_none_or(|asked| asked == comm.size()),
                "--ranks is {ranks}, but {} were started",
                comm.size()
            );
            body(comm, None)
        };
        match (Launch::detect(), self.transport) {
            (Launch::Plain, Some(Transport::Mpi)) => {
                ensure!(cfg!(feature = "mpi"), "this fcoll was built without MPI: build it with `--features mpi`");
                bail!("--transport mpi needs a launcher, as in `mpiexec -n {ranks} fcoll ...`")
            }
            (Launch::Plain, _) if ranks > MAX_LOCAL_RANKS => {
                bail!("one machine runs at most {MAX_LOCAL_RANKS} ranks, not {ranks}")
            }
            (Launch::Plain, Some(Transport::Processes)) => crate::run::relaunch(ranks),
            (Launch::Plain, _)
            | (Launch::Processes, None | Some(Transport::Processes))
            | (Launch::Mpi, None | Some(Transport::Mpi)) => fcoll::run(ranks, body).map(first_failure),
            (Launch::Processes, _) => bail!("under `fcoll run`, the transport can only be processes"),
            (Launch::Mpi, _) => bail!("under an MPI launcher, the transport can only be mpi"),
        }
    }
}

/// The default number of ranks.
pub fn one_per_core() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_DEFAULT_RANKS))
}

fn first_failure(codes: Vec<ExitCode>) -> ExitCode {
    codes.into_iter().find(|&code| code != ExitCode::SUCCESS).unwrap_or(ExitCode::SUCCESS)
}

/// Rank 0 does `work`, and all ranks get its value or its error.
pub fn on_root<T: Serialize + DeserializeOwned>(comm: &Communicator, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = if comm.rank() == 0 { work().map_err(|error| format!("{error:#}")) } else { Err(String::new()) };
    comm.broadcast(0, outcome)?.map_err(|message| anyhow!(message))
}

/// Makes the error of the lowest rank that has one everybody's.
pub fn on_all<T>(comm: &Communicator, own: Result<T>) -> Result<T> {
    let message = own.as_ref().err().map(|error| format!("{error:#}"));
    comm.allreduce(message, Option::or)?.map_or(own, |message| Err(anyhow!(message)))
}
