//! Contents and sizes, of which each client has a cache.

use std::time::Duration;

use fcoll::storage::{AlignedBuffer, Direction, OpenMode, Transfer};
use fcoll::{Datatype, File, Result};

use crate::site::{STRATEGIES, Site, assert_same_bytes, hints};

/// No multiple of any page or block.
const BLOCK_BYTES: usize = 1_000_001;

fn two_blocks(block_bytes: usize) -> Vec<u8> {
    [vec![b'A'; block_bytes], vec![b'B'; block_bytes]].concat()
}

/// What an independent read of more than `expected` gives.
#[track_caller]
fn assert_reads(file: &mut File, expected: &[u8]) -> Result<()> {
    let mut bytes = vec![0u8; expected.len() + 100];
    let read_bytes = file.read_at(0, &mut bytes)?.bytes as usize;
    assert_same_bytes(&bytes[..read_bytes], expected, "a read");
    Ok(())
}

#[test]
fn two_clients_share_a_page() {
    for (strategy, is_collective) in STRATEGIES.map(|name| (name, true)).into_iter().chain([("auto", false)]) {
        let site = Site::new();
        let path = site.path("file");
        site.run(2, |rank| {
            let mut file = rank.updating().hints(hints(strategy)).open(rank, &path)?;
            let position = (rank.rank() * BLOCK_BYTES) as u64;
            let block = vec![rank.letter(); BLOCK_BYTES];
            if is_collective {
                file.write_at_all(position, &block)?
            } else {
                file.write_at(position, &block)?
            };
            file.sync()?;
            file.close()
        });
        site.assert_holds(&path, &two_blocks(BLOCK_BYTES));
    }
}

#[test]
fn clients_that_have_read_a_page_leave_each_others_bytes_in_it() {
    let site = Site::new();
    let path = site.path("file");
    site.put(&path, &[b'.'; 9000]);
    site.run(2, |rank| {
        let mut file = rank.updating().open(rank, &path)?;
        assert_reads(&mut file, &[b'.'; 9000])?;
        file.set_view(100 * rank.rank() as u64, &Datatype::byte().contiguous(100)?.resized(0, 300)?)?;
        file.write(&[rank.letter(); 3000])?;
        file.close()
    });
    site.assert_holds(&path, &[two_blocks(100), vec![b'.'; 100]].concat().repeat(30));
}

#[test]
fn a_sole_writer_reads_back_the_bytes_between_its_pieces_up_to_the_real_end() {
    const RECORDS: usize = 1 << 15;
    let site = Site::new();
    let path = site.path("file");
    site.run(2, |rank| {
        let hints = hints("ylib").set("striping_unit", "1M").set("striping_factor", 4).set("sole_writer", true);
        let mut file = rank.updating().hints(hints).open(rank, &path)?;
        for (field, letter) in (0..4).zip(b'a'..) {
            let offset_bytes = (rank.rank() * RECORDS * 256 + field * 64) as u64;
            file.set_view(offset_bytes, &Datatype::byte().contiguous(64)?.resized(0, 256)?)?;
            file.write_all(&vec![letter; RECORDS * 64])?;
        }
        file.close()
    });
    site.assert_holds(&path, &b"abcd".map(|letter| [letter; 64]).concat().repeat(2 * RECORDS));
}

/// The engine often asks for the size just before it reads, which would hide a fault here.
#[test]
fn storage_reads_across_what_a_client_last_knew_as_the_end() {
    const FAR: u64 = 8 << 20;
    for (reader, is_queued) in [(0, false), (0, true), (1, false), (1, true)] {
        let site = Site::new();
        let path = site.path("file");
        site.put(&path, b"");
        let open_on = |client| site.alone(client, |rank| rank.storage().open(&path, OpenMode::UPDATE).unwrap());
        let (reader, neighbour) = (open_on(reader), open_on(1 - reader));
        let read = |offset| {
            let mut buffer = AlignedBuffer::zeroed(100);
            if !is_queued {
                let read_bytes = reader.read_at(&mut buffer[..100], offset).unwrap();
                return buffer[..read_bytes].to_vec();
            }
            let mut queue = reader.queue(1).unwrap();
            queue.start(Transfer {
                direction: Direction::Read,
                direct: false,
                buffer,
                range: 0..100,
                offset,
                token: 0,
            });
            let (transfer, read_bytes) =
                std::iter::repeat_with(|| queue.reap(Some(Duration::from_secs(1)))).flatten().next().unwrap();
            transfer.bytes()[..read_bytes.unwrap()].to_vec()
        };
        neighbour.write_at(b"B", 0).unwrap();
        reader.write_at(b"AAA", 1).unwrap();
        assert_eq!(read(0), b"BAAA");
        neighbour.write_at(b"B", FAR).unwrap();
        assert_eq!(read(0), [&b"BAAA"[..], &[0; 96]].concat());
        neighbour.write_at(b"BB", 2 * FAR).unwrap();
        assert_eq!(read(2 * FAR), b"BB");
    }
}

#[test]
fn a_collective_read_sees_every_earlier_write() {
    for strategy in STRATEGIES {
        let site = Site::new();
        let path = site.path("file");
        site.run(2, |rank| {
            let mut file = rank.updating().hints(hints(strategy)).open(rank, &path)?;
            file.write_at_all((rank.rank() * BLOCK_BYTES) as u64, &vec![rank.letter(); BLOCK_BYTES])?;
            for owner in [rank.rank(), 1 - rank.rank()] {
                let mut block = vec![0u8; BLOCK_BYTES];
                assert_eq!(file.read_at_all((owner * BLOCK_BYTES) as u64, &mut block)?.bytes, BLOCK_BYTES as u64);
                assert_same_bytes(&block, &vec![b'A' + owner as u8; BLOCK_BYTES], strategy);
            }
            file.close()
        });
    }
}

#[test]
fn what_one_client_wrote_the_other_reads_with_or_without_a_sync() {
    for syncs in [true, false] {
        let site = Site::new();
        let path = site.path("file");
        site.run(2, |rank| {
            let mut file = rank.updating().open(rank, &path)?;
            // The file grows, is overwritten at the same size, and grows within its last page.
            for (round, len_bytes) in [5000, 5000, 5000, 5001, 70_000, 70_000].into_iter().enumerate() {
                let contents = vec![b'a' + round as u8; len_bytes];
                if rank.rank() == round / 2 % 2 {
                    file.write_at(0, &contents)?;
                }
                if syncs {
                    file.sync()?;
                }
                rank.barrier()?;
                if syncs {
                    file.sync()?;
                }
                assert_reads(&mut file, &contents)?;
                assert_eq!(file.size()?, len_bytes as u64);
                rank.barrier()?;
            }
            file.close()
        });
    }
}

#[test]
fn both_clients_see_a_new_size() {
    let site = Site::new();
    let path = site.path("file");
    site.run(2, |rank| {
        let mut file = rank.updating().open(rank, &path)?;
        for size_bytes in [12_345, 7, 0] {
            file.set_size(size_bytes)?;
            assert_eq!(file.size()?, size_bytes);
        }
        file.preallocate(300)?;
        assert_eq!(file.size()?, 300);
        rank.barrier()?;

        // Rank 0 sets the size that it saw last, though the other client has since made the file longer.
        if rank.rank() == 1 {
            file.write_at(299, b"xyz")?;
        }
        file.set_size(300)?;
        file.close()
    });
    site.assert_holds(&path, &[&[0; 299][..], b"x"].concat());
}

#[test]
fn bytes_that_were_cut_off_do_not_come_back_from_a_cache() {
    let site = Site::new();
    let path = site.path("file");
    site.put(&path, &[b'.'; 5000]);
    site.run(2, |rank| {
        let mut file = rank.updating().open(rank, &path)?;
        assert_reads(&mut file, &[b'.'; 5000])?;
        file.set_size(0)?;
        file.set_size(5000)?;
        assert_reads(&mut file, &[0; 5000])?;
        file.close()
    });
}

#[test]
fn ordered_calls_follow_one_another() {
    let site = Site::new();
    let path = site.path("file");
    let lengths = [70_001, 5, 300_003];
    site.run(3, |rank| {
        let mut file = rank.updating().open(rank, &path)?;
        let own = vec![rank.letter(); lengths[rank.rank()]];
        let end = file.write_ordered(0, 1, &own)?.end;
        file.write_ordered(end, 1, &[rank.letter()])?;
        let mut read = vec![0u8; own.len()];
        assert_eq!(file.read_ordered(0, 1, &mut read)?.report.bytes, own.len() as u64);
        assert_same_bytes(&read, &own, "an ordered read");
        file.close()
    });
    let blocks = (b'A'..).zip(lengths).flat_map(|(letter, len_bytes)| vec![letter; len_bytes]);
    site.assert_holds(&path, &blocks.chain(*b"ABC").collect::<Vec<_>>());
}
