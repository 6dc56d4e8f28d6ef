//! Huge, deep and wrong types.

use fastrand::Rng;
use fcoll::{Datatype, Distribution, ErrorKind, Order, Primitive, Result};

use crate::typemap::Typemap;

const BYTE: Datatype = Datatype::byte();
const WORD: Datatype = Datatype::primitive(Primitive::U64);

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.cause().contains(cause), "{error:?}");
}

#[test]
fn billions_of_pieces_take_no_room() {
    let datatype = BYTE.vector((1 << 31) + 1, 1, 2).unwrap();
    assert_eq!((datatype.size(), datatype.extent()), ((1 << 31) + 1, (1 << 32) + 1));
    assert_eq!(datatype.flatten(1000).unwrap().take(3).collect::<Vec<_>>(), [(0, 1), (2, 1), (4, 1)]);
    assert!(postcard::to_stdvec(&datatype).unwrap().len() < 64);
    let long_blocks = BYTE.hindexed(&[1 << 40, 1 << 41], &[0, 1 << 50]).unwrap();
    assert_eq!(long_blocks.flatten(1).unwrap().collect::<Vec<_>>(), [(0, 1 << 40), (1 << 50, 1 << 41)]);
}

#[test]
fn shared_members_are_stored_once() {
    let mut doubled = WORD;
    for _ in 0..50 {
        let extent = doubled.extent();
        doubled =
            Datatype::structure(&[(1, 0, doubled.clone()), (1, extent + 1, BYTE), (1, extent + 8, doubled)]).unwrap();
    }
    let stored = postcard::to_stdvec(&doubled).unwrap();
    assert!(stored.len() < 5000 && format!("{doubled:?}").len() < 300);
    let restored: Datatype = postcard::from_bytes(&stored).unwrap();
    assert_eq!((restored.size(), &restored), ((9 << 50) - 1, &doubled));
    assert_eq!(restored.flatten(1).unwrap().take(3).collect::<Vec<_>>(), [(0, 8), (9, 1), (16, 8)]);
}

#[test]
fn nesting_works_up_to_the_limit() {
    let wrap = |inner: &Datatype| Datatype::structure(&[(1, 0, inner.clone()), (1, inner.extent() + 2, BYTE)]);
    let deepest = (0..Datatype::MAX_NESTING).fold(BYTE, |inner, _| wrap(&inner).unwrap());
    assert_refused(wrap(&deepest), "nested more than 256 levels");

    let restored: Datatype = serde_json::from_str(&serde_json::to_string(&deepest).unwrap()).unwrap();
    let (memory, mut packed) = ([7u8, 0, 0].repeat(257), [0; 257]);
    restored.pack(1, &memory, 0, &mut packed).unwrap();
    assert_eq!(packed, [7; 257]);

    let rewrapped = (0..10_000).fold(WORD, |inner, _| inner.contiguous(1).unwrap().resized(0, 16).unwrap());
    assert_eq!(rewrapped.size(), 8, "constructors that add no loop add no level");
}

#[test]
fn overflows_are_errors() {
    assert_refused(WORD.contiguous(1 << 60), "overflow");
    assert_refused(WORD.vector(2, 1, i64::MAX / 4), "overflow");
    assert_refused(WORD.hvector(u64::MAX, 1, 0), "overflow");
    assert_refused(WORD.hvector(2, 1, i64::MIN), "overflow");
    assert_refused(WORD.hindexed(&[1], &[i64::MAX - 7]), "overflow");
    assert_refused(WORD.hindexed(&[1, 2], &[i64::MIN, i64::MAX]), "overflow");
    assert_refused(WORD.hindexed(&[1, 1 << 61], &[0, 64]), "overflow");
    assert_refused(BYTE.hindexed(&[u64::MAX, 2], &[0, 64]), "overflow");
    assert_refused(WORD.indexed_block(1, &[0, 5, 1 << 60]), "overflow");
    assert_refused(WORD.hindexed_block(1, &[0, i64::MAX - 8, -16]), "overflow");
    assert_refused(WORD.resized(i64::MAX, 1), "overflow");
    assert_refused(WORD.subarray(&[1 << 32, 1 << 32], &[1, 1], &[0, 0]), "overflow");
    assert_refused(WORD.resized(0, 1 << 40).unwrap().flatten(1 << 30), "overflow");
}

#[test]
fn wrong_arguments_are_named() {
    assert_refused(WORD.indexed(&[1, 2], &[0]), "2 block lengths do not match 1 displacements");
    assert_refused(WORD.subarray(&[4, 4], &[2], &[0, 0]), "2 dimensions, but the part has 1");
    assert_refused(WORD.subarray(&[4, 4], &[2, 2], &[0, 3]), "dimension 1: 2 elements from 3, of 4");
    let darray = |rank, how, ranks| WORD.darray(rank, &[10], &[how], &[ranks], Order::C);
    assert_refused(darray(3, Distribution::Block, 3), "rank 3 is not in a grid of [3]");
    assert_refused(darray(0, Distribution::Block, 0), "rank 0 is not in a grid of [0]");
    assert_refused(darray(0, Distribution::BlockOf(3), 3), "3 blocks of 3 do not cover 10");
    assert_refused(darray(0, Distribution::Cyclic(0), 3), "the block length is 0");
    assert_refused(darray(0, Distribution::None, 2), "not split");
    assert_refused(WORD.pack(3, &[0u64; 2], 0, &mut [0; 24]), "bytes 0..24 of a buffer of 16");
    assert_refused(WORD.unpack(2, &[0; 15], &mut [0u64; 2], 0), "the packed buffer has 15");
}

#[test]
fn a_damaged_serial_form_is_refused_or_consistent() {
    let (mut refused, mut accepted) = (0, 0);
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let stored = postcard::to_stdvec(&Typemap::random(random, 3).datatype).unwrap();
        for _ in 0..20 {
            let mut damaged = stored.clone();
            damaged[random.usize(..stored.len())] = [0, 1, 0x7F, 0x80, 0xFF, random.u8(..)][random.usize(..6)];
            let Ok(datatype) = postcard::from_bytes::<Datatype>(&damaged) else {
                refused += 1;
                continue;
            };
            accepted += 1;
            // Packing trusts these bounds.
            if (1..2000).contains(&datatype.size()) {
                let pieces: Vec<_> = datatype.flatten(1).unwrap().collect();
                let low = pieces.iter().map(|piece| piece.0).min().unwrap();
                let high = pieces.iter().map(|piece| piece.0 + piece.1 as i64).max().unwrap();
                assert_eq!((low, high - low), (datatype.true_lower_bound(), datatype.true_extent()), "seed {seed}");
                assert_eq!(pieces.iter().map(|piece| piece.1).sum::<u64>(), datatype.size(), "seed {seed}");
            }
        }
    }
    assert!(refused > 1000 && accepted > 1000, "{refused} refused, {accepted} accepted");
}
