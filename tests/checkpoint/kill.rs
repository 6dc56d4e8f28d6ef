//! `kill -9` at random moments of saving. `CHECKPOINT_KILLS` sets how many.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, thread};

use fcoll::checkpoint::Series;
use tempfile::tempdir;

use crate::simulation::{Simulation, resume};
use crate::{names_in, on_ranks};

/// In the victim, which is this same test started again: "SEED DIRECTORY".
const VICTIM: &str = "CHECKPOINT_VICTIM";
const TEST: &str = "kill::a_killed_writer_leaves_its_last_reported_checkpoint_or_the_next";

/// Resumes and saves step after step, printing each once it is durable. It ends by itself should nobody listen.
fn save_until_killed(seed: u64, directory: &Path) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (ranks, keep, in_background) = (random.usize(1..=4), random.usize(1..=2), random.bool());
    on_ranks(ranks, |comm| {
        let (mut series, mut simulation) = (Series::options().keep(keep).open(comm, directory)?, Simulation::new(comm));
        // The first save replaces the checkpoint from which it resumed.
        for step in simulation.resume(&mut series)?.map_or(1, |latest| latest.step).. {
            match in_background {
                true => series.save_in_background(step, simulation.at(step)).and_then(|()| series.wait())?,
                false => series.save(step, simulation.at(step))?,
            }
            if comm.rank() == 0 {
                println!("\nsaved {step}");
            }
        }
        Ok(())
    });
}

#[test]
fn a_killed_writer_leaves_its_last_reported_checkpoint_or_the_next() {
    if let Ok(order) = env::var(VICTIM) {
        let (seed, directory) = order.split_once(' ').unwrap();
        return save_until_killed(seed.parse().unwrap(), directory.as_ref());
    }
    let kills: u64 = env::var("CHECKPOINT_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let directory = tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(9);
    let (mut unfinished, mut unreported) = (0, 0);
    for seed in 0..kills {
        let mut victim = Command::new(env::current_exe().unwrap())
            .args(["--exact", TEST, "--nocapture"])
            .env(VICTIM, format!("{seed} {}", directory.path().display()))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(victim.stdout.take().unwrap()).lines();
        let mut reports = lines.filter_map(|line| line.unwrap().strip_prefix("saved ")?.parse::<u64>().ok());
        // Timing one save spreads the kills over all its phases, however fast the machine is.
        reports.next().expect("a first save");
        let start = Instant::now();
        let second = reports.next().expect("a second save");
        thread::sleep(start.elapsed().mul_f64(2.0 * random.f64()));
        victim.kill().unwrap();
        assert_eq!(victim.wait().unwrap().signal(), Some(libc::SIGKILL));
        let reported = reports.last().unwrap_or(second);

        let has_partial = || names_in(directory.path()).iter().any(|name| name.ends_with(".partial"));
        unfinished += u64::from(has_partial());
        let resumed = on_ranks(random.usize(1..=3), |comm| resume(comm, &mut Series::open(comm, &directory)?));
        let (step, passed_over) = resumed[0].clone().unwrap();
        assert!((reported..=reported + 1).contains(&step), "kill {seed}: reported {reported}, resumed from {step}");
        assert!(passed_over.is_empty() && !has_partial(), "kill {seed}: {:?}", names_in(directory.path()));
        unreported += step - reported;
    }
    println!("{kills} kills: {unfinished} left a temporary file, {unreported} came between a commit and its report");
}
