//! Records, fields, hyperslabs, index maps and conversions, through a file.

use fcoll::{Conversion, Datatype, File, Hints, Hyperslab, IndexMap, ReadBatch, Sink, Source, WriteBatch, field};

use crate::support::*;

/// One element in `ranks`, for each rank in turn.
fn in_turn(element_bytes: u64, ranks: u64) -> Datatype {
    Datatype::byte().contiguous(element_bytes).unwrap().resized(0, (element_bytes * ranks) as i64).unwrap()
}

#[test]
fn records_travel_without_their_padding() {
    let body = |file: &mut File, rank: usize| {
        let particles: Vec<_> = (0..400).map(|i| particle(3 * i + rank as u32)).collect();
        file.set_view(1 + 28 * rank as u64, &in_turn(28, 3))?;
        assert_eq!(file.write_all(Source::from(&particles).converted(Conversion::BigEndian))?.bytes, 400 * 28);
        let mut read = vec![Particle::default(); 400];
        file.read_at_all(0, Sink::from(&mut read).converted(Conversion::BigEndian))?;
        assert_eq!(read, particles);
        Ok(())
    };
    let stored =
        |it: Particle| it.id.to_be_bytes().into_iter().chain(it.position.into_iter().flat_map(f64::to_be_bytes));
    let expected: Vec<u8> = [0].into_iter().chain((0..1200).map(particle).flat_map(stored)).collect();
    for_each_strategy(3, body, |bytes| assert!(bytes == expected));
}

#[test]
fn one_field_travels_and_the_others_stay() {
    struct Tagged {
        tag: String,
        particle: Particle,
    }
    let body = |file: &mut File, rank: usize| {
        let tagged = |i| Tagged { tag: format!("tag {i}"), particle: particle(2 * i + rank as u32) };
        let mut items: Vec<_> = (0..2000).map(tagged).collect();
        file.set_view(4 * rank as u64, &in_turn(4, 2))?;
        file.write_all(Source::field(&items, field!(Tagged, particle.id)))?;
        file.set_view(0, &Datatype::byte())?;
        file.read_all(Sink::field(&mut items, field!(Tagged, particle.id)))?;
        for (item, i) in items.iter().zip(0..) {
            assert_eq!((&item.tag, item.particle), (&tagged(i).tag, Particle { id: i, ..tagged(i).particle }));
        }
        Ok(())
    };
    for_each_strategy(2, body, |bytes| assert!(numbers::<u32>(bytes).into_iter().eq(0..4000)));
}

#[test]
fn a_field_selects_from_a_file_of_structs() {
    let body = |file: &mut File, _| {
        file.set_view(0, &Datatype::of::<Particle>())?;
        file.write_all(&[particle(7), particle(8)])?;
        file.set_view(0, &field!(Particle, position).datatype())?;
        let mut positions = [[0.0; 3]; 2];
        file.read_all(&mut positions)?;
        assert_eq!(positions, [particle(7).position, particle(8).position]);
        Ok(())
    };
    for_each_strategy(1, body, |bytes| assert_eq!(bytes.len(), 2 * size_of::<Particle>()));
}

#[test]
fn hyperslabs_select_in_memory_and_in_the_file() {
    // Each rank holds every second pair of columns of a 50 x 60 array, inside one layer of ghost cells.
    let body = |file: &mut File, rank: usize| {
        let value = |row: u64, column: u64| (row * 60 + column / 2 * 4 + 2 * rank as u64 + column % 2) as f64;
        let cell = |i: u64| match (i / 32, i % 32) {
            (row @ 1..=50, column @ 1..=30) => value(row - 1, column - 1),
            _ => -1.0,
        };
        let (padded, interior): (Vec<f64>, _) =
            ((0..52 * 32).map(cell).collect(), Hyperslab::block(&[1, 1], &[50, 30]));
        let columns = Hyperslab::new(&[0, 2 * rank as u64], &[1, 4], &[50, 15], &[1, 2]);
        file.set_view(2, &columns.datatype(&Datatype::of::<f32>(), &[50, 60])?)?;
        file.write_all(Source::hyperslab(&padded, &[52, 32], &interior).converted(Conversion::F64AsF32))?;
        let mut read = vec![-1.0; padded.len()];
        file.read_at_all(0, Sink::hyperslab(&mut read, &[52, 32], &interior).converted(Conversion::F64AsF32))?;
        assert_eq!(read, padded);
        Ok(())
    };
    for_each_strategy(2, body, |bytes| {
        assert!(numbers::<f32>(&bytes[2..]).into_iter().eq((0..3000).map(|i| i as f32)))
    });
}

#[test]
fn a_short_file_leaves_the_rest_of_a_converted_buffer_alone() {
    let body = |file: &mut File, _| {
        file.write_all(&[0u8, 0, 0, 1, 0, 0, 0, 2, 9, 9])?;
        let mut read = [7u32; 4];
        assert_eq!(file.read_at_all(0, Sink::from(&mut read).converted(Conversion::BigEndian))?.bytes, 10);
        assert_eq!(read, [1, 2, 7, 7]);
        Ok(())
    };
    for_each_strategy(1, body, |bytes| assert_eq!(bytes.len(), 10));
}

#[test]
fn index_maps_skip_slots_and_fill_duplicates() {
    let body = |file: &mut File, rank: usize| {
        let indices = [vec![Some(4), None, Some(0), Some(4)], vec![Some(3), Some(1), Some(2)], vec![None]];
        let (map, mut values) =
            (IndexMap::new(indices[rank].clone())?, [vec![99u16, 98, 10, 14], vec![13, 11, 12], vec![97]]);
        let mut batch = WriteBatch::new();
        batch.push_mapped(0, &map, &values[rank]);
        file.write_batch_all(batch)?;
        values[rank].fill(5);
        let mut batch = ReadBatch::new();
        batch.push_mapped(0, &map, &mut values[rank]);
        file.read_batch_all(batch)?;
        assert_eq!(values[rank], [&[14, 5, 10, 14][..], &[13, 11, 12], &[5]][rank]);
        Ok(())
    };
    for_each_strategy(3, body, |bytes| assert_eq!(numbers::<u16>(bytes), [10, 11, 12, 13, 14]));
}

#[test]
fn four_hundred_variables_ship_their_map_once() {
    const ELEMENTS: usize = 3000;
    let mut dealt: Vec<u64> = (0..ELEMENTS as u64).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut dealt);
    let (_guard, path) = scratch();
    let statistics = run(3, |comm| {
        let own = &dealt[comm.rank() * ELEMENTS / 3..][..ELEMENTS / 3];
        let map = IndexMap::new(own.iter().copied().map(Some))?;
        let variable = |number: usize| own.iter().map(|&index| (number * ELEMENTS) as u32 + index as u32).collect();
        let variables: Vec<Vec<u32>> = (0..400).map(variable).collect();
        let mut batch = WriteBatch::new();
        for (number, values) in variables.iter().enumerate() {
            batch.push_mapped((number * ELEMENTS * 4) as u64, &map, values);
        }
        let mut file = create(comm, &path, Hints::new().set("strategy", "ylib").set("num_io_procs", "3"))?;
        file.write_batch_all(batch)?;
        Ok(file.statistics())
    });
    assert!(numbers::<u32>(&std::fs::read(&path).unwrap()).into_iter().eq(0..400 * ELEMENTS as u32));
    for sent in statistics {
        // One copy for each aggregator, at 4 bytes an index. Beyond that, a variable costs only its position.
        assert!((2..=3).contains(&sent.layouts_sent), "{} layouts", sent.layouts_sent);
        assert!(sent.layout_bytes_sent <= 3 * 4 * (ELEMENTS as u64 / 3) + 400 * 80, "{} bytes", sent.layout_bytes_sent);
    }
}

#[test]
fn variables_of_records_share_a_map_too() {
    let (_guard, path) = scratch();
    let layouts_sent = run(2, |comm| {
        let indices = (0..500).rev().map(|i| 2 * (i * i / 7 + i) + comm.rank() as u32);
        let map = IndexMap::new(indices.clone().map(|index| Some(index.into())))?;
        let (particles, mut batch) = (Vec::from_iter(indices.map(particle)), WriteBatch::new());
        (0..5).for_each(|variable| batch.push_mapped(variable << 22, &map, &particles));
        let mut file = create(comm, &path, Hints::new().set("strategy", "ylib").set("num_io_procs", "2"))?;
        file.write_batch_all(batch)?;
        let (sent, mut read, mut batch) =
            (file.statistics().layouts_sent, [Particle::default(); 500], ReadBatch::new());
        batch.push_mapped(4 << 22, &map, &mut read);
        file.read_batch_all(batch)?;
        assert!(read[..] == particles);
        Ok(sent)
    });
    assert!(layouts_sent.iter().all(|sent| (1..=2).contains(sent)), "{layouts_sent:?}");
}

#[test]
fn a_bad_buffer_on_one_rank_fails_all_and_writes_nothing() {
    type Make = fn(&[f64]) -> Source<'_>;
    let cases: [(Make, &str); 9] = [
        (|data| Source::hyperslab(data, &[3, 4], &Hyperslab::block(&[1, 1], &[2, 4])), "index 4 along axis 1"),
        (|data| Source::hyperslab(data, &[4, 4], &Hyperslab::block(&[0, 0], &[1, 1])), "16 elements"),
        (|data| Source::hyperslab(data, &[12], &Hyperslab::new(&[0], &[1], &[2], &[2])), "overlap"),
        (|data| Source::hyperslab(data, &[12], &Hyperslab::new(&[0], &[1, 1], &[2], &[1])), "different lengths"),
        (|data| Source::hyperslab(data, &[12], &Hyperslab::new(&[1], &[u64::MAX], &[u64::MAX], &[1])), "reaches"),
        (|data| Source::mapped(data, &IndexMap::new([Some(0)]).unwrap()), "1 slots"),
        (|data| Source::with_layout(data, &Datatype::of::<f64>(), 13), "too short"),
        (|data| Source::with_layout(data, &Datatype::byte().resized(0, -1).unwrap(), 3), "2 bytes before"),
        (|data| Source::from(data).converted(Conversion::BigEndian).converted(Conversion::LittleEndian), "both"),
    ];
    for (make, words) in cases {
        let ((_guard, path), data) = (scratch(), [1.0; 12]);
        let error = verdict(2, |comm| {
            File::create(comm, &path)?.write_all(if comm.rank() == 1 { make(&data) } else { Source::from(&data) })
        });
        assert_mentions(&error, words);
        assert_eq!((error.rank(), std::fs::read(&path).unwrap().len()), (Some(1), 0));
    }
    assert_mentions(&IndexMap::new([Some(u64::MAX)]).unwrap_err(), "beyond any file");
}
