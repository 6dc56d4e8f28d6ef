//! Writes a file with one aggregator on each node, checks it, and shows where the ranks ran and what they stored.
//!
//! `cargo run --example nodes FILE`, or the same executable under `fcoll run` or `mpiexec`.

use std::env;

use fcoll::{Datatype, Error, File, Hints, Result};

const WORDS_PER_RANK: u64 = 3 << 20;

fn main() -> Result<()> {
    let path = env::args_os().nth(1).ok_or_else(|| Error::invalid("give the name of a file to create"))?;
    fcoll::run(4, |comm| {
        let (rank, ranks) = (comm.rank() as u64, comm.size() as u64);
        let nodes = (0..comm.size()).map(|rank| comm.node_of(rank) + 1).fold(0, usize::max);
        let hints = Hints::new().set("num_io_procs", nodes.to_string());
        let mut file = File::options().write(true).create_new(true).hints(hints).open(&comm, &path)?;

        // The ranks take words in turn, and each word holds its position.
        let words: Vec<u64> = (0..WORDS_PER_RANK).map(|turn| turn * ranks + rank).collect();
        file.set_view(8 * rank, &Datatype::of::<u64>().resized(0, 8 * ranks as i64)?)?;
        file.write_all(&words)?;
        let statistics = file.statistics();
        file.close()?;

        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let row =
            format!("{rank} {host} {} {} {}", comm.transport_name(), statistics.bytes_sent, statistics.bytes_stored);
        let Some(rows) = comm.gather(0, row)? else { return Ok(()) };
        println!("rank host transport bytes_sent bytes_stored\n{}", rows.join("\n"));
        let wanted = (0..ranks * WORDS_PER_RANK).flat_map(u64::to_ne_bytes);
        assert!(std::fs::read(&path)?.into_iter().eq(wanted), "the file is wrong");
        println!("every byte is right");
        Ok(())
    })
    .map(drop)
}
