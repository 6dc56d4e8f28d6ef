//! Seeded schedules of faults. Every call ends with the right bytes, or with one error on all ranks and every unnamed
//! byte intact.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use fcoll::{Communicator, ErrorKind, File, ReadBatch, Report, Result, WriteBatch};

use crate::scenario::{Scenario, StridedData};
use crate::support::{on_nodes, options};

const SCHEDULES: u64 = 10_000;
const PATH: &str = "file";
const UNREAD: u8 = 0xEE;
/// No schedule takes a thousandth of this.
const HANG: Duration = Duration::from_secs(60);

/// One rank's way through a scenario, with notes on what it met.
struct Run<'a> {
    comm: &'a Communicator,
    scenario: &'a Scenario,
    failures_so_far: usize,
    notes: Vec<String>,
}

impl Run<'_> {
    /// Checks that all ranks share the verdict, and that it is an error exactly if storage failed.
    fn judge<T: Debug>(&mut self, step: &str, outcome: Result<T>, doomed: bool) -> Option<T> {
        let errors = self.comm.allgather(outcome.as_ref().err().cloned()).unwrap();
        assert!(errors.iter().all(|error| *error == errors[0]), "{step}: {errors:?}");
        let failures = self.scenario.disk.failures().split_off(self.failures_so_far);
        self.failures_so_far += failures.len();
        assert_eq!(outcome.is_err(), doomed || !failures.is_empty(), "{step}: {outcome:?} after {failures:?}");
        assert_eq!(self.scenario.disk.violations(), [""; 0], "{step}");
        if let Err(error) = &outcome {
            assert!(error.kind() == ErrorKind::Io && error.rank().is_some(), "{error:?}");
            assert_eq!(error.path(), Some(PATH.as_ref()));
            self.notes.extend(failures.first().map(|failure| format!("{step} failed in {failure}")));
        }
        self.comm.barrier().unwrap();
        outcome.ok()
    }

    fn contents(&self) -> Vec<u8> {
        self.scenario.disk.contents(PATH).unwrap()
    }

    /// Judges a write or a read, and notes the path that it took.
    fn transfer(&mut self, step: &str, file: &mut File, call: impl FnOnce(&mut File) -> Result<Report>) -> Option<u64> {
        let before = file.statistics().direct_bytes;
        let report = self.judge(step, call(file), false)?;
        let path = if file.statistics().direct_bytes > before { "direct" } else { "buffered" };
        self.notes.push(format!("{step} by {} {path}", report.strategy));
        if self.scenario.nodes > 1 && file.statistics().most_remote_messages > 0 {
            self.notes.push(format!("{step} through relays"));
        }
        Some(report.bytes)
    }

    fn write(&mut self, file: &mut File, parts: &[StridedData]) {
        let (old, own) = (self.contents(), &parts[self.comm.rank()]);
        let mut batch = WriteBatch::new();
        batch.push(own.offset as u64, &own.file_type(), &own.data);
        let written = self.transfer("write", file, |file| file.write_batch_all(batch));
        assert!(written.is_none_or(|bytes| bytes == own.data.len() as u64));

        let (mut actual, mut expected) = (self.contents(), old.clone());
        let pieces = || parts.iter().flat_map(StridedData::pieces);
        let end = pieces().map(|(range, _)| range.end).fold(old.len(), usize::max);
        expected.extend_from_slice(&vec![0; end - old.len()]);
        pieces().for_each(|(range, bytes)| expected[range].copy_from_slice(bytes));
        if written.is_none() {
            assert!((old.len()..=end).contains(&actual.len()), "a failed write left {} bytes", actual.len());
            actual.extend_from_slice(&vec![0; end - actual.len()]);
            pieces().for_each(|(range, bytes)| actual[range].copy_from_slice(bytes));
        }
        assert!(actual == expected, "the file is wrong after a write that gave {written:?}");
    }

    fn read(&mut self, file: &mut File, own: &StridedData) {
        let (stored, mut buffer) = (self.contents(), vec![UNREAD; own.data.len()]);
        let mut batch = ReadBatch::new();
        batch.push(own.offset as u64, &own.file_type(), &mut buffer);
        if let Some(read_bytes) = self.transfer("read", file, |file| file.read_batch_all(batch)) {
            let clip = |offset: usize| offset.min(stored.len());
            let pieces: Vec<_> = own.pieces().map(|(range, _)| &stored[clip(range.start)..clip(range.end)]).collect();
            let (read, rest) = buffer.split_at(read_bytes as usize);
            assert!(read == pieces.concat() && rest == vec![UNREAD; rest.len()], "a read gave the wrong bytes");
        }
        assert!(self.contents() == stored, "a read changed the file");
    }

    /// Returns the bytes that a sync promised to keep.
    fn all(&mut self) -> Option<Vec<u8>> {
        let Scenario { hints, atomic, disk, faults, calls: [first, second, read], .. } = self.scenario;
        let storage = Arc::new(disk.with_faults(faults[self.comm.rank()]));
        let mut file = self.judge("open", options(hints).storage(storage).open(self.comm, PATH), false)?;
        // It tries a lock, which can fail too.
        self.judge("set_atomic", file.set_atomic(*atomic), false);
        // A handle must work on after a failed call.
        self.write(&mut file, first);
        self.read(&mut file, &read[self.comm.rank()]);
        self.write(&mut file, second);
        let synced = self.judge("sync", file.sync(), false).is_some();
        if !synced {
            self.judge("sync", file.sync(), true);
        }
        self.judge("close", file.close(), !synced);
        synced.then(|| self.contents())
    }
}

fn run_schedule(seed: u64) -> Vec<String> {
    let scenario = &Scenario::new(seed);
    scenario.disk.put(PATH, &scenario.old_bytes).unwrap();
    let mut outcomes = on_nodes(scenario.faults.len(), scenario.nodes, |comm| {
        let mut run = Run { comm, scenario, failures_so_far: 0, notes: Vec::new() };
        (run.all(), run.notes)
    });
    let (promised, notes) = outcomes.swap_remove(0);
    scenario.disk.restart();
    assert!(promised.is_none_or(|bytes| scenario.disk.contents(PATH).unwrap() == bytes), "synced bytes were lost");
    notes
}

#[test]
fn ten_thousand_schedules_end_well() {
    let (sender, finished) = mpsc::channel();
    std::thread::spawn(move || (0..SCHEDULES).try_for_each(|seed| sender.send(run_schedule(seed))));
    let mut tally = BTreeMap::<String, u32>::new();
    for seed in 0..SCHEDULES {
        match finished.recv_timeout(HANG) {
            Ok(notes) => notes.into_iter().for_each(|note| *tally.entry(note).or_default() += 1),
            Err(RecvTimeoutError::Timeout) => panic!("schedule {seed} hangs"),
            Err(RecvTimeoutError::Disconnected) => panic!("schedule {seed} fails"),
        }
    }
    println!("{tally:#?}");

    // The schedules prove something only if they reach every path and every kind of failure.
    let paths = ["ylib", "two_phase", "individual"].into_iter().flat_map(|strategy| {
        ["write by {} direct", "write by {} buffered", "read by {} direct", "read by {} buffered"]
            .map(|note| note.replace("{}", strategy))
    });
    let others = [
        "write by small_call buffered",
        "write through relays",
        "read through relays",
        "open failed in open",
        "write failed in write",
        "write failed in queue",
        "read failed in read",
        "read failed in size",
        "sync failed in sync",
        "sync failed in sync_directory",
        "close failed in close",
    ];
    for note in paths.chain(others.map(String::from)) {
        assert!(tally.contains_key(&note), "no schedule reaches `{note}`");
    }
}
