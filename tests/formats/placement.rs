//! Ordered calls, fill values and adopted files.

use fcoll::{Conversion, Datatype, ErrorKind, File, Hints, Sink, Source, WriteBatch};

use crate::support::*;

#[test]
fn ordered_calls_put_uneven_ranks_one_after_another() {
    const LENS: [usize; 4] = [5000, 0, 3, 9001];
    for (alignment, positions) in [(1, [10, 5010, 5010, 5013]), (4096, [4096, 12288, 12288, 16384])] {
        let body = |file: &mut File, rank: usize| {
            let data = vec![b'A' + rank as u8; LENS[rank]];
            let written = file.write_ordered(10, alignment, &data)?;
            assert_eq!((written.position, written.end), (positions[rank], positions[3] + 9001));
            let mut read = vec![0u8; LENS[rank]];
            assert_eq!(file.read_ordered(10, alignment, &mut read)?.position, written.position);
            assert!(read == data);
            Ok(())
        };
        let mut expected = Vec::new();
        for rank in 0..4 {
            expected.resize(positions[rank] as usize, 0);
            expected.resize(expected.len() + LENS[rank], b'A' + rank as u8);
        }
        for_each_strategy(4, body, |bytes| assert!(bytes == expected));
    }
}

#[test]
fn ordered_positions_count_converted_bytes() {
    let body = |file: &mut File, rank: usize| {
        let (data, mut read) = (vec![rank as f64; rank + 1], vec![9.0; rank + 1]);
        let written = file.write_ordered(0, 1, Source::from(&data).converted(Conversion::F64AsF32))?;
        assert_eq!((written.position, written.end), ([0, 4, 12][rank], 24));
        file.read_ordered(0, 1, Sink::from(&mut read).converted(Conversion::F64AsF32))?;
        assert_eq!(read, data);
        Ok(())
    };
    for_each_strategy(3, body, |bytes| assert_eq!(numbers::<f32>(bytes), [0.0, 1.0, 1.0, 2.0, 2.0, 2.0]));
}

#[test]
fn ranks_must_agree_on_an_ordered_call() {
    let (_guard, path) = scratch();
    let error = verdict(2, |comm| File::create(comm, &path)?.write_ordered(comm.rank() as u64, 1, b"data"));
    assert_eq!((error.kind(), std::fs::read(&path).unwrap().len()), (ErrorKind::Mismatch, 0));
}

#[test]
fn a_fill_covers_what_no_rank_wrote_and_nothing_else() {
    // The largest spans several windows that no rank touches, and extends the file.
    for (end, strategy) in [(200, None), (3 << 20, None), (50_001, Some("ylib")), (50_001, Some("two_phase"))] {
        let (_guard, path) = scratch();
        std::fs::write(&path, [b'.'; 1000]).unwrap();
        let mut expected = vec![b'.'; end.max(1000)];
        expected[7..end].iter_mut().zip(b"xyz".iter().cycle()).for_each(|(byte, fill)| *byte = *fill);
        (0..10).for_each(|i| expected[4 + 8 * i..][..4].copy_from_slice(b"AABB"));
        let hints = strategy.map_or(Hints::new(), |name| Hints::new().set("strategy", name).set("stripe_size", "4K"));
        run(3, |comm| {
            let (data, mut batch) = ([b'A' + comm.rank() as u8; 20], WriteBatch::new());
            if comm.rank() < 2 {
                batch.push(4 + 2 * comm.rank() as u64, &Datatype::of::<u16>().resized(0, 8)?, &data);
            }
            batch.fill(7..end as u64, b"xyz");
            create(comm, &path, hints.clone())?.write_batch_all(batch)
        });
        assert!(std::fs::read(&path).unwrap() == expected, "{end} bytes under {strategy:?}");
    }
}

#[test]
fn ranks_must_agree_on_fills() {
    let (_guard, path) = scratch();
    let error = verdict(2, |comm| {
        let mut batch = WriteBatch::new();
        batch.fill(0..16, &[comm.rank() as u8]);
        File::create(comm, &path)?.write_batch_all(batch)
    });
    assert_eq!((error.kind(), std::fs::read(&path).unwrap().len()), (ErrorKind::Mismatch, 0));
}

#[test]
fn an_adopted_file_may_be_write_only_and_keeps_its_other_bytes() {
    for can_read in [true, false] {
        let (_guard, path) = scratch();
        std::fs::write(&path, vec![b'.'; 300_000]).unwrap();
        let descriptor = std::fs::File::options().read(can_read).write(true).open(&path).unwrap();
        run(2, |comm| {
            let mut file = File::options().adopt(comm, descriptor.try_clone()?)?;
            file.set_view(100 * comm.rank() as u64, &Datatype::of::<[u8; 100]>().resized(0, 300)?)?;
            file.write_all(&vec![b'A' + comm.rank() as u8; 100_000])?;
            file.sync()?;
            file.close()
        });
        assert!(std::fs::read(&path).unwrap() == [[b'A'; 100], [b'B'; 100], [b'.'; 100]].as_flattened().repeat(1000));
    }
}

#[test]
fn a_file_in_append_mode_is_refused() {
    let (_guard, path) = scratch();
    let descriptor = std::fs::File::options().append(true).create(true).open(&path).unwrap();
    let error = verdict(2, |comm| File::options().adopt(comm, descriptor.try_clone()?));
    assert!(error.cause().to_lowercase().contains("append"), "{error}");
}
