//! Relays on pretend nodes: how many messages cross between nodes, and that no failure leaves a rank waiting.
//!
//! The model tests and the schedules of faults run with relays too.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fcoll::comm::threads::{self, ThreadTransport};
use fcoll::comm::{Arrival, Buffer, Tag, Transport};
use fcoll::storage::simulated::{Cluster, SimulatedStorage, StripedStorage};
use fcoll::{Communicator, Datatype, Error, ErrorKind, File, Hints, Result};

use crate::harness::{Scratch, abort_on_hang, assert_same_bytes, hints};

const RECORD_BYTES: usize = 40;
/// Each record reaches this far into the next rank's.
const OVERLAP_BYTES: usize = 8;

/// The ranks take turns with records that overlap, so the result shows who won.
#[derive(Clone, Copy)]
struct Records {
    ranks: usize,
    per_rank: usize,
}

impl Records {
    fn set_view(self, file: &mut File) -> Result<()> {
        let record = Datatype::byte().contiguous((RECORD_BYTES + OVERLAP_BYTES) as u64)?;
        let rank = file.communicator().rank();
        file.set_view((rank * RECORD_BYTES) as u64, &record.resized(0, (self.ranks * RECORD_BYTES) as i64)?)
    }

    fn offsets(self, rank: usize) -> impl Iterator<Item = usize> {
        (0..self.per_rank).map(move |turn| (turn * self.ranks + rank) * RECORD_BYTES)
    }

    fn record(rank: usize) -> Vec<u8> {
        (rank as u16).to_le_bytes().repeat((RECORD_BYTES + OVERLAP_BYTES) / 2)
    }

    fn expected_file(self) -> Vec<u8> {
        let mut file = vec![0; self.ranks * self.per_rank * RECORD_BYTES + OVERLAP_BYTES];
        for rank in 0..self.ranks {
            let record = Self::record(rank);
            self.offsets(rank).for_each(|offset| file[offset..][..record.len()].copy_from_slice(&record));
        }
        file
    }

    /// Writes this rank's records, reads them back, and compares them with the file that is `expected`.
    fn write_and_read(self, file: &mut File, expected: &[u8]) -> Result<()> {
        let rank = file.communicator().rank();
        self.set_view(file)?;
        let mut data = Self::record(rank).repeat(self.per_rank);
        file.write_at_all(0, &data)?;
        data.fill(0xEE);
        file.read_at_all(0, &mut data)?;
        for (offset, record) in self.offsets(rank).zip(data.chunks(RECORD_BYTES + OVERLAP_BYTES)) {
            assert_same_bytes(record, &expected[offset..][..record.len()], "a record that was read");
        }
        Ok(())
    }
}

/// The most messages from other nodes that any aggregator got for one window of a striped file.
fn most_remote_messages(records: Records, nodes: usize, hints: Hints) -> usize {
    let _watch = abort_on_hang();
    let mut cluster = Cluster::default();
    cluster.latency = Duration::ZERO;
    let disk = SimulatedStorage::new(0);
    let storage = StripedStorage::new(cluster, Arc::new(disk.clone())).unwrap();
    let expected = records.expected_file();
    let counts = threads::run_on_nodes(records.ranks, nodes, |comm| {
        let node = Arc::new(storage.on_node(comm.node_of(comm.rank())));
        let options = File::options().read(true).write(true).create(true).hints(hints.clone()).storage(node);
        let mut file = options.open(&comm, "file")?;
        records.write_and_read(&mut file, &expected)?;
        let count = file.statistics().most_remote_messages;
        file.close().map(|()| count)
    });
    assert_same_bytes(&disk.contents("file").unwrap(), &expected, "the file");
    counts.unwrap().into_iter().max().unwrap()
}

#[test]
fn among_1024_ranks_on_16_nodes_an_aggregator_hears_from_nodes_and_not_from_ranks() {
    let records = Records { ranks: 1024, per_rank: 100 };
    let defaults = Hints::new().ignoring_environment();
    assert_eq!(most_remote_messages(records, 16, defaults.clone()), 15);
    assert_eq!(most_remote_messages(records, 16, defaults.set("relays", false)), 15 * 64);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    /// One send fails, so the rank can still tell the others before it leaves.
    Leaves,
    /// The rank is heard no more, and the others' transports report its death.
    Dies,
}

/// What happens to one rank, at its send number `fatal_send`.
#[derive(Debug)]
struct Mishap {
    victim: usize,
    fate: Fate,
    fatal_send: usize,
    sends: AtomicUsize,
}

impl Mishap {
    fn has_killed(&self) -> bool {
        self.fate == Fate::Dies && self.sends.load(Ordering::SeqCst) > self.fatal_send
    }
}

struct Breaking {
    inner: ThreadTransport,
    mishap: Arc<Mishap>,
    has_reported_death: AtomicBool,
}

fn link_is_down() -> Error {
    Error::new(ErrorKind::Io, "the link is down")
}

impl Transport for Breaking {
    fn name(&self) -> &'static str {
        "breaking"
    }

    fn rank(&self) -> usize {
        self.inner.rank()
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn node_of(&self, rank: usize) -> usize {
        self.inner.node_of(rank)
    }

    fn lend(&self, len_bytes: usize) -> Result<Buffer> {
        self.inner.lend(len_bytes)
    }

    fn send(&self, to: usize, tag: Tag, buffer: Buffer) -> Result<()> {
        let Mishap { victim, fatal_send, sends, .. } = &*self.mishap;
        if self.rank() == *victim && (sends.fetch_add(1, Ordering::SeqCst) == *fatal_send || self.mishap.has_killed()) {
            return Err(link_is_down());
        }
        self.inner.send(to, tag, buffer)
    }

    fn poll(&self, arrivals: &mut Vec<Arrival>) -> Result<()> {
        let has_killed = self.mishap.has_killed();
        if has_killed && self.rank() == self.mishap.victim {
            return Err(link_is_down());
        }
        self.inner.poll(arrivals)?;
        if has_killed && !self.has_reported_death.swap(true, Ordering::SeqCst) {
            arrivals.push(Arrival::Died(self.mishap.victim));
        }
        Ok(())
    }

    fn activity(&self) -> u64 {
        self.inner.activity()
    }

    /// A death wakes nobody here, so every wait is short.
    fn wait(&self, seen_activity: u64, _timeout: Option<Duration>) {
        self.inner.wait(seen_activity, Some(Duration::from_millis(2)));
    }
}

/// Nine ranks on three nodes write and read through relays. Returns whether the mishap struck before they were done.
fn strikes(mishap: Arc<Mishap>) -> bool {
    let records = Records { ranks: 9, per_rank: 24 };
    let (scratch, expected) = (Scratch::new(), records.expected_file());
    let hints = hints("ylib").set("relays", true).set("num_io_procs", 3).set("stripe_size", 1024);
    let options = File::options().read(true).write(true).create(true).hints(hints);
    let outcomes = Mutex::new(Vec::new());
    std::thread::scope(|scope| {
        for inner in threads::transports_on_nodes(records.ranks, 3) {
            scope.spawn(|| {
                let has_reported_death = AtomicBool::new(false);
                let comm = Communicator::new(Breaking { inner, mishap: mishap.clone(), has_reported_death });
                let outcome = options.open(&comm, &scratch.path).and_then(|mut file| {
                    records.write_and_read(&mut file, &expected)?;
                    file.close()
                });
                outcomes.lock().unwrap().push((comm.rank(), outcome));
            });
        }
    });
    let outcomes = outcomes.into_inner().unwrap();
    for (rank, outcome) in &outcomes {
        match outcome {
            Ok(()) => assert_same_bytes(&scratch.bytes(), &expected, "a file that some rank closed"),
            Err(error) => {
                let names_cause = error.kind() == ErrorKind::PeerFailed || error.cause().contains("link is down");
                assert!(names_cause, "{mishap:?}: rank {rank}: {error}");
            }
        }
    }
    mishap.sends.load(Ordering::SeqCst) > mishap.fatal_send
}

/// On the middle node, rank 3 aggregates, and ranks 4 and 5 send and relay.
#[test]
fn a_rank_that_leaves_or_dies_at_any_message_leaves_nobody_waiting() {
    for (victim, fate) in [3, 4, 5].into_iter().flat_map(|rank| [(rank, Fate::Leaves), (rank, Fate::Dies)]) {
        let is_struck_at = |&fatal_send: &usize| {
            let _watch = abort_on_hang();
            strikes(Arc::new(Mishap { victim, fate, fatal_send, sends: AtomicUsize::new(0) }))
        };
        let sends = (0..).take_while(is_struck_at).count();
        assert!(sends > 20, "rank {victim} made only {sends} sends, so the exchange was not cut");
    }
}

#[test]
fn a_relay_that_leaves_instead_of_calling_is_named() {
    let _watch = abort_on_hang();
    let (records, scratch) = (Records { ranks: 9, per_rank: 40 }, Scratch::new());
    let options = File::options().write(true).create(true).hints(hints("ylib").set("relays", true));
    let outcome = threads::run_on_nodes(records.ranks, 3, |comm| {
        let mut file = options.open(&comm, &scratch.path)?;
        records.set_view(&mut file)?;
        if comm.rank() != 5 {
            let error = file.write_all(&Records::record(comm.rank())).unwrap_err();
            assert_eq!((error.kind(), error.rank()), (ErrorKind::PeerFailed, Some(5)), "{error}");
        }
        Ok::<_, Error>(())
    });
    outcome.unwrap();
}
