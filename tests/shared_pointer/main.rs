//! The shared file pointer, with the ranks on one node and on a node each.

use std::path::Path;
use std::time::Duration;

use fcoll::comm::{Arrival, Buffer, Tag, Transport};
use fcoll::threads::{self, ThreadTransport};
use fcoll::{Communicator, Datatype, Error, ErrorKind, File, Result, Source};

const RANKS: usize = 3;

/// Threads that claim to be on `nodes` nodes.
struct Spread {
    threads: ThreadTransport,
    nodes: usize,
}

impl Transport for Spread {
    fn name(&self) -> &'static str {
        "spread"
    }
    fn rank(&self) -> usize {
        self.threads.rank()
    }
    fn size(&self) -> usize {
        self.threads.size()
    }
    fn node_of(&self, rank: usize) -> usize {
        rank % self.nodes
    }
    fn lend(&self, len_bytes: usize) -> Result<Buffer> {
        self.threads.lend(len_bytes)
    }
    fn send(&self, to: usize, tag: Tag, buffer: Buffer) -> Result<()> {
        self.threads.send(to, tag, buffer)
    }
    fn poll(&self, arrivals: &mut Vec<Arrival>) -> Result<()> {
        self.threads.poll(arrivals)
    }
    fn activity(&self) -> u64 {
        self.threads.activity()
    }
    fn wait(&self, seen_activity: u64, timeout: Option<Duration>) {
        self.threads.wait(seen_activity, timeout);
    }
}

/// Runs `body` on a new file for each placement of the ranks, and returns what the files then hold.
fn in_each_placement(body: impl Fn(&Communicator, File, usize) -> Result<()> + Sync) -> [Vec<u8>; 2] {
    [1, RANKS].map(|nodes| {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        std::thread::scope(|scope| {
            for threads in threads::transports(RANKS) {
                let (body, path) = (&body, &path);
                scope.spawn(move || {
                    let comm = Communicator::new(Spread { threads, nodes });
                    body(&comm, File::create(&comm, path).unwrap(), nodes).unwrap();
                });
            }
        });
        assert_eq!(files_beside(&path), 0, "on {nodes} nodes");
        std::fs::read(&path).unwrap()
    })
}

fn files_beside(path: &Path) -> usize {
    std::fs::read_dir(path.parent().unwrap()).unwrap().count() - 1
}

#[test]
fn appends_leave_neither_gaps_nor_overlaps() {
    let contents = in_each_placement(|comm, mut file, nodes| {
        file.share_pointer()?;
        for index in 0..200 {
            let len = 3 + (index + comm.rank() as u8) % 7;
            let record = [&[len, comm.rank() as u8][..], &vec![index; usize::from(len) - 2]].concat();
            file.write_shared(&record)?;
        }
        assert_eq!(files_beside(file.path()), usize::from(nodes > 1));
        file.close()
    });
    for bytes in contents {
        let (mut rest, mut next_index) = (&bytes[..], [0; RANKS]);
        while let [len, rank, ..] = *rest {
            let record = rest.split_off(..usize::from(len)).unwrap();
            assert!(record[2..].iter().all(|&index| index == next_index[usize::from(rank)]));
            next_index[usize::from(rank)] += 1;
        }
        assert_eq!((rest.len(), next_index), (0, [200; RANKS]));
    }
}

#[test]
fn threads_of_one_rank_get_distinct_places() {
    in_each_placement(|comm, mut file, _| {
        let pointer = file.share_pointer()?;
        let take = || (0..100).map(|_| pointer.advance(1).unwrap()).collect::<Vec<_>>();
        let taken = std::thread::scope(|scope| [scope.spawn(take), scope.spawn(take)].map(|own| own.join().unwrap()));
        let mut all = comm.allgather(taken.concat())?.concat();
        all.sort_unstable();
        assert_eq!(all, (0..200 * RANKS as u64).collect::<Vec<_>>());
        file.close()
    });
}

#[test]
fn ordered_and_independent_calls_follow_one_another() {
    let contents = in_each_placement(|comm, mut file, _| {
        file.share_pointer()?;
        let letters = vec![b'A' + comm.rank() as u8; comm.rank() + 1];
        for _ in 0..2 {
            file.write_shared(b"-")?;
            let position = file.advance_shared_in_order(letters.len() as u64)?;
            file.write_at_all(position, &letters)?;
        }
        file.close()
    });
    assert_eq!(contents, [b"---ABBCCC---ABBCCC"; 2]);
}

#[test]
fn collective_use_never_writes_to_the_directory() {
    in_each_placement(|comm, mut file, _| {
        file.share_pointer()?;
        file.seek_shared(10)?;
        assert_eq!(file.advance_shared_in_order(4)?, 10 + 4 * comm.rank() as u64);
        file.set_view(0, &Datatype::byte())?;
        assert_eq!(files_beside(file.path()), 0);
        file.close()
    });
}

#[test]
fn a_view_rewinds_and_reads_take_turns() {
    let contents = in_each_placement(|comm, mut file, _| {
        let pointer = file.share_pointer()?;
        file.write_shared(b"..")?;
        file.set_view(1, &Datatype::byte().resized(0, 2)?)?;
        let (position, _) = file.write_shared(b"x")?;
        assert!(position < RANKS as u64);

        file.seek_shared(1)?;
        let mut byte = [0u8];
        let (position, report) = file.read_shared(&mut byte)?;
        assert_eq!((report.bytes, byte), if position < 3 { (1, *b"x") } else { (0, [0]) });
        comm.barrier()?;
        assert_eq!(pointer.position()?, 4);
        file.close()?;
        assert_eq!(pointer.position().unwrap_err().cause(), "the file is closed");
        Ok(())
    });
    assert_eq!(contents, [b".x.x.x"; 2]);
}

#[test]
fn mistakes_leave_the_pointer_where_it_was() {
    let contents = in_each_placement(|comm, mut file, _| {
        assert!(file.write_shared(b"x").unwrap_err().cause().contains("share_pointer"));
        let pointer = file.share_pointer()?;
        file.write_shared(b"a")?;
        assert!(file.write_shared(Source::failed(Error::invalid("no data"))).is_err());
        assert!(pointer.advance(u64::MAX).is_err());
        assert_eq!(file.seek_shared(comm.rank() as u64).unwrap_err().kind(), ErrorKind::Mismatch);
        assert!(file.advance_shared_in_order(1 << 62).is_err());
        let displacements = if comm.rank() == 1 { [5, 1] } else { [1, 5] };
        assert!(file.set_view(0, &Datatype::byte().hindexed_block(1, &displacements)?).is_err());
        file.write_shared(b"b")?;
        file.close()
    });
    assert_eq!(contents, [b"aaabbb"; 2]);
}
