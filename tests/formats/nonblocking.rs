//! Requests: several outstanding, waited for, polled, awaited, dropped and forgotten.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use fcoll::{Conversion, Datatype, File, Hints, ReadBatch, Sink, Source, WriteBatch};

use crate::support::*;

const WORDS: u32 = 20_000;

/// Ranks 0 and 1 take words in turn.
fn interleave(file: &mut File, rank: usize) -> fcoll::Result<()> {
    file.set_view(4 * rank as u64, &Datatype::of::<u32>().resized(0, 8)?)
}

/// This rank's words of the `part`th call.
fn words(rank: usize, part: u32) -> Vec<u32> {
    (part * WORDS..(part + 1) * WORDS).map(|word| 2 * word + rank as u32).collect()
}

fn holds_parts(parts: u32) -> impl Fn(&[u8]) {
    move |bytes| assert!(numbers::<u32>(bytes).into_iter().eq(0..2 * parts * WORDS))
}

/// Polls again only when woken, so a lost wake-up shows.
fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

#[test]
fn several_requests_run_in_order_and_can_be_waited_for_in_any() {
    let body = |file: &mut File, rank| {
        interleave(file, rank)?;
        let stale = file.start_write_at_all(0, vec![0u32; WORDS as usize]);
        let mut writes: Vec<_> = (0..4).map(|part| (part, file.start_write_all(words(rank, part)))).collect();
        let read = file.start_read_at_all(0, vec![9u32; WORDS as usize]);
        assert_eq!(file.position(), 4 * 4 * u64::from(WORDS));
        assert!(read.wait().1 == words(rank, 0));
        if rank == 1 {
            writes.reverse();
        }
        for (part, request) in writes {
            let (report, buffer) = request.wait();
            assert!(report?.bytes == 4 * u64::from(WORDS) && buffer == words(rank, part));
        }
        stale.wait().0.map(drop)
    };
    for_each_strategy(2, body, holds_parts(4));
}

#[test]
fn requests_keep_their_order_however_each_is_finished() {
    const CALLS: u32 = 400;
    let body = |file: &mut File, rank| {
        interleave(file, rank)?;
        let mut random = fastrand::Rng::with_seed(rank as u64);
        let own = words(rank, 0);
        for part in own.chunks((WORDS / CALLS) as usize) {
            drop(file.start_write_at_all(file.position(), vec![0u32; part.len()]));
            if random.bool() {
                file.finish_requests();
            }
            let request = file.start_write_all(part.to_vec());
            if random.bool() { request.wait() } else { block_on(request) }.0?;
        }
        file.seek(0);
        for part in own.chunks((WORDS / CALLS) as usize) {
            let request = file.start_read_all(vec![0u32; part.len()]);
            assert!(if random.u8(..8) > 0 { request.wait() } else { block_on(request) }.1 == part);
        }
        Ok(())
    };
    for_each_strategy(2, body, holds_parts(1));
}

#[test]
fn a_request_progresses_while_its_caller_only_polls() {
    let body = |file: &mut File, rank| {
        interleave(file, rank)?;
        let comm = file.communicator().duplicate()?;
        // Rank 1 starts only after rank 0's start has returned, which a start that blocks would never do.
        if rank == 1 {
            comm.barrier()?;
        }
        let request = file.start_write_all(words(rank, 0));
        if rank == 0 {
            assert!(!request.is_done());
            comm.barrier()?;
        }
        while !request.is_done() {
            thread::yield_now();
        }
        request.wait().0.map(drop)
    };
    for_each_strategy(2, body, holds_parts(1));
}

#[test]
fn requests_can_be_awaited() {
    let body = |file: &mut File, rank| {
        interleave(file, rank)?;
        block_on(async {
            file.start_write_all(Arc::<[u32]>::from(words(rank, 0))).await.0?;
            let (report, read) = file.start_read_at_all(0, vec![0u32; WORDS as usize + 5]).await;
            assert!(report?.bytes == 4 * u64::from(WORDS) && read == [words(rank, 0), vec![0; 5]].concat());
            Ok(())
        })
    };
    for_each_strategy(2, body, holds_parts(1));
}

#[test]
fn dropped_and_forgotten_requests_still_complete() {
    let body = |file: &mut File, rank| {
        interleave(file, rank)?;
        drop(file.start_write_all(words(rank, 0)));
        std::mem::forget(file.start_write_all(words(rank, 1)));
        drop(file.start_read_at_all(0, vec![0u32; WORDS as usize]));
        file.write_all(&words(rank, 2))?;
        std::mem::forget(file.start_write_all(words(rank, 3)));
        Ok(())
    };
    for_each_strategy(2, body, holds_parts(4));
}

#[test]
fn a_request_outlives_its_dropped_file() {
    let (_guard, path) = scratch();
    run(2, |comm| {
        let mut file = File::create(comm, &path)?;
        interleave(&mut file, comm.rank())?;
        let request = file.start_write_all(words(comm.rank(), 0));
        drop(file);
        request.wait().0
    });
    holds_parts(1)(&std::fs::read(&path).unwrap());
}

#[test]
fn a_request_can_own_a_whole_batch() {
    let body = |file: &mut File, rank| {
        let offset = 28 * rank as u64;
        let write = file.start_write_batch_all([particle(rank as u32)], move |particles| {
            let mut batch = WriteBatch::new();
            batch.push_at(offset, Source::from(particles).converted(Conversion::BigEndian));
            batch
        });
        let read = file.start_read_batch_all([Particle::default(); 2], |particles| {
            let mut batch = ReadBatch::new();
            batch.push_at(0, Sink::from(particles).converted(Conversion::BigEndian));
            batch
        });
        assert_eq!(read.wait().1, [particle(0), particle(1)]);
        write.wait().0.map(drop)
    };
    for_each_strategy(2, body, |bytes| assert_eq!(bytes[28..32], [0, 0, 0, 1]));
}

#[test]
fn a_failure_reaches_every_rank_even_if_nobody_waits() {
    let (_guard, path) = scratch();
    let start = |file: &mut File, rank: usize| file.start_write_at_all([0, u64::MAX][rank], vec![1u8; 8]);
    let waited = verdict(2, |comm| {
        let mut file = create(comm, &path, Hints::new())?;
        let (verdict, buffer) = start(&mut file, comm.rank()).wait();
        assert_eq!(buffer, [1; 8]);
        file.close().expect("the failure was reported already");
        verdict
    });
    let at_close = verdict(2, |comm| {
        let mut file = create(comm, &path, Hints::new())?;
        drop(start(&mut file, comm.rank()));
        file.close()
    });
    assert_eq!(waited.rank(), Some(1));
    assert_mentions(&at_close, waited.cause());
}
