//! The parser against headers that are right, and against any that are wrong.

use super::describe::describe;
use super::header::{Header, Origin, Version};
use super::interpret::interpret;
use super::layout::{self, Layout};
use super::parse::parse;
use crate::array::Complex;
use crate::schema::Schema;
use crate::{ErrorKind, Result};

fn sample(version: Version) -> Header {
    let schema = Schema::new().attribute("title", "odd length").attribute("levels", [1_i16, 2, 3]);
    let schema = schema.unlimited("t").dimension("y", 3).dimension("x", 5);
    let schema = schema.variable::<f64>("t", ["t"]).attribute("units", "s").variable::<bool>("mask", ["y", "x"]);
    let schema = schema.variable::<i16>("count", ["t", "x"]).fill(-1).variable::<Complex<f32>>("wave", ["t", "y"]);
    let mut header = describe(&schema.variable::<i32>("seed", [])).unwrap();
    header.version = version;
    header.records = Some(2);
    header.origin = Origin::Foreign;
    header.end_bytes = header.encode().len() as u64;
    layout::place(&mut header);
    header
}

/// Everything that opening does with a file of `file_bytes` that begins with `start` and goes on with zeros.
fn open(start: &[u8], file_bytes: u64) -> Result<Header> {
    let header = parse(std::io::Read::chain(start, std::io::repeat(0)), file_bytes)?;
    let layout = Layout::of(&header)?;
    let records = layout.records(&header, file_bytes)?;
    let contents = interpret(&header)?;
    for (variable, &position) in contents.schema.variables().iter().zip(&contents.positions) {
        let bytes = variable.shape(records).into_iter().fold(variable.element().size_bytes(), u64::saturating_mul);
        assert!(bytes <= file_bytes && layout.slabs[position].start >= header.end_bytes, "{header:?}");
    }
    super::fills::Fills::new(&layout, contents.fills, records, true);
    Ok(header)
}

fn file_bytes(header: &Header) -> u64 {
    Layout::of(header).unwrap().file_bytes(2).unwrap()
}

#[test]
fn a_header_of_each_version_reads_back_and_no_shorter_file_opens() {
    for version in [Version::Cdf1, Version::Cdf2, Version::Cdf5] {
        let header = sample(version);
        let (bytes, file_bytes) = (header.encode(), file_bytes(&header));
        assert_eq!(open(&bytes, file_bytes).unwrap(), header);
        for shorter in (0..header.end_bytes + 16).chain([4096, file_bytes - 1]) {
            assert_eq!(open(&bytes, shorter).unwrap_err().kind(), ErrorKind::Damaged, "{shorter} bytes");
        }
    }
}

#[test]
fn a_streamed_file_has_as_many_records_as_are_whole() {
    for version in [Version::Cdf1, Version::Cdf5] {
        let header = Header { records: None, ..sample(version) };
        let file_bytes = file_bytes(&header);
        let parsed = open(&header.encode(), file_bytes).unwrap();
        let records = |file_bytes| Layout::of(&parsed).unwrap().records(&parsed, file_bytes).unwrap();
        assert_eq!([records(file_bytes - 1), records(file_bytes), records(file_bytes + 1)], [1, 2, 2]);
    }
}

#[test]
fn absurd_counts_are_refused_even_in_a_file_that_is_large_enough() {
    let bytes = sample(Version::Cdf5).encode();
    let title = bytes.windows(5).position(|window| window == b"title").unwrap();
    let cases = [(16, "dimensions"), (24, "a name claims"), (title + 12, "attribute \"title\"")];
    for (offset, cause) in cases {
        let mut bytes = bytes.clone();
        bytes[offset..offset + 8].copy_from_slice(&(1_u64 << 40).to_be_bytes());
        let error = open(&bytes, 1 << 50).unwrap_err();
        assert!(error.cause().contains(cause), "{error}");
    }
}

#[test]
fn no_mutation_of_a_header_panics_or_places_data_outside_the_file() {
    let mut random = fastrand::Rng::with_seed(5);
    let samples = [Version::Cdf1, Version::Cdf2, Version::Cdf5].map(sample);
    let extremes = [0, 1, 2, 5, 10, 11, 12, 255, 4096, i32::MAX as u32, 1 << 31, u32::MAX - 3, u32::MAX];
    let mut opened = 0;
    for round in 0..20_000 {
        let header = &samples[round % samples.len()];
        let mut bytes = header.encode();
        for _ in 0..random.usize(1..=3) {
            let word = 4 * random.usize(..bytes.len() / 4);
            match random.u8(..8) {
                0 => drop(bytes.drain(word..word + 4)),
                1 => drop(bytes.splice(word..word, [0; 4])),
                2 | 3 => bytes[word + random.usize(..4)] ^= 1 << random.u8(..8),
                _ => bytes[word..word + 4].copy_from_slice(&random.choice(extremes).unwrap().to_be_bytes()),
            }
        }
        let file_bytes = if random.bool() { file_bytes(header) } else { i64::MAX as u64 };
        match open(&bytes, file_bytes) {
            Ok(_) => opened += 1,
            Err(error) => assert!(matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported), "{error:?}"),
        }
    }
    assert!((1000..19_000).contains(&opened), "{opened} opened, so the mutations test only one side");
}
