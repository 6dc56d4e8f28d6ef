//! Layouts against the type-map model: any range of any tiling, before and after the wire.

use std::ops::Range;

use fastrand::Rng;

use super::{Arrangement, Datatype, Distribution, Layout, Order, Primitive, Primitives, Shape};

#[path = "../../tests/model/typemap.rs"]
mod typemap;
use typemap::{Typemap, pieces, random_bytes};

fn random_range(random: &mut Rng, len: usize) -> Range<usize> {
    let (one, other) = (random.usize(0..=len), random.usize(0..=len));
    one.min(other)..one.max(other)
}

fn wide(range: &Range<usize>) -> Range<u64> {
    range.start as u64..range.end as u64
}

fn bytes_of(layout: &Layout, stream: Range<u64>) -> Vec<i64> {
    let mut bytes = Vec::new();
    layout.for_each_run(stream, |run| {
        assert!(run.len > 0 && run.count > 0);
        let starts = (0..run.count as i64).map(|piece| run.offset + piece * run.stride);
        bytes.extend(starts.flat_map(|start| start..start + run.len as i64));
    });
    bytes
}

/// Calls `check(layout, the offset of each of its bytes, random)` for random parts of random tilings.
fn for_random_layouts(check: impl Fn(&Layout, &[i64], &mut Rng)) {
    for seed in 0..700 {
        let random = &mut Rng::with_seed(seed);
        let generate = if seed % 2 == 0 { Typemap::random_ascending } else { Typemap::random };
        let mut model = generate(random, 1 + seed as u32 % 3);
        if seed % 3 == 0 && model.entries.len() < 30 {
            // Too long a list to be sent whole.
            let lens: Vec<u64> = (0..150).map(|_| if seed % 9 == 0 { 1 } else { random.u64(0..4) }).collect();
            let offsets: Vec<i64> = (0..150).map(|block| (4 * block + random.i64(0..2)) * model.extent()).collect();
            model = model.hindexed(&lens, &offsets);
        }
        let tiling = model.bytes(if model.entries.len() < 10 { 70 } else { 3 });
        let (stream, shift) = (random_range(random, tiling.len()), 4 * random.i64(0..100));
        let layout = Layout::streaming(&model.datatype, shift, wide(&stream)).unwrap();
        let bytes: Vec<i64> = tiling[stream].iter().map(|offset| offset + shift).collect();
        println!("seed {seed}");
        assert!(seed % 2 == 1 || layout.arrangement() == Arrangement::Ascending, "{}", model.recipe);
        check(&layout, &bytes, random);
    }
}

#[test]
fn summaries_hold() {
    for_random_layouts(|layout, bytes, _| {
        let (bounds, granule) = (layout.bounds(), layout.granule());
        assert_eq!(layout.size(), bytes.len() as u64);
        assert!(bytes.iter().all(|offset| bounds.contains(offset)));
        assert!(pieces(bytes).iter().all(|&(offset, len)| (offset as u64 | len).is_multiple_of(granule)));
        assert_eq!(layout.pieces() == 0, bytes.is_empty());
        if let (Arrangement::Ascending, [first, .., last]) = (layout.arrangement(), bytes) {
            assert!(bytes.is_sorted_by(|before, after| before < after));
            assert_eq!(bounds, *first..last + 1);
            assert_eq!(layout.contiguous_at(0..layout.size()).is_some(), pieces(bytes).len() == 1);
        }
    });
}

#[test]
fn whole_tiles_ascend_exactly_if_their_bytes_do() {
    for seed in 0..1500 {
        let model = Typemap::random(&mut Rng::with_seed(seed), 1 + seed as u32 % 3);
        let count = 1 + seed % 2;
        let ascends = Layout::new(&model.datatype, count, 0).unwrap().arrangement() == Arrangement::Ascending;
        assert_eq!(ascends, model.bytes(count).is_sorted_by(|before, after| before < after), "{}", model.recipe);
    }
}

#[test]
fn overlap_is_told_from_going_backwards() {
    let arrangement = |datatype: crate::Result<Datatype>| Layout::new(&datatype.unwrap(), 2, 0).unwrap().arrangement();
    let byte = Datatype::byte();
    assert_eq!(arrangement(byte.hindexed(&[4, 3], &[0, 2])), Arrangement::Overlapping);
    assert_eq!(arrangement(byte.hindexed_block(1, &[0, 3, 3])), Arrangement::Overlapping);
    assert_eq!(arrangement(byte.contiguous(4).unwrap().resized(0, 2)), Arrangement::Overlapping);
    assert_eq!(arrangement(byte.hindexed_block(1, &[5, 1])), Arrangement::Backward);
    assert_eq!(arrangement(byte.resized(0, -1)), Arrangement::Backward);
}

#[test]
fn seeks_find_their_bytes() {
    for_random_layouts(|layout, bytes, random| {
        let ascends = layout.arrangement() == Arrangement::Ascending;
        let stream = random_range(random, bytes.len());
        assert_eq!(bytes_of(layout, wide(&stream)), bytes[stream]);
        for _ in 0..bytes.len().min(30) {
            let start = random.usize(..bytes.len());
            let stream = start..bytes.len().min(start + random.usize(1..20));
            assert_eq!(layout.offset_at(start as u64), bytes[start]);
            let one_piece = (pieces(&bytes[stream.clone()]).len() == 1).then_some(bytes[start]);
            let found = layout.contiguous_at(wide(&stream));
            assert!(found == one_piece || (found.is_none() && !ascends));
            if ascends {
                let offset = (bytes[start] + random.i64(-9..9)).max(0);
                assert_eq!(layout.stream_before(offset as u64), bytes.partition_point(|&it| it < offset) as u64);
            }
        }
        assert!(!ascends || layout.stream_before(u64::MAX) == layout.size());
    });
}

/// Packs and unpacks `stream` of a layout whose bytes lie at the offsets `bytes`.
fn check_copies(layout: &Layout, bytes: &[i64], stream: Range<usize>, random: &mut Rng) {
    let base = bytes[stream.clone()].iter().copied().min().unwrap_or(0);
    let places: Vec<usize> = bytes[stream.clone()].iter().map(|offset| (offset - base) as usize).collect();
    let mut window = random_bytes(random, places.iter().max().map_or(0, |last| last + 1));

    let mut packed = vec![0; places.len()];
    layout.pack(wide(&stream), window[..].into(), base, &mut packed);
    assert!(packed.iter().eq(places.iter().map(|&place| &window[place])));

    let (packed, mut expected) = (random_bytes(random, places.len()), window.clone());
    places.iter().zip(&packed).for_each(|(&place, &byte)| expected[place] = byte);
    layout.unpack(wide(&stream), &packed, &mut (&mut window[..]).into(), base);
    assert!(window == expected);
}

#[test]
fn ranges_copy_within_their_own_window() {
    for_random_layouts(|layout, bytes, random| check_copies(layout, bytes, random_range(random, bytes.len()), random));
}

/// On a processor with AVX-512, no other test gives the plain kernels the tiny pieces that masked moves take.
#[cfg(target_arch = "x86_64")]
#[test]
fn the_plain_kernels_copy_tiny_pieces_too() {
    super::masked::IS_SWITCHED_OFF.set(true);
    ranges_copy_within_their_own_window();

    let random = &mut Rng::with_seed(1);
    let mut records = Vec::from_iter((0..200).map(|_| Typemap::random_ascending(random, 1)));
    for len in 1..=16 {
        let piece = Typemap::primitive(Primitive::U8).hvector(1, len, 0);
        records.extend((len as i64 + 1..=21).map(|stride| piece.resized(0, stride)));
    }
    for record in records {
        let bytes = record.bytes(random.u64(64..400).min(20_000 / record.datatype.size()));
        let layout = Layout::streaming(&record.datatype, 0, 0..bytes.len() as u64).unwrap();
        check_copies(&layout, &bytes, 0..bytes.len(), random);
    }
}

#[test]
#[should_panic(expected = "leave the region")]
fn a_copy_never_leaves_its_region() {
    let layout = Layout::new(&Datatype::byte().hindexed_block(1, &[0, 9, 2]).unwrap(), 1, 0).unwrap();
    layout.pack(0..3, [0; 9][..].into(), 0, &mut [0; 3]);
}

#[test]
fn the_wire_keeps_every_byte() {
    for_random_layouts(|layout, bytes, random| {
        let mut wire = Vec::new();
        layout.encode_shape(&mut wire);
        let placed = Layout::place(&Shape::decode(&wire).unwrap(), layout.placement()).unwrap();
        assert_eq!(bytes_of(&placed, 0..placed.size()), bytes);
        assert!(wire.len() <= 2 * layout.description_bytes());

        let stream = random_range(random, bytes.len());
        wire.clear();
        layout.encode_range(wide(&stream), &mut wire);
        let cut = Layout::decode_range(&wire).unwrap();
        assert_eq!(bytes_of(&cut, 0..cut.size()), bytes[stream]);
        assert!(layout.arrangement() != Arrangement::Ascending || cut.arrangement() == Arrangement::Ascending);
    });
}

#[test]
fn a_layout_turns_back_into_a_tiling() {
    for_random_layouts(|layout, bytes, _| {
        let (datatype, offset, stream) = layout.to_tiling().unwrap();
        let again = Layout::streaming(&datatype, offset as i64, stream).unwrap();
        assert_eq!(bytes_of(&again, 0..again.size()), bytes);
    });
}

#[test]
fn a_range_of_a_long_list_travels_alone() {
    let random = &mut Rng::with_seed(0);
    let lens: Vec<u64> = (0..10_000).map(|_| random.u64(1..9)).collect();
    let offsets: Vec<i64> = (0..10_000).map(|block| 10 * block).collect();
    let layout = Layout::new(&Datatype::byte().hindexed(&lens, &offsets).unwrap(), 3, 0).unwrap();
    assert!(layout.description_bytes() < 8 * 10_000 + 100);
    let mut wire = Vec::new();
    // About 100 pieces, from two tiles.
    layout.encode_range(layout.size() / 3 - 225..layout.size() / 3 + 225, &mut wire);
    assert!(wire.len() < 1200, "{} bytes", wire.len());
}

#[test]
fn a_damaged_range_is_refused_or_keeps_to_its_bounds() {
    for_random_layouts(|layout, _, random| {
        let mut wire = Vec::new();
        layout.encode_range(0..layout.size(), &mut wire);
        for _ in 0..4 {
            let (mut damaged, place) = (wire.clone(), random.usize(..wire.len()));
            damaged[place] ^= 1 << random.u32(0..8);
            if let Some(layout) = Layout::decode_range(&damaged).ok().filter(|layout| layout.size() < 20_000) {
                let (bytes, bounds) = (bytes_of(&layout, 0..layout.size()), layout.bounds());
                assert!(bytes.len() as u64 == layout.size() && bytes.iter().all(|offset| bounds.contains(offset)));
            }
        }
    });
}

#[test]
fn primitives_repeat_their_period() {
    fn expand(primitives: &Primitives, periods: u64) -> Vec<Primitive> {
        let period = match primitives {
            Primitives::Uniform(primitive) => vec![*primitive],
            Primitives::Mixed(pattern) => {
                pattern.runs().iter().flat_map(|(count, item)| expand(item, *count)).collect()
            }
        };
        period.repeat(periods as usize)
    }
    for seed in 0..500 {
        let Typemap { datatype, entries, .. } = Typemap::random(&mut Rng::with_seed(seed), 3);
        let periods = datatype.size() / datatype.primitives().period_bytes();
        assert!(expand(datatype.primitives(), periods).into_iter().eq(entries.into_iter().map(|entry| entry.1)));
    }
}
