//! Checks that mistakes and departures become errors on every rank.

use serde_bytes::ByteBuf;

use super::helpers::{expect, expect_pattern, pattern, send_pattern};
use crate::comm::{Arrival, Body, Communicator, Tag, Transport};
use crate::{Error, ErrorKind, Result};

fn expect_failure<T>(outcome: Result<T>, kind: ErrorKind) -> Result<Error> {
    let error = outcome.err().ok_or_else(|| Error::new(ErrorKind::Damaged, "a call that must fail succeeded"))?;
    if error.kind() == kind { Ok(error) } else { Err(error) }
}

/// Also shows that the context is still usable.
fn expect_verdict<T>(comm: &Communicator, outcome: Result<T>, kind: ErrorKind) -> Result<Error> {
    let error = expect_failure(outcome, kind)?;
    expect("rank 0's verdict", &comm.broadcast(0, error.clone())?, &error)?;
    Ok(error)
}

pub fn mismatched_calls(comm: &Communicator) -> Result<()> {
    if comm.size() == 1 {
        return Ok(());
    }
    for odd_one in [0, comm.size() - 1] {
        let is_odd = comm.rank() == odd_one;
        let outcome = if is_odd { comm.scan(1, |a, b| a + b).map(drop) } else { comm.barrier() };
        let error = expect_verdict(comm, outcome, ErrorKind::Mismatch)?;
        expect("whether both calls are named", ["`scan`", "`barrier`"].map(|c| error.cause().contains(c)), [true; 2])?;
        expect_verdict(comm, comm.all_succeed(if is_odd { "one" } else { "another" }, Ok(())), ErrorKind::Mismatch)?;
        expect_verdict(comm, comm.broadcast(usize::from(is_odd), 0), ErrorKind::Mismatch)?;
        let outcome = if is_odd { comm.duplicate().map(drop) } else { comm.sparse_exchange(vec![(0, 1)]).map(drop) };
        expect_verdict(comm, outcome, ErrorKind::Mismatch)?;
    }
    Ok(())
}

pub fn bad_arguments(comm: &Communicator) -> Result<()> {
    let (size, last) = (comm.size(), comm.size() - 1);
    let slip = usize::from(comm.rank() == last);
    expect_verdict(comm, comm.gather(size, 0), ErrorKind::InvalidInput)?;
    let outcomes = [
        comm.all_succeed("check", if slip > 0 { Err(Error::invalid("a slip").on_rank(last)) } else { Ok(()) }),
        comm.sparse_exchange(vec![(slip * size, ())]).map(drop),
        comm.all_to_all_v(vec![0; size + slip]).map(drop),
        comm.graph(&[0], Some(&vec![1; 1 + slip])).map(drop),
    ];
    outcomes.into_iter().try_for_each(|outcome| {
        expect("the rank at fault", expect_verdict(comm, outcome, ErrorKind::InvalidInput)?.rank(), Some(last))
    })
}

pub fn abort(comm: &Communicator) -> Result<()> {
    let reason = Error::invalid("enough").on_rank(comm.size() / 2);
    if comm.rank() == comm.size() / 2 {
        comm.abort(reason.clone());
    }
    expect("a receive after an abort", comm.receive(None, 0).err(), Some(reason.clone()))?;
    expect("a barrier after an abort", comm.barrier().err(), Some(reason))
}

/// The abort overtakes the collective's own messages, which have several hops to go.
pub fn abort_after_collective(comm: &Communicator) -> Result<()> {
    for round in 0..10 {
        let context = comm.duplicate()?;
        context.sparse_exchange(vec![(0, ByteBuf::from(pattern(0, round % 2 * 20_000)))])?;
        context.abort(Error::invalid("too late to matter"));
    }
    Ok(())
}

pub fn leaving_a_collective(comm: &Communicator) -> Result<()> {
    for leaver in [0, comm.size() / 2, comm.size() - 1] {
        let context = comm.duplicate()?;
        if comm.rank() != leaver {
            expect("the rank named", expect_failure(context.barrier(), ErrorKind::PeerFailed)?.rank(), Some(leaver))?;
        }
    }
    Ok(())
}

/// Among more than 16 ranks, the two are not neighbours in the tree.
pub fn leaving_after_sending(comm: &Communicator) -> Result<()> {
    let (leaver, reader) = (comm.size() - 1, 1);
    if leaver <= reader {
        return Ok(());
    }
    let context = comm.duplicate()?;
    if comm.rank() == leaver {
        send_pattern(&context, reader, 0, 1, 300_000)?;
    }
    let kept = (comm.rank() != leaver).then_some(context);
    comm.barrier()?;
    if let Some(context) = kept.filter(|_| comm.rank() == reader) {
        expect_pattern(&context.receive(Some(leaver), 0)?, 1, 300_000)?;
        let error = expect_failure(context.receive(Some(leaver), 0), ErrorKind::PeerFailed)?;
        expect("the rank named", error.rank(), Some(leaver))?;
    }
    Ok(())
}

/// Rank 0 sends to everybody and closes without ever polling.
pub fn closing(transport: impl Transport) -> Result<()> {
    const TAG: Tag = Tag::MAX - 1;
    const LEN_BYTES: usize = 100_000;
    if transport.rank() == 0 {
        return (1..transport.size()).try_for_each(|to| transport.send(to, TAG, pattern(to, LEN_BYTES).into()));
    }
    transport.send(0, 0, vec![0].into())?;
    let mut arrivals = Vec::new();
    wait_for(&transport, || transport.poll(&mut arrivals).map(|()| (arrivals.len() >= 2).then_some(())))?;
    arrivals.dedup_by(|later, earlier| matches!((later, earlier), (Arrival::Closed(0), Arrival::Closed(0))));
    let Ok([Arrival::Message { from: 0, tag: TAG, body }, Arrival::Closed(0)]) = <[_; 2]>::try_from(arrivals) else {
        return Err(Error::new(ErrorKind::Damaged, "rank 0's message and then its closing should have arrived"));
    };
    let buffer = match body {
        Body::Here(buffer) => buffer,
        Body::Remote(mut fetch) => wait_for(&transport, || fetch.poll())?,
    };
    expect_pattern(&buffer, transport.rank(), LEN_BYTES)
}

fn wait_for<T>(transport: &impl Transport, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    loop {
        let seen_activity = transport.activity();
        match attempt()? {
            Some(value) => return Ok(value),
            None => transport.wait(seen_activity, None),
        }
    }
}
