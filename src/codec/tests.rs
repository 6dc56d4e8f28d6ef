//! Every codec against plain definitions, on good input and on damaged.

use fastrand::Rng;

use super::shuffle::{shuffle, unshuffle, unshuffle_bits};
use super::*;
use crate::ErrorKind;

fn pipelines(element_bytes: usize) -> Vec<Pipeline> {
    let blosc = |compressor, shuffle| Pipeline::new().then(Blosc::new(compressor, 1, shuffle, element_bytes));
    let shuffled = Pipeline::new().then(Shuffle::new(element_bytes));
    vec![
        Pipeline::new(),
        Pipeline::new().then(Zstd::new(0).with_checksum(true)),
        Pipeline::new().then(Deflate::gzip(1)).then(Checksum::Crc32c),
        Pipeline::new().then(Checksum::Fletcher32).then(Shuffle::new(element_bytes)).then(Zstd::new(1)),
        shuffled.then(Deflate::zlib(1).after_shuffle(element_bytes)).then(Checksum::Fletcher32),
        blosc(BloscCompressor::Zstd, BloscShuffle::Bytes),
        blosc(BloscCompressor::Zstd, BloscShuffle::None),
        blosc(BloscCompressor::Lz4, BloscShuffle::Bytes),
        blosc(BloscCompressor::Zlib, BloscShuffle::Bytes),
    ]
}

/// Elements whose planes are of every sort.
fn chunk(random: &mut Rng, element_bytes: usize, len_bytes: usize) -> Vec<u8> {
    let sorts: Vec<u8> = (0..element_bytes).map(|_| random.u8(0..4)).collect();
    let byte = |index: usize| match sorts[index % element_bytes] {
        0 => 0x41,
        1 => random.u8(..),
        2 => random.u8(0..4),
        _ => (index / 999) as u8,
    };
    (0..len_bytes).map(byte).collect()
}

fn encoded(pipeline: &Pipeline, chunk: &[u8], workspace: &mut Workspace) -> Vec<u8> {
    let mut encoded = vec![0xEE; pipeline.max_encoded_bytes(chunk.len())];
    let len_bytes = pipeline.encode(chunk, &mut encoded, workspace).unwrap();
    encoded.truncate(len_bytes);
    encoded
}

#[test]
fn chunks_come_back_as_they_were() {
    let mut random = Rng::with_seed(1);
    let mut workspace = Workspace::default();
    for (element_bytes, len_bytes) in [(1, 1), (8, 8), (4, 127), (2, 4098), (3, 50_000), (16, 40_000), (8, 600_004)] {
        let chunk = chunk(&mut random, element_bytes, len_bytes);
        for (number, pipeline) in pipelines(element_bytes).iter().enumerate() {
            let encoded = encoded(pipeline, &chunk, &mut workspace);
            let mut decoded = vec![0xEE; len_bytes];
            pipeline.decode(&encoded, &mut decoded, &mut workspace).unwrap();
            assert!(decoded == chunk, "pipeline {number}, {len_bytes} bytes in elements of {element_bytes}");
            for wrong_bytes in [len_bytes - 1, len_bytes + 1] {
                let error = pipeline.decode(&encoded, &mut vec![0; wrong_bytes], &mut workspace).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Damaged, "pipeline {number}");
            }
        }
    }
}

#[test]
fn mutated_chunks_never_panic_and_never_pass_a_checksum() {
    let mut random = Rng::with_seed(2);
    let mut workspace = Workspace::default();
    let chunk = chunk(&mut random, 8, 4096);
    for pipeline in pipelines(8) {
        let intact = encoded(&pipeline, &chunk, &mut workspace);
        let checked = pipeline.clone().then(Checksum::Crc32c);
        let checksum = encoded(&checked, &chunk, &mut workspace).split_off(intact.len());
        for _ in 0..1500 {
            let mut mutated = intact.clone();
            // Most of what a decoder trusts lies at the start.
            let reach = if random.bool() { 40 } else { mutated.len() };
            mutated[random.usize(..reach)] ^= random.u8(1..);
            if random.u8(..8) == 0 {
                mutated.truncate(random.usize(..mutated.len()));
            }
            let mut decoded = vec![0; chunk.len()];
            if let Err(error) = pipeline.decode(&mutated, &mut decoded, &mut workspace) {
                assert!(matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported), "{error}");
            }
            mutated.extend(&checksum);
            assert!(checked.decode(&mutated, &mut decoded, &mut workspace).is_err());
        }
    }
}

#[test]
fn shuffles_follow_their_definitions() {
    let mut random = Rng::with_seed(3);
    for element_bytes in [1, 2, 3, 4, 8, 16, 32] {
        let count = 776;
        let elements: Vec<u8> = (0..count * element_bytes).map(|_| random.u8(..)).collect();
        let byte = |element: usize, plane: usize| elements[element * element_bytes + plane];
        let expected: Vec<u8> = (0..elements.len()).map(|index| byte(index % count, index / count)).collect();
        let mut result = vec![0; elements.len()];
        shuffle(element_bytes, &elements, &mut result);
        assert_eq!(result, expected);
        unshuffle(element_bytes, &expected, &mut result);
        assert_eq!(result, elements);

        let mut rows = vec![0; elements.len()];
        for index in 0..8 * elements.len() {
            let (row, element) = (index / count, index % count);
            rows[index / 8] |= (byte(element, row / 8) >> (row % 8) & 1) << (index % 8);
        }
        result.fill(0);
        unshuffle_bits(element_bytes, &rows, &mut result);
        assert_eq!(result, elements);
    }
}

#[test]
fn checksums_have_their_known_values() {
    let of = |checksum: Checksum, bytes: &[u8]| checksum.checksum().unwrap()(bytes);
    assert_eq!(of(Checksum::Crc32c, b"123456789"), 0xE306_9283);
    assert_eq!(of(Checksum::Fletcher32, &[0; 999]), 0);
    assert_eq!(of(Checksum::Fletcher32, &[0xFF; 40_000]), 0xFFFF_FFFF);

    let mut random = Rng::with_seed(4);
    for len_bytes in [1, 31, 64, 8192, 50_001] {
        let bytes: Vec<u8> = (0..len_bytes).map(|_| random.u8(200..)).collect();
        let (mut sum, mut sum_of_sums) = (0, 0);
        for pair in bytes.chunks(2) {
            sum = (sum + u32::from(pair[0]) * 256 + pair.get(1).map_or(0, |&low| u32::from(low))) % 65535;
            sum_of_sums = (sum_of_sums + sum) % 65535;
        }
        assert_eq!(of(Checksum::Fletcher32, &bytes), sum_of_sums << 16 | sum);
    }
}
