//! The latency of collectives and the throughput of messages, over threads or, under a launcher, processes or MPI.
//!
//! Rank 0 drives criterion, and tells the other ranks what to repeat and how often.

use std::hint::black_box;
use std::time::Instant;

use criterion::{Criterion, Throughput};
use fcoll::comm::Launch;
use fcoll::{Communicator, Result};
use serde_bytes::ByteBuf;

const MESSAGE_BYTES: usize = 512 << 10;

/// Gets a scratch buffer of `MESSAGE_BYTES`.
type Operation = fn(&Communicator, &mut [u8]) -> Result<()>;

const OPERATIONS: [(&str, Operation); 8] = [
    ("agree", |comm, _| comm.agree("sum", 1_u64, |a, b| a + b, black_box).map(drop)),
    ("agree_80B", |comm, _| comm.agree("extents", [u64::MAX; 8], |lower, _| lower, black_box).map(drop)),
    ("agree_4KiB", |comm, scratch| {
        comm.agree("payload", ByteBuf::from(&scratch[..4096]), |_, higher| higher, |last| last.len()).map(drop)
    }),
    ("exclusive_scan", |comm, _| comm.exclusive_scan(1_u64, |a, b| a + b).map(drop)),
    ("allgather", |comm, _| comm.allgather(comm.rank()).map(drop)),
    ("sparse_exchange", |comm, _| comm.sparse_exchange(vec![((comm.rank() + 1) % comm.size(), 1_u64)]).map(drop)),
    ("duplicate", |comm, _| comm.duplicate().map(drop)),
    ("ring_512KiB", pass_along_ring),
];

/// Copies a message in and another out, as packing and unpacking would.
fn pass_along_ring(comm: &Communicator, scratch: &mut [u8]) -> Result<()> {
    let mut buffer = comm.lend(MESSAGE_BYTES)?;
    buffer.copy_from_slice(scratch);
    comm.send((comm.rank() + 1) % comm.size(), 0, buffer)?;
    scratch.copy_from_slice(&comm.receive(Some((comm.rank() + comm.size() - 1) % comm.size()), 0)?);
    Ok(())
}

fn measure(comm: Communicator) -> Result<()> {
    let mut scratch = vec![1; MESSAGE_BYTES];
    let mut repeat = |index: usize, times: u64| (0..times).try_for_each(|_| OPERATIONS[index].1(&comm, &mut scratch));
    if comm.rank() > 0 {
        while let Some((index, times)) = comm.broadcast(0, None::<(usize, u64)>)? {
            repeat(index, times)?;
        }
        return Ok(());
    }
    let mut criterion = Criterion::default().configure_from_args();
    for (index, (name, _)) in OPERATIONS.into_iter().enumerate() {
        let mut group = criterion.benchmark_group(format!("{}/{}", comm.transport_name(), comm.size()));
        if name.starts_with("ring") {
            group.throughput(Throughput::Bytes(MESSAGE_BYTES as u64));
        }
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|times| {
                comm.broadcast(0, Some((index, times))).expect("the ranks are alive");
                let start = Instant::now();
                repeat(index, times).expect("the ranks are alive");
                start.elapsed()
            });
        });
    }
    comm.broadcast(0, None::<(usize, u64)>).map(drop)
}

fn main() -> Result<()> {
    let thread_ranks: &[usize] = if Launch::detect() == Launch::Plain { &[2, 8, 64, 1024] } else { &[1] };
    thread_ranks.iter().try_for_each(|&ranks| fcoll::run(ranks, measure).map(drop))
}
