//! The simulated disk must behave like a real one, and must really do the harm that it promises.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use fcoll::storage::simulated::{Faults, SimulatedStorage};
use fcoll::storage::{AlignedBuffer, Direction, Geometry, OpenMode, Storage, Transfer, conformance};

fn path(text: &str) -> &Path {
    Path::new(text)
}

#[test]
fn it_conforms_with_and_without_harmless_faults() {
    for faults in [Faults::default(), Faults::harmless(1), Faults { refused_ring: 1.0, ..Faults::harmless(2) }] {
        let disk = SimulatedStorage::new(0).with_faults(faults);
        conformance::run(&disk, path("/"));
        assert_eq!((disk.violations(), disk.failures()), (vec![], vec![]));
    }
    let disk = SimulatedStorage::new(0);
    let coarse = Geometry { direct_alignment: Some(16384), ..disk.geometry().clone() };
    conformance::run(&disk.with_geometry(coarse).with_faults(Faults::harmless(3)), path(""));
}

#[test]
fn a_power_cut_drops_or_tears_only_unsynced_writes() {
    let mut outcomes = BTreeSet::new();
    for seed in 0..200 {
        let disk = SimulatedStorage::new(seed);
        disk.put("file", &[b'o'; 2048]).unwrap();
        disk.open(path("file"), OpenMode::UPDATE).unwrap().write_at(&[b'n'; 1024], 512).unwrap();
        disk.restart();
        let bytes = disk.contents("file").unwrap();
        assert!(bytes.chunks(512).all(|sector| sector == [sector[0]; 512]));
        outcomes.insert(bytes.iter().step_by(512).map(|&byte| char::from(byte)).collect::<String>());
    }
    assert_eq!(Vec::from_iter(outcomes), ["onno", "onoo", "oono", "oooo"]);
}

/// Every state that replacing `old` by `new` can leave, over all moments of failure.
fn outcomes_of_replacing(sync_file: bool, sync_directory: bool) -> BTreeSet<(bool, Vec<Vec<u8>>)> {
    let attempt = |seed: u64| {
        let disk = SimulatedStorage::new(seed);
        disk.put("old", b"old").unwrap();
        disk.cut_power_after(seed % 8);
        let replace = || {
            let file = disk.open(path("draft"), OpenMode::CREATE)?;
            file.write_at(b"new", 0)?;
            sync_file.then(|| file.sync()).transpose()?;
            disk.rename(path("draft"), path("new"))?;
            sync_directory.then(|| disk.sync_directory(path("."))).transpose()?;
            disk.remove(path("old"))
        };
        let reported = replace().is_ok();
        disk.restart();
        (reported, ["old", "new"].iter().filter_map(|name| disk.contents(name).ok()).collect())
    };
    (0..800).map(attempt).collect()
}

#[test]
fn only_the_full_commit_protocol_survives_power_cuts() {
    let (old, new) = (b"old".to_vec(), b"new".to_vec());
    let both = vec![old.clone(), new.clone()];
    let safe = [(false, vec![old]), (false, both.clone()), (true, both), (true, vec![new])];
    assert_eq!(outcomes_of_replacing(true, true), BTreeSet::from(safe));
    assert!(outcomes_of_replacing(false, true).contains(&(true, vec![vec![0; 3]])));
    assert!(outcomes_of_replacing(true, false).contains(&(true, vec![])));
}

#[test]
fn a_sync_after_a_failed_one_succeeds_falsely() {
    let disk = SimulatedStorage::new(0);
    disk.put("file", b"old").unwrap();
    let failing = disk.with_faults(Faults { failed_sync: 1.0, ..Faults::default() });
    let file = failing.open(path("file"), OpenMode::UPDATE).unwrap();
    file.write_at(b"new", 0).unwrap();
    assert!(file.sync().is_err());
    disk.open(path("file"), OpenMode::UPDATE).unwrap().sync().unwrap();
    assert_eq!(disk.contents("file").unwrap(), b"new");
    disk.restart();
    assert_eq!((disk.contents("file").unwrap(), disk.failures()), (b"old".to_vec(), vec!["sync"]));
}

#[test]
fn a_restart_frees_locks_for_good() {
    let disk = SimulatedStorage::new(0);
    let dead = disk.lock(path("/")).unwrap();
    disk.restart();
    let _live = disk.lock(path("/")).unwrap();
    drop(dead);
    assert_eq!(disk.lock(path("/")).err().unwrap().kind(), ErrorKind::WouldBlock);
}

#[test]
fn misuse_of_direct_io_is_noted() {
    let disk = SimulatedStorage::new(0);
    let file = disk.open(path("file"), OpenMode::CREATE).unwrap();
    let mut queue = file.queue(1).unwrap();
    let buffer = AlignedBuffer::zeroed(4096);
    queue.start(Transfer { direction: Direction::Write, direct: true, buffer, range: 0..4096, offset: 512, token: 0 });
    file.write_at(b"x", 8000).unwrap();
    file.sync().unwrap();
    assert_eq!(queue.reap(Some(Duration::ZERO)).unwrap().1.unwrap_err().kind(), ErrorKind::InvalidInput);
    let violations = disk.violations();
    assert_eq!(violations.len(), 3);
    for (violation, word) in violations.iter().zip(["shares a page", "overtook", "misaligned"]) {
        assert!(violation.contains(word), "{violation}");
    }
}
