//! Blocking writes and reads, sizes, and the mapping.

use std::io;

use super::site::{Check, Site, noise};
use crate::storage::{CELL_BYTES, Direction, Mapping, OpenMode, Pieces, read_full_at, write_all_at};

pub(super) const CHECKS: &[Check] = &[
    ("geometry", geometry),
    ("writing_and_reading", writing_and_reading),
    ("far_offsets", far_offsets),
    ("resizing", resizing),
    ("allocating", allocating),
    ("neighbours", neighbours),
    ("mapping", mapping),
];

fn geometry(site: &Site<'_>) -> io::Result<()> {
    let file = site.create("file", b"")?;
    let geometry = file.geometry();
    assert!(geometry.block_bytes > 0);
    assert!(geometry.direct_alignment.is_none_or(|bytes| bytes >= 4096 && bytes.is_power_of_two()));
    assert!(geometry.direct_alignment.is_some() || !geometry.direct_by_default);
    assert!(geometry.stripes.is_none_or(|stripes| stripes.bytes > 0 && stripes.count > 0));
    assert!(
        geometry.local || file.mappable(Direction::Write).is_none(),
        "mappings on two machines would undo each other"
    );
    Ok(())
}

fn writing_and_reading(site: &Site<'_>) -> io::Result<()> {
    let file = site.create("file", b"abcdef")?;
    write_all_at(&*file, b"XY", 2)?;
    write_all_at(&*file, b"z", 8)?;
    write_all_at(&*file, b"", 100)?;
    file.will_need(0..100);
    file.start_writeback(0..100);
    assert_eq!(site.contents("file")?, b"abXYef\0\0z", "other handles see a write before any sync");

    let mut bytes = *b"......";
    assert_eq!(read_full_at(&*file, &mut bytes, 5)?, 4);
    assert_eq!(read_full_at(&*file, &mut bytes, 9)?, 0);
    assert_eq!(read_full_at(&*file, &mut bytes, 1 << 40)?, 0);
    assert_eq!(&bytes, b"f\0\0z..");
    file.sync()?;
    file.close()
}

fn far_offsets(site: &Site<'_>) -> io::Result<()> {
    let (file, offset) = (site.create("file", b"head")?, (1 << 32) + 1);
    write_all_at(&*file, b"tail", offset)?;
    assert_eq!(file.size()?, offset + 4);
    let mut bytes = [1; 6];
    assert_eq!(read_full_at(&*file, &mut bytes, offset - 2)?, 6);
    assert_eq!(&bytes, b"\0\0tail");
    assert!(write_all_at(&*file, b"x", u64::MAX - 1).is_err());
    file.set_size(4)?;
    assert_eq!(site.contents("file")?, b"head");
    Ok(())
}

fn resizing(site: &Site<'_>) -> io::Result<()> {
    let file = site.create("file", &[7; 10_000])?;
    file.set_size(3)?;
    file.set_size(9000)?;
    assert!(site.contents("file")? == [&[7; 3][..], &[0; 8997]].concat(), "bytes that were cut off must not return");
    Ok(())
}

fn allocating(site: &Site<'_>) -> io::Result<()> {
    let mut expected = noise(5000);
    let file = site.create("file", &expected)?;
    file.allocate(0..100)?;
    file.allocate(9000..9000)?;
    assert_eq!(file.size()?, 5000);
    if file.allocate(4000..20_001)? {
        expected.resize(20_001, 0);
    }
    assert!(site.contents("file")? == expected);
    Ok(())
}

fn neighbours(site: &Site<'_>) -> io::Result<()> {
    const RECORDS: u64 = 500;
    site.create("file", b"")?;
    let write = |letter: u8| {
        let file = site.open("file", OpenMode::UPDATE)?;
        (0..RECORDS)
            .try_for_each(|record| write_all_at(&*file, &[letter; 3], 6 * record + 3 * u64::from(letter - b'a')))
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| write(b'b'));
        write(b'a').and(other.join().expect("the other writer ends"))
    })?;
    assert!(
        site.contents("file")? == b"aaabbb".repeat(RECORDS as usize),
        "writers of one page must not undo each other"
    );
    Ok(())
}

fn mapping(site: &Site<'_>) -> io::Result<()> {
    let mut expected = noise(CELL_BYTES as usize);
    let file = site.create("file", &expected)?;
    let pieces = || Pieces { offset: 4001, stride_bytes: 2, len_bytes: 1, bytes: b"ab" };
    // Storage need not offer a mapping, since plain writes stand in for it.
    if Mapping::new(file.clone()).scatter(0, |visit| visit(pieces())).is_ok() {
        expected[4001] = b'a';
        expected[4003] = b'b';
    }
    assert!(site.contents("file")? == expected, "a mapping must change only the bytes that are stored in it");
    assert!(site.open("file", OpenMode::READ)?.mappable(Direction::Write).is_none());
    Ok(())
}
