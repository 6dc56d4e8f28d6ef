//! Names, of which each client remembers both those that it found and those that it did not.

use std::sync::Arc;

use fcoll::storage::simulated::SimulatedStorage;
use fcoll::storage::{OpenMode, Storage};
use fcoll::{ErrorKind, File};

use crate::site::{Site, assert_says};

#[test]
fn clients_that_found_no_file_create_it_together() {
    let site = Site::new();
    for round in 0..10 {
        let path = site.path(&format!("file-{round}"));
        site.run(2, |rank| {
            assert!(rank.storage().open(&path, OpenMode::READ).is_err());
            rank.barrier()?;
            let mut file = rank.updating().create_new(true).open(rank, &path)?;
            file.write_at(rank.rank() as u64, &[rank.letter()])?;
            file.close()
        });
        site.assert_holds(&path, b"AB");
    }
}

#[test]
fn a_name_that_is_removed_and_created_again_leads_to_the_new_file() {
    let site = Site::new();
    let path = site.path("file");
    site.run(2, |rank| {
        for round in 0..20u8 {
            let mut file = rank.updating().create_new(true).open(rank, &path)?;
            file.write_at(rank.rank() as u64, &[round])?;
            let mut both = [0xFFu8; 2];
            file.read_at_all(0, &mut both)?;
            assert_eq!(both, [round; 2]);
            file.close()?;
            rank.barrier()?;
            if rank.rank() == usize::from(round % 2) {
                rank.storage().remove(&path)?;
            }
            rank.barrier()?;
        }
        Ok(())
    });
}

#[test]
fn a_directory_that_is_made_after_a_client_missed_it_is_found() {
    let site = Site::new();
    let directory = site.path("output");
    let path = directory.join("file");
    site.run(2, |rank| {
        assert!(rank.storage().list(&directory).is_err());
        rank.barrier()?;
        if rank.rank() == 0 {
            rank.storage().create_directory(&directory)?;
        }
        let mut file = rank.updating().open(rank, &path)?;
        file.write_at(rank.rank() as u64, &[rank.letter()])?;
        file.close()
    });
    site.assert_holds(&path, b"AB");
}

#[test]
fn emptying_a_file_at_opening_holds_on_both_clients() {
    let site = Site::new();
    let path = site.path("file");
    site.run(2, |rank| {
        for block_bytes in [9000, 2] {
            let mut file = rank.updating().truncate(true).open(rank, &path)?;
            assert_eq!(file.size()?, 0);
            rank.barrier()?;
            file.write_at((rank.rank() * block_bytes) as u64, &vec![rank.letter(); block_bytes])?;
            file.close()?;
        }
        Ok(())
    });
    site.assert_holds(&path, b"AABB");
}

#[test]
fn nodes_that_do_not_share_the_directory_are_told_so() {
    let open_on = |disks: &[SimulatedStorage; 2]| {
        let errors = fcoll::threads::run_on_nodes(2, 2, |comm| {
            let options = File::options().write(true).create(true).storage(Arc::new(disks[comm.rank()].clone()));
            Ok::<_, fcoll::Error>(options.open(&comm, "file").unwrap_err())
        });
        let errors = errors.unwrap();
        assert_eq!(errors[0], errors[1]);
        errors[0].clone()
    };
    let disks = [SimulatedStorage::new(0), SimulatedStorage::new(1)];
    assert_says(&open_on(&disks), "is the directory shared?");

    disks[1].create_directory("to get another inode".as_ref()).unwrap();
    disks[1].put("file", b"of another node").unwrap();
    let error = open_on(&disks);
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert_says(&error, "different files");
}
