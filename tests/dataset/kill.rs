//! `kill -9` at random moments of creating, appending and cutting back. `DATASET_KILLS` sets how many in each format.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use fastrand::Rng;
use fcoll::dataset::{Dataset, Format, Part, Restore, Schema, State};
use fcoll::{Block, Communicator, Grid, Result};

use crate::support::{FORMATS, directory, run, whole};

/// In the victim, which is this same test started again: "FORMAT KILL PATH", with the format's position in `FORMATS`.
const VICTIM: &str = "DATASET_VICTIM";
const TEST: &str = "kill::a_killed_writer_loses_no_synced_step_and_leaves_no_half_one";
/// After so many kills the next victim starts a new dataset.
const KILLS_PER_DATASET: u64 = 5;
/// A victim that has so many steps cuts some away, which keeps checking them quick.
const MOST_STEPS: u64 = 5;
/// A victim that took longer than this to sync twice was held up, and says nothing about the next.
const SLOWEST_PACE: Duration = Duration::from_secs(3);

/// The shapes of the two fields. Now and then the plain one is large enough to bypass the page cache.
fn fields(kill: u64) -> [(&'static str, [u64; 2]); 2] {
    let is_large = kill / KILLS_PER_DATASET % 10 == 9;
    [("packed", [23, 41]), ("plain", if is_large { [520, 1031] } else { [61, 67] })]
}

fn schema(kill: u64) -> Schema {
    let [(packed, [rows, columns]), (plain, [height, width])] = fields(kill);
    let schema = Schema::new().unlimited("time").dimension("y", rows).dimension("x", columns);
    let schema = schema.dimension("v", height).dimension("u", width).variable::<f64>("stamp", ["time"]);
    let schema = schema.variable::<f64>(packed, ["time", "y", "x"]).chunks([2, 8, 16]).compressed();
    schema.variable::<f64>(plain, ["time", "v", "u"])
}

/// This rank's part of a field. No two appends have the same `stamp`.
fn own_part(comm: &Communicator, shape: [u64; 2], stamp: u64) -> (Part, Vec<f64>) {
    let block = Grid::balanced(comm.size(), 2).block(comm.rank(), &shape);
    let Block { start, shape: own } = &block;
    let row = |y| (start[1]..start[1] + own[1]).map(move |x| ((stamp << 20) + y * shape[1] + x) as f64);
    (Part::block(&shape, &block), (start[0]..start[0] + own[0]).flat_map(row).collect())
}

/// Says what it is about to do, and what is durable. It ends by itself should nobody listen.
fn write_until_killed(comm: &Communicator, format: Format, kill: u64, path: &Path) -> Result<()> {
    let say =
        |what: &str, steps: u64, stamp: u64| (comm.rank() == 0).then(|| println!("\nvictim {what} {steps} {stamp}"));
    let mut random = Rng::with_seed(kill);
    say("opening", 0, 0);
    let mut dataset = Dataset::options().format(format).open_or_create(comm, path, &schema(kill))?;
    for stamp in kill << 16.. {
        if dataset.steps() >= MOST_STEPS {
            let kept = random.u64(..MOST_STEPS);
            say("cutting", kept, 0);
            dataset.truncate(kept)?;
        }
        say("appending", dataset.steps(), stamp);
        let own = fields(kill).map(|(name, shape)| (name, own_part(comm, shape, stamp)));
        let state = State::new().value("stamp", &stamp);
        let state = own.iter().fold(state, |state, (name, (part, values))| state.array(*name, part, values));
        if random.bool() { dataset.append(state) } else { dataset.append_in_background(state) }?;
        if random.u8(..4) > 0 {
            dataset.sync()?;
            say("synced", dataset.steps(), 0);
        }
    }
    Ok(())
}

/// What the victims of one dataset have said.
#[derive(Default)]
struct Record {
    /// That of each step which the dataset may have.
    stamps: Vec<u64>,
    /// How many it must have, once it must exist.
    promised: Option<u64>,
}

impl Record {
    /// Returns whether the line reports a sync.
    fn note(&mut self, line: &str) -> bool {
        let ["victim", what, steps, stamp] = line.split(' ').collect::<Vec<_>>()[..] else { return false };
        let steps: u64 = steps.parse().unwrap();
        match what {
            "appending" => {
                self.stamps.truncate(steps as usize);
                self.stamps.push(stamp.parse().unwrap());
                self.promised.get_or_insert(0);
            }
            "cutting" => self.promised = self.promised.min(Some(steps)),
            "synced" => self.promised = Some(steps),
            _ => {}
        }
        what == "synced"
    }
}

/// Starts a victim and kills it. `pace` is how long the last one took from opening to its second sync.
fn start_and_kill(order: String, random: &mut Rng, record: &mut Record, pace: &mut Option<Duration>) {
    let mut command = Command::new(env::current_exe().unwrap());
    let command = command.args(["--exact", TEST, "--nocapture"]).env(VICTIM, order).stdout(Stdio::piped());
    let mut victim = command.spawn().unwrap();
    let mut lines = BufReader::new(victim.stdout.take().unwrap()).lines().map(|line| line.unwrap());
    lines.find(|line| line.starts_with("victim opening")).expect("the victim starts");
    // Timing a victim spreads the kills over all its phases, however fast the machine is.
    if pace.is_none() || random.u8(..3) > 0 {
        let start = Instant::now();
        lines.by_ref().filter(|line| record.note(line)).nth(1).expect("the victim syncs twice");
        *pace = Some(start.elapsed().min(SLOWEST_PACE));
    }
    thread::sleep(pace.unwrap().mul_f64(random.f64()));
    victim.kill().unwrap();
    assert_eq!(victim.wait().unwrap().signal(), Some(libc::SIGKILL));
    lines.for_each(|line| _ = record.note(&line));
}

/// Returns the number of steps.
fn check(comm: &Communicator, path: &Path, kill: u64, record: &Record) -> Result<u64> {
    let mut dataset = Dataset::open(comm, path)?;
    let steps = dataset.steps();
    assert!(Some(steps) >= record.promised, "{steps} steps are left of {:?}", record.promised);
    let stamps: Vec<u64> = whole(&mut dataset, "stamp").into_iter().map(|stamp| stamp as u64).collect();
    assert!(record.stamps.starts_with(&stamps), "{stamps:?} are not the first of {:?}", record.stamps);
    for (step, &stamp) in (0..).zip(&stamps) {
        for (name, shape) in fields(kill) {
            let (part, expected) = own_part(comm, shape, stamp);
            let mut values = vec![0.0; expected.len()];
            dataset.read_at(step, Restore::new().array(name, &part, &mut values))?;
            assert!(values == expected, "step {step} of {name} is wrong");
        }
    }
    dataset.close().map(|()| steps)
}

#[test]
fn a_killed_writer_loses_no_synced_step_and_leaves_no_half_one() {
    if let Ok(order) = env::var(VICTIM) {
        let [format, kill, path] = order.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{order}") };
        let (format, kill) = (FORMATS[format.parse::<usize>().unwrap()], kill.parse::<u64>().unwrap());
        run(1 + kill as usize % 4, |comm| write_until_killed(comm, format, kill, path.as_ref()));
        return;
    }
    let kills: u64 = env::var("DATASET_KILLS").map_or(10, |kills| kills.parse().unwrap());
    let mut random = Rng::with_seed(14);
    for (position, format) in FORMATS.iter().enumerate() {
        let directory = directory();
        let (mut record, mut pace) = (Record::default(), None);
        let (mut uncreated, mut unsynced, mut unreported) = (0, 0, 0);
        for kill in 0..kills {
            println!("kill {kill} in {format}");
            let path = directory.path().join(format!("run-{}", kill / KILLS_PER_DATASET));
            if kill % KILLS_PER_DATASET == 0 {
                record = Record::default();
            }
            start_and_kill(format!("{position} {kill} {}", path.display()), &mut random, &mut record, &mut pace);
            if record.promised.is_none() && !path.exists() {
                uncreated += 1;
                continue;
            }
            let steps = run(random.usize(1..=3), |comm| check(comm, &path, kill, &record))[0];
            unsynced += u64::from(steps < record.stamps.len() as u64);
            unreported += u64::from(steps > record.promised.unwrap_or(0));
            record.stamps.truncate(steps as usize);
            record.promised = Some(steps);
        }
        println!("{kills} kills in {format}: {uncreated} before it was created, {unsynced} with unsynced steps lost,");
        println!("and {unreported} with more steps than were promised");
    }
}
