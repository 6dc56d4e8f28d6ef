//! Checks of point-to-point messages.

use std::time::Duration;
use std::{panic, thread};

use super::helpers::{expect, expect_pattern, pattern, ring, send_pattern};
use crate::Result;
use crate::comm::{Body, Communicator};

pub fn nodes(comm: &Communicator) -> Result<()> {
    let nodes: Vec<_> = (0..comm.size()).map(|rank| comm.node_of(rank)).collect();
    let count = nodes.iter().try_fold(0, |count, &node| (node <= count).then_some(count.max(node + 1)));
    expect("whether nodes are numbered in order", count.is_some(), true)?;
    let mine = (nodes, comm.allows_worker_threads());
    expect("rank 0's view of the job", comm.broadcast(0, mine.clone())?, mine)
}

pub fn lengths(comm: &Communicator) -> Result<()> {
    let (previous, next) = ring(comm);
    let prompt = Body::PROMPT_BYTES;
    for len_bytes in [0, 1, 4095, 4096, 8296, 8297, 40, 41, prompt, prompt + 1, 512 << 10, (3 << 20) + 1, 5] {
        send_pattern(comm, next, 0, comm.rank(), len_bytes)?;
        send_pattern(comm, comm.rank(), 1, 99, len_bytes)?;
        expect_pattern(&comm.receive(Some(previous), 0)?, previous, len_bytes)?;
        expect_pattern(&comm.receive(Some(comm.rank()), 1)?, 99, len_bytes)?;
    }
    Ok(())
}

/// Everybody sends all it has before rank 0 takes any of it, in an order of its own.
pub fn order_and_selection(comm: &Communicator) -> Result<()> {
    const MESSAGES: usize = 30;
    let len_bytes = |index: usize| [10, 40_000, 0, 3000][index % 4];
    for index in 0..MESSAGES {
        for channel in [7, 255] {
            send_pattern(comm, 0, channel, comm.rank() + index + usize::from(channel), len_bytes(index))?;
        }
    }
    comm.barrier()?;
    if comm.rank() == 0 {
        for (source, index) in (0..comm.size()).rev().flat_map(|source| (0..MESSAGES).map(move |i| (source, i))) {
            expect_pattern(&comm.receive(Some(source), 255)?, source + index + 255, len_bytes(index))?;
        }
        let mut taken = vec![0; comm.size()];
        for _ in 0..MESSAGES * comm.size() {
            let message = comm.receive(None, 7)?;
            let index = &mut taken[message.source()];
            expect_pattern(&message, message.source() + *index + 7, len_bytes(*index))?;
            *index += 1;
        }
    }
    expect("whether a message is left over", comm.try_receive(None, 7)?.is_some(), false)
}

/// Short and long messages, which may take different ways, are read while more are being sent.
pub fn stream(comm: &Communicator) -> Result<()> {
    const MESSAGES: u64 = 3000;
    for index in 0..MESSAGES {
        let len_bytes = if index % 7 == 3 || index % 11 == 0 { 9000 } else { 8 };
        match comm.rank() {
            0 if comm.size() > 1 => {
                expect("a message's number", &comm.receive(Some(1), 0)?[..8], &index.to_le_bytes())?
            }
            1 => {
                let mut bytes = vec![0; len_bytes];
                bytes[..8].copy_from_slice(&index.to_le_bytes());
                comm.send(0, 0, bytes.into())?;
            }
            _ => break,
        }
    }
    Ok(())
}

pub fn buffers(comm: &Communicator) -> Result<()> {
    let (previous, next) = ring(comm);
    let mut foreign = Communicator::solo().lend(70_000)?;
    let mut own = comm.lend(70_000)?;
    for buffer in [&mut foreign, &mut own] {
        buffer.copy_from_slice(&pattern(1, 70_000));
        buffer.truncate(50_000);
    }
    [foreign, own, pattern(1, 50_000).into()].into_iter().try_for_each(|buffer| comm.send(next, 0, buffer))?;
    let held = (0..3).map(|_| comm.receive(Some(previous), 0)).collect::<Result<Vec<_>>>()?;
    // A message that is still held must not be lent again.
    for seed in 2..6 {
        send_pattern(comm, next, 0, seed, 70_000)?;
        expect_pattern(&comm.receive(Some(previous), 0)?, seed, 70_000)?;
    }
    held.iter().try_for_each(|message| expect_pattern(message, 1, 50_000))
}

pub fn waiting(comm: &Communicator) -> Result<()> {
    comm.wait(comm.activity(), Some(Duration::ZERO));
    comm.wait(comm.activity(), Some(Duration::from_millis(2)));
    let before = comm.activity();
    comm.send(comm.rank(), 0, vec![1].into())?;
    comm.wait(before, None);
    // Long enough for the others to fall asleep.
    if comm.rank() == 0 {
        thread::sleep(Duration::from_millis(30));
    }
    comm.barrier()
}

pub fn separate_contexts(comm: &Communicator) -> Result<()> {
    let (previous, next) = ring(comm);
    for round in 0..10 {
        let other = comm.duplicate()?;
        send_pattern(comm, next, 0, round, 20)?;
        send_pattern(&other, next, 0, round + 100, 20)?;
        // Never received: they must vanish with their context.
        send_pattern(&other, next, 0, 200, 20)?;
        send_pattern(&other, next, 0, 200, 100_000)?;
        expect_pattern(&other.receive(Some(previous), 0)?, round + 100, 20)?;
        expect_pattern(&comm.receive(Some(previous), 0)?, round, 20)?;
    }
    Ok(())
}

pub fn worker_threads(comm: &Communicator) -> Result<()> {
    if !comm.allows_worker_threads() {
        return Ok(());
    }
    let work = |comm: &Communicator, seed: usize| {
        let (previous, next) = ring(comm);
        (seed..seed + 20).try_for_each(|round| {
            let inner = comm.duplicate()?;
            send_pattern(&inner, next, 0, round, 30_000)?;
            expect_pattern(&inner.receive(Some(previous), 0)?, round, 30_000)?;
            expect("a sum", comm.allreduce(round, |a, b| a + b)?, round * comm.size())
        })
    };
    let other = comm.duplicate()?;
    thread::scope(|scope| {
        let worker = scope.spawn(move || work(&other, 1000));
        work(comm, 0).and(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}
