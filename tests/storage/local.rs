//! Real files.

use std::fs::File;
use std::io::ErrorKind;
use std::time::Duration;

use fcoll::storage::{Backend, Direction, LocalStorage, OpenMode, Storage, conformance};
use tempfile::tempdir;

fn conforms(backend: Backend) {
    backend.check().unwrap();
    conformance::run(&LocalStorage::new(backend), tempdir().unwrap().path());
}

#[test]
fn auto_conforms() {
    conforms(Backend::Auto);
}

#[test]
#[ignore = "needs io_uring, which many containers refuse"]
fn io_uring_conforms() {
    conforms(Backend::IoUring);
}

#[test]
fn pwritev_conforms() {
    conforms(Backend::Pwritev);
}

#[cfg(feature = "tokio-uring")]
#[test]
#[ignore = "needs io_uring, which many containers refuse"]
fn tokio_uring_conforms() {
    conforms(Backend::TokioUring);
}

#[cfg(not(feature = "tokio-uring"))]
#[test]
fn a_back_end_that_is_not_built_in_fails_before_a_file_is_touched() {
    let directory = tempdir().unwrap();
    let error = LocalStorage::new(Backend::TokioUring).open(&directory.path().join("file"), OpenMode::CREATE).err();
    assert!(error.unwrap().to_string().contains(Backend::TokioUring.name()));
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
}

#[test]
fn an_adopted_file_keeps_its_access() {
    let directory = tempdir().unwrap();
    let (storage, path) = (LocalStorage::default(), directory.path().join("file"));
    let writer = storage.adopt(File::create(&path).unwrap()).unwrap();
    assert_eq!(writer.write_at(b"abc", 1).unwrap(), 3);
    assert!(writer.mappable(Direction::Write).is_none() && writer.read_at(&mut [0], 0).is_err());
    assert!(storage.adopt(File::open(&path).unwrap()).unwrap().write_at(b"x", 0).is_err());

    let error = storage.adopt(File::options().append(true).open(&path).unwrap()).err().unwrap();
    assert!(error.to_string().contains("O_APPEND"), "{error}");
    assert_eq!(std::fs::read(&path).unwrap(), b"\0abc");
}

#[cfg(target_os = "linux")]
#[test]
fn adopted_clones_of_one_descriptor_lock_each_other_out() {
    let file = tempfile::tempfile().unwrap();
    let [first, second] = [(); 2].map(|()| LocalStorage::default().adopt(file.try_clone().unwrap()).unwrap());
    first.lock_range(0..1, true).unwrap();
    let waiter = std::thread::spawn(move || second.lock_range(0..1, true).and_then(|()| second.size()));
    std::thread::sleep(Duration::from_millis(20));
    first.set_size(5).unwrap();
    first.unlock_range(0..1).unwrap();
    assert_eq!(waiter.join().unwrap().unwrap(), 5);
}

#[test]
fn a_named_pipe_is_refused_without_waiting_for_a_writer() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    let error = LocalStorage::default().open(&path, OpenMode::READ).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::NotSeekable);
}
