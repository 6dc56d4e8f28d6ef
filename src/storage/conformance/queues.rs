//! Asynchronous transfers, through the page cache and past it.

use std::io;
use std::time::Duration;

use super::site::{Check, Site, noise};
use crate::storage::{AlignedBuffer, Completion, Direction, OpenMode, StorageFile, Transfer, Transfers, write_all_at};

pub(super) const CHECKS: &[Check] = &[
    ("many_transfers", many_transfers),
    ("end_of_file", end_of_file),
    ("direct_beside_buffered", direct_beside_buffered),
    ("failed_transfers", failed_transfers),
    ("dropped_queue", dropped_queue),
    ("moved_queue", moved_queue),
];

/// Whether to go direct, for each way that the file offers, with the unit that it needs.
fn ways(file: &dyn StorageFile) -> impl Iterator<Item = (bool, usize)> + use<> {
    [(false, 1000)].into_iter().chain(file.geometry().direct_alignment.map(|bytes| (true, bytes as usize)))
}

/// The bytes lie in the middle of the buffer, so that a back end that ignores the range is caught.
fn transfer(direction: Direction, direct: bool, bytes: &[u8], offset: usize) -> Transfer {
    let (mut buffer, range) = (AlignedBuffer::zeroed(bytes.len() + 8192), 4096..4096 + bytes.len());
    buffer[range.clone()].copy_from_slice(bytes);
    Transfer { direction, direct, buffer, range, offset: offset as u64, token: !(offset as u64) }
}

fn next(transfers: &mut Transfers) -> Completion {
    let completion = transfers.complete(Some(Duration::from_secs(120))).expect("a transfer completes");
    assert_eq!(completion.0.token, !completion.0.offset, "a transfer keeps its token and offset");
    completion
}

fn many_transfers(site: &Site<'_>) -> io::Result<()> {
    const COUNT: usize = 40;
    for (direct, unit) in ways(&*site.create("file", b"")?) {
        let (len_bytes, bytes) = (3 * unit, noise(COUNT * 3 * unit));
        let mut transfers = Transfers::new(site.create("file", b"")?, 4)?;
        assert!(!transfers.backend().is_empty());
        for (index, piece) in bytes.chunks(len_bytes).enumerate().rev() {
            transfers.submit(transfer(Direction::Write, direct, piece, index * len_bytes));
        }
        for left in (1..=COUNT).rev() {
            assert_eq!(transfers.in_flight(), left);
            assert_eq!(next(&mut transfers).1?, len_bytes);
        }
        assert!(transfers.complete(None).is_none() && site.contents("file")? == bytes);

        for index in 0..COUNT {
            transfers.submit(transfer(Direction::Read, direct, &vec![0; len_bytes], index * len_bytes));
        }
        // Polling alone must make progress.
        while transfers.in_flight() > 0 {
            match transfers.complete(None) {
                Some((read, result)) => {
                    assert_eq!(result?, len_bytes);
                    assert!(read.bytes() == &bytes[read.offset as usize..][..len_bytes]);
                }
                None => std::thread::yield_now(),
            }
        }
    }
    Ok(())
}

fn end_of_file(site: &Site<'_>) -> io::Result<()> {
    for (direct, unit) in ways(&*site.create("file", b"")?) {
        let bytes = noise(unit + 10);
        let mut transfers = Transfers::new(site.create("file", &bytes)?, 1)?;
        for (offset, expected) in [(0, &bytes[..]), (unit, &bytes[unit..]), (2 * unit, &[])] {
            transfers.submit(transfer(Direction::Read, direct, &vec![0; 2 * unit], offset));
            let (read, result) = next(&mut transfers);
            assert!(read.bytes()[..result?] == *expected);
        }
    }
    Ok(())
}

/// Direct transfers and the page cache must agree, and must follow the file and not its name.
fn direct_beside_buffered(site: &Site<'_>) -> io::Result<()> {
    for (direct, unit) in ways(&*site.create("file", b"")?) {
        let middle = noise(256 * unit);
        let file = site.create("draft", &vec![b'.'; middle.len() + 2 * unit])?;
        site.storage.rename(&site.path("draft"), &site.path("file"))?;
        site.create("draft", b"")?;
        let mut transfers = Transfers::new(file.clone(), 2)?;
        transfers.submit(transfer(Direction::Write, direct, &middle, unit));
        write_all_at(&*file, b"<", unit as u64 - 1)?;
        write_all_at(&*file, b">", (unit + middle.len()) as u64)?;
        next(&mut transfers).1?;
        let dots = vec![b'.'; unit - 1];
        let expected = [&dots[..], b"<", &middle, b">", &dots].concat();
        transfers.submit(transfer(Direction::Read, direct, &vec![0; expected.len()], 0));
        assert!(next(&mut transfers).0.bytes() == expected && site.contents("file")? == expected);
    }
    Ok(())
}

fn failed_transfers(site: &Site<'_>) -> io::Result<()> {
    for (direct, unit) in ways(&*site.create("file", b"abc")?) {
        let mut transfers = Transfers::new(site.open("file", OpenMode::READ)?, 2)?;
        transfers.submit(transfer(Direction::Write, direct, &noise(unit), 0));
        let (write, result) = next(&mut transfers);
        assert!(result.is_err() && write.bytes() == noise(unit), "a failed transfer hands its buffer back");
        transfers.submit(Transfer { direction: Direction::Read, ..write });
        assert_eq!(next(&mut transfers).1?, 3, "a queue works on after a failure");
    }
    let mut transfers = Transfers::new(site.open("file", OpenMode::UPDATE)?, 1)?;
    transfers.submit(Transfer { offset: u64::MAX, token: 0, ..transfer(Direction::Write, false, b"x", 0) });
    assert!(next(&mut transfers).1.is_err(), "an offset of -1 must not mean the file's own position");
    Ok(())
}

fn dropped_queue(site: &Site<'_>) -> io::Result<()> {
    for (direct, unit) in ways(&*site.create("file", b"")?) {
        let (file, bytes) = (site.create("file", b"")?, noise(256 * unit));
        let mut transfers = Transfers::new(file.clone(), 4)?;
        for index in 0..4 {
            transfers.submit(transfer(Direction::Write, direct, &bytes, index * bytes.len()));
        }
        drop(transfers);
        file.set_size(0)?;
        file.sync()?;
        assert_eq!(file.size()?, 0, "a write arrived after its queue was dropped");
    }
    Ok(())
}

/// Nonblocking calls move a queue between threads, and the first may end.
fn moved_queue(site: &Site<'_>) -> io::Result<()> {
    for (direct, unit) in ways(&*site.create("file", b"")?) {
        let bytes = noise(64 * unit);
        let mut transfers = Transfers::new(site.create("file", b"")?, 8)?;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for index in 0..8 {
                    transfers.submit(transfer(Direction::Write, direct, &bytes, index * bytes.len()));
                }
            });
        });
        (0..8).try_for_each(|_| next(&mut transfers).1.map(drop))?;
        assert!(site.contents("file")? == bytes.repeat(8));
    }
    Ok(())
}
