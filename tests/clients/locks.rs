//! Atomic mode and the shared pointer: right where locks hold across nodes, and refused with the cause elsewhere.

use std::path::Path;

use fcoll::storage::simulated::Locks;
use fcoll::{Datatype, ErrorKind, File, Result};

use crate::rig::{Rig, directory_in};
use crate::site::{CLIENTS, Site, assert_says};

const RECORDS_PER_RANK: usize = 20;
const RECORD_BYTES: usize = 333;
const WEAK_LOCKS: [(Locks, &str); 2] = [(Locks::PerClient, "not seen on another"), (Locks::Missing, "has no locks")];

/// Every rank appends its records, and then checks that the file holds everybody's, each whole.
fn append_records(mut file: File) -> Result<()> {
    let comm = file.communicator().clone();
    let pointer = file.share_pointer()?;
    for _ in 0..RECORDS_PER_RANK {
        file.write_shared(&[comm.rank() as u8 + 1; RECORD_BYTES])?;
    }
    let total_bytes = comm.size() * RECORDS_PER_RANK * RECORD_BYTES;
    assert_eq!(file.advance_shared_in_order(0)?, total_bytes as u64);
    assert_eq!((pointer.position()?, file.size()?), (total_bytes as u64, total_bytes as u64));

    let mut contents = vec![0u8; total_bytes];
    file.read_at_all(0, &mut contents)?;
    for writer in 1..=comm.size() as u8 {
        let whole_records = contents.chunks(RECORD_BYTES).filter(|record| *record == [writer; RECORD_BYTES]);
        assert_eq!(whole_records.count(), RECORDS_PER_RANK);
    }
    file.close()
}

#[test]
fn atomic_calls_take_effect_whole() {
    let site = Site::with_locks(Locks::Global);
    let path = site.path("file");
    site.put(&path, &[b'.'; 60_000]);
    site.run(3, |rank| {
        let mut file = rank.updating().open(rank, &path)?;
        file.set_atomic(true)?;
        file.set_view(1, &Datatype::byte().contiguous(3000)?.resized(0, 10_000)?)?;
        let mut read = vec![0u8; 18_000];
        for _ in 0..15 {
            file.write_at(0, &vec![rank.letter(); 18_000])?;
            file.read_at(0, &mut read)?;
            assert!(read[0] != b'.' && read.iter().all(|&byte| byte == read[0]), "a read saw parts of two writes");
        }
        file.close()
    });
}

#[test]
fn appends_at_the_shared_pointer_leave_no_gap_and_no_litter() {
    let site = Site::with_locks(Locks::Global);
    site.run(3, |rank| append_records(rank.updating().open(rank, site.path("log"))?));
    assert_eq!(site.names_in(&site.path(".")), ["log"]);
}

/// Only a real file can be adopted. Without a rig that has locks, both nodes use one local directory.
#[test]
fn the_shared_pointer_works_on_an_adopted_file() {
    let rig = Rig::from_environment().filter(|rig| rig.has_global_locks);
    let directory = if rig.is_some() { directory_in(".") } else { tempfile::tempdir_in("/tmp").unwrap() };
    let path = directory.path().join("log");
    std::fs::write(&path, "").unwrap();
    let on_rank = |comm: fcoll::Communicator| {
        rig.iter().for_each(|rig| rig.enter(comm.node_of(comm.rank())));
        append_records(File::options().adopt(&comm, std::fs::File::options().read(true).write(true).open(&path)?)?)
    };
    fcoll::threads::run_on_nodes(3, CLIENTS, on_rank).unwrap();
    assert_eq!(directory.path().read_dir().unwrap().count(), 1);
}

/// What each rank got when it read one byte at the shared pointer of a file that is open for reading only.
fn read_one_byte_each(site: &Site, path: &Path) -> Vec<Result<u8>> {
    site.put(path, b"abc");
    site.run(3, |rank| {
        let mut file = rank.reading().open(rank, path)?;
        file.share_pointer()?;
        let mut byte = [0u8];
        let read = file.read_shared(&mut byte).map(|_| byte[0]);
        file.close().map(|()| read)
    })
}

#[test]
fn readers_share_a_pointer_too() {
    let site = Site::with_locks(Locks::Global);
    let mut bytes: Vec<u8> = read_one_byte_each(&site, &site.path("file")).into_iter().map(Result::unwrap).collect();
    bytes.sort_unstable();
    assert_eq!(bytes, b"abc");
}

#[test]
fn without_real_locks_no_two_readers_get_the_same_position() {
    for (locks, cause) in WEAK_LOCKS {
        let site = Site::with_locks(locks);
        let outcomes = read_one_byte_each(&site, &site.path("file"));
        let mut bytes: Vec<u8> = outcomes.iter().flatten().copied().collect();
        bytes.sort_unstable();
        assert!(bytes.len() < 3 && b"abc".starts_with(&bytes), "{outcomes:?}");
        outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).for_each(|error| assert_says(error, cause));
        assert_eq!(site.names_in(&site.path(".")), ["file"]);
    }
}

#[test]
fn what_needs_real_locks_is_refused_and_the_rest_works() {
    for (locks, cause) in WEAK_LOCKS {
        let site = Site::with_locks(locks);
        let path = site.path("file");
        site.run(3, |rank| {
            let mut file = rank.updating().open(rank, &path)?;
            file.share_pointer()?;
            for refusal in [file.set_atomic(true).unwrap_err(), file.write_shared(b"x").unwrap_err()] {
                assert_eq!(refusal.kind(), ErrorKind::Unsupported, "{refusal}");
                assert_says(&refusal, cause);
            }
            assert!(!file.is_atomic());

            let position = file.advance_shared_in_order(2)?;
            file.write_at(position, &[rank.letter(); 2])?;
            file.close()
        });
        site.assert_holds(&path, b"AABBCC");
    }
}

#[test]
fn ranks_on_one_node_need_only_its_own_locks() {
    let site = Site::with_locks(Locks::PerClient);
    site.alone(1, |rank| {
        let mut file = rank.updating().open(rank, site.path("log"))?;
        file.set_atomic(true)?;
        append_records(file)
    })
    .unwrap();
}
