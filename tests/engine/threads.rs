//! One rank's calls beside each other: requests, and independent calls from other threads.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use fcoll::{ReadBatch, Result, Visitor, WindowView, WriteBatch};

use crate::harness::{Scratch, hints};

/// Lets another thread get as far as it can. A test that finds it too short passes, but proves less.
const HEAD_START: Duration = Duration::from_millis(100);

struct OnVisit<F>(F);

impl<F: FnMut() + Send> Visitor for OnVisit<F> {
    fn visit(&mut self, _: &WindowView<'_>) -> Result<()> {
        (self.0)();
        Ok(())
    }
}

#[test]
fn a_small_read_sees_an_independent_write_that_spanned_the_read_before() {
    Scratch::holding(b"old").run(2, &hints("auto"), |rank, file| {
        let (writing, independent, mut back) = (Barrier::new(2), file.independent(), [0; 3]);
        thread::scope(|scope| {
            if rank == 0 {
                scope.spawn(|| {
                    let mut linger = OnVisit(|| {
                        writing.wait();
                        thread::sleep(HEAD_START);
                    });
                    let mut batch = WriteBatch::new();
                    batch.push_at(0, b"new");
                    batch.visit(0..3, 1, &mut linger);
                    independent.write_batch(batch).unwrap();
                });
                writing.wait();
            }
            file.read_at_all(0, &mut back)
        })?;
        file.read_at_all(0, &mut back)?;
        assert_eq!(&back, b"new");
        Ok(())
    });
}

#[test]
fn in_atomic_mode_another_thread_never_reads_half_a_collective_write() {
    const LEN: usize = 2 << 20;
    Scratch::holding(&vec![b'o'; LEN]).run(1, &hints("auto"), |_, file| {
        file.set_atomic(true)?;
        let (independent, (half_written, go)) = (file.independent(), mpsc::channel());
        let reader = thread::spawn({
            let independent = independent.clone();
            move || {
                go.recv().unwrap();
                let (mut first, mut last, mut batch) = ([0u8], [0u8], ReadBatch::new());
                batch.push_at(0, &mut first);
                batch.push_at(LEN as u64 - 1, &mut last);
                independent.read_batch(batch).map(|_| [first[0], last[0]])
            }
        });
        let mut linger = OnVisit(|| {
            // A call on other bytes does not wait.
            let mut batch = WriteBatch::new();
            batch.push_at(LEN as u64, b"tail");
            independent.write_batch(batch).unwrap();
            half_written.send(()).unwrap();
            thread::sleep(HEAD_START);
        });
        let (data, mut batch) = (vec![b'n'; LEN], WriteBatch::new());
        batch.push_at(0, &data);
        batch.visit(LEN as u64 - 1..LEN as u64, 1, &mut linger);
        file.write_batch_all(batch)?;
        assert_eq!(&reader.join().unwrap()?, b"nn");
        Ok(())
    });
}

#[test]
fn a_panic_in_an_independent_call_spoils_no_later_one() {
    let scratch = Scratch::new();
    scratch.run(2, &hints("auto"), |rank, file| {
        file.set_atomic(true)?;
        let (mut panics, mut batch) = (OnVisit(|| panic!("a bug in the visitor")), WriteBatch::new());
        batch.push_at(0, b"..");
        batch.visit(0..2, 1, &mut panics);
        assert!(panic::catch_unwind(AssertUnwindSafe(|| file.write_batch(batch))).is_err());
        file.write_at(rank as u64, &[b'A' + rank as u8])
    });
    assert_eq!(scratch.text(), "AB");
}

#[test]
fn the_communicator_is_handed_out_after_the_requests() {
    let scratch = Scratch::new();
    scratch.run(2, &hints("auto"), |rank, file| {
        let request = file.start_write_batch_all([b'A' + rank as u8], move |data| {
            thread::sleep(HEAD_START * rank as u32);
            let mut batch = WriteBatch::new();
            batch.push_at(rank as u64, data);
            batch
        });
        assert_eq!(file.communicator().allgather(rank)?, [0, 1]);
        assert!(request.is_done());
        request.wait().0
    });
    assert_eq!(scratch.text(), "AB");
}
