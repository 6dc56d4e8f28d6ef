//! The simulated striped file system. When its requests end is tested beside the code, without a clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fcoll::storage::simulated::{Cluster, SimulatedStorage, StripedStorage};
use fcoll::storage::{AlignedBuffer, Direction, OpenMode, Storage, Stripes, Transfer, conformance};
use fcoll::{ErrorKind, File, threads};

const MIB: usize = 1 << 20;

fn storage_with(change: impl FnOnce(&mut Cluster)) -> fcoll::Result<StripedStorage> {
    let mut cluster = Cluster::default();
    change(&mut cluster);
    StripedStorage::new(cluster, Arc::new(SimulatedStorage::new(0)))
}

#[test]
fn conforms() {
    let storage = storage_with(|cluster| cluster.latency = Duration::from_micros(100)).unwrap();
    conformance::run(&storage, ".".as_ref());
}

#[test]
fn no_request_ends_before_its_time() {
    let storage = storage_with(|cluster| cluster.slowdown = 2).unwrap();
    let least = 2 * Duration::from_millis(12);
    let file = storage.open("file".as_ref(), OpenMode::CREATE).unwrap();
    assert_eq!((file.geometry().local, file.geometry().stripes), (false, Some(Stripes { bytes: 1 << 20, count: 16 })));

    let began = Instant::now();
    assert_eq!(file.write_at(&vec![1; MIB], 0).unwrap(), MIB);
    assert!(began.elapsed() >= least);

    let mut queue = file.queue(1).unwrap();
    let buffer = AlignedBuffer::zeroed(MIB);
    let began = Instant::now();
    queue.start(Transfer { direction: Direction::Read, direct: false, buffer, range: 0..MIB, offset: 0, token: 0 });
    let (read, _) = std::iter::repeat_with(|| queue.reap(Some(Duration::from_millis(1)))).flatten().next().unwrap();
    assert!(began.elapsed() >= least && read.bytes() == vec![1; MIB]);
}

#[test]
fn locks_pass_between_nodes_and_not_between_the_ranks_of_one() {
    for (nodes, lock_passes) in [(1, 0), (2, 1), (3, 2), (6, 5)] {
        let storage = storage_with(|_| ()).unwrap();
        let outcome = threads::run_on_nodes(6, nodes, |comm| {
            let node = Arc::new(storage.on_node(comm.node_of(comm.rank())));
            let mut file = File::options().write(true).create(true).storage(node).open(&comm, "file")?;
            for turn in 0..comm.size() {
                if turn == comm.rank() {
                    file.write_at(turn as u64, b"x")?;
                }
                comm.barrier()?;
            }
            file.close()
        });
        outcome.unwrap();
        let usage = storage.usage();
        assert_eq!((usage.requests, usage.lock_passes, usage.target_bytes[0]), (6, lock_passes, 6));
        storage.reset();
        assert_eq!(storage.usage().requests, 0);
    }
}

#[test]
fn locks_follow_a_file_through_a_rename_and_end_with_it() {
    let storage = storage_with(|cluster| cluster.latency = Duration::ZERO).unwrap();
    let passes_after_write = |node, path: &str| {
        let file = storage.on_node(node).open(path.as_ref(), OpenMode { create: true, ..OpenMode::UPDATE }).unwrap();
        file.write_at(b"x", 0).unwrap();
        storage.usage().lock_passes
    };
    assert_eq!([passes_after_write(0, "draft"), passes_after_write(1, "other")], [0, 0]);
    assert_eq!(storage.usage().target_bytes[..2], [1, 1]);
    storage.rename("draft".as_ref(), "file".as_ref()).unwrap();
    assert_eq!(passes_after_write(1, "file"), 1);
    storage.remove("file".as_ref()).unwrap();
    assert_eq!(passes_after_write(0, "file"), 1);
}

#[test]
fn an_impossible_cluster_is_refused() {
    let changes: [fn(&mut Cluster); 5] = [
        |cluster| cluster.targets = 0,
        |cluster| cluster.stripe_bytes = 1000,
        |cluster| cluster.latency = Duration::MAX,
        |cluster| cluster.target_bytes_per_s = 0,
        |cluster| cluster.slowdown = 0,
    ];
    for change in changes {
        assert_eq!(storage_with(change).err().unwrap().kind(), ErrorKind::InvalidInput);
    }
}
