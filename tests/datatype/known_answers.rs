//! Results that follow from the MPI standard or the C ABI, stated without the model.

use fcoll::{Datatype, Distribution, Order, Primitive};

const DOUBLE: Datatype = Datatype::primitive(Primitive::F64);

fn flat(datatype: &Datatype, count: u64) -> Vec<(i64, u64)> {
    datatype.flatten(count).unwrap().collect()
}

#[test]
#[cfg(target_arch = "x86_64")]
fn pairs_have_the_layout_of_c_structs() {
    use fcoll::Pair::*;
    let expected = [
        (FloatInt, 8, 8),
        (TwoInt, 8, 8),
        (ShortInt, 6, 8),
        (DoubleInt, 12, 16),
        (LongInt, 12, 16),
        (LongDoubleInt, 20, 32),
    ];
    for (pair, size, extent) in expected {
        assert_eq!((Datatype::pair(pair).size(), Datatype::pair(pair).extent()), (size, extent), "{pair:?}");
    }
    assert_eq!(flat(&Datatype::pair(ShortInt), 2), [(0, 2), (4, 6), (12, 4)]);
}

#[test]
fn a_struct_is_padded_to_its_alignment() {
    let record = Datatype::structure(&[(1, 0, DOUBLE), (1, 8, Datatype::byte())]).unwrap();
    assert_eq!((record.size(), record.extent(), record.true_extent()), (9, 16, 9));
    assert_eq!(flat(&record.vector(3, 1, -2).unwrap(), 1), [(0, 9), (-32, 9), (-64, 9)]);
}

#[test]
fn resized_bounds_outrank_the_data_of_other_members() {
    let marked = Datatype::primitive(Primitive::I32).resized(-3, 9).unwrap();
    let twice = marked.contiguous(2).unwrap();
    assert_eq!((twice.lower_bound(), twice.extent()), (-3, 18));
    let record = Datatype::structure(&[(1, 0, marked), (1, 100, DOUBLE)]).unwrap();
    assert_eq!((record.lower_bound(), record.extent(), record.true_extent()), (-3, 9, 108));
}

#[test]
fn empty_blocks_move_no_bounds() {
    let datatype = Datatype::byte().hindexed(&[0, 2, 1, 0], &[-50, 2, 6, i64::MAX]).unwrap();
    assert_eq!((datatype.lower_bound(), datatype.extent()), (2, 5));
}

#[test]
fn a_negative_extent_walks_backwards() {
    let backwards = Datatype::byte().contiguous(2).unwrap().resized(0, -4).unwrap().contiguous(3).unwrap();
    assert_eq!(backwards.true_lower_bound(), -8);
    let mut packed = [0; 6];
    backwards.pack(1, b"abcdefghijkl", 8, &mut packed).unwrap();
    assert_eq!(&packed, b"ijefab");
    let refusal = backwards.pack(1, b"abcdefghijkl", 0, &mut packed).unwrap_err();
    assert_eq!(refusal.cause(), "the datatype names bytes -8..2 of a buffer of 12 bytes");
}

#[test]
fn a_distributed_array_ends_with_a_short_block() {
    let how = [Distribution::Block, Distribution::Cyclic(2)];
    let held = |order| flat(&Datatype::byte().darray(2, &[3, 5], &how, &[2, 2], order).unwrap(), 1);
    assert_eq!(held(Order::C), [(10, 2), (14, 1)]);
    assert_eq!(held(Order::Fortran), [(2, 1), (5, 1), (14, 1)]);
}

#[test]
fn a_regular_index_list_compiles_to_the_loops_of_its_subarray() {
    let subarray = DOUBLE.subarray(&[9, 10, 11], &[3, 4, 5], &[1, 2, 3]).unwrap();
    let rows = (1..4).flat_map(|z| (2..6).map(move |y| (z * 10 + y) * 11));
    let elements: Vec<i64> = rows.flat_map(|row| row + 3..row + 8).collect();
    assert_eq!(DOUBLE.indexed_block(1, &elements).unwrap().resized(0, subarray.extent()).unwrap(), subarray);
    assert_ne!(DOUBLE, Datatype::primitive(Primitive::U64));
}
