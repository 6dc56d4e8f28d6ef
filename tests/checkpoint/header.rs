//! Malformed headers, with right checksums so that they reach the parser, are refused in bounded memory.

use std::fs;

use fcoll::ErrorKind::{Damaged, Unsupported};
use fcoll::checkpoint::{Checkpoint, Restore};
use fcoll::{Communicator, Error, Result};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tempfile::NamedTempFile;

use crate::allocation::peak_bytes;
use crate::round_trip::Particle;
use crate::{assert_error, fixture};

/// The fixture with its JSON edited and then sealed again, as docs/checkpoints.md describes.
pub fn edited_fixture(edit: impl FnOnce(&str) -> Vec<u8>) -> Vec<u8> {
    let original = fs::read(fixture::path()).unwrap();
    let mut file = [vec![0; 8], edit(str::from_utf8(&original[8..4096]).unwrap().trim_end())].concat();
    file.resize(file.len().next_multiple_of(4096), b' ');
    let length = file.len() as u64 - 8;
    file[..8].copy_from_slice(&length.to_le_bytes());
    let checksum = crc_fast::crc32_iscsi(&[&file[..48], &file[56..]].concat());
    file[48..56].copy_from_slice(format!("{checksum:08x}").as_bytes());
    file.extend(&original[4096..original.len() - 4]);
    file.extend(crc_fast::crc32_iscsi(&file).to_le_bytes());
    file
}

pub fn replaced(from: &str, to: &str) -> Vec<u8> {
    edited_fixture(|json| {
        assert!(json.contains(from), "{from} is not in {json}");
        json.replacen(from, to, 1).into()
    })
}

/// Opens a file of these bytes, and asserts that this takes memory in proportion to them.
fn open(bytes: &[u8]) -> Result<Checkpoint> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let (opened, peak) = peak_bytes(|| Checkpoint::open(&Communicator::solo(), &file));
    assert!(peak < (1 << 20) + 16 * bytes.len(), "{peak} bytes of memory for a file of {}", bytes.len());
    opened
}

fn refusal(bytes: &[u8]) -> Error {
    let error = open(bytes).unwrap_err();
    assert!(error.to_string().len() < 600, "a message of {} bytes", error.to_string().len());
    error
}

#[test]
fn resealing_by_the_specification_reproduces_the_fixture() {
    assert!(edited_fixture(|json| json.into()) == fs::read(fixture::path()).unwrap());
}

#[test]
fn each_rule_of_the_format_is_checked() {
    for (from, to, phrase) in [
        (r#""fcoll.version":"1""#, r#""fcoll.version":"0""#, "no valid format version"),
        (r#""1200""#, r#""-1""#, "fcoll.step is not a number"),
        (r#""65536""#, r#""0""#, "not a power of two"),
        (r#""65536""#, r#""1152921504606846976""#, "not a power of two"),
        (r#""run""#, r#""fcoll.step""#, "repeated metadata key"),
        (r#""seed""#, r#""field""#, "two arrays are named \"field\""),
        ("[4,6]", "[4,7]", "\"field\", F64 [4, 7], cannot lie at"),
        ("[4,6]", "[4611686018427387904,4611686018427387904]", "cannot lie at"),
        ("[24,216]", "[216,24]", "cannot lie at"),
        ("[24,216]", "[32,224]", "cannot lie at"),
        (r#""F64""#, r#""F65""#, "unknown variant"),
        (r#""F64""#, r#""F4""#, "cannot lie at"),
        (r#""fcoll.crc32c""#, r#""sums""#, "the last tensor is not fcoll.crc32c"),
        ("[1,4]", "[4,1]", "the last tensor is not fcoll.crc32c"),
    ] {
        assert_error(&refusal(&replaced(from, to)), Damaged, &[phrase]);
    }
}

#[test]
fn a_newer_version_is_not_damage_whatever_else_it_changes() {
    let newer = edited_fixture(|json| format!("{}2\" and then anything", &json[..67]).into());
    assert_error(&refusal(&newer), Unsupported, &["format version 2", "up to version 1"]);
}

#[test]
fn a_claimed_length_costs_no_memory() {
    let mut file = fs::read(fixture::path()).unwrap();
    for header_bytes in [8, 4095, 8192, 16 << 20, (16 << 20) + 4096, 1 << 40, u64::MAX] {
        file[..8].copy_from_slice(&(header_bytes - 8).to_le_bytes());
        assert_error(&refusal(&file), Damaged, &["header"]);
    }
}

#[test]
fn long_and_deep_headers_stop_at_their_limits() {
    let keys: String = (0..210_000).map(|key| format!(r#""{key}":"","#)).collect();
    let tensors = r#""":{"dtype":"U8","shape":[0],"data_offsets":[0,0]},"#.repeat(100_010);
    for (from, to, phrase) in [
        ("[4,6]", format!("[{}4,6]", "1,".repeat(1 << 20)), "more than 32 dimensions"),
        ("[4,6]", "[".repeat(1 << 20), "expected u64"),
        ("[4,6]", format!("\"{}\"", "x".repeat(1 << 20)), "invalid type"),
        (r#""field":{"dtype":"F64""#, format!(r#""{}":{{"dtype":"U8""#, "x".repeat(1 << 20)), "array"),
        (r#""run""#, format!(r#"{keys}"run""#), "metadata keys"),
        (r#""field""#, format!(r#"{tensors}"field""#), "more than 100000 arrays"),
        ("[4,6]", format!("[4,{}6]", " ".repeat(16 << 20)), "up to 16777216"),
    ] {
        assert_error(&refusal(&replaced(from, &to)), Damaged, &[phrase]);
    }
}

fn seeded() -> Config {
    Config { cases: 1000, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() }
}

/// Small numbers, numbers around 2^64, JSON's punctuation, or any character.
const INSERTIONS: &str = r#"[0-9]{0,2}|[0-9]{18,21}|[]\[{}",:\\-]|\PC"#;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn random_bytes_are_refused(bytes in prop::collection::vec(any::<u8>(), 0..200), valid_prefix in 0..80_usize) {
        let file = [&fs::read(fixture::path()).unwrap()[..valid_prefix], &bytes].concat();
        prop_assert_eq!(refusal(&file).kind(), Damaged);
    }

    #[test]
    fn an_edited_header_is_refused_or_is_valid_safetensors_and_readable(
        edits in prop::collection::vec((70..640_usize, 0..3_usize, INSERTIONS), 1..3),
    ) {
        let file = edited_fixture(|json| {
            edits.iter().fold(json.as_bytes().to_vec(), |mut json, (start, len, text)| {
                json.splice((*start).min(json.len())..(start + len).min(json.len()), text.bytes());
                json
            })
        });
        match open(&file) {
            Err(error) => prop_assert_eq!(error.kind(), Damaged),
            Ok(mut checkpoint) => {
                prop_assert!(safetensors::SafeTensors::deserialize(&file).is_ok());
                let mut particles = Vec::<Particle>::new();
                if checkpoint.restore(Restore::new().per_rank("particles", &mut particles)).is_ok() {
                    prop_assert_eq!(particles.len(), 3);
                }
                prop_assert_eq!(checkpoint.verify(), Ok(()));
            }
        }
    }
}
