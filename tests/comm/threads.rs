//! The thread transport.

use std::sync::{Barrier, Mutex};

use fcoll::comm::conformance;
use fcoll::{Communicator, Error, ErrorKind, Result, threads};

use crate::support::assert_blames;

#[test]
fn conforms() {
    for ranks in [1, 2, 3, 8, 21] {
        let pairs = threads::transports(ranks).into_iter().zip(threads::transports(ranks));
        let supplies: Vec<_> = pairs.map(|(first, second)| Mutex::new(vec![first, second])).collect();
        threads::run(ranks, |comm| conformance::check(|| Ok(supplies[comm.rank()].lock().unwrap().remove(0)))).unwrap();
    }
}

#[test]
fn ranks_fill_pretend_nodes_in_order_and_keep_them_in_a_split() {
    let seen = threads::run_on_nodes(6, 3, |comm| {
        let dealt = comm.split(Some(0), comm.rank() as i64 % 2)?.unwrap();
        Ok::<_, Error>([comm, dealt].map(|comm| Vec::from_iter((0..6).map(|rank| comm.node_of(rank)))))
    });
    assert_eq!(seen.unwrap()[5], [[0, 0, 1, 1, 2, 2], [0, 1, 2, 0, 1, 2]]);
    for nodes in [0, 3] {
        assert_eq!(threads::run_on_nodes(2, nodes, |comm| comm.barrier()).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn run_returns_the_error_that_started_it() {
    for ranks in [2, 40] {
        let outcome = threads::run(ranks, |comm| {
            if comm.rank() == ranks - 1 { Err(Error::invalid("the real cause")) } else { comm.barrier() }
        });
        assert_eq!(outcome.unwrap_err(), Error::invalid("the real cause"));
    }
}

#[test]
fn a_panic_reaches_every_rank_and_the_caller() {
    let seen = Mutex::new(Vec::new());
    let outcome = threads::run(20, |comm| {
        assert_ne!(comm.rank(), 13, "unlucky");
        comm.receive(None, 0).inspect_err(|error| seen.lock().unwrap().push(error.clone()))
    });
    assert_blames(&outcome.unwrap_err(), 13, "unlucky");
    let seen = seen.into_inner().unwrap();
    assert_eq!(seen.len(), 19);
    seen.iter().for_each(|error| assert_blames(error, 13, "panicked"));
}

#[test]
fn a_panic_inside_a_collective_fails_it_though_the_communicator_lives() {
    let errors = threads::run(3, |comm| {
        let caught = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| comm.allreduce(1, |_, _| panic!())));
        assert_eq!(caught.is_err(), comm.rank() == 0);
        Ok::<_, Error>(comm.barrier().unwrap_err())
    });
    errors.unwrap().iter().for_each(|error| assert_blames(error, 0, "panicked"));
}

#[test]
fn a_distant_rank_that_returned_is_noticed() {
    let outcome = threads::run(40, |comm| if comm.rank() == 3 { comm.receive(Some(29), 0).map(drop) } else { Ok(()) });
    assert_blames(&outcome.unwrap_err(), 29, "left");
}

#[test]
fn leaving_is_noticed_while_the_leaver_is_busy_elsewhere() {
    let elsewhere = Barrier::new(40);
    threads::run(40, |comm| {
        let context = comm.duplicate()?;
        match comm.rank() {
            29 => drop(context),
            _ => assert_blames(&context.barrier().unwrap_err(), 29, "left"),
        }
        elsewhere.wait();
        comm.barrier()
    })
    .unwrap();
}

#[test]
fn values_of_different_types_are_an_error() {
    let errors = threads::run(2, |comm| {
        let outcome = if comm.rank() == 0 { comm.allgather(1_u8).map(drop) } else { comm.allgather(1.0_f64).map(drop) };
        Ok::<_, Error>(outcome.unwrap_err().kind())
    });
    assert_eq!(errors.unwrap(), [ErrorKind::Mismatch; 2]);
}

#[test]
fn a_very_long_abort_still_arrives() {
    let outcome = threads::run(2, |comm| {
        if comm.rank() == 0 {
            comm.abort(Error::invalid("é".repeat(100_000)).on_rank(0));
        }
        Ok::<_, Error>(comm.barrier().unwrap_err())
    });
    assert!(outcome.unwrap().iter().all(|error| error.rank() == Some(0) && error.cause().starts_with("ééé")));
}

#[test]
fn impossible_requests_are_errors() {
    for ranks in [0, usize::MAX] {
        assert_eq!(threads::run(ranks, |comm| comm.barrier()).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let calls: [fn(Communicator) -> Result<()>; 4] = [
        |comm| comm.lend(usize::MAX).map(drop),
        |comm| comm.send(1, 0, Vec::new().into()),
        |comm| comm.try_receive(Some(1), 0).map(drop),
        |comm| comm.agree("outer", (), |(), ()| (), |()| comm.barrier())?,
    ];
    for call in calls {
        assert_eq!(call(Communicator::solo()).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn the_last_buffer_freed_is_the_next_lent() {
    let comm = Communicator::solo();
    let [older, newer] = [(); 2].map(|()| comm.lend(500_000).unwrap());
    let address = newer.as_ptr();
    drop((older, newer));
    assert_eq!(comm.lend(499_000).unwrap().as_ptr(), address);
}

#[test]
fn a_context_costs_each_rank_a_logarithm_of_messages() {
    for ranks in [4_usize, 64, 1024] {
        let counts = threads::run(ranks, |comm| {
            let context = comm.duplicate()?;
            let incoming = context.sparse_exchange(vec![((comm.rank() + 7) % ranks, [comm.rank(); 32])])?;
            assert_eq!(incoming[0].1[31], (comm.rank() + 8 * ranks - 7) % ranks);
            drop(context);
            comm.barrier().map(|()| comm.messages_sent())
        });
        let most = counts.unwrap().into_iter().max().unwrap();
        assert!(most <= 8 * u64::from(ranks.ilog2()), "{most} messages from one of {ranks} ranks");
    }
}
