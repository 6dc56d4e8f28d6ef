//! Random types, and types aimed at each copy kernel, compared byte by byte with their type maps.

use fastrand::Rng;
use fcoll::{Datatype, Primitive};

use crate::typemap::{Typemap, pieces, random_bytes};

fn check_description(model: &Typemap, datatype: &Datatype, count: u64) {
    let ((lower, upper), (low, high)) = (model.bounds(), model.true_bounds());
    let bounds = [datatype.lower_bound(), datatype.extent(), datatype.true_lower_bound(), datatype.true_extent()];
    assert_eq!(bounds, [lower, upper - lower, low, high - low], "{}", model.recipe);
    assert_eq!(datatype.size(), model.bytes(1).len() as u64, "{}", model.recipe);
    assert_eq!(datatype.flatten(count).unwrap().collect::<Vec<_>>(), pieces(&model.bytes(count)), "{}", model.recipe);
}

/// The memory ends at the outermost named bytes, and every other byte must survive.
fn check_copies(model: &Typemap, count: u64, random: &mut Rng) {
    let bytes = model.bytes(count);
    let origin = -bytes.iter().copied().min().unwrap_or(0).min(0);
    let places: Vec<usize> = bytes.iter().map(|offset| (offset + origin) as usize).collect();
    let mut memory = random_bytes(random, places.iter().max().map_or(0, |last| last + 1));

    let mut packed = vec![0xEE; bytes.len() + 70];
    assert_eq!(model.datatype.pack(count, &memory, origin as u64, &mut packed), Ok(bytes.len()));
    let expected: Vec<u8> = places.iter().map(|&place| memory[place]).chain([0xEE; 70]).collect();
    assert!(packed == expected, "packing {count} of {}", model.recipe);

    let (packed, mut expected) = (random_bytes(random, bytes.len()), memory.clone());
    places.iter().zip(&packed).for_each(|(&place, &byte)| expected[place] = byte);
    assert_eq!(model.datatype.unpack(count, &packed, &mut memory, origin as u64), Ok(bytes.len()));
    assert!(memory == expected, "unpacking {count} of {}", model.recipe);
}

fn piece_of(len: u64) -> Typemap {
    Typemap::primitive(Primitive::U8).hvector(1, len, 0)
}

#[test]
fn random_types_have_their_type_maps() {
    for seed in 0..2500 {
        let random = &mut Rng::with_seed(seed);
        let generate = if seed % 5 == 0 { Typemap::random_ascending } else { Typemap::random };
        let model = generate(random, 1 + seed as u32 % 4);
        let count = if model.entries.len() < 20 { random.u64(0..90) } else { random.u64(1..4) };
        check_description(&model, &model.datatype, count);
        check_copies(&model, count, random);
    }
}

#[test]
fn serialised_types_come_back_the_same() {
    for seed in 0..400 {
        let model = Typemap::random(&mut Rng::with_seed(seed), 3);
        let from_json: Datatype = serde_json::from_str(&serde_json::to_string(&model.datatype).unwrap()).unwrap();
        let from_postcard: Datatype = postcard::from_bytes(&postcard::to_stdvec(&model.datatype).unwrap()).unwrap();
        assert_eq!(from_json, from_postcard);
        // As a member, it shows whether its alignment and its markers came along too.
        let outer = Typemap::structure(&[(2, 0, model), (1, 1001, piece_of(1))]);
        check_description(&outer, &Datatype::structure(&[(2, 0, from_json), (1, 1001, Datatype::byte())]).unwrap(), 2);
    }
}

#[test]
fn every_piece_size_copies_only_its_bytes() {
    let random = &mut Rng::with_seed(1);
    for len in (1..=135).chain([191, 192, 193, 255, 256, 257, 5000]) {
        let (piece, bytes) = (piece_of(len), len as i64);
        let count = if len < 20 { 150 } else { 9 };
        for stride in [bytes + 1, 2 * bytes, bytes + 200, -bytes - 3] {
            check_copies(&piece.resized(0, stride), count, random);
        }
        check_copies(&piece.hindexed_block(1, &[7, 0, 9, 2, 4].map(|slot| slot * (bytes + 1))), 1, random);
        check_copies(&piece_of(1).hindexed(&[len, 1, len + 1], &[0, bytes + 1, bytes + 3]), 1, random);
    }
}

#[test]
fn small_records_tile() {
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let record = Typemap::random_ascending(random, 1);
        check_copies(&record, random.u64(50..400).min(20_000 / record.datatype.size()), random);
    }
}

#[test]
fn loops_in_any_order_transpose() {
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let len = random.choice([1, 3, 4, 8, 24]).unwrap();
        let dimensions = random.usize(2..7);
        // Some cores are lists, and some strides are too short, so that pieces overlap.
        let core = if seed % 4 == 0 { piece_of(len).hindexed(&[1, 2], &[0, 2 * len as i64]) } else { piece_of(len) };
        let mut stride = core.extent();
        let mut axes = Vec::new();
        for _ in 0..dimensions {
            let count = random.u64(2..=[45, 16, 7, 4, 3][dimensions - 2]);
            axes.push((count, if random.u32(0..5) == 0 { -stride } else { stride }));
            stride *= count as i64 + random.i64(-1..3);
        }
        random.shuffle(&mut axes);
        check_copies(&axes.iter().fold(core, |body, &(count, stride)| body.hvector(count, 1, stride)), 1, random);
    }
}

#[test]
fn long_index_lists_gather() {
    let random = &mut Rng::with_seed(2);
    let word = Typemap::primitive(Primitive::F64);
    let mut slots: Vec<i64> = (0..2000).map(|slot| 8 * slot).collect();
    for shuffled in [10, 2000] {
        random.shuffle(&mut slots[..shuffled]);
        check_copies(&word.hindexed_block(1, &slots), 2, random);
    }
    // One field after another of sparse records, as when variables are interleaved in memory.
    let records: Vec<i64> = slots[..200].iter().map(|slot| slot * 70).collect();
    check_copies(&word.hindexed_block(1, &records).resized(0, 8), 70, random);
}

#[test]
fn far_offsets_keep_all_their_bits() {
    let word = Typemap::primitive(Primitive::I32);
    for far in [(1 << 31) - 4, 1 << 31, 1 << 32, -(1 << 31), -(1 << 31) - 4, 1 << 58] {
        let (uneven, even) = (word.hindexed(&[1, 3, 2], &[0, 16, far]), word.hindexed_block(2, &[0, far, 24]));
        check_description(&uneven, &uneven.datatype, 2);
        check_description(&even, &even.datatype, 2);
    }
}
