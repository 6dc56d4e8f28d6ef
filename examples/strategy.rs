//! A strategy of your own: the last few ranks act as I/O servers and do all the writing.
//!
//! ```sh
//! cargo run --example strategy
//! FCOLL_SERVERS=1 cargo run --example strategy          # its parameter is a hint like any other
//! FCOLL_STRATEGY=ylib cargo run --example strategy
//! ```

use fcoll::strategies::{
    Bid, BlockCyclic, Facts, Machine, PRIORITY, Parameter, Plan, Settings, Strategy, Unit, WINDOW_BYTES,
};
use fcoll::{Datatype, File, Hints};

const RANKS: usize = 6;
const COMPUTING_RANKS: usize = 4;
const WORDS_PER_RANK: usize = 1 << 17;

const SERVERS: Parameter = Parameter {
    name: "servers",
    unit: Unit::Count,
    default: Some(2),
    allowed: 1..=1024,
    help: "how many of the last ranks do the I/O",
};

struct IoServers;

impl IoServers {
    fn count(&self, machine: &Machine, settings: &Settings) -> usize {
        settings.get(self.name(), &SERVERS).map_or(1, |servers| servers as usize).min(machine.ranks())
    }
}

impl Strategy for IoServers {
    fn name(&self) -> &'static str {
        "io_servers"
    }

    fn parameters(&self) -> &[Parameter] {
        &[PRIORITY, SERVERS]
    }

    fn bid(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Bid {
        if machine.ranks() - facts.active_ranks >= self.count(machine, settings) {
            Bid::Offer(95, "enough ranks have no data of their own")
        } else {
            Bid::Decline("too few ranks are idle")
        }
    }

    fn plan(&self, facts: &Facts, machine: &Machine, settings: &Settings) -> Box<dyn Plan> {
        let servers = (machine.ranks() - self.count(machine, settings)..machine.ranks()).collect();
        Box::new(BlockCyclic::stripes(facts, machine, servers, WINDOW_BYTES, 4))
    }
}

fn main() -> fcoll::Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("words");

    let lines = fcoll::threads::run(RANKS, |comm| -> fcoll::Result<String> {
        let hints = Hints::new().register(IoServers);
        let mut file = File::options().write(true).create(true).hints(hints).open(&comm, &path)?;
        // The computing ranks take turns with one word each, so that word k of the file is k.
        let count = if comm.rank() < COMPUTING_RANKS { WORDS_PER_RANK } else { 0 };
        let words: Vec<u64> = (comm.rank() as u64..).step_by(COMPUTING_RANKS).take(count).collect();
        file.set_view(8 * comm.rank() as u64, &Datatype::of::<u64>().resized(0, 8 * COMPUTING_RANKS as i64)?)?;
        let report = file.write_all(&words)?;
        let stored = file.statistics().bytes_stored;
        file.close()?;
        Ok(format!("rank {} had {} bytes and stored {stored} ({})", comm.rank(), report.bytes, report.strategy))
    })?;
    println!("{}", lines.join("\n"));

    let expected: Vec<u8> = (0..(COMPUTING_RANKS * WORDS_PER_RANK) as u64).flat_map(u64::to_ne_bytes).collect();
    assert!(std::fs::read(&path)? == expected, "the file differs from what the ranks wrote");
    println!("every byte is in its place");
    Ok(())
}
