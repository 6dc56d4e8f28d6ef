//! io_uring refused by a seccomp filter, as in Docker. Each filter holds only a rank's own thread and its children.

use fcoll::storage::Backend;
use fcoll::{Communicator, Hints};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tempfile::tempdir;

use crate::support::{MIB, assert_blocks, common_error, every_strategy, letter, on_ranks, options, write_blocks};

/// Runs `body` on a thread of its own, to which `system_call` gives `EPERM` if `refused`.
fn confined<T: Send>(refused: bool, system_call: i64, body: impl FnOnce() -> T + Send) -> T {
    let confined_body = || {
        if refused {
            let (allow, refuse) = (SeccompAction::Allow, SeccompAction::Errno(libc::EPERM as u32));
            let machine = std::env::consts::ARCH.try_into().unwrap();
            let filter = SeccompFilter::new([(system_call, vec![])].into(), allow, refuse, machine).unwrap();
            seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        }
        body()
    };
    std::thread::scope(|scope| scope.spawn(confined_body).join().unwrap())
}

#[test]
fn ranks_that_are_refused_fall_back_by_themselves() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    let calls = [libc::SYS_io_uring_setup, libc::SYS_io_uring_enter];
    for (hints, system_call) in every_strategy().flat_map(|hints| calls.map(|call| (hints.clone(), call))) {
        let hints = hints.set("num_io_procs", 2);
        for (first_refused, block_bytes) in [(1, 4), (0, 4), (1, 4 * MIB), (0, 4 * MIB)] {
            on_ranks(2, |comm| {
                let refused = comm.rank() >= first_refused;
                let write = || write_blocks(comm, &path, &hints, block_bytes).unwrap();
                let statistics = confined(refused, system_call, write);
                if refused && statistics.direct_bytes > 0 {
                    assert!(statistics.backend.starts_with("pwritev (io_uring is refused"), "{}", statistics.backend);
                }
            });
            assert_blocks(&path, 2, block_bytes);
        }
    }
}

#[test]
fn insisting_on_a_refused_ring_is_one_clear_error() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    let backends = [Backend::IoUring].into_iter().chain(cfg!(feature = "tokio-uring").then_some(Backend::TokioUring));
    for (backend, first_refused) in backends.flat_map(|backend| [(backend, 1), (backend, 0)]) {
        std::fs::write(&path, "old").unwrap();
        let hints = Hints::new().ignoring_environment().set("backend", backend.name());
        let error = common_error(on_ranks(2, |comm| {
            confined(comm.rank() >= first_refused, libc::SYS_io_uring_setup, || write_blocks(comm, &path, &hints, 4))
        }));
        assert!(error.cause().contains("io_uring is refused") && error.cause().contains("auto"), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
    }
}

#[test]
#[ignore = "needs io_uring, which many containers refuse"]
fn a_ring_that_stops_taking_transfers_loses_none() {
    Backend::IoUring.check().unwrap();
    let directory = tempdir().unwrap();
    let path = directory.path().join("file");
    for hints in every_strategy() {
        let write_twice = |comm: &Communicator| {
            let (mut file, position) = (options(&hints).open(comm, &path)?, (comm.rank() * 4 * MIB) as u64);
            file.write_at_all(position, &vec![b'.'; 4 * MIB])?;
            confined(true, libc::SYS_io_uring_enter, || file.write_at_all(position, &vec![letter(comm); 4 * MIB]))?;
            file.close()
        };
        assert_eq!(on_ranks(2, write_twice), [Ok(()), Ok(())]);
        assert_blocks(&path, 2, 4 * MIB);
    }
}
