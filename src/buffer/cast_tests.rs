//! Conversion between every pair of number types, against exact arithmetic.

use fastrand::Rng;
use half::{bf16, f16};

use super::tests::{deliver, packed};
use super::*;
use crate::Primitive::{self, *};

const TYPES: [Primitive; 13] = [Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64];

fn is_float(primitive: Primitive) -> bool {
    matches!(primitive, F16 | BF16 | F32 | F64)
}

/// The nearest float of a type, and its bytes.
fn float(value: f64, primitive: Primitive) -> (f64, Vec<u8>) {
    match primitive {
        F16 => (f16::from_f64(value).into(), f16::from_f64(value).to_ne_bytes().into()),
        BF16 => (bf16::from_f64(value).into(), bf16::from_f64(value).to_ne_bytes().into()),
        F32 => ((value as f32).into(), (value as f32).to_ne_bytes().into()),
        _ => (value, value.to_ne_bytes().into()),
    }
}

/// The bytes of an integer in a type that holds it exactly.
fn exactly(value: i128, primitive: Primitive) -> Option<Vec<u8>> {
    let bits = 8 * primitive.size();
    let range = match primitive {
        Bool => 0..2,
        U8 | U16 | U32 | U64 => 0..1 << bits,
        I8 | I16 | I32 | I64 => -(1 << (bits - 1))..1 << (bits - 1),
        _ => return Some(float(value as f64, primitive)).filter(|it| it.0 as i128 == value).map(|it| it.1),
    };
    let mut bytes = value.to_le_bytes()[..primitive.size() as usize].to_vec();
    if cfg!(target_endian = "big") {
        bytes.reverse();
    }
    range.contains(&value).then_some(bytes)
}

/// Converts many copies of one number, both as a write and as a read from the other byte order.
fn check(number: &[u8], from: Primitive, to: Primitive, expected: Option<Vec<u8>>, rng: &mut Rng) {
    const COPIES: usize = 9;
    let foreign = if ByteOrder::NATIVE == ByteOrder::Little { ByteOrder::Big } else { ByteOrder::Little };
    let swapped = |bytes: &[u8]| bytes.iter().rev().copied().collect::<Vec<_>>().repeat(COPIES);
    let (from_type, to_type) = (ElementType::Number(from), ElementType::Number(to));
    let what = format!("{number:?} from {from_type} to {to_type}");

    let numbers = number.repeat(COPIES);
    let source = Source::of_type(&numbers, &from_type).stored_as(&to_type, foreign, &Misfits::default());
    let written = source.check().ok().map(|_| packed(&source, rng));
    assert_eq!(written, expected.as_deref().map(swapped), "writing {what}");

    let (mut read, misfits) = (vec![0; COPIES * to.size() as usize], Misfits::default());
    deliver(Sink::of_type(&mut read, &to_type).stored_as(&from_type, foreign, &misfits), &swapped(number), rng);
    assert_eq!(misfits.verdict().ok().map(|()| read), expected.map(|bytes| bytes.repeat(COPIES)), "reading {what}");
}

#[test]
fn whole_numbers_convert_exactly_or_not_at_all() {
    let mut rng = Rng::with_seed(1);
    let edges = [0, 7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64].map(|bits| 1_i128 << bits);
    for value in edges.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1, -edge, -edge - 1]) {
        for (from, to) in TYPES.into_iter().flat_map(|from| TYPES.map(|to| (from, to))) {
            let Some(number) = exactly(value, from) else { continue };
            let expected = match is_float(from) && is_float(to) {
                true => Some(float(value as f64, to)).filter(|it| it.0.is_finite()).map(|it| it.1),
                false => exactly(value, to),
            };
            check(&number, from, to, expected, &mut rng);
        }
    }
}

#[test]
fn fractions_and_infinities_fit_floats_alone() {
    let mut rng = Rng::with_seed(2);
    for value in [0.5, -0.25, f64::INFINITY, f64::NEG_INFINITY, f64::NAN] {
        for (from, to) in [F16, BF16, F32, F64].into_iter().flat_map(|from| TYPES.map(|to| (from, to))) {
            check(&float(value, from).1, from, to, is_float(to).then(|| float(value, to).1), &mut rng);
        }
    }
}

#[test]
fn a_boolean_is_given_only_0_or_1_by_every_kind_of_sink() {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Flagged {
        value: u8,
        flag: bool,
    }
    #[allow(unsafe_code, reason = "the lint sees inside `record!` only in this crate")]
    const _: () = {
        crate::record!(Flagged { value, flag });
    };
    let mut rng = Rng::with_seed(3);
    let map = IndexMap::new([Some(0), Some(1)]).unwrap();
    for kind in 0..4 {
        let mut flags = [false; 2];
        let sink = match kind {
            0 => Sink::from(&mut flags),
            1 => Sink::mapped(&mut flags, &map),
            2 => Sink::hyperslab(&mut flags, &[2], &Hyperslab::all(&[2])),
            _ => Sink::from(&mut flags).converted(Conversion::BigEndian),
        };
        deliver(sink, &[2, 255], &mut rng);
        assert_eq!(Source::from(&flags).to_vec().unwrap(), [1, 1]);
    }
    let mut records = [Flagged { value: 0, flag: false }];
    deliver(Sink::from(&mut records), &[2, 2], &mut rng);
    assert_eq!(Source::from(&records).to_vec().unwrap(), [2, 1]);
}
